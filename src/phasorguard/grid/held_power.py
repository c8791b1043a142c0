"""Stands loads in for the equipment that has no model."""

from dataclasses import replace

import numpy as np

from phasorguard.grid.case import SMALLEST_REACTANCE_PU, Case, Load
from phasorguard.grid.inventory import Unmodelled
from phasorguard.grid.stored_solution import stored_mismatch
from phasorguard.grid.topology import islands

SOLVED_WITHIN_PU = 0.01
"""A file is solved if its stored voltages balance the power of nine buses in ten this closely."""


def with_power_held(case: Case, unmodelled: list[Unmodelled]) -> Case:
    """A solved file shows the true power as what its buses lack. Otherwise the orders are used."""
    live = set(case.bus_numbers.tolist())
    ends = [[(bus, mva) for bus, mva in one.drawn_mva if bus in live] for one in unmodelled]
    buses = [bus for own in ends for bus, _ in own]
    drawn = np.array([mva / case.base_mva for own in ends for _, mva in own], dtype=complex)
    # PSS/E stores one voltage for both ends of a jumper, which hides the flow through it.
    long = [abs(complex(b.r, b.x)) > SMALLEST_REACTANCE_PU for b in case.branches]
    node = islands(case, np.flatnonzero(long))
    spare, at = np.zeros(node.max() + 1, dtype=complex), node[case.index(buses)]
    np.add.at(spare, node, stored_mismatch(case))
    balanced = np.abs(spare[np.setdiff1d(node[case.external], at)]) < SOLVED_WITHIN_PU
    if solved := case.stores_solution and balanced.sum() >= 0.9 * len(balanced):
        np.subtract.at(spare, at, drawn)
        drawn += spare[at] / np.bincount(at)[at]
    loads = [Load(bus, power, held=True) for bus, power in zip(buses, drawn.tolist(), strict=True)]
    notes, remaining = list(case.notes), iter(loads)
    origin = "as in the stored solution" if solved else "estimated from its settings"
    for one, own in zip(unmodelled, ends, strict=True):
        powers = " and ".join(_described(next(remaining), case.base_mva) for _ in own)
        notes.append(f"{one.name} is held at {powers}, {origin}" if own else f"ignored: {one.name}")
    return replace(case, loads=(*case.loads, *loads), notes=tuple(notes))


def _described(load: Load, base_mva: float) -> str:
    mva = load.power * base_mva
    return f"a load of {mva.real:.1f} MW, {mva.imag:.1f} Mvar at bus {load.bus}"
