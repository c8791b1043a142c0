"""ESST3A: a static exciter with a compound source and an inner field-voltage loop."""

import numpy as np

from phasorguard.simulate.devices.blocks import (
    LOOP_BREAKER_S,
    clip,
    lag,
    lead_lag,
    limited_lag,
    widened,
)
from phasorguard.simulate.devices.compound_source import bridge_voltage, start_source
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, minimum


def start(p: Rows, x: Rows, g: Rows) -> None:
    start_source(p, p.THETAP)
    p.TM = np.maximum(p.TM, LOOP_BREAKER_S)
    x.inner = g.efd / minimum(bridge_voltage(p, g, p.XL), p.VBMAX)
    x.regulator = x.inner / p.KM + np.minimum(p.KG * g.efd, p.VGMAX)
    x.sensor, x.compensator = g.vt, x.regulator / p.KA
    g.vref = g.vt + x.compensator
    p.VIMIN, p.VIMAX = widened(p.VIMIN, p.VIMAX, x.compensator)
    p.VRMIN, p.VRMAX = widened(p.VRMIN, p.VRMAX, x.regulator)
    p.VMMIN, p.VMMAX = widened(p.VMMIN, p.VMMAX, x.inner)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    g.efd = minimum(bridge_voltage(p, g, p.XL), p.VBMAX) * clip(x.inner, p.VMMIN, p.VMMAX)
    sensed, dx.sensor = lag(g.vt, x.sensor, p.TR)
    error = clip(g.vref - sensed + g.vs, p.VIMIN, p.VIMAX)
    shaped, dx.compensator = lead_lag(error, x.compensator, p.TC, p.TB)
    vr, dx.regulator = limited_lag(p.KA * shaped, x.regulator, p.TA, p.VRMIN, p.VRMAX)
    inner_error = vr - minimum(p.KG * g.efd, p.VGMAX)
    _, dx.inner = limited_lag(p.KM * inner_error, x.inner, p.TM, p.VMMIN, p.VMMAX)


ESST3A = Device(
    "ESST3A",
    Stage.EXCITER,
    "TR VIMAX VIMIN KM TC TB KA TA VRMAX VRMIN KG KP KI VBMAX KC XL VGMAX THETAP TM VMMAX VMMIN",
    "sensor compensator regulator inner",
    start,
    {Stage.EXCITER: equations},
    derived="kp_re kp_im",
    positive="KA KM VBMAX",
)
