"""Trains the noise estimator, then the classifier on what the purifier hands it."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, check_output
from phasorguard.core.resume import resume_folder
from phasorguard.core.windows import CHANNELS, CLASSES, RATE_HZ, WINDOW_FRAMES, Windows
from phasorguard.core.workers import Progress, no_progress
from phasorguard.events.batches import Batch, TrainingWindows
from phasorguard.events.guard import ExportedGuard, Guard
from phasorguard.events.model import PATCH_FRAMES, EventModel
from phasorguard.events.score import score
from phasorguard.io.dataset import read_blocks
from phasorguard.learn.export import onnx_graph, packed_weights
from phasorguard.learn.loop import Recipe, best_device, fit
from phasorguard.learn.model_file import ModelFile
from phasorguard.purify.diffusion import estimator_loss
from phasorguard.purify.schedule import Schedule

ARCHITECTURE = {
    "schedule": asdict(Schedule()),
    "estimator": {"width": 32},
    "classifier": {"width": 56, "summary_width": 96, "trunk_width": 96},
}
VALIDATION_EVERY = 25
"""One grid in this many is kept out of training."""
_BATCHES_PER_STEP = 3
_WINDOWS_PER_STEP = 85
_MOST_ESTIMATOR_STEPS = 2000
_ONSET_WEIGHT = 0.15


def train_events(
    data: PathLike,
    out: PathLike,
    *,
    epochs: float = 10,
    test: PathLike | None = None,
    seed: int | None = None,
    progress: Progress = no_progress,
) -> EventModel:
    """Train on a data set and write a model file, resuming a killed run.

    The card holds the scores on the validation grids, and on `test` if it is given.
    """
    if not epochs > 0:
        raise InputError(f"epochs is {epochs}: give a number above 0")
    check_output(out)
    sources = {
        name: next(read_blocks(path)).made_by
        for name, path in [("data", data), ("test", test)]
        if path
    }
    device = best_device()
    training = TrainingWindows(_split(data, validation=False), device)
    if not len(training):
        raise InputError(f"{data} holds one grid, which validation needs: simulate more windows")
    settings = {
        "command": "train events",
        "epochs": epochs,
        "architecture": ARCHITECTURE,
        **sources,
    }
    folder, seed = resume_folder(out, settings, seed)
    torch.manual_seed(seed)
    guard = Guard(ARCHITECTURE).to(device)
    _fit(
        guard,
        training,
        int(np.ceil(epochs * len(training) / _WINDOWS_PER_STEP)),
        seed,
        folder,
        progress,
    )
    card = {
        "task": "events",
        "classes": CLASSES,
        "inputs": {"channels": CHANNELS, "rate_hz": RATE_HZ, "frames": WINDOW_FRAMES},
        "scaling": "each trace is standardised over its window, inside the graph",
        "architecture": ARCHITECTURE,
        "trained_by": {key: settings[key] for key in ("command", "epochs", *sources)}
        | {"seed": seed},
    }
    example = {
        name: torch.zeros(2, 3, len(CHANNELS), WINDOW_FRAMES) for name in ("traces", "noise")
    }
    graph = onnx_graph(ExportedGuard(guard), example, ["classes", "present", "onset"], free_axes=2)
    file = ModelFile(str(out), card, graph, packed_weights(guard))
    scores: dict[str, Any] = {"validation": score(EventModel(file), _split(data, validation=True))}
    if test:
        scores["test"] = score(EventModel(file), read_blocks(test))
    file = replace(file, card=card | {"scores": scores})
    file.save(out)
    shutil.rmtree(folder)
    return EventModel(file)


def _split(data: PathLike, validation: bool) -> Iterator[Windows]:
    """A block comes from one grid, so that no grid, and so no scenario, is on both sides."""
    for block in read_blocks(data):
        if (block.grid[0] % VALIDATION_EVERY == 0) == validation:
            yield block


def _fit(
    guard: Guard, training: TrainingWindows, steps: int, seed: int, folder: Path, progress: Progress
) -> None:
    first_steps = min(steps, _MOST_ESTIMATOR_STEPS)

    def denoising(rng: np.random.Generator) -> Tensor:
        batch = training.draw(rng)
        return estimator_loss(guard.estimator, batch.shape, batch.mask.amax(dim=-1))

    def classifying(rng: np.random.Generator) -> Tensor:
        losses = [_classifier_loss(guard, training.draw(rng)) for _ in range(_BATCHES_PER_STEP)]
        return torch.cat(losses).mean()

    fit(
        guard.estimator, denoising, Recipe(first_steps, 6e-3, 0.0), seed, folder / "estimator",
        lambda done, _: progress(done, first_steps + steps),
    )  # fmt: skip
    fit(
        guard.classifier, classifying, Recipe(steps), seed, folder / "classifier",
        lambda done, _: progress(first_steps + done, first_steps + steps),
    )  # fmt: skip


def _classifier_loss(guard: Guard, batch: Batch) -> Tensor:
    """For each window."""
    with torch.no_grad():
        purified = guard.purified(batch.shape, batch.mask)
    present, onset = guard.classifier(purified, batch.mask, batch.scale)
    holds = batch.onset_s.isfinite().float()
    patch = torch.floor(batch.onset_s.nan_to_num() * RATE_HZ / PATCH_FRAMES).long()
    place = (patch + 1).clamp(0, onset.shape[-1] - 1)
    timing = cross_entropy(onset.transpose(1, 2), place, reduction="none")
    presence = binary_cross_entropy_with_logits(present, holds, reduction="none")
    return (presence + _ONSET_WEIGHT * holds * timing).sum(dim=1)
