"""From a data set to an event model: what to build, the order of its stages, and its card."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, check_output
from phasorguard.core.resume import resumable
from phasorguard.core.windows import CHANNELS, RATE_HZ, WINDOW_FRAMES, Windows
from phasorguard.core.workers import Progress, no_progress
from phasorguard.events.guard import CLASSIFIERS, ESTIMATORS, ExportedGuard, Guard
from phasorguard.events.model import OUTPUTS, EventModel
from phasorguard.events.resnet import fiedler_order
from phasorguard.events.scaling import standardise
from phasorguard.events.training import fitting
from phasorguard.events.training.batches import TrainingWindows
from phasorguard.events.training.score import score, tamper_threshold
from phasorguard.io.dataset import read_blocks, read_labels
from phasorguard.learn.export import onnx_graph, packed_weights
from phasorguard.learn.loop import best_device
from phasorguard.learn.model_file import ModelFile
from phasorguard.purify.schedule import Schedule

SCHEDULE = Schedule(backward_steps=1)
_WINDOWS_PER_STEP = 85
_MOST_SIDE_STEPS = 1500
"""For the estimator and for the tamper detector."""
_FINE_TUNING_STEPS = 250
_MANY_GROUPS = 500


@dataclass(frozen=True)
class Design:
    arch: str = "pooled"
    width: int | None = None
    estimator: str = "shrinkage"
    estimator_width: int | None = None
    purify: bool = True
    harden: bool = True
    sort_pmus: bool = True
    information_weight: float = 0.1

    def __post_init__(self) -> None:
        if self.arch not in CLASSIFIERS or self.estimator not in ESTIMATORS:
            raise InputError(
                f"give an architecture among {', '.join(CLASSIFIERS)}, and an estimator among "
                f"{', '.join(ESTIMATORS)}"
            )
        if any(w is not None and (w % 4 or not 4 <= w <= 256) for w in self.widths):
            raise InputError("give widths that are multiples of 4, from 4 to 256")

    @property
    def widths(self) -> tuple[int | None, int | None]:
        return self.width, self.estimator_width

    def architecture(self, training: TrainingWindows, classes: tuple[str, ...]) -> dict[str, Any]:
        sizes = [{"width": width} if width else {} for width in self.widths]
        classifier = {"name": self.arch, "classes": list(classes), **sizes[0]}
        if self.arch == "resnet50":
            if len(training.groups) > 1:
                raise InputError(
                    "resnet50 needs the same PMUs in every window: simulate with --pmus"
                )
            shape = standardise(training.draw(np.random.default_rng(0), 512).traces)[0].cpu()
            classifier["order"] = (
                fiedler_order(shape) if self.sort_pmus else [*range(shape.shape[1])]
            )
        return {
            "schedule": asdict(SCHEDULE) if self.purify else None,
            "estimator": {"name": self.estimator, **sizes[1]},
            "classifier": classifier,
        }


def train_events(
    data: PathLike,
    out: PathLike,
    *,
    epochs: float | None = None,
    start_from: PathLike | None = None,
    test: PathLike | None = None,
    seed: int | None = None,
    progress: Progress = no_progress,
    **design: Any,
) -> EventModel:
    """Train on a data set, or fine-tune the model `start_from`, and write a model file.

    `design` takes the fields of `Design`. A killed run resumes. The card holds the scores on the
    validation windows, and on `test` if it is given.
    """
    plan = Design(**design)
    if not (epochs is None or epochs > 0):
        raise InputError(f"epochs is {epochs}: give a number above 0")
    check_output(out, start_from)
    start = EventModel.of(start_from) if start_from else None
    if start and (replace(plan, harden=True) != Design() or not start.finds_events):
        raise InputError("fine-tuning keeps the design of a pooled model: leave out other options")
    labels, held_out = read_labels(data), _held_out(data)

    def split(validation: bool) -> Iterator[Windows]:
        parts = (block[np.isin(block.grid, held_out) == validation] for block in read_blocks(data))
        return filter(len, parts)

    training = TrainingWindows(split(False), best_device())
    settings = {"command": "train events", "epochs": epochs, **asdict(plan), "data": labels.made_by}
    settings |= {"test": read_labels(test).made_by} if test else {}
    settings |= {"from": start.card["trained_by"]} if start else {}
    with resumable(out, settings, seed) as (folder, seed):
        torch.manual_seed(seed)
        if start:
            guard = _continued(start, labels.classes)
        else:
            guard = Guard(plan.architecture(training, labels.classes))
        fit_guard(guard, plan, training, epochs, seed, folder, progress, fine_tune=bool(start))
        model = as_model(guard, str(out), {"trained_by": settings | {"seed": seed}})
        scores = {"validation": score(model, split(True))}
        if start:
            scores["validation before"] = score(start, split(True))
        if test:
            scores["test"] = score(model, read_blocks(test))
        card = model.card | {"scores": scores}
        if model.finds_events:
            card["tampering"] = (
                start.card["tampering"] if start else tamper_threshold(model, split(True))
            )
        if start and "findings" in start.card:
            card["findings"] = start.card["findings"]
        file = replace(model.file, card=card)
        file.save(out)
    return EventModel(file)


def _held_out(data: PathLike) -> np.ndarray:
    """Whole grids, or whole logged events of every class, so that none is on both sides."""
    labels = read_labels(data)
    groups, group = np.unique(labels.grid, return_inverse=True)
    if len(groups) < 2:
        raise InputError(f"{data} holds one grid or event, which validation needs: give more")
    if len(groups) >= _MANY_GROUPS:
        return groups[::25]
    rarity = np.argsort(np.argsort(-np.bincount(labels.y)))
    rarest = np.zeros(len(groups), int)
    np.maximum.at(rarest, group, rarity[labels.y])
    return groups[np.argsort(rarest, kind="stable")][1::4]


def _continued(start: EventModel, classes: tuple[str, ...]) -> Guard:
    """The starting model's weights, with a new head if the classes are new."""
    architecture = start.card["architecture"]
    guard = Guard(architecture | {"classifier": architecture["classifier"] | {"classes": classes}})
    same = start.classes == classes
    kept = {k: v for k, v in start.file.weights().items() if same or "own_classes" not in k}
    guard.load_state_dict(kept, strict=False)
    return guard


