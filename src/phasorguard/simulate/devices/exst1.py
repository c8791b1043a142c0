"""EXST1: a static exciter fed from the terminal."""

import numpy as np

from phasorguard.simulate.devices.blocks import (
    LOOP_BREAKER_S,
    clip,
    lag,
    lead_lag,
    washout,
    widened,
)
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows


def start(p: Rows, x: Rows, g: Rows) -> None:
    p.TA = np.where(p.KF != 0, np.maximum(p.TA, LOOP_BREAKER_S), p.TA)
    x.sensor, x.compensator, x.regulator, x.feedback = g.vt, g.efd / p.KA, g.efd, g.efd
    g.vref = g.vt + x.compensator
    p.VIMIN, p.VIMAX = widened(p.VIMIN, p.VIMAX, x.compensator)
    p.VRMIN, p.VRMAX = widened(p.VRMIN, p.VRMAX, (g.efd + p.KC * g.ifd) / g.vt)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    sensed, dx.sensor = lag(g.vt, x.sensor, p.TR)
    feedback, dx.feedback = washout(x.regulator, x.feedback, p.KF, p.TF)
    error = clip(g.vref - sensed + g.vs - feedback, p.VIMIN, p.VIMAX)
    shaped, dx.compensator = lead_lag(error, x.compensator, p.TC, p.TB)
    vr, dx.regulator = lag(p.KA * shaped, x.regulator, p.TA)
    g.efd = clip(vr, g.vt * p.VRMIN - p.KC * g.ifd, g.vt * p.VRMAX - p.KC * g.ifd)


EXST1 = Device(
    "EXST1",
    Stage.EXCITER,
    "TR VIMAX VIMIN TC TB KA TA VRMAX VRMIN KC KF TF",
    "sensor compensator regulator feedback",
    start,
    {Stage.EXCITER: equations},
    positive="KA",
)
