"""EXAC1: the 1981 alternator with uncontrolled rectifiers."""

from phasorguard.simulate.devices.alternator import (
    alternator,
    amplifier,
    field_current,
    start_alternator,
    start_amplifier,
)
from phasorguard.simulate.devices.blocks import widened
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows


def start(p: Rows, x: Rows, g: Rows) -> None:
    vfe = start_alternator(p, x, g)
    start_amplifier(p, x, g, vfe, vfe)
    p.VRMIN, p.VRMAX = widened(p.VRMIN, p.VRMAX, vfe)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    vfe = field_current(p, x, g)
    alternator(p, x, dx, g, amplifier(p, x, dx, g, vfe, p.VRMIN, p.VRMAX), vfe)


EXAC1 = Device(
    "EXAC1",
    Stage.EXCITER,
    "TR TB TC KA TA VRMAX VRMIN TE KF TF KC KD KE E1 SE1 E2 SE2",
    "sensor compensator regulator alternator feedback",
    start,
    {Stage.EXCITER: equations},
    derived="knee gain",
    positive="KA TE",
)
