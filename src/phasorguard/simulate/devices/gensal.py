"""GENSAL and GENSAE: a salient-pole rotor with one q-axis winding.

GENSAL saturates quadratically, on the d axis alone. GENSAE saturates exponentially, on both.
"""

from dataclasses import replace

from phasorguard.simulate.devices.blocks import fit_saturation, saturation
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.genrou import field
from phasorguard.simulate.devices.iron import (
    SATURATION_CONSTANTS,
    air_gap_flux,
    exponential,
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


def _start_windings(p: Rows, x: Rows, g: Rows, behind: Value, q_extra: Value) -> Value:
    """Return the field current that an unsaturated d axis would need."""
    q_axis = behind * (1 + q_extra) + 1j * (p.Xq - p.Xd2) * g.current
    i_d, _ = start_rotor(g, behind, q_axis)
    x.eq1, x.damper_q = g.eq + (p.Xd1 - p.Xd2) * i_d, g.ed
    x.damper_d = x.eq1 - (p.Xd1 - p.Xl) * i_d
    return x.eq1 + (p.Xd - p.Xd1) * i_d


def start_quadratic(p: Rows, x: Rows, g: Rows) -> None:
    p.knee, p.gain = fit_saturation(1.0, p.S10, 1.2, p.S12)
    unsaturated = _start_windings(p, x, g, start_stator(p, g, p.Xd2), 0)
    g.efd = g.ifd = unsaturated + saturation(x.eq1, p.knee, p.gain)


def start_exponential(p: Rows, x: Rows, g: Rows) -> None:
    behind = start_stator(p, g, p.Xd2)
    extra = start_saturation(p, exponential, behind)
    unsaturated = _start_windings(p, x, g, behind, extra * p.q_saturation)
    g.efd = g.ifd = unsaturated + extra * g.eq


def source(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    g.eq = damper_flux(x.eq1, x.damper_d, p.Xd1, p.Xd2, p.Xl)
    g.ed = x.damper_q


@inline
def _windings(p: Rows, x: Rows, dx: Rows, g: Rows, d_extra: Value, q_extra: Value) -> None:
    i_d, i_q = measure_terminal(g)
    drive_d, felt_d = damper_winding(x.eq1, x.damper_d, i_d, p.Xd1, p.Xd2, p.Xl)
    dx.damper_d = drive_d / p.Td02
    dx.damper_q = ((p.Xq - p.Xd2) * i_q - x.damper_q - q_extra) / p.Tq02
    g.ifd = x.eq1 + (p.Xd - p.Xd1) * felt_d + d_extra


def quadratic_windings(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    _windings(p, x, dx, g, saturation(x.eq1, p.knee, p.gain), 0.0)


def exponential_windings(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    extra = exponential(p, air_gap_flux(g))
    _windings(p, x, dx, g, extra * g.eq, extra * p.q_saturation * g.ed)


GENSAL = Device(
    "GENSAL",
    Stage.MACHINE,
    "Td01 Td02 Tq02 H D Xd Xq Xd1 Xd2 Xl S10 S12",
    "eq1 damper_d damper_q",
    start_quadratic,
    {Stage.SOURCE: source, Stage.MACHINE: quadratic_windings, Stage.FIELD: field},
    derived="knee gain",
    positive="Td01 Td02 Tq02 H Xd2",
)
GENSAE = replace(
    GENSAL,
    name="GENSAE",
    start=start_exponential,
    equations={**GENSAL.equations, Stage.MACHINE: exponential_windings},
    derived=SATURATION_CONSTANTS,
)
