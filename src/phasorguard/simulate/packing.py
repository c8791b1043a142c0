"""Lays a system's values out in the engine's lanes.

Many cases take a lane each. A single case would leave most lanes idle, so its units are packed
instead: those that have the same devices share rows, a unit to a lane.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from phasorguard.grid.sparse import Pattern
from phasorguard.simulate.devices.device import Stage
from phasorguard.simulate.engine.lanes import LANES
from phasorguard.simulate.engine.program import Program
from phasorguard.simulate.engine.signals import SIGNAL_COUNT, SIGNALS
from phasorguard.simulate.engine.workspace import Layout
from phasorguard.simulate.units import Group, Unit


def lay_out(
    pattern: Pattern,
    units: Sequence[Unit],
    groups: Sequence[Group],
    machines: np.ndarray,
    packed: bool,
) -> Layout:
    """`machines` are the positions of the units that have a rotor."""
    pack, lane = _packs(units) if packed else (np.arange(len(units)), np.zeros(len(units), int))

    def places(members: np.ndarray, first_row: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The packs of these units, and the places of `rows` values for each unit."""
        packs, rank = np.unique(pack[members], return_inverse=True)
        row = first_row + rows * rank[:, None] + np.arange(rows)
        return packs, (row * LANES + lane[members, None]).ravel()

    every_pack, signals_at = places(np.arange(len(units)), 0, SIGNAL_COUNT)
    rotor_packs, rotors_at = places(machines, 0, 2)
    fixed_rows, state_rows = SIGNAL_COUNT * len(every_pack), 2 * len(rotor_packs)
    fixed_at, state_at = [signals_at], [rotors_at]
    calls: dict[Stage, list[tuple[int, int, int, int]]] = {stage: [] for stage in Stage}
    for group in groups:
        constants, states = len(group.device.constants), len(group.device.states.split())
        packs, constants_at = places(group.generators, fixed_rows, constants)
        fixed_at.append(constants_at)
        state_at.append(places(group.generators, state_rows, states)[1])
        for stage, function in group.device.compiled.items():
            calls[stage] += [
                (function.address, fixed_rows + k * constants, state_rows + k * states, row)
                for k, row in enumerate((SIGNAL_COUNT * packs).tolist())
            ]
        fixed_rows += constants * len(packs)
        state_rows += states * len(packs)
    fixed = np.concatenate(fixed_at)

    def links(buses: np.ndarray, real_rows: np.ndarray) -> np.ndarray:
        """Pairs of a row of the network's vector and a place, for both parts of each phasor."""
        at = fixed[real_rows[:, None] + [0, 1]].ravel()
        return np.stack([(2 * buses[:, None] + [0, 1]).ravel(), at if packed else at // LANES], 1)

    rotorless = np.setdiff1d(np.arange(len(units)), machines)
    order = np.concatenate([rotorless, machines])
    bus = np.array([unit.bus for unit in units])[order]
    remote = [
        links(buses, group.rows(f"{name}_re"))
        for group in groups
        for name, buses in group.remote_bus.items()
    ]
    inner = _reached(pattern, bus[: len(rotorless)])
    sources = links(bus, SIGNAL_COUNT * order + SIGNALS.index("source_re"))
    inner_source = inner[sources[:, 0] // 2]
    program = Program(
        pattern._replace(order=pattern.order[np.argsort(inner[pattern.order], kind="stable")]),
        outer_rows=int((~inner).sum()),
        packed=packed,
        rotors=SIGNAL_COUNT * rotor_packs,
        calls=np.array([call for stage in Stage for call in calls[stage]], np.int64).reshape(-1, 4),
        injecting=len(calls[Stage.SOURCE]),
        following=len(calls[Stage.SOURCE]) + len(calls[Stage.INJECTION]),
        sources=sources[np.argsort(inner_source, kind="stable")],
        outer_sources=int((~inner_source).sum()),
        terminals=np.vstack([links(bus, SIGNAL_COUNT * order + SIGNALS.index("v_re")), *remote]),
        iterated=2 * len(rotorless),
    )
    return Layout(program, np.concatenate(state_at), fixed, len(machines))


def _reached(pattern: Pattern, buses: np.ndarray) -> np.ndarray:
    """Whether each row is on the path from one of these buses up the elimination tree."""
    reached = np.zeros(len(pattern.order), bool)
    reached[buses] = True
    for row in pattern.order.tolist():
        if reached[row]:
            reached[pattern.column[pattern.diagonal[row] : pattern.start[row + 1]]] = True
    return reached


def _packs(units: Sequence[Unit]) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's pack and lane."""
    alike = defaultdict(list)
    for k, unit in enumerate(units):
        alike[frozenset(unit.models)].append(k)
    slot, first = np.empty(len(units), int), 0
    for members in alike.values():
        slot[members] = first + np.arange(len(members))
        first += -(-len(members) // LANES) * LANES
    return slot // LANES, slot % LANES
