"""The audit of any model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import nn

from phasorguard.auditing.events import audit_events
from phasorguard.auditing.stability import audit_stability
from phasorguard.auditing.summary import Audit
from phasorguard.auditing.trials import QUICK, Effort
from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.resume import resumable
from phasorguard.core.windows import CLASSES, Windows, check_windows
from phasorguard.core.workers import Progress, no_progress
from phasorguard.events.model import EventModel
from phasorguard.events.training.own_windows import unsimulated
from phasorguard.io.dataset import read_labels, write_dataset
from phasorguard.io.formats import TableLike
from phasorguard.models import load_model
from phasorguard.simulate.stability.dataset import FORMAT
from phasorguard.stability.model import StabilityModel
from phasorguard.stability.swing_model import SwingModel


def audit(
    data: TableLike | Windows | tuple[Any, Any],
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

    Windows may also be in memory: `Windows`, or a pair of arrays like its `x` and `y`.
    `model` is a shipped name, a file, a loaded model, or any PyTorch classifier of measured windows
    (windows, 360, PMUs, 4). `purifier` names a baseline or, beside your own classifier, is any
    function of such windows. A killed audit of a model file resumes if `resume_beside` names a
    path.
    """
    loaded = isinstance(model, str | os.PathLike | EventModel | StabilityModel | None)
    if isinstance(model, type) or not (loaded or callable(model)):
        raise InputError(
            f"{type(model).__name__} is no model: give the data first, and then a built "
            "classifier or a .pgm file"
        )
    with TemporaryDirectory() as scratch, torch.random.fork_rng(), _evaluating(model, purifier):
        source: Any = data
        if isinstance(data, Windows | tuple):
            source, resume_beside = _stored(data, Path(scratch) / "the data given"), None
        elif isinstance(data, str | os.PathLike) and not Path(data).exists():
            raise InputError(f"{data}: no such data set or table; check the path")
        is_windows = isinstance(source, str | os.PathLike) and Path(source).is_dir()
        if model is None or isinstance(model, str | os.PathLike):
            model = load_model(model or ("events" if is_windows else "ieee39"))
        if isinstance(model, SwingModel):
            raise InputError(f"{model.file.name} judges recordings, and the audit attacks tables")
        if is_windows == isinstance(model, StabilityModel):
            raise InputError(
                "the data does not suit the model: an event model needs a .zarr data set, and a "
                "stability model a table"
            )
        effort, settings = effort or (QUICK if quick else Effort()), dict[str, Any]()
        if isinstance(model, EventModel):
            settings = {"model": sha256(model.file.graph).hexdigest(), "purifier": str(purifier)}
            settings |= {"data": read_labels(source).made_by} | asdict(effort)
        place = resume_beside if resume_beside and settings else Path(scratch) / "audit"
        with resumable(place, settings, seed) as (folder, seed):
            if isinstance(model, StabilityModel):
                results = audit_stability(source, model, quick, seed, progress)
            else:
                results = audit_events(
                    source, model, purifier, effort, seed, folder, scheduler, progress
                )
        return Audit(results | {"quick": quick, "simulated": _is_simulated(source, is_windows)})


def _is_simulated(source: Any, is_windows: bool) -> bool:
    """Whether the data carries the mark of phasorguard's simulator."""
    if is_windows:
        return read_labels(source).made_by.get("command") == "simulate events"
    is_parquet = isinstance(source, str | os.PathLike) and Path(source).suffix == ".parquet"
    return is_parquet and FORMAT in pl.read_parquet_metadata(source).get("phasorguard", "")


@contextmanager
def _evaluating(*parts: Any) -> Iterator[None]:
    """In training mode, attacks would end up in a user's batch statistics."""
    modules = (one for part in parts if isinstance(part, nn.Module) for one in part.modules())
    training = [one for one in modules if one.training]
    for one in training:
        one.training = False
    try:
        yield
    finally:
        for one in training:
            one.training = True


def _stored(data: Windows | tuple[Any, Any], path: Path) -> Path:
    if isinstance(data, tuple):
        x, y = (torch.as_tensor(part).numpy(force=True) for part in data)
        check_windows(x.shape)
        if y.shape != x.shape[:1] or y.dtype.kind not in "iu" or not 0 <= y.min() <= y.max() < 128:
            raise InputError(f"give {len(x)} labels, as whole numbers from 0 (normal) to 127")
        classes = CLASSES + tuple(map(str, range(len(CLASSES), y.max() + 1)))
        data = unsimulated(x, y, np.inf, np.arange(len(y)), classes)
    each = (data[k : k + 1] for k in range(len(data)))
    write_dataset(path, each, len(data), data.x.shape[2], data.made_by, data.classes)
    return path
