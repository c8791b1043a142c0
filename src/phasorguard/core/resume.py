"""The folder in which a long job keeps what it has finished."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from polars.exceptions import PanicException

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, atomic, claimed
from phasorguard.core.seeds import choose_seed


@contextmanager
def resumable(
    out: PathLike, settings: dict[str, Any], seed: int | None
) -> Iterator[tuple[Path, int]]:
    """Yield a folder beside `out`, and the job's seed. The folder goes when the block succeeds.

    What a killed run of the same settings left there is kept, with its seed unless another is
    given. Anything that a different job left is cleared. A second run on `out` is refused.
    """
    with claimed(out):
        folder, seed = _job_folder(out, settings, seed)
        resumed = any(file.name != "job.json" for file in folder.iterdir())
        try:
            yield folder, seed
        except (Exception, PanicException) as error:
            # Each library reports a damaged file in its own way.
            explained = isinstance(error, InputError | MemoryError) or getattr(error, "errno", None)
            if explained or not resumed:
                raise
            cause = str(error).partition("\n")[0][:200]
            raise InputError(
                f"the run could not resume from {folder} ({cause}): it may be damaged, so delete "
                "it and run again"
            ) from error
        shutil.rmtree(folder)


def _job_folder(out: PathLike, settings: dict[str, Any], seed: int | None) -> tuple[Path, int]:
    folder = Path(f"{out}.partial")
    record, settings = folder / "job.json", json.loads(json.dumps(settings))
    # A run that was killed as it wrote its record leaves only a hidden scratch file.
    if folder.is_file() or any(not file.name.endswith(".job.json") for file in folder.glob("*")):
        try:
            earlier = json.loads(record.read_text("utf-8"))
            same, earlier_seed = earlier["settings"] == settings, int(earlier["seed"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{folder} is damaged, or is not the folder of an unfinished run: delete it, or "
                "choose another name for the output"
            ) from error
        if same and seed in (None, earlier_seed):
            return folder, earlier_seed
        shutil.rmtree(folder)
    seed = choose_seed(seed)
    with atomic(record) as scratch:
        scratch.write_text(json.dumps({"settings": settings, "seed": seed}), "utf-8")
    return folder, seed


def kept(stem: Path, compute: Callable[[], Any]) -> Any:
    """A result as JSON, computed only if no earlier run left it."""
    path = Path(f"{stem}.json")
    if not path.exists():
        text = json.dumps(compute())
        with atomic(path) as scratch:
            scratch.write_text(text, "utf-8")
    return json.loads(path.read_text("utf-8"))


def kept_arrays(stem: Path, compute: Callable[[], dict[str, Any]]) -> dict[str, np.ndarray]:
    path = Path(f"{stem}.npz")
    if not path.exists():
        arrays = compute()
        with atomic(path) as scratch:
            np.savez(scratch, **arrays)
    with np.load(path) as stored:
        return dict(stored)
