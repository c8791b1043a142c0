"""A case's admittance matrix, as values on a sparse pattern."""

from functools import cached_property

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.grid.case import Case
from phasorguard.grid.sparse import Pattern, doubled, minimum_degree_pattern
from phasorguard.grid.topology import cut_off, spanning_tree

NO_OUTAGE = -1


class Network:
    def __init__(self, case: Case) -> None:
        if (island := cut_off(case)).size:
            raise InputError(
                f"{case.name}: {island.size} buses, such as {island[0]}, form an island without "
                "a slack bus; give it one, connect it or take it out of service"
            )
        self.case = case
        self.pattern = minimum_degree_pattern(len(case.buses), case.branch_ends)
        self.row = np.repeat(np.arange(len(case.buses)), np.diff(self.pattern.start))
        cells = zip(self.row.tolist(), self.pattern.column.tolist(), strict=True)
        entry = {cell: k for k, cell in enumerate(cells)}
        self.branch_entries = np.array(
            [[[entry[i, j] for j in ends] for i in ends] for ends in case.branch_ends.tolist()],
            dtype=np.int64,
        ).reshape(-1, 2, 2)
        self.intact = np.zeros(len(entry), dtype=complex)
        np.add.at(self.intact, self.branch_entries, case.branch_admittance)
        np.add.at(
            self.intact,
            self.pattern.diagonal[case.index([shunt.bus for shunt in case.shunts])],
            [shunt.admittance for shunt in case.shunts],
        )

    @cached_property
    def jacobian_pattern(self) -> Pattern:
        return doubled(self.pattern)

    @cached_property
    def _tree(self) -> dict[int, int]:
        return spanning_tree(self.case)

    def unwrapped_angles(self, voltage: np.ndarray) -> np.ndarray:
        """Angles of (points, buses) phasors, continuous across a grid wider than half a turn."""
        angle = np.angle(voltage)
        if (np.abs(angle) > np.pi / 2).any():
            for bus, parent in self._tree.items():
                angle[:, bus] -= (
                    2 * np.pi * np.rint((angle[:, bus] - angle[:, parent]) / (2 * np.pi))
                )
        return angle

    def admittance(self, outage: np.ndarray) -> np.ndarray:
        """One matrix for each entry of `outage` (a branch position or NO_OUTAGE)."""
        values = np.tile(self.intact, (len(outage), 1))
        points = np.flatnonzero(outage != NO_OUTAGE)
        opened = outage[points]
        values[points[:, None, None], self.branch_entries[opened]] -= self.case.branch_admittance[
            opened
        ]
        return values
