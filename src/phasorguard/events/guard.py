"""Scaling, purifier and classifier as one differentiable module."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from phasorguard.core.windows import CLASSES, KINDS, PRECEDENCE
from phasorguard.events.model import check_windows
from phasorguard.events.network import EventClassifier
from phasorguard.events.scaling import standardise
from phasorguard.purify.diffusion import DiffusionPurifier
from phasorguard.purify.schedule import Schedule
from phasorguard.purify.shrinkage import ShrinkageEstimator


class Guard(nn.Module):
    def __init__(self, architecture: dict[str, Any]) -> None:
        super().__init__()
        self.estimator = ShrinkageEstimator(**architecture["estimator"])
        # The purifier holds the bound method, so that the weights are stored under one name.
        self.purifier = DiffusionPurifier(
            self.estimator.forward, Schedule(**architecture["schedule"])
        )
        self.classifier = EventClassifier(**architecture["classifier"])

    def forward(self, windows: Tensor, noise: Tensor | None = None) -> Tensor:
        """Logits (windows, 4) of measured windows (windows, 360, PMUs, 4), NaN where missing.

        `noise` has the windows' shape. Without it, each call draws its own.
        """
        check_windows(tuple(windows.shape))
        order = (0, 2, 3, 1)
        present, _ = self.events(
            windows.permute(order), None if noise is None else noise.permute(order)
        )
        return class_logits(present)

    def events(self, traces: Tensor, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The classifier's outputs for measured traces (windows, PMUs, 4, 360)."""
        shape, mask, scale = standardise(traces)
        return self.classifier(self.purified(shape, mask, noise), mask, scale)

    def purified(self, shape: Tensor, mask: Tensor, noise: Tensor | None = None) -> Tensor:
        return self.purifier(shape, mask.amax(dim=-1), noise) * mask


def class_logits(present: Tensor) -> Tensor:
    """Log probabilities of the four classes: each kind counts where none ahead of it is present."""
    none_ahead, logits = torch.zeros_like(present[:, 0]), {}
    for kind in PRECEDENCE:
        own = present[:, KINDS.index(kind)]
        logits[kind] = none_ahead + logsigmoid(own)
        none_ahead = none_ahead + logsigmoid(-own)
    return torch.stack([logits.get(name, none_ahead) for name in CLASSES], dim=1)


class ExportedGuard(nn.Module):
    """What the ONNX graph computes."""

    def __init__(self, guard: Guard) -> None:
        super().__init__()
        self.guard = guard

    def forward(self, traces: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        present, onset = self.guard.events(traces, noise)
        return class_logits(present), present, onset.softmax(dim=-1)
