"""`any-grid` as it runs: verdicts from the swing that PMUs see, on ONNX Runtime."""

from typing import TYPE_CHECKING

import numpy as np

from phasorguard.core.errors import require_extra
from phasorguard.learn.model_file import ModelFile
from phasorguard.stability.assessment import NEAR_LIMIT, UNCERTAIN, Assessment
from phasorguard.stability.calibration import HORIZON_S, PROBABILITY_HORIZON_S, Calibration
from phasorguard.stability.clearing import LEAST_DIP, Timing

if TYPE_CHECKING:
    from phasorguard.stability.swing_network import SwingNetwork

FEWEST_PMUS = 3
"""That see the fault. With fewer, nothing tells a swinging machine from the rest of the grid."""
_CASES_PER_CALL = 256


def sees_enough(relative: np.ndarray, timing: Timing) -> np.ndarray:
    """For each of (cases, frames, PMUs) relative magnitudes."""
    frame = np.arange(relative.shape[1])
    during = (frame >= timing.first[:, None]) & (frame <= timing.last[:, None])
    dipped = ((relative < 1 - LEAST_DIP / 2) & during[..., None]).any(axis=1)
    return dipped.sum(axis=1) >= FEWEST_PMUS


class SwingModel:
    probability_horizon_s, horizon_s = PROBABILITY_HORIZON_S, HORIZON_S

    def __init__(self, file: ModelFile) -> None:
        self.file, self.card = file, file.card
        self.calibration = Calibration.of(self.card["calibration"].get("recorded", {}))

    def __repr__(self) -> str:
        return f"SwingModel({self.file.name!r})"

    def raw(self, tokens: np.ndarray) -> np.ndarray:
        """(2, cases): the logits that the grid holds for each of the two horizons."""
        parts = np.array_split(tokens, -(-len(tokens) // _CASES_PER_CALL))
        return np.concatenate([self.file.run(tokens=part)[0] for part in parts]).T[:2]

    def predict(self, tokens: np.ndarray, strict: bool = False) -> Assessment:
        """For the output of `swing_tokens`. With `strict`, "stable" needs more certainty."""
        logit, holds = self.raw(tokens)
        verdict = self.calibration.verdict(holds)
        if strict:
            verdict[(verdict > UNCERTAIN) & (holds <= self.calibration.strictly_above)] = UNCERTAIN
        reason = NEAR_LIMIT * (verdict == UNCERTAIN)
        return Assessment(self.calibration.probability(logit), verdict, reason)

    def module(self) -> "SwingNetwork":
        """The same network as a differentiable PyTorch module."""
        require_extra("train", "A PyTorch module")
        from phasorguard.stability.swing_network import SwingNetwork

        network = SwingNetwork(**self.card["architecture"])
        network.load_state_dict(self.file.weights())
        return network.eval()
