"""A trained event model, run on ONNX Runtime."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np

from phasorguard.core.errors import require_extra
from phasorguard.core.files import PathLike
from phasorguard.core.seeds import choose_seed
from phasorguard.core.windows import check_windows
from phasorguard.learn.model_file import ModelFile, open_model_file
from phasorguard.prepare.usable import usable

if TYPE_CHECKING:
    from phasorguard.events.guard import Guard

_PMUS_PER_CALL = 96
"""Small calls keep the intermediate values in the processor's cache."""


@dataclass(frozen=True)
class Verdicts:
    class_logits: np.ndarray
    """(windows, classes)"""
    present: np.ndarray
    """(windows, kinds): the logit that the window holds an event of that kind."""
    onset: np.ndarray
    """(windows, kinds, 1 + patches): the chance that it began before the window, or in each
    patch."""
    backed: np.ndarray
    """(windows, kinds): above 0 where more PMUs see that kind than may be lying."""
    suspicion: np.ndarray
    """(windows, PMUs): a logit of tampering."""


OUTPUTS = tuple(field.name for field in fields(Verdicts))


class EventModel:
    def __init__(self, file: ModelFile) -> None:
        self.file, self.card = file, file.card
        self.classes = tuple(self.card["classes"])
        self.finds_events = self.card["architecture"]["classifier"]["name"] == "pooled"
        """A ResNet only classifies windows: it gives no onsets."""

    @classmethod
    def of(cls, model: "EventModel | PathLike") -> "EventModel":
        return model if isinstance(model, EventModel) else cls(open_model_file(model, "events"))

    def __repr__(self) -> str:
        return f"EventModel({self.file.name!r})"

    def judge(self, traces: np.ndarray, noise: np.ndarray) -> Verdicts:
        """Purify and classify traces (windows, PMUs, 4, 360), with noise of the same shape."""
        return Verdicts(*self._run(traces, noise))

    def _run(self, traces: np.ndarray, noise: np.ndarray) -> list[np.ndarray]:
        step = max(_PMUS_PER_CALL // traces.shape[1], 1)
        outputs = [
            self.file.run(traces=traces[first : first + step], noise=noise[first : first + step])
            for first in range(0, len(traces), step)
        ]
        return [*map(np.concatenate, zip(*outputs, strict=True))]

    def predict(self, windows: np.ndarray, seed: int | None = None) -> np.ndarray:
        """Class probabilities of measured windows (windows, 360, PMUs, 4).

        A window with too little data gets NaN, never "normal".
        """
        check_windows(windows.shape, self.card["architecture"])
        rng, probability = np.random.default_rng(choose_seed(seed)), []
        for first in range(0, len(windows), 64):
            traces = windows[first : first + 64].transpose(0, 2, 3, 1)
            logits = self._run(traces, rng.standard_normal(traces.shape, np.float32))[0]
            probability.append(np.where(usable(traces)[:, None], np.exp(logits), np.nan))
        return np.concatenate(probability)

    def module(self) -> "Guard":
        """The same model as a differentiable PyTorch module, purifier included."""
        require_extra("train", "A PyTorch module")
        import torch

        from phasorguard.events.guard import Guard

        # Building draws initial weights, which must not disturb the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            guard = Guard(self.card["architecture"])
        guard.load_state_dict(self.file.weights())
        return guard.eval()
