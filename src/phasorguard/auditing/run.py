"""The audit of any model."""

import os
import shutil
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from phasorguard.auditing.events import audit_events
from phasorguard.auditing.stability import audit_stability
from phasorguard.auditing.summary import Audit
from phasorguard.auditing.trials import QUICK, Effort
from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.resume import resume_folder
from phasorguard.core.workers import Progress, no_progress
from phasorguard.events.model import EventModel
from phasorguard.io.dataset import read_labels
from phasorguard.models import load_model
from phasorguard.stability.model import StabilityModel


def audit(
    data: PathLike,
    model: Any = None,
    purifier: Any = None,
    *,
    quick: bool = False,
    effort: Effort | None = None,
    resume_beside: PathLike | None = None,
    scheduler: str | None = None,
    seed: int | None = None,
    progress: Progress = no_progress,
) -> Audit:
    """Attack a model on a data set of windows, or on a table of stability cases.

    `model` is a shipped name, a file, a loaded model, or any PyTorch classifier of measured windows
    (windows, 360, PMUs, 4). `purifier` names a baseline or, beside your own classifier, is any
    function of such windows. A killed audit of a model file resumes if `resume_beside` names a
    path.
    """
    is_windows = Path(data).is_dir()
    if model is None or isinstance(model, str | os.PathLike):
        model = load_model(model or ("events" if is_windows else "ieee39"))
    if is_windows == isinstance(model, StabilityModel):
        raise InputError(
            f"{data} does not suit the model: an event model needs a .zarr data set, and a "
            "stability model a table"
        )
    effort, settings = effort or (QUICK if quick else Effort()), dict[str, Any]()
    if isinstance(model, EventModel):
        settings = {"model": sha256(model.file.graph).hexdigest(), "purifier": str(purifier)}
        settings |= {"data": read_labels(data).made_by} | asdict(effort)
    with TemporaryDirectory() as scratch, torch.random.fork_rng():
        place = resume_beside if resume_beside and settings else Path(scratch) / "audit"
        folder, seed = resume_folder(place, settings, seed)
        if isinstance(model, StabilityModel):
            results = audit_stability(data, model, quick, seed, progress)
        else:
            results = audit_events(data, model, purifier, effort, seed, folder, scheduler, progress)
        shutil.rmtree(folder)
    return Audit(results | {"quick": quick})
