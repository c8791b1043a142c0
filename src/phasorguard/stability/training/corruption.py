"""What training does to its cases, so that the model has met bad data before."""

from collections.abc import Sequence

import numpy as np

from phasorguard.stability.calibration import QUALITIES
from phasorguard.stability.columns import parse
from phasorguard.stability.damage import Range, damaged

MOST_NOISE, MOST_REPLACED, MOST_LOST = 0.024, 0.24, 0.45
SLIGHT_NOISE, SLIGHT_LOSS = 0.0015, 0.1
CLEAN, DAMAGED, FOREIGN = range(len(QUALITIES))


class Corruption:
    def __init__(self, columns: Sequence[str]) -> None:
        """Columns of one bus are lost together, as its PMU is."""
        devices = [parts[2] if (parts := parse(name)) else -1 - k for k, name in enumerate(columns)]
        self.device = np.unique(devices, return_inverse=True)[1]
        self.moment = np.array([parts[1] if (parts := parse(name)) else 0 for name in columns])

    def __call__(
        self, x: np.ndarray, limits: Range, quality: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Bring each case to its quality."""
        x, rough = x.copy(), (quality == DAMAGED)[:, None]

        def level(most: float, chance: float) -> np.ndarray:
            drawn = most * np.sqrt(rng.random((len(x), 1), np.float32))
            return drawn * (rng.random((len(x), 1)) < chance)

        noise = np.where(rough, level(MOST_NOISE, 0.85), level(SLIGHT_NOISE, 0.2))
        wrong = rough * level(MOST_REPLACED, 0.8)
        hit = np.flatnonzero((noise + wrong)[:, 0])
        x[hit] = damaged(x[hit], limits, noise[hit], wrong[hit], rng)
        only_loss = rough & (noise + wrong == 0)
        lost = np.where(
            rough,
            np.maximum(level(MOST_LOST, 0.25), only_loss * MOST_LOST / 2),
            level(SLIGHT_LOSS, 0.12),
        )
        hit = np.flatnonzero(lost[:, 0])
        draws = rng.random((len(hit), x.shape[1]), np.float32)
        draws = np.where(rng.random((len(hit), 1)) < 0.7, draws[:, self.device], draws)
        x[hit] = np.where(draws < lost[hit], np.nan, x[hit])
        for row in np.flatnonzero(quality == FOREIGN):
            x[row] = self._foreign(x[row], limits, rng)
        return x

    def _foreign(self, case: np.ndarray, limits: Range, rng: np.random.Generator) -> np.ndarray:
        """Values of the right sizes that no run of this grid gives."""
        low, span = limits
        way = rng.integers(4 if self.moment.any() else 3)
        if way == 0:
            return damaged(case, limits, 0.0, rng.uniform(0.65, 1), rng)
        if way == 1:
            return low + span * rng.random(len(case), np.float32)
        if way == 2 and not self.moment.any():
            return low + span * rng.permutation((case - low) / (span + 1e-9))
        foreign, buses = case.copy(), np.count_nonzero(self.moment == 1) // 2
        if (
            way == 2
            and buses > 1
            and self.moment[: 6 * buses].tolist() == np.repeat([1, 2, 3], 2 * buses).tolist()
        ):
            # Another grid's numbering.
            foreign[: 6 * buses] = (
                case[: 6 * buses].reshape(6, buses)[:, rng.permutation(buses)].ravel()
            )
            return foreign
        return np.where(
            np.isnan(case),
            np.nan,
            low + span * rng.random(len(case), np.float32) ** rng.uniform(0.2, 5),
        )
