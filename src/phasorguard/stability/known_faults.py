"""Whether measured voltages fit the faults of a training table, where no grid model is at hand.

For one faulted or opened line, the voltages are linear in a few currents. So the training cases
whose dips are most alike span a new case on the same line, and not one on another.
"""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any

import numpy as np

from phasorguard.stability.assessment import UNLIKE_TRAINING, UNSEEN_LINE
from phasorguard.stability.equations import Misfit, alike, least_squares

MOST_VALUES = 400_000
_NEIGHBOURS = 14


@dataclass(frozen=True)
class KnownFaults:
    voltage: np.ndarray
    """(cases, 3, buses) phasors of some training cases."""

    reasons = (UNLIKE_TRAINING, UNSEEN_LINE, UNSEEN_LINE)

    def packed(self) -> dict[str, Any]:
        """For a card: real and imaginary parts in half precision, as Base64."""
        parts = np.ascontiguousarray(self.voltage, np.complex64).view(np.float32).astype("<f2")
        return {"buses": self.voltage.shape[2], "phasors": b64encode(parts.tobytes()).decode()}

    @classmethod
    def unpacked(cls, buses: int, phasors: str) -> "KnownFaults":
        parts = np.frombuffer(b64decode(phasors), "<f2").astype(np.float32)
        return cls(parts.view(np.complex64).reshape(-1, 3, buses))

    def misfit(self, voltage: np.ndarray) -> Misfit:
        """For phasors of that shape, NaN where lost."""
        size = np.full((len(voltage), len(self.reasons)), np.nan)
        worst = np.zeros(len(voltage), int)
        whole = np.isfinite(voltage).all(axis=1)
        for rows in alike(whole):
            if not len(pmus := np.flatnonzero(whole[rows[0]])):
                continue
            new, known = voltage[rows][..., pmus], self.voltage[..., pmus]
            dip, known_dip = (np.abs(part[:, 1] / part[:, 0]) for part in (new, known))
            distance = (known_dip**2).sum(axis=1) - 2 * dip @ known_dip.T
            count = min(_NEIGHBOURS, len(known), (len(pmus) + 1) // 2)
            near = known[np.argpartition(distance, count - 1, axis=1)[:, :count]].astype(complex)
            residuals = np.abs(
                [least_squares(near[:, :, k].transpose(0, 2, 1), new[:, k])[1] for k in range(3)]
            )
            size[rows] = np.sqrt((residuals**2).mean(axis=2)).T
            worst[rows] = pmus[residuals.max(axis=0).argmax(axis=1)]
        return Misfit(size, worst)
