"""Calibrated probabilities, and conformal thresholds for the three verdicts."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from phasorguard.learn.scores import conformal_threshold

QUALITIES = ("clean", "damaged", "foreign")
"""What the network takes its input to be. Foreign input is unlike anything it was trained on."""
GROUPS = ("clean", "damaged", "recorded")
"""Each is calibrated apart, so that the bounds hold within each."""
PROBABILITY_HORIZON_S, HORIZON_S = 3.0, 10.0
"""How long the grid must hold: for `p_stable`, as in the paper, and for the verdict "stable"."""
GUARDED_TVES = (0.0, 0.01, 0.03)
"""The second opinion answers for each total vector error: none, the default, and the strict one."""
EXACT, DEFAULT, STRICT = range(len(GUARDED_TVES))
MISSED_INSTABILITY, FALSE_ALARMS = 5e-5, 1e-3


@dataclass(frozen=True)
class Calibration:
    scale: float = 0.0
    """On the logit. The defaults are for a group with no calibration cases: all is uncertain."""
    stable_above: float = 1e30
    unstable_below: float = -1e30
    missed_instability: float = 0.0
    """The bound on the chance that an unstable case is called stable."""
    false_alarms: float = 0.0
    cases: int = 0
    guarded_above: float = -1e30
    """What the second opinion must also exceed for "stable"."""
    strictly_above: float = -1e30
    """What the strict second opinion must exceed besides."""
    missed_under_attack: float = 1.0

    @classmethod
    def of(cls, stored: dict[str, float]) -> "Calibration":
        """From a card. Version 1 holds a threshold more, which nothing uses."""
        own: dict[str, Any] = {f.name: stored[f.name] for f in fields(cls) if f.name in stored}
        return cls(**own)

    @classmethod
    def fit(cls, logit: np.ndarray, stable: np.ndarray) -> "Calibration":
        if stable.all() or not stable.any():
            return cls()
        stable_above, missed = conformal_threshold(logit[~stable], MISSED_INSTABILITY)
        unstable_below, false_alarms = conformal_threshold(-logit[stable], FALSE_ALARMS)
        scales = np.geomspace(0.02, 5, 80)
        # Platt's softened targets keep the scale finite where the classes are separated.
        target = np.where(stable, 1 - 1 / (stable.sum() + 2), 1 / ((~stable).sum() + 2))
        losses = [
            (np.logaddexp(0, scale * logit) - target * scale * logit).mean() for scale in scales
        ]
        return cls(
            float(scales[np.argmin(losses)]),
            max(stable_above, 0.0),
            -max(unstable_below, 0.0),
            missed,
            false_alarms,
            len(logit),
        )

    def probability(self, logit: np.ndarray) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh(0.5 * self.scale * logit.astype(float))

    def verdict(self, logit: np.ndarray) -> np.ndarray:
        """Positions in VERDICTS."""
        return 1 + (logit > self.stable_above).astype(int) - (logit < self.unstable_below)
