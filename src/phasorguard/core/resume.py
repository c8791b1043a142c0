"""The folder in which a long job keeps what it has finished."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from phasorguard.core.files import PathLike, atomic
from phasorguard.core.seeds import choose_seed


def resume_folder(out: PathLike, settings: dict[str, Any], seed: int | None) -> tuple[Path, int]:
    """A folder beside `out`, and the job's seed.

    What a killed run of the same settings left there is kept, with its seed unless another is
    given. Anything that a different job left is cleared.
    """
    folder = Path(f"{out}.partial")
    record = folder / "job.json"
    if record.exists():
        earlier = json.loads(record.read_text("utf-8"))
        if earlier["settings"] == json.loads(json.dumps(settings)) and seed in (
            None,
            earlier["seed"],
        ):
            return folder, earlier["seed"]
        shutil.rmtree(folder)
    seed = choose_seed(seed)
    folder.mkdir(parents=True, exist_ok=True)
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
