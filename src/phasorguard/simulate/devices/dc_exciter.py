"""The direct-current commutator exciter that EXDC2, IEEEX1 and ESDC2A share."""

import numpy as np

from phasorguard.simulate.devices.blocks import (
    fit_saturation,
    lag,
    lead_lag,
    limited_lag,
    saturation,
    washout,
    widened,
)
from phasorguard.simulate.devices.device import Device, Equations, Stage
from phasorguard.simulate.engine.lanes import Rows, Value, inline


def start(p: Rows, x: Rows, g: Rows) -> None:
    p.knee, p.gain = fit_saturation(p.E1, p.SE1, p.E2, p.SE2)
    p.VRMAX = np.where(p.VRMAX == 0, np.inf, p.VRMAX)
    x.regulator = p.KE * g.efd + saturation(g.efd, p.knee, p.gain)
    x.sensor, x.compensator, x.field, x.feedback = g.vt, x.regulator / p.KA, g.efd, g.efd
    g.vref = g.vt + x.compensator
    p.VRMIN, p.VRMAX = widened(*widened(p.VRMIN, p.VRMAX, x.regulator), x.regulator / g.vt)


@inline
def excite(p: Rows, x: Rows, dx: Rows, g: Rows, supply: Value) -> None:
    """The regulator's limits are multiplied by `supply`."""
    sensed, dx.sensor = lag(g.vt, x.sensor, p.TR)
    feedback, dx.feedback = washout(x.field, x.feedback, p.KF, p.TF1)
    error, dx.compensator = lead_lag(g.vref - sensed + g.vs - feedback, x.compensator, p.TC, p.TB)
    low, high = supply * p.VRMIN, supply * p.VRMAX
    vr, dx.regulator = limited_lag(p.KA * error, x.regulator, p.TA, low, high)
    dx.field = (vr - p.KE * x.field - saturation(x.field, p.knee, p.gain)) / p.TE
    g.efd = x.field


def dc_exciter(name: str, equations: Equations) -> Device:
    return Device(
        name,
        Stage.EXCITER,
        "TR KA TA TB TC VRMAX VRMIN KE TE KF TF1 SWITCH E1 SE1 E2 SE2",
        "sensor compensator regulator field feedback",
        start,
        {Stage.EXCITER: equations},
        derived="knee gain",
        positive="KA TE",
    )
