"""Finds generators and branches by name, and the branches that hold the grid together."""

from collections import Counter

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.grid.case import Case
from phasorguard.grid.topology import bridges
from phasorguard.simulate.scenario import LineTrip, PerCase

NONE = -1
"""The position of no branch or generator."""


def find_generators(case: Case, bus: PerCase, id: PerCase) -> np.ndarray:
    """A position for each case. Bus 0 gives NONE."""
    keys = _keys(bus, id)
    found = {key: case.find_generator(*key) if key[0] else NONE for key in set(keys)}
    return np.array([found[key] for key in keys])


def winding_trips(case: Case, trip: LineTrip) -> list[LineTrip]:
    """The trip itself, or one for each winding if two buses of a three-winding transformer name it.

    Such a transformer is a branch from each of its buses to an internal star point.
    """
    ends, wanted = {trip.from_bus, trip.to_bus}, trip.circuit
    named = [b for b in case.branches if wanted is None or b.circuit.upper() == wanted.upper()]
    internal = {bus.number for bus in case.buses if bus.internal}
    reached = Counter(b.to_bus for b in named if b.from_bus in ends and b.to_bus in internal)
    stars = [star for star, count in reached.items() if count == 2]
    windings = [b for b in named if b.to_bus in stars]
    direct = [b for b in named if {b.from_bus, b.to_bus} == ends]
    if direct and wanted is not None:
        return [trip]
    if stars and len(stars) + len(direct) > 1:
        circuits = ", ".join(sorted({b.circuit for b in windings + direct}))
        raise InputError(
            f"{case.name}: name one circuit between buses {trip.from_bus} and {trip.to_bus} by "
            f"its id: {circuits}"
        )
    return [LineTrip(b.from_bus, b.to_bus, trip.start_s, b.circuit) for b in windings] or [trip]


def _keys(*parts: PerCase) -> list[tuple]:
    columns = np.broadcast_arrays(*(np.array(part, object, ndmin=1) for part in parts))
    return list(zip(*(column.tolist() for column in columns), strict=True))


class Branches:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.is_transformer = np.array([branch.transformer for branch in case.branches], bool)
        self._bridges: dict[int, np.ndarray] = {}
        self._named: dict[tuple[int, int, str | None], int] = {(0, 0, None): NONE}
        keys = [
            (*ends, circuit)
            for branch in case.branches
            for ends in ((branch.from_bus, branch.to_bus), (branch.to_bus, branch.from_bus))
            for circuit in (branch.circuit, None)
        ]
        count = Counter(keys)
        self._named |= {key: k // 4 for k, key in enumerate(keys) if count[key] == 1}

    def find(self, from_bus: PerCase, to_bus: PerCase, circuit: PerCase) -> np.ndarray:
        """A position for each case. Buses 0 and 0 give NONE."""
        keys = _keys(from_bus, to_bus, circuit)
        for key in set(keys) - self._named.keys():
            self._named[key] = self.case.find_branch(*key) if any(key[:2]) else NONE
        return np.fromiter(map(self._named.__getitem__, keys), np.int64, len(keys))

    def bridges(self, outage: int = NONE) -> np.ndarray:
        """Whether opening each branch after an outage splits an island. NONE indexes a False."""
        if outage not in self._bridges:
            self._bridges[outage] = np.append(bridges(self.case, [outage]), False)
        return self._bridges[outage]

    def split(self, outage: np.ndarray, trip: np.ndarray) -> np.ndarray:
        """Whether each outage, or the trip that follows it, splits an island."""
        split = self.bridges()[outage]
        for branch in np.unique(outage[~split]).tolist():
            split[outage == branch] = self.bridges(branch)[trip[outage == branch]]
        return split
