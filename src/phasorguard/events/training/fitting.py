"""The stages of training a guard. Each keeps a checkpoint in `folder`, and resumes from it."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from phasorguard.core.workers import Progress, no_progress
from phasorguard.events.guard import Guard
from phasorguard.events.resnet import InformationCritic
from phasorguard.events.scaling import standardise
from phasorguard.events.training.batches import TrainingWindows
from phasorguard.events.training.losses import classifier_loss, denoising_loss, tampering_loss
from phasorguard.learn.loop import Recipe, fit
from phasorguard.purify.unet import UNetEstimator

_PLAIN, _FINE_TUNING, _HARDENING = (None, None, None), (0.0, None, None), (0.0, 0.65, None)
"""The batches of a step, and the `physical_share` of each."""
RESNET_BATCH = 32
PLAIN_SHARE = 0.3
"""Of the steps, before attacks begin: a classifier that knows nothing learns little from them."""
_CROP_PMUS, _CROP_FRAMES = 8, 96


def fit_estimator(
    guard: Guard,
    training: TrainingWindows,
    steps: int,
    seed: int,
    folder: Path,
    progress: Progress = no_progress,
) -> None:
    unet = isinstance(guard.estimator, UNetEstimator)

    def loss(rng: np.random.Generator, _step: int) -> Tensor:
        if not unet:
            return denoising_loss(guard, training.draw(rng).traces[:, :8])
        # Convolutions learn as well from crops, at a fraction of the cost.
        traces = training.draw(rng, 8).traces
        pmu = rng.integers(max(traces.shape[1] - _CROP_PMUS, 0) + 1)
        first = rng.integers(traces.shape[-1] - _CROP_FRAMES + 1)
        crop = slice(first, first + _CROP_FRAMES)
        return denoising_loss(guard, traces[:, pmu : pmu + _CROP_PMUS], crop)

    recipe = Recipe(steps, 3e-3 if unet else 6e-3, 0.0)
    fit(guard.estimator, loss, recipe, seed, folder / "estimator", progress)


def fit_pooled(
    guard: Guard,
    training: TrainingWindows,
    steps: int,
    seed: int,
    folder: Path,
    progress: Progress = no_progress,
    *,
    harden: bool,
    fine_tune: bool = False,
) -> None:
    teacher = None
    if fine_tune:
        teacher = Guard(guard.architecture).to(training.device)
        teacher.load_state_dict(guard.state_dict())

    def loss(rng: np.random.Generator, step: int) -> Tensor:
        attacking = harden and (fine_tune or step >= PLAIN_SHARE * steps)
        shares = _PLAIN if not attacking else _FINE_TUNING if fine_tune else _HARDENING
        batches = [training.draw(rng) for _ in shares]
        losses = [
            classifier_loss(guard, *own, teacher) for own in zip(batches, shares, strict=True)
        ]
        total = torch.cat(losses).mean()
        # The classifier's loss also shapes the estimator, which must still estimate noise.
        return total + denoising_loss(guard, batches[0].traces[:8, :8]) if attacking else total

    recipe = Recipe(steps, 1e-3 if fine_tune else 3e-3)
    both = nn.ModuleList([guard.classifier, guard.estimator])
    fit(both, loss, recipe, seed, folder / "classifier", progress)


def fit_tampering(
    guard: Guard,
    training: TrainingWindows,
    steps: int,
    seed: int,
    folder: Path,
    progress: Progress = no_progress,
) -> None:
    assert guard.tampering is not None

    def loss(rng: np.random.Generator, _step: int) -> Tensor:
        return torch.stack(
            [tampering_loss(guard, training.draw(rng), rng) for _ in range(2)]
        ).mean()

    fit(guard.tampering, loss, Recipe(steps, 6e-3, 0.0), seed, folder / "tampering", progress)


def fit_resnet(
    guard: Guard,
    training: TrainingWindows,
    steps: int,
    seed: int,
    folder: Path,
    progress: Progress = no_progress,
    *,
    information_weight: float,
) -> None:
    """As the paper does, on windows that were never purified."""
    network = guard.classifier
    critic = InformationCritic(len(network.order), network.head.in_features).to(training.device)

    def loss(rng: np.random.Generator, _step: int) -> Tensor:
        batch = training.draw(rng, RESNET_BATCH)
        shape = standardise(batch.traces)[0]
        code = network.encode(shape)
        error = cross_entropy(network.head(code), batch.y)
        return error - information_weight * critic(shape, code) if information_weight else error

    recipe = Recipe(steps, 2e-3)
    fit(nn.ModuleList([network, critic]), loss, recipe, seed, folder / "classifier", progress)
