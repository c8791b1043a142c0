"""Audits an event classifier: sets up the trials, and spreads them over the windows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from phasorguard.auditing.event_scores import summed_up
from phasorguard.auditing.samples import choose_samples
from phasorguard.auditing.subject import OwnModel, Subject, UserModel
from phasorguard.auditing.trials import Arrays, Effort, Trials
from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.resume import kept_arrays
from phasorguard.core.windows import P, V, Windows, concatenated
from phasorguard.core.workers import Progress, ordered_map
from phasorguard.events.guard import Guard
from phasorguard.events.model import EventModel
from phasorguard.events.training.batches import TrainingWindows
from phasorguard.events.training.fitting import fit_pooled
from phasorguard.events.training.threats import deviation
from phasorguard.events.training.train import Design
from phasorguard.io.dataset import most_pmus, read_blocks

_SURROGATE_BLOCKS = 60


def audit_events(
    data: PathLike,
    model: Any,
    purifier: Any,
    effort: Effort,
    seed: int,
    folder: Path,
    scheduler: str | None,
    progress: Progress,
) -> dict[str, Any]:
    samples = choose_samples(data, effort, seed)
    subject = _subject(model, purifier, samples["main"][0], most_pmus(data))
    typical = _typical(samples["main"])
    # Whole powers of ten, so that the noise depends on the data's units and on no one window.
    sigma = tuple((10.0 ** np.round(np.log10(typical["sigma"]))).tolist())
    trials = Trials(subject, effort, _surrogate(data, effort, seed, folder, samples), sigma)
    jobs = [(name, part) for name, parts in samples.items() for part in parts]
    rows: dict[str, list[Arrays]] = defaultdict(list)
    run = partial(_job, trials, seed, None if scheduler else folder)
    # One at a time here, because PyTorch has one random generator and uses every core anyway.
    for done, arrays in enumerate(ordered_map(run, enumerate(jobs), 1, scheduler)):
        rows[jobs[done][0]].append(arrays)
        progress(done + 1, len(jobs))
    found = {
        name: {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        for name, parts in rows.items()
    }
    labels = {
        name: concatenated([replace(part, x=part.y) for part in parts])
        for name, parts in samples.items()
        if parts
    }
    results = {
        "task": "events",
        "model": subject.name,
        "data": Path(data).name,
        "seed": seed,
        "effort": asdict(effort),
        "windows": len(labels["main"]),
        "gradient": subject.gradient,
    }
    pmus = samples["insider"][0].x.shape[2] if samples["insider"] else 0
    return results | summed_up(found, labels, effort, typical, sigma, pmus)


def _job(trials: Trials, seed: int, folder: Path | None, job: tuple[int, Any]) -> Arrays:
    number, (name, windows) = job

    def compute() -> Arrays:
        torch.manual_seed(seed + number)
        return getattr(trials, name)(windows)

    return kept_arrays(folder / f"trial {number}", compute) if folder else compute()


def _subject(model: Any, purifier: Any, example: Windows, pmus: int = 0) -> Subject:
    if not isinstance(model, EventModel):
        return UserModel(model, purifier, torch.from_numpy(example[:2].traces), pmus)
    if model.classes != example.classes:
        raise InputError(
            f"the data has the classes {', '.join(example.classes)} and {model.file.name} has "
            f"{', '.join(model.classes)}: audit a model that was trained on such data"
        )
    if callable(purifier):
        raise InputError("to audit your own purifier, give a classifier with it, not a model file")
    return OwnModel(model, purifier)


def _surrogate(
    data: PathLike, effort: Effort, seed: int, folder: Path, samples: dict[str, list[Windows]]
) -> Subject:
    """What an attacker could train from such data without ever seeing the subject."""
    blocks: Iterator[Windows] = islice(read_blocks(data), _SURROGATE_BLOCKS)
    training, example = TrainingWindows(blocks, torch.device("cpu")), samples["main"][0]
    torch.manual_seed(seed)
    guard = Guard(Design(width=32, purify=False).architecture(training, example.classes))
    fit_pooled(guard, training, effort.surrogate_steps, seed, folder / "surrogate", harden=False)
    return _subject(guard.requires_grad_(False), None, example)


def _typical(parts: list[Windows]) -> dict[str, Any]:
    """The median trace's standard deviation, and a faint noise in the data's own units."""
    traces = [torch.from_numpy(part.traces).flatten(0, 1) for part in parts]
    level = torch.cat([some.nanmean(dim=-1).abs() for some in traces])
    spread = torch.cat([deviation(some)[..., 0] for some in traces]).where(level > 0, torch.nan)
    spread[:, V] /= level[:, V]
    power, _, voltage, hertz = spread.nanmedian(dim=0).values.nan_to_num().tolist()
    usual = level.nanmedian(dim=0).values.nan_to_num(1)
    return {
        "voltage_percent": 100 * voltage,
        "mhz": 1000 * hertz,
        # Per-unit data is on the customary base of 100 MVA.
        "mw": power * (100 if usual[V] < 2 else 1),
        "sigma": [1e-3 * usual[P].item()] * 2 + [1e-4 * usual[V].item(), 1e-3],
    }
