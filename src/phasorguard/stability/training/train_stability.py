"""Trains and calibrates a stability model, on a table or on a grid that it simulates itself."""

from dataclasses import replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, check_output
from phasorguard.core.resume import kept, resumable
from phasorguard.core.workers import Progress, no_progress
from phasorguard.grid.case import Case
from phasorguard.io.formats import TableLike
from phasorguard.learn.export import trim_weights
from phasorguard.learn.loop import Recipe, best_device, fit
from phasorguard.stability.assessor import Assessor
from phasorguard.stability.calibration import GUARDED_TVES
from phasorguard.stability.columns import only_in_recordings
from phasorguard.stability.model import StabilityModel
from phasorguard.stability.networks import NETWORKS
from phasorguard.stability.phasor_error import PhasorError
from phasorguard.stability.selector import RoughSetSelector
from phasorguard.stability.swing_model import SwingModel
from phasorguard.stability.table import Cases, joined, read_cases
from phasorguard.stability.training.assessor_loss import LARGE, AssessorLoss
from phasorguard.stability.training.calibrate import calibrated
from phasorguard.stability.training.fit_trees import add_trees
from phasorguard.stability.training.hardening import GuardLoss
from phasorguard.stability.training.precision import full_precision, mixed_precision, round_matrices
from phasorguard.stability.training.simulated import (
    CALIBRATION_SHARE,
    TEST_SHARE,
    Corpus,
    simulated_corpus,
)
from phasorguard.stability.training.train_any_grid import train_any_grid

_SMALL_CORE = {"width": 32, "depth": 2}
_LARGE_CORES = {"transformer": {"width": 32, "depth": 1, "heads": 2}}
"""For the same time, wide layers ahead of a small network learn more than a deep one does."""
_MOST_GUARD_STEPS = 3500
_REDUCTS, _ROUGH_SET_CASES = 6, 6000


def train_stability(
    source: TableLike | Case,
    out: PathLike,
    *,
    label: str = "stable",
    unstable: str | float = 0,
    cases: int = 300_000,
    arch: str = "transformer",
    steps: int | None = None,
    seed: int | None = None,
    progress: Progress = no_progress,
) -> StabilityModel | SwingModel:
    """Train on a labelled table, or on `cases` faults simulated on a grid. A killed run resumes.

    The source "any-grid" stands for random synthetic grids, and gives a model like the shipped one
    of that name. A model of a table cannot assess recordings. The card holds the test scores.
    """
    if arch not in NETWORKS or cases < 2000 or not (steps is None or steps > 0):
        raise InputError(
            f"give an architecture among {', '.join(NETWORKS)}, 2000 or more cases, and steps "
            "above 0"
        )
    if isinstance(source, str) and source == "any-grid":
        return train_any_grid(out, cases, steps, seed, progress)
    check_output(out, source)
    settings: dict[str, Any] = {"command": "train stability", "arch": arch, "steps": steps}
    if isinstance(source, Case):
        settings |= {"case": f"{Path(source.name).name} {source.fingerprint}", "cases": cases}
    else:
        table = read_cases(source, label, unstable)
        table.split(
            [TEST_SHARE], 0
        )  # Refuses a table that is too small before anything is written.
        settings |= {
            "table": sha256(table.x.tobytes() + table.stable.tobytes()).hexdigest()[:16],
            "cases": len(table),
        }
    with resumable(out, settings, seed) as (folder, seed):
        if isinstance(source, Case):
            corpus = simulated_corpus(source, cases, seed, progress=progress, folder=folder)
        else:
            training, calibration, test = table.split([CALIBRATION_SHARE, TEST_SHARE], seed)
            corpus = Corpus([training], [calibration], {"test": test})
        file = train_on(corpus, seed, arch, steps, folder, progress).file
        card = file.card | {"trained_by": settings | {"seed": seed}}
        file = replace(file, name=str(out), card=card)
        file.save(out)
    return StabilityModel(file)


def train_on(
    corpus: Corpus,
    seed: int,
    arch: str = "transformer",
    steps: int | None = None,
    folder: Path | None = None,
    progress: Progress = no_progress,
) -> StabilityModel:
    total, rng = sum(map(len, corpus.training)), np.random.default_rng(seed)
    sample = joined(
        [
            part[rng.permutation(len(part))[: 100_000 * len(part) // total]]
            for part in corpus.training
        ]
    )
    sample = sample[rng.permutation(len(sample))]
    large, select = total >= LARGE, partial(_select, sample)
    architecture: dict[str, Any] = {
        "columns": sample.columns,
        "selected": kept(folder / "reducts", select) if folder else select(),
        "arch": arch,
        "members": 1 if large else 4,
        "repair_width": 256 if large else 64,
        "mixing_widths": [256] * 3 * large,
        "tokens": 3,
        "guard_width": (320 if large else 96) * PhasorError(sample.columns).applies,
        "opinions": len(GUARDED_TVES),
        "network": _LARGE_CORES.get(arch, {"width": 32, "depth": 1}) if large else _SMALL_CORE,
    }
    torch.manual_seed(seed)
    assessor = Assessor(architecture)
    assessor.encoding.fit(torch.from_numpy(sample.x))
    batch = 1024 if large else 128
    epochs, most_steps = (7, 60_000) if large else (50, 2000)
    steps = steps or int(np.clip(epochs * total // batch, 400, most_steps))
    loss = AssessorLoss(assessor.to(best_device()), corpus.training, batch)
    guard_steps = (
        (min(steps, _MOST_GUARD_STEPS) if large else 2 * steps // 3) if assessor.guard else 0
    )

    def stage(module: torch.nn.Module, loss: Any, count: int, name: str, before: int) -> None:
        with mixed_precision() if large else full_precision():
            fit(
                module,
                loss,
                Recipe(count, 2e-3, 0.03 if large else 0.2),
                seed,
                folder and folder / name,
                lambda done, _: progress(before + done, steps + guard_steps),
            )
        module.requires_grad_(False)

    stage(assessor.members, loss, steps, "members", 0)
    if assessor.guard:
        stage(assessor.guard, GuardLoss(assessor, corpus.training), guard_steps, "guard", steps)
    (round_matrices if large else trim_weights)(assessor)
    assessor.cpu()
    shares = None if corpus.grid else add_trees(assessor, architecture, sample, corpus, seed)
    model = calibrated(assessor, architecture, corpus, sample, rng)
    model.card.update({"blend": shares} if shares else {})
    return model


def _select(sample: Cases) -> list[str]:
    """The union of several reducts, and what only recordings show."""
    extra = np.array([only_in_recordings(name) for name in sample.columns])
    snapshots = sample[~np.isfinite(sample.x[:, extra]).any(axis=1)][:_ROUGH_SET_CASES].keeping(
        ~extra
    )
    chosen = (
        RoughSetSelector(reducts=_REDUCTS).fit(snapshots.filled, snapshots.stable).get_support()
    )
    return snapshots.keeping(chosen | ~chosen.any()).columns + sample.keeping(extra).columns
