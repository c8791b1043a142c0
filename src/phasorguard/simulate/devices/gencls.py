"""GENCLS: a constant voltage behind the source impedance. H = 0 is an infinite bus."""

from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.stator import (
    start_rotor,
    start_stator,
)
from phasorguard.simulate.engine.lanes import Rows


def start(p: Rows, x: Rows, g: Rows) -> None:
    behind = start_stator(p, g, g.impedance.imag)
    start_rotor(g, behind, q_axis=behind)


GENCLS = Device("GENCLS", Stage.MACHINE, "H D", "", start, {})
