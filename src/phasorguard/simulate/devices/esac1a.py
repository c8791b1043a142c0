"""ESAC1A: an alternator with uncontrolled rectifiers."""

from phasorguard.simulate.devices.alternator import (
    alternator,
    amplifier,
    field_current,
    start_alternator,
    start_amplifier,
)
from phasorguard.simulate.devices.blocks import clip, widened
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows


def start(p: Rows, x: Rows, g: Rows) -> None:
    vfe = start_alternator(p, x, g)
    start_amplifier(p, x, g, vfe, vfe)
    p.VAMIN, p.VAMAX = widened(p.VAMIN, p.VAMAX, vfe)
    p.VRMIN, p.VRMAX = widened(p.VRMIN, p.VRMAX, vfe)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    vfe = field_current(p, x, g)
    va = amplifier(p, x, dx, g, vfe, p.VAMIN, p.VAMAX)
    alternator(p, x, dx, g, clip(va, p.VRMIN, p.VRMAX), vfe)


ESAC1A = Device(
    "ESAC1A",
    Stage.EXCITER,
    "TR TB TC KA TA VAMAX VAMIN TE KF TF KC KD KE E1 SE1 E2 SE2 VRMAX VRMIN",
    "sensor compensator regulator alternator feedback",
    start,
    {Stage.EXCITER: equations},
    derived="knee gain",
    positive="KA TE",
)
