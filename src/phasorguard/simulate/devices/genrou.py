"""GENROU and GENROE: a round rotor with two windings on each axis.

GENROU's saturation is quadratic, and GENROE's is exponential.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.iron import (
    SATURATION_CONSTANTS,
    air_gap_flux,
    exponential,
    quadratic,
    start_saturation,
)
from phasorguard.simulate.devices.stator import (
    damper_flux,
    damper_winding,
    measure_terminal,
    start_rotor,
    start_stator,
)
from phasorguard.simulate.engine.lanes import Rows, Value, inline


def _start(p: Rows, x: Rows, g: Rows, curve: Callable[[Rows, Value], Value]) -> None:
    behind = start_stator(p, g, p.Xd2)
    extra = start_saturation(p, curve, behind)
    q_axis = behind * (1 + extra * p.q_saturation) + 1j * (p.Xq - p.Xd2) * g.current
    i_d, i_q = start_rotor(g, behind, q_axis)
    x.eq1, x.ed1 = g.eq + (p.Xd1 - p.Xd2) * i_d, g.ed - (p.Xq1 - p.Xd2) * i_q
    x.damper_d, x.damper_q = x.eq1 - (p.Xd1 - p.Xl) * i_d, x.ed1 + (p.Xq1 - p.Xl) * i_q
    g.efd = g.ifd = x.eq1 + (p.Xd - p.Xd1) * i_d + extra * g.eq


def source(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    g.eq = damper_flux(x.eq1, x.damper_d, p.Xd1, p.Xd2, p.Xl)
    g.ed = damper_flux(x.ed1, x.damper_q, p.Xq1, p.Xd2, p.Xl)


@inline
def _windings(p: Rows, x: Rows, dx: Rows, g: Rows, extra: Value) -> None:
    i_d, i_q = measure_terminal(g)
    drive_d, felt_d = damper_winding(x.eq1, x.damper_d, i_d, p.Xd1, p.Xd2, p.Xl)
    drive_q, felt_q = damper_winding(x.ed1, x.damper_q, -i_q, p.Xq1, p.Xd2, p.Xl)
    dx.damper_d, dx.damper_q = drive_d / p.Td02, drive_q / p.Tq02
    dx.ed1 = -(x.ed1 + (p.Xq - p.Xq1) * felt_q + extra * p.q_saturation * g.ed) / p.Tq01
    g.ifd = x.eq1 + (p.Xd - p.Xd1) * felt_d + extra * g.eq


def quadratic_windings(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    _windings(p, x, dx, g, quadratic(p, air_gap_flux(g)))


def exponential_windings(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    _windings(p, x, dx, g, exponential(p, air_gap_flux(g)))


def field(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    dx.eq1 = (g.efd - g.ifd) / p.Td01


GENROU = Device(
    "GENROU",
    Stage.MACHINE,
    "Td01 Td02 Tq01 Tq02 H D Xd Xq Xd1 Xq1 Xd2 Xl S10 S12",
    "eq1 ed1 damper_d damper_q",
    partial(_start, curve=quadratic),
    {Stage.SOURCE: source, Stage.MACHINE: quadratic_windings, Stage.FIELD: field},
    derived=SATURATION_CONSTANTS,
    positive="Td01 Td02 Tq01 Tq02 H Xd2",
)
GENROE = replace(
    GENROU,
    name="GENROE",
    start=partial(_start, curve=exponential),
    equations={**GENROU.equations, Stage.MACHINE: exponential_windings},
)
