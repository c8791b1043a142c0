"""EXAC2: a high initial response alternator, with a limiter on its field current."""

import numpy as np

from phasorguard.simulate.devices.alternator import (
    alternator,
    amplifier,
    field_current,
    start_alternator,
    start_amplifier,
)
from phasorguard.simulate.devices.blocks import clip, widened
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, minimum, where


def start(p: Rows, x: Rows, g: Rows) -> None:
    vfe = start_alternator(p, x, g)
    va = vfe / p.KB + p.KH * vfe
    start_amplifier(p, x, g, va, vfe)
    p.VAMIN, p.VAMAX = widened(p.VAMIN, p.VAMAX, va)
    p.VRMIN, p.VRMAX = widened(p.VRMIN, p.VRMAX, vfe)
    p.VLR = np.where(p.KL > 0, np.maximum(p.VLR, vfe + vfe / (p.KL * p.KB)), p.VLR)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    vfe = field_current(p, x, g)
    asked = amplifier(p, x, dx, g, vfe, p.VAMIN, p.VAMAX) - p.KH * vfe
    allowed = where(p.KL > 0, minimum(asked, p.KL * (p.VLR - vfe)), asked)
    alternator(p, x, dx, g, clip(p.KB * allowed, p.VRMIN, p.VRMAX), vfe)


EXAC2 = Device(
    "EXAC2",
    Stage.EXCITER,
    "TR TB TC KA TA VAMAX VAMIN KB VRMAX VRMIN TE KL KH KF TF KC KD KE VLR E1 SE1 E2 SE2",
    "sensor compensator regulator alternator feedback",
    start,
    {Stage.EXCITER: equations},
    derived="knee gain",
    positive="KA KB TE",
)
