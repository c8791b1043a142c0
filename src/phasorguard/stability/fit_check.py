"""Evidence, apart from any network's confidence, that a case is not one that a model knows."""

from collections.abc import Sequence

import numpy as np

from phasorguard.stability.assessment import NOT_ENOUGH_DATA, UNLIKE_TRAINING
from phasorguard.stability.columns import buses_of, is_part, only_in_recordings, snapshot_columns
from phasorguard.stability.equations import GridEquations
from phasorguard.stability.known_faults import KnownFaults

LEAST_PRESENT = 0.4
_MOST_WRONG_PMUS = 2
_GROSS_ERROR = 0.8
"""Leaving out a wrong PMU shrinks the misfit to this share or less. Another network's stays."""
_CASES_AT_ONCE = 1024


class FitCheck:
    def __init__(
        self,
        columns: Sequence[str],
        reference: GridEquations | KnownFaults | None = None,
        limits: Sequence[Sequence[float]] = (),
    ) -> None:
        """`limits` are on the reference's misfits: a row for snapshots and one for recordings."""
        self.reference, self.limits = reference, np.array(limits)
        self.recorded = np.array([only_in_recordings(name) for name in columns])
        blocks = {(p, k): is_part(columns, p, k) for k in (1, 2, 3) for p in ("vm", "va")}
        self.blocks = {key: block for key, block in blocks.items() if block.any()}
        where = {name: k for k, name in enumerate(columns)}
        order = [where.get(name, -1) for name in snapshot_columns(buses_of(columns))]
        self.order = np.array(order, int).reshape(3, 2, -1)

    @property
    def has_every_phasor(self) -> bool:
        return bool(self.order.size) and self.order.min() >= 0

    def is_recorded(self, x: np.ndarray) -> np.ndarray:
        return np.isfinite(x[:, self.recorded]).any(axis=1)

    def phasors(self, x: np.ndarray) -> np.ndarray:
        """(cases, 3, buses). A recording's magnitudes are shares, so they get the usual levels."""
        magnitude, angle = x[:, self.order[:, 0]], np.radians(x[:, self.order[:, 1]])
        if isinstance(self.reference, GridEquations):
            recorded = self.is_recorded(x)
            magnitude[recorded, 0] = 1
            magnitude[recorded] *= self.reference.usual_magnitude
        return magnitude * (np.cos(angle) + 1j * np.sin(angle))

    def reasons(self, x: np.ndarray) -> np.ndarray:
        """For each case a position in REASONS, which is 0 where nothing speaks against it."""
        present, recorded = np.isfinite(x), self.is_recorded(x)
        sparse = present[:, ~self.recorded].mean(axis=1) < LEAST_PRESENT
        flat = np.zeros(len(x), bool)
        for key, block in self.blocks.items():
            absent = present[:, block].mean(axis=1) < LEAST_PRESENT
            sparse |= absent & ~(recorded & (key == ("vm", 1)))
            if key[0] == "va" and block.sum() > 2:
                flat |= np.fmax.reduce(x[:, block], axis=1) == np.fmin.reduce(x[:, block], axis=1)
        reason = np.where(sparse, NOT_ENOUGH_DATA, UNLIKE_TRAINING * flat)
        left = np.flatnonzero(reason == 0) if self.reference else np.empty(0, int)
        for first in range(0, len(left), _CASES_AT_ONCE):
            rows = left[first : first + _CASES_AT_ONCE]
            reason[rows] = self._misfits(self.phasors(x[rows]), self.limits[1 * recorded[rows]])
        return reason

    def _misfits(self, voltage: np.ndarray, limits: np.ndarray) -> np.ndarray:
        assert self.reference is not None
        (size, worst), reasons = self.reference.misfit(voltage), np.array(self.reference.reasons)
        rows = np.arange(len(voltage))
        for _ in range(_MOST_WRONG_PMUS):
            # The model repairs a few wrong values, so the fit is tried again without them.
            rows = rows[(size[rows, :3] > limits[rows, :3]).any(axis=1)]
            if not rows.size:
                break
            voltage[rows, :, worst[rows]] = np.nan
            smaller, worst[rows] = self.reference.misfit(voltage[rows])
            better = smaller[:, :3].max(axis=1) < _GROSS_ERROR * size[rows, :3].max(axis=1)
            rows = rows[better]
            size[rows] = smaller[better]
        over = size > limits
        reason = reasons[over.argmax(axis=1)] * over.any(axis=1)
        return np.where(np.isnan(size[:, 0]), NOT_ENOUGH_DATA, reason)
