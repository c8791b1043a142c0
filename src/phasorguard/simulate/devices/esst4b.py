"""ESST4B: a static exciter with a compound source and two proportional-integral loops."""

import numpy as np

from phasorguard.simulate.devices.blocks import clip, lag, limited_pi, widened
from phasorguard.simulate.devices.compound_source import bridge_voltage, start_source
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, minimum


def start(p: Rows, x: Rows, g: Rows) -> None:
    start_source(p, p.THETAP)
    vm = g.efd / minimum(bridge_voltage(p, g, p.XL), p.VBMAX)
    # A loop without integral action needs a standing error.
    x.inner = np.where(p.KIM == 0, 0, vm)
    x.regulator = p.KG * g.efd + np.where(p.KIM == 0, vm / p.KPM, 0)
    x.sensor, x.outer = g.vt, np.where(p.KIR == 0, 0, x.regulator)
    g.vref = g.vt + np.where(p.KIR == 0, x.regulator / p.KPR, 0)
    p.VRMIN, p.VRMAX = widened(p.VRMIN, p.VRMAX, x.regulator)
    p.VMMIN, p.VMMAX = widened(p.VMMIN, p.VMMAX, vm)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    sensed, dx.sensor = lag(g.vt, x.sensor, p.TR)
    asked, dx.outer = limited_pi(g.vref - sensed + g.vs, x.outer, p.KPR, p.KIR, p.VRMIN, p.VRMAX)
    vr, dx.regulator = lag(asked, x.regulator, p.TA)
    vb = minimum(bridge_voltage(p, g, p.XL), p.VBMAX)
    # The inner loop's proportional path has no lag, so it is solved for its output.
    g.efd = vb * clip((p.KPM * vr + x.inner) / (1 + p.KPM * p.KG * vb), p.VMMIN, p.VMMAX)
    _, dx.inner = limited_pi(vr - p.KG * g.efd, x.inner, p.KPM, p.KIM, p.VMMIN, p.VMMAX)


ESST4B = Device(
    "ESST4B",
    Stage.EXCITER,
    "TR KPR KIR VRMAX VRMIN TA KPM KIM VMMAX VMMIN KG KP KI VBMAX KC XL THETAP",
    "sensor outer regulator inner",
    start,
    {Stage.EXCITER: equations},
    derived="kp_re kp_im",
    positive="VBMAX",
)
