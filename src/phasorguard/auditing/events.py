"""Audits an event classifier: chooses the windows, spreads the trials, and sums them up."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from phasorguard.auditing.certify import ABSTAIN
from phasorguard.auditing.faults import FAULTS
from phasorguard.auditing.subject import OwnModel, Subject, UserModel
from phasorguard.auditing.summary import checks_of
from phasorguard.auditing.trials import BUDGETS, PAPER_ATTACKS, Arrays, Effort, Trials, held_pmus
from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.resume import kept_arrays
from phasorguard.core.windows import P, V, Windows, concatenated
from phasorguard.core.workers import Progress, ordered_map
from phasorguard.events.batches import TrainingWindows
from phasorguard.events.fitting import fit_pooled
from phasorguard.events.guard import Guard
from phasorguard.events.model import EventModel
from phasorguard.events.threats import PAPER_BUDGET, PHYSICAL_TVE, deviation
from phasorguard.events.train import Design
from phasorguard.io.dataset import read_blocks, read_labels
from phasorguard.learn.scores import macro_f1, share

INSIDER_PMUS, LEAST_WITNESSES = 41, 9
RADII = (0.0, 0.5, 1.0, 1.5)
_WINDOWS_PER_JOB = 24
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
    samples, classes = _samples(data, effort, seed), read_labels(data).classes
    subject = _subject(model, purifier, samples["main"][0], classes)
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
        **_scores(found["main"], labels["main"], effort),
        "hiding": _hiding(found["hiding"], labels["hiding"].y),
        "curve": _curve(found["curve"]["holds"], typical),
        "certificate": _certificate(found["certificate"], labels["certificate"].y, sigma),
    }
    if samples["insider"]:
        pmus = samples["insider"][0].x.shape[2]
        results["insider"] = _insider(found["insider"]["holds"], labels["insider"], pmus)
    return results | {"checks": _checks(found, labels, results)}


def _job(trials: Trials, seed: int, folder: Path | None, job: tuple[int, Any]) -> Arrays:
    number, (name, windows) = job

    def compute() -> Arrays:
        torch.manual_seed(seed + number)
        return getattr(trials, name)(windows)

    return kept_arrays(folder / f"trial {number}", compute) if folder else compute()


def _samples(data: PathLike, effort: Effort, seed: int) -> dict[str, list[Windows]]:
    """For each trial, batches that each have one number of PMUs. `scenario` numbers the windows."""
    rank = np.random.default_rng(seed).permutation(len(read_labels(data)))
    chosen, crowded, first = [], defaultdict[int, list[Windows]](list), 0
    for block in read_blocks(data):
        block = replace(block, scenario=rank[first : first + len(block)])
        first, pmus = first + len(block), block.x.shape[2]
        chosen.append(block[block.scenario < effort.windows])
        if pmus >= 10 and sum(map(len, crowded[pmus])) < 8 * effort.side_windows:
            crowded[pmus].append(block[~(block.witnesses < LEAST_WITNESSES)])
    nearest = min(crowded, key=lambda pmus: abs(pmus - INSIDER_PMUS), default=None)
    insider = []
    if nearest:
        pool = concatenated(crowded[nearest])
        insider = [pool[np.argsort(pool.scenario)[: 3 * effort.side_windows // 2]]]
    side = _batched([part[part.scenario < effort.side_windows] for part in chosen])
    main = _batched(chosen)
    return {
        "main": main,
        "hiding": main,
        "curve": side,
        "certificate": side,
        "insider": _batched(insider),
    }


def _batched(parts: list[Windows]) -> list[Windows]:
    groups = defaultdict(list)
    for part in filter(len, parts):
        groups[part.x.shape[2]].append(part)
    wholes = (concatenated(groups[pmus]) for pmus in sorted(groups))
    return [
        whole[first : first + _WINDOWS_PER_JOB]
        for whole in wholes
        for first in range(0, len(whole), _WINDOWS_PER_JOB)
    ]


def _subject(model: Any, purifier: Any, example: Windows, classes: tuple[str, ...]) -> Subject:
    if not isinstance(model, EventModel):
        return UserModel(model, purifier, torch.from_numpy(example.x[:2]).permute(0, 2, 3, 1))
    if model.classes != classes:
        raise InputError(
            f"the data has the classes {', '.join(classes)} and {model.file.name} has "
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
    return _subject(guard.requires_grad_(False), None, example, example.classes)


def _typical(parts: list[Windows]) -> dict[str, Any]:
    """The median trace's standard deviation, and a faint noise in the data's own units."""
    traces = [torch.from_numpy(part.x).permute(0, 2, 3, 1).flatten(0, 1) for part in parts]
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


def _scores(classes: Arrays, labels: Windows, effort: Effort) -> dict[str, Any]:
    y, count = labels.y, max(len(labels.classes), *(int(c.max()) + 1 for c in classes.values()))

    def f1(name: str) -> dict[str, float]:
        return macro_f1(y, classes[name], count, labels.grid)

    stages = {label: f1(f"+ {label}") | settings for label, settings in effort.stages.items()}
    last = f"+ {list(stages)[-1]}"
    right, worst = classes["Clean"] == y, classes[last]
    return {
        "clean": f1("Clean"),
        "blind": {label: f1(label) for label in (*PAPER_ATTACKS.values(), "Transfer")},
        "informed": stages,
        "worst_case": f1(last),
        "worst_of_ten": f1("Worst of ten"),
        "events_hidden": share(worst[right & (y > 0)] == 0),
        "events_misnamed": share((worst != y)[right & (y > 0)] & (worst[right & (y > 0)] > 0)),
        "events_forged": share(worst[right & (y == 0)] > 0),
        "bad_data": {label: f1(label) for label in FAULTS},
    }


def _before_and_after(holds: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    return {
        "found_before": share(holds[y > 0, 0]),
        "found": share(holds[y > 0, 1]),
        "forged_before": share(~holds[y == 0, 0]),
        "forged": share(~holds[y == 0, 1]),
    }


def _hiding(arrays: Arrays, y: np.ndarray) -> dict[str, Any]:
    names = [f"{100 * tve:g} % TVE and 5 mHz" for tve in PHYSICAL_TVE]
    names.insert(0, f"{PAPER_BUDGET} standard deviations")
    return {
        name: _before_and_after(rows[rows[:, 0], 1:], y[rows[:, 0]])
        for name, rows in zip(names, arrays.values(), strict=True)
    }


def _insider(holds: np.ndarray, labels: Windows, pmus: int) -> dict[str, Any]:
    return {"pmus": pmus, "held": held_pmus(pmus), **_before_and_after(holds, labels.y)}


def _curve(holds: np.ndarray, typical: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"budget": budget, "accuracy": share(column)}
        | {unit: budget * typical[unit] for unit in ("voltage_percent", "mhz", "mw")}
        for budget, column in zip((0, *BUDGETS), holds.T, strict=True)
    ]


def _certificate(arrays: Arrays, y: np.ndarray, sigma: tuple[float, ...]) -> dict[str, Any]:
    right = arrays["classes"] == y
    return {
        "sigma": sigma,
        "abstained": share(arrays["classes"] == ABSTAIN),
        "accuracy": {str(r): share(right & (arrays["radius"] >= r)) for r in RADII},
    }


def _checks(
    found: dict[str, Arrays], labels: dict[str, Windows], results: dict[str, Any]
) -> list[dict[str, Any]]:
    """Signs that the attacks were too weak, or that the defence only hides its gradients."""
    main, y = found["main"], labels["main"].y
    *_, gradients, search = (main[f"+ {label}"] == y for label in results["informed"])
    short = found["curve"]["holds"][:, 1 + BUDGETS.index(PAPER_BUDGET)]
    long = gradients[np.isin(labels["main"].scenario, labels["curve"].scenario)]
    checks = {
        "Accuracy left at the largest budget": (results["curve"][-1]["accuracy"]["value"], 0.05),
        "Accuracy that the longer attacks take beyond the short one": (
            short.mean() - long.mean(),
            0.05,
        ),
        "Accuracy that the gradient-free attack takes beyond the others": (
            (gradients & ~search).mean(),
            0.02,
        ),
    }
    return checks_of(checks)
