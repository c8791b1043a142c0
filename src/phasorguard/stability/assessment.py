"""What a stability model answers, and its reasons for being uncertain."""

from dataclasses import dataclass

import numpy as np

VERDICTS = ("unstable", "uncertain", "stable")
UNSTABLE, UNCERTAIN, STABLE = range(len(VERDICTS))
REASONS = (
    None,
    "near the stability limit",
    "unlike the training data",
    "not enough data",
    "measurement error could explain it",
    "a later swing could lose synchronism",
    "the voltages do not fit the grid's network",
    "the machines do not act as the grid's model has them",
    "a fault on a line that training left out",
    "the grid was already swinging",
)
(
    NO_REASON, NEAR_LIMIT, UNLIKE_TRAINING, NOT_ENOUGH_DATA, MEASUREMENT_ERROR, LATER_SWING,
    OTHER_NETWORK, OTHER_MACHINES, UNSEEN_LINE, STILL_SWINGING,
) = range(len(REASONS))  # fmt: skip


@dataclass(frozen=True)
class Assessment:
    p_stable: np.ndarray
    """NaN where there is not enough data."""
    verdict: np.ndarray
    """Positions in VERDICTS."""
    reason: np.ndarray
    """Positions in REASONS: why a verdict is uncertain."""
