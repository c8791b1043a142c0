"""GENROU: a round rotor with two windings on each axis and quadratic saturation."""

from phasorguard.simulate.devices.blocks import (
    fit_saturation,
    saturation,
)
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.stator import (
    damper_flux,
    damper_winding,
    measure_terminal,
    start_rotor,
    start_stator,
)
from phasorguard.simulate.engine.lanes import Rows, maximum, sqrt


def start(p: Rows, x: Rows, g: Rows) -> None:
    p.knee, p.gain = fit_saturation(1.0, p.S10, 1.2, p.S12)
    p.q_saturation = (p.Xq - p.Xl) / (p.Xd - p.Xl)
    behind = start_stator(p, g, p.Xd2)
    extra = saturation(abs(behind), p.knee, p.gain) / abs(behind)
    q_axis = behind * (1 + extra * p.q_saturation) + 1j * (p.Xq - p.Xd2) * g.current
    i_d, i_q = start_rotor(g, behind, q_axis)
    x.eq1, x.ed1 = g.eq + (p.Xd1 - p.Xd2) * i_d, g.ed - (p.Xq1 - p.Xd2) * i_q
    x.damper_d, x.damper_q = x.eq1 - (p.Xd1 - p.Xl) * i_d, x.ed1 + (p.Xq1 - p.Xl) * i_q
    g.efd = g.ifd = x.eq1 + (p.Xd - p.Xd1) * i_d + extra * g.eq


def source(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    g.eq = damper_flux(x.eq1, x.damper_d, p.Xd1, p.Xd2, p.Xl)
    g.ed = damper_flux(x.ed1, x.damper_q, p.Xq1, p.Xd2, p.Xl)


def windings(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    i_d, i_q = measure_terminal(g)
    flux = maximum(sqrt(g.ed * g.ed + g.eq * g.eq), 1e-9)
    extra = saturation(flux, p.knee, p.gain) / flux
    drive_d, felt_d = damper_winding(x.eq1, x.damper_d, i_d, p.Xd1, p.Xd2, p.Xl)
    drive_q, felt_q = damper_winding(x.ed1, x.damper_q, -i_q, p.Xq1, p.Xd2, p.Xl)
    dx.damper_d, dx.damper_q = drive_d / p.Td02, drive_q / p.Tq02
    dx.ed1 = -(x.ed1 + (p.Xq - p.Xq1) * felt_q + extra * p.q_saturation * g.ed) / p.Tq01
    g.ifd = x.eq1 + (p.Xd - p.Xd1) * felt_d + extra * g.eq


def field(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    dx.eq1 = (g.efd - g.ifd) / p.Td01


GENROU = Device(
    "GENROU",
    Stage.MACHINE,
    "Td01 Td02 Tq01 Tq02 H D Xd Xq Xd1 Xq1 Xd2 Xl S10 S12",
    "eq1 ed1 damper_d damper_q",
    start,
    {Stage.SOURCE: source, Stage.MACHINE: windings, Stage.FIELD: field},
    derived="knee gain q_saturation",
    positive="Td01 Td02 Tq01 Tq02 H Xd2",
)
