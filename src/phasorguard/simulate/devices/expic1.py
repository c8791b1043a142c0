"""EXPIC1: a proportional-integral regulator with a compound source. TE = 0 means no exciter."""

import numpy as np

from phasorguard.simulate.devices.blocks import (
    clip,
    fit_saturation,
    lag,
    lead_lag,
    limited_pi,
    saturation,
    widened,
)
from phasorguard.simulate.devices.compound_source import bridge_voltage, start_source
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.regulator_feedback import feed_back, start_feedback
from phasorguard.simulate.engine.lanes import Rows, where


def start(p: Rows, x: Rows, g: Rows) -> None:
    start_source(p, angle_deg=0)
    p.knee, p.gain = fit_saturation(p.E1, p.SE1, p.E2, p.SE2)
    applied = np.where(p.TE > 0, p.KE * g.efd + saturation(g.efd, p.knee, p.gain), g.efd)
    vr = x.integral = x.smoothed = x.compensator = applied / bridge_voltage(p, g, 0.0)
    start_feedback(p, x, vr)
    # The lead goes with the longer lag, so that it is not bypassed with a lag of zero.
    p.short_s, p.long_s = np.minimum(p.TA2, p.TA4), np.maximum(p.TA2, p.TA4)
    x.sensor, x.field, g.vref = g.vt, g.efd, g.vt
    p.VR2, p.VR1 = widened(p.VR2, p.VR1, vr)
    p.VRMIN, p.VRMAX = widened(p.VRMIN, p.VRMAX, vr)
    p.EFDMIN, p.EFDMAX = widened(p.EFDMIN, p.EFDMAX, applied)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    sensed, dx.sensor = lag(g.vt, x.sensor, p.TR)
    error = g.vref - sensed + g.vs - x.feedback
    va, dx.integral = limited_pi(error, x.integral, p.KA * p.TA1, p.KA, p.VR2, p.VR1)
    va, dx.smoothed = lag(va, x.smoothed, p.short_s)
    va, dx.compensator = lead_lag(va, x.compensator, p.TA3, p.long_s)
    vr = clip(va, p.VRMIN, p.VRMAX)
    feed_back(p, x, dx, vr)
    applied = clip(vr * bridge_voltage(p, g, 0.0), p.EFDMIN, p.EFDMAX)
    drawn = p.KE * x.field + saturation(x.field, p.knee, p.gain)
    dx.field = where(p.TE > 0, (applied - drawn) / p.TE, 0)
    g.efd = where(p.TE > 0, x.field, applied)


EXPIC1 = Device(
    "EXPIC1",
    Stage.EXCITER,
    "TR KA TA1 VR1 VR2 TA2 TA3 TA4 VRMAX VRMIN KF TF1 TF2 EFDMAX EFDMIN KE TE E1 SE1 E2 SE2 KP KI "
    "KC",
    "sensor integral smoothed compensator feedback_washout feedback field",
    start,
    {Stage.EXCITER: equations},
    derived="kp_re kp_im knee gain short_s long_s washout_s feedback_s",
    positive="KA",
)