def fit_guard(
    guard: Guard,
    plan: Design,
    training: TrainingWindows,
    epochs: float | None,
    seed: int,
    folder: Path,
    progress: Progress = no_progress,
    fine_tune: bool = False,
) -> None:
    resnet = plan.arch == "resnet50"
    per_step = fitting.RESNET_BATCH if resnet else _WINDOWS_PER_STEP
    steps = int(np.ceil((epochs or 8) * len(training) / per_step))
    side_steps = min(steps, _MOST_SIDE_STEPS)
    stages: list[tuple[Callable[..., None], int]] = [(fitting.fit_estimator, side_steps)]
    if fine_tune:
        tune = partial(fitting.fit_pooled, harden=plan.harden, fine_tune=True)
        stages = [(tune, steps if epochs else _FINE_TUNING_STEPS)]
    elif resnet:
        stages += [(partial(fitting.fit_resnet, information_weight=plan.information_weight), steps)]
    else:
        stages += [(partial(fitting.fit_pooled, harden=plan.harden), steps)]
        stages += [(fitting.fit_tampering, min(side_steps, steps // 8 + 1))]
    done, total = 0, sum(count for _, count in stages)
    for stage, count in stages:
        stage(
            guard.to(training.device), training, count, seed, folder,
            lambda step, _, done=done: progress(done + step, total),
        )  # fmt: skip
        done += count


def as_model(guard: Guard, name: str, facts: dict[str, Any]) -> EventModel:
    design = guard.architecture["classifier"]
    card = {
        "task": "events",
        "classes": design["classes"],
        "inputs": {"channels": CHANNELS, "rate_hz": RATE_HZ, "frames": WINDOW_FRAMES},
        "scaling": "each trace is standardised over its window, inside the graph",
        "architecture": guard.architecture,
    }
    fixed = "order" in design
    shape = (2, len(design["order"]) if fixed else 3, len(CHANNELS), WINDOW_FRAMES)
    example = {name: torch.zeros(shape) for name in ("traces", "noise")}
    outputs = OUTPUTS[:1] if fixed else OUTPUTS
    graph = onnx_graph(ExportedGuard(guard), example, outputs, free_axes=1 if fixed else 2)
    return EventModel(ModelFile(name, card | facts, graph, packed_weights(guard)))
