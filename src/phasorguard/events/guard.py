"""Scaling, purifier and classifier as one differentiable module."""

from typing import Any

from torch import Tensor, nn

from phasorguard.core.windows import check_windows
from phasorguard.events.network import EventClassifier
from phasorguard.events.resnet import ResNet50
from phasorguard.events.scaling import standardise
from phasorguard.events.tampering import TamperDetector
from phasorguard.purify.diffusion import DiffusionPurifier
from phasorguard.purify.schedule import Schedule
from phasorguard.purify.shrinkage import ShrinkageEstimator
from phasorguard.purify.unet import UNetEstimator

CLASSIFIERS = {"pooled": EventClassifier, "resnet50": ResNet50}
ESTIMATORS = {"shrinkage": ShrinkageEstimator, "unet": UNetEstimator}


def _built(table: dict[str, Any], design: dict[str, Any]) -> Any:
    return table[design["name"]](**{key: design[key] for key in design.keys() - {"name"}})


class Guard(nn.Module):
    def __init__(self, architecture: dict[str, Any]) -> None:
        super().__init__()
        self.architecture = architecture
        self.estimator = _built(ESTIMATORS, architecture["estimator"])
        self.classifier = _built(CLASSIFIERS, architecture["classifier"])
        self.tampering = TamperDetector() if isinstance(self.classifier, EventClassifier) else None
        # The purifier holds the bound method, so that the weights are stored under one name.
        schedule = architecture["schedule"]
        self.purifier = schedule and DiffusionPurifier(self.estimator.forward, Schedule(**schedule))

    def forward(self, windows: Tensor, noise: Tensor | None = None) -> Tensor:
        """Logits (windows, classes) of measured windows (windows, 360, PMUs, 4), NaN where missing.

        `noise` has the windows' shape. Without it, each call draws its own.
        """
        check_windows(tuple(windows.shape), self.architecture)
        order = (0, 2, 3, 1)
        traces = windows.permute(order).contiguous()
        return self.classifier(
            *self.inputs(traces, None if noise is None else noise.permute(order))
        )

    def inputs(self, traces: Tensor, noise: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """What the classifier takes, from measured traces (windows, PMUs, 4, 360)."""
        shape, mask, scale = standardise(traces)
        return self.purified(shape, mask, noise), mask, scale

    def purified(self, shape: Tensor, mask: Tensor, noise: Tensor | None = None) -> Tensor:
        return self.purifier(shape, mask.amax(dim=-1), noise) * mask if self.purifier else shape


class ExportedGuard(nn.Module):
    """What the ONNX graph computes: the fields of `Verdicts`, or a ResNet's first alone."""

    def __init__(self, guard: Guard) -> None:
        super().__init__()
        self.guard = guard

    def forward(self, traces: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        guard = self.guard
        shape, mask, scale = standardise(traces)
        purified = guard.purified(shape, mask, noise) if guard.purifier else shape + 0 * noise
        if guard.tampering is None:
            return (guard.classifier(purified, mask, scale),)
        found = guard.classifier.read(purified, mask, scale)
        suspicion = guard.tampering(shape, purified, mask, scale, found.votes)
        return found.classes, found.present, found.onset.softmax(dim=-1), found.backed, suspicion
