"""The devices and places of a case that can cause each kind of disturbance."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from phasorguard.core.explanation import Source
from phasorguard.explain.energy_flow import MOST_SOURCES
from phasorguard.explain.matching import Candidates
from phasorguard.simulate.small_signal import SmallSignal

_LARGEST_TORQUE_PU, _LARGEST_SET_POINT_PU, _LARGEST_FAULT_PU = 0.5, 0.5, 1e5
_LINE_POSITIONS = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Suspect:
    name: str
    kind: str
    bus: int
    generator: int | None = None


class Suspects:
    """A list of suspects and of their inputs to the grid, built up in step."""

    def __init__(self, grid: SmallSignal) -> None:
        self.grid = grid
        self.members: list[Suspect] = []
        self._injections = sparse.csc_array(grid.injections)
        self._entries: list[tuple[np.ndarray, np.ndarray]] = []
        self._largest: list[float] = []
        self._prior: list[float] = []

    def add(
        self,
        suspect: Suspect,
        columns: list[tuple[np.ndarray, np.ndarray]],
        largest: float,
        prior: float = 1.0,
    ) -> None:
        """Each column is its rows and their values."""
        self.members.append(suspect)
        self._entries += [*columns, (np.zeros(0, int), np.zeros(0))][:2]
        self._largest.append(max(largest, 1e-6))
        self._prior.append(prior)

    def add_power(self, suspect: Suspect, bus: int, largest: float, prior: float = 1.0) -> None:
        """Any active and reactive power, put into the bus at this position."""
        self.add(suspect, [_column(self._injections, 2 * bus + k) for k in (0, 1)], largest, prior)

    def candidates(self) -> Candidates:
        rows, values = (np.concatenate(part) for part in zip(*self._entries, strict=True))
        starts = np.cumsum([0, *(len(own) for own, _ in self._entries)])
        shape = (self.grid.size + self.grid.terminal_outputs.shape[0], len(self._entries))
        return Candidates(
            sparse.csc_array((values, rows, starts), shape=shape),
            np.array(self._largest),
            np.log(self._prior),
        )

    def ranked(self, probability: np.ndarray) -> tuple[Source, ...]:
        """A bus has the probability of all its suspects, and the name of the likeliest."""
        at_bus = defaultdict(list)
        for k, suspect in enumerate(self.members):
            at_bus[suspect.bus].append(k)
        sources = []
        for own in sorted(at_bus.values(), key=lambda own: -probability[own].sum())[:MOST_SOURCES]:
            best = self.members[own[probability[own].argmax()]]
            # A case never deserves certainty.
            sources.append(Source(best.name, best.kind, 0.99 * probability[own].sum(), best.bus))
        return tuple(sources)


def _column(matrix: sparse.csc_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    own = slice(*matrix.indptr[k : k + 2])
    return matrix.indices[own], matrix.data[own]


def oscillation_suspects(grid: SmallSignal) -> Suspects:
    """Every governor, exciter, inverter, load and DC terminal."""
    case, found, torques = grid.case, Suspects(grid), grid.torques()
    for kind, generators, inputs, largest in (
        ("governor", grid.system.machines, torques, _LARGEST_TORQUE_PU),
        ("exciter", grid.excited, grid.voltage_set_points, _LARGEST_SET_POINT_PU),
    ):
        for n, k in enumerate(generators.tolist()):
            unit, column = case.generators[k], _column(inputs, n)
            if column[1].any():
                found.add(Suspect(f"{kind} of {unit}", kind, unit.bus, k), [column], largest)
    for k in np.setdiff1d(np.arange(len(case.generators)), grid.system.machines).tolist():
        unit = case.generators[k]
        suspect = Suspect(f"inverter {unit.id} at bus {unit.bus}", "inverter", unit.bus, k)
        found.add_power(suspect, case.generator_bus[k], grid.rating[k])
    _add_loads(found, with_active_alone=True)
    return found


def _add_loads(found: Suspects, with_active_alone: bool = False) -> None:
    grid, case = found.grid, found.grid.case
    kinds = {load.bus: "load" for load in case.loads}
    kinds |= {load.bus: "generator" for load in case.loads if load.netted}
    kinds |= {load.bus: "dc terminal" for load in case.loads if load.held}
    for (number, kind), bus in zip(kinds.items(), case.index(list(kinds)).tolist(), strict=True):
        suspect, load = Suspect(f"{kind} at bus {number}", kind, number), grid.load[bus]
        found.add_power(suspect, bus, abs(load), 0.5)
        if with_active_alone and load:
            (rows, active), (_, reactive) = (
                _column(found._injections, 2 * bus + k) for k in (0, 1)
            )
            # A load usually swings in its active power alone, or at its own power factor.
            for mix in (1, load / abs(load)):
                found.add(
                    suspect, [(rows, mix.real * active + mix.imag * reactive)], abs(load), 0.25
                )


def loss_suspects(grid: SmallSignal, of_generation: bool) -> Suspects:
    """Every generator that makes power, or every load. A link can be either."""
    found, case = Suspects(grid), grid.case
    if not of_generation:
        _add_loads(found)
        return found
    for k, unit in enumerate(case.generators):
        if grid.generation[k].real > 0:
            suspect = Suspect(str(unit), "generator", unit.bus, k)
            found.add_power(suspect, case.generator_bus[k], 10 * grid.rating[k])
    for bus in np.flatnonzero(grid.load.real < 0).tolist():
        number = int(case.bus_numbers[bus])
        suspect = Suspect(f"infeed at bus {number}", "generator", number)
        found.add_power(suspect, bus, 3 * abs(grid.load[bus]))
    return found


def fault_suspects(grid: SmallSignal) -> Suspects:
    """Every bus, and three points of every line. A point counts for the bus that is nearer."""
    found, case = Suspects(grid), grid.case
    for bus in case.external.tolist():
        number = int(case.bus_numbers[bus])
        found.add_power(Suspect(f"bus {number}", "fault", number), bus, _LARGEST_FAULT_PU)
    for k, line in enumerate(case.branches):
        for along in _LINE_POSITIONS * (not line.transformer):
            # The fault's current divides between the ends; each draws its power at its own voltage.
            voltage = grid.voltage[case.branch_ends[k]]
            share = np.array([1 - along, along]) * voltage / voltage[0]
            rows = grid.size + 4 * k + np.arange(4)
            columns = [(rows, (share * part).view(float)) for part in (1, 1j)]
            name = f"line {line}, about {along:.0%} of the way"
            bus = line.from_bus if along <= 0.5 else line.to_bus
            found.add(Suspect(name, "fault", bus), columns, _LARGEST_FAULT_PU, 0.2)
    return found
