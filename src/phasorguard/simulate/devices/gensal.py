"""GENSAL: a salient-pole rotor with one q-axis winding, saturating on the d axis alone."""

from phasorguard.simulate.devices.blocks import (
    fit_saturation,
    saturation,
)
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.genrou import field
from phasorguard.simulate.devices.stator import (
    damper_flux,
    damper_winding,
    measure_terminal,
    start_rotor,
    start_stator,
)
from phasorguard.simulate.engine.lanes import Rows


def start(p: Rows, x: Rows, g: Rows) -> None:
    p.knee, p.gain = fit_saturation(1.0, p.S10, 1.2, p.S12)
    behind = start_stator(p, g, p.Xd2)
    i_d, _ = start_rotor(g, behind, q_axis=behind + 1j * (p.Xq - p.Xd2) * g.current)
    x.eq1, x.damper_q = g.eq + (p.Xd1 - p.Xd2) * i_d, g.ed
    x.damper_d = x.eq1 - (p.Xd1 - p.Xl) * i_d
    g.efd = g.ifd = x.eq1 + (p.Xd - p.Xd1) * i_d + saturation(x.eq1, p.knee, p.gain)


def source(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    g.eq = damper_flux(x.eq1, x.damper_d, p.Xd1, p.Xd2, p.Xl)
    g.ed = x.damper_q


def windings(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    i_d, i_q = measure_terminal(g)
    drive_d, felt_d = damper_winding(x.eq1, x.damper_d, i_d, p.Xd1, p.Xd2, p.Xl)
    dx.damper_d = drive_d / p.Td02
    dx.damper_q = ((p.Xq - p.Xd2) * i_q - x.damper_q) / p.Tq02
    g.ifd = x.eq1 + (p.Xd - p.Xd1) * felt_d + saturation(x.eq1, p.knee, p.gain)


GENSAL = Device(
    "GENSAL",
    Stage.MACHINE,
    "Td01 Td02 Tq02 H D Xd Xq Xd1 Xd2 Xl S10 S12",
    "eq1 damper_d damper_q",
    start,
    {Stage.SOURCE: source, Stage.MACHINE: windings, Stage.FIELD: field},
    derived="knee gain",
    positive="Td01 Td02 Tq02 H Xd2",
)
