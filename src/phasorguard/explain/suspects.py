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
        self.add(suspect, [self.power(bus, 1), self.power(bus, 1j)], largest, prior)

    def power(self, bus: int, mix: complex) -> tuple[np.ndarray, np.ndarray]:
        """The column that puts this P + jQ into the bus at this position."""
        grid, current = self.grid, np.conj(mix / self.grid.voltage[bus])
        return grid.states + 2 * bus + np.arange(2), np.array([current.real, current.imag])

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
        found.add_power(suspect, case.generator_bus[k], grid.rating[k], 0.1)
        # Its active and reactive controls are separate loops.
        for mix in (1, 1j):
            found.add(suspect, [found.power(case.generator_bus[k], mix)], grid.rating[k], 0.3)
    for suspect, bus in _loads(grid):
        load = grid.load[bus]
        found.add_power(suspect, bus, abs(load), 0.5)
        # A load usually swings in its active power alone, or at its own power factor.
        for mix in (1, load / abs(load)):
            found.add(suspect, [found.power(bus, mix)], abs(load), 0.25)
    for ends in _links(grid):
        numbers = case.bus_numbers[ends].tolist()
        # A line-commutated converter draws reactive power in step with the power that it passes.
        for reactive in (0, 0.5j):
            columns = [found.power(ends[0], 1 + reactive), found.power(ends[1], 1 - reactive)]
            for here, there in (numbers, numbers[::-1]):
                name = f"dc terminal at bus {here}, linked to bus {there}"
                found.add(Suspect(name, "dc terminal", here), columns, abs(grid.load[ends[0]]))
    return found


def _loads(grid: SmallSignal) -> list[tuple[Suspect, int]]:
    """Each with its bus's position."""
    case = grid.case
    kinds = {load.bus: "load" for load in case.loads}
    kinds |= {load.bus: "generator" for load in case.loads if load.netted}
    kinds |= {load.bus: "dc terminal" for load in case.loads if load.held}
    return [
        (Suspect(f"{kind} at bus {number}", kind, number), bus)
        for (number, kind), bus in zip(kinds.items(), case.index(list(kinds)).tolist(), strict=True)
        if grid.load[bus]
    ]


def _links(grid: SmallSignal) -> list[list[int]]:
    """The rectifier's and inverter's bus positions of each likely DC link.

    A case holds a link as two loads, of which the negative one is smaller by the losses. They are
    marked as held, or else were written by hand, and then have no reactive part.
    """
    loads = [
        (bus, grid.load[bus].real)
        for suspect, bus in _loads(grid)
        if suspect.kind == "dc terminal" or (suspect.kind == "load" and not grid.load[bus].imag)
    ]
    links = []
    for inverter, made in [(bus, -drawn) for bus, drawn in loads if drawn < 0]:
        matching = sorted((drawn, bus) for bus, drawn in loads if made <= drawn < 1.3 * made)
        links += [[rectifier, inverter] for _, rectifier in matching[:2]]
    return links


def loss_suspects(grid: SmallSignal, of_generation: bool) -> Suspects:
    """Every generator that makes power, or every load."""
    found, case = Suspects(grid), grid.case
    if not of_generation:
        for suspect, bus in _loads(grid):
            found.add_power(suspect, bus, 3 * abs(grid.load[bus]))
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
