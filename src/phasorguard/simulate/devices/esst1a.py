"""ESST1A: a static exciter fed from the terminal, with a field current limiter."""

import numpy as np

from phasorguard.simulate.devices.blocks import (
    LOOP_BREAKER_S,
    clip,
    lag,
    lead_lag,
    limited_lag,
    washout,
    widened,
)
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, Value, inline, maximum, where


@inline
def _overload(p: Rows, g: Rows) -> Value:
    return maximum(p.KLR * (g.ifd - p.ILR), 0)


def start(p: Rows, x: Rows, g: Rows) -> None:
    p.TA = np.where(p.KF != 0, np.maximum(p.TA, LOOP_BREAKER_S), p.TA)
    x.sensor, x.regulator, x.feedback = g.vt, g.efd + _overload(p, g), g.efd
    x.first_lead = x.second_lead = x.regulator / p.KA
    g.vref = g.vt + x.first_lead
    p.VIMIN, p.VIMAX = widened(p.VIMIN, p.VIMAX, x.first_lead)
    p.VAMIN, p.VAMAX = widened(p.VAMIN, p.VAMAX, x.regulator)
    p.VRMIN = np.minimum(p.VRMIN, g.efd / g.vt)
    p.VRMAX = np.maximum(p.VRMAX, (g.efd + p.KC * g.ifd) / g.vt)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    # VOS puts the stabiliser's signal before the amplifier, or after it.
    before, after = where(p.VOS == 2, 0, g.vs), where(p.VOS == 2, g.vs, 0) - _overload(p, g)
    sensed, dx.sensor = lag(g.vt, x.sensor, p.TR)
    feedback, dx.feedback = washout(x.regulator + after, x.feedback, p.KF, p.TF)
    error = clip(g.vref - sensed + before - feedback, p.VIMIN, p.VIMAX)
    error, dx.first_lead = lead_lag(error, x.first_lead, p.TC, p.TB)
    error, dx.second_lead = lead_lag(error, x.second_lead, p.TC1, p.TB1)
    va, dx.regulator = limited_lag(p.KA * error, x.regulator, p.TA, p.VAMIN, p.VAMAX)
    g.efd = clip(va + after, g.vt * p.VRMIN, g.vt * p.VRMAX - p.KC * g.ifd)


ESST1A = Device(
    "ESST1A",
    Stage.EXCITER,
    "UEL VOS TR VIMAX VIMIN TC TB TC1 TB1 KA TA VAMAX VAMIN VRMAX VRMIN KC KF TF KLR ILR",
    "sensor first_lead second_lead regulator feedback",
    start,
    {Stage.EXCITER: equations},
    positive="KA",
)
