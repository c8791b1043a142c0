"""A data set from NumPy arrays."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.windows import (
    CHANNELS,
    CLASSES,
    RATE_HZ,
    WINDOW_FRAMES,
    Windows,
)
from phasorguard.events.training.own_windows import class_order, one_window
from phasorguard.io.dataset import check_replaceable, write_dataset
from phasorguard.io.event_log import MOST_TYPES

_MOST_CROPS = 5


def dataset_from_arrays(
    files: Sequence[PathLike],
    out: PathLike,
    labels: PathLike | None = None,
    classes: Sequence[str] = CLASSES,
) -> dict[str, Any]:
    """From .npy files of (event, time, PMU, PQVF) or of (event, PQVF, PMU, time), at 30 frames/s.

    `labels` holds a name, a position in `classes` or a one-hot row for each event of all the
    files. Without it, each file's name starts with its class, as in voltage_3.npy.
    """
    check_replaceable(out)
    arrays = [_events_in(file) for file in files]
    if labels is None:
        stems = (re.split(r"[_\-\d]", Path(file).stem.lower())[0] for file in files)
        names = [stem for stem, array in zip(stems, arrays, strict=True) for _ in array]
    else:
        names = _labels_in(labels, classes, sum(map(len, arrays)))
    if len(set(names)) < 2 or len(set(names)) > MOST_TYPES:
        raise InputError(f"give 2 to {MOST_TYPES} classes, through --labels or the files' names")
    known = class_order(names)

    def windows() -> Iterator[Windows]:
        for event, (x, name) in enumerate(zip(chain(*arrays), names, strict=True)):
            spare = len(x) - WINDOW_FRAMES
            # Longer events are cropped several ways about their middle, where the onset is.
            shifts = np.linspace(-1, 1, _MOST_CROPS) * min(spare / 2, 3 * RATE_HZ)
            for start in np.unique((spare / 2 + shifts).astype(int)):
                yield one_window(x[start : start + WINDOW_FRAMES], name, np.inf, event, known)

    made_by = {"command": "dataset", "arrays": [Path(file).name for file in files]}
    pmus = max(array.shape[2] for array in arrays)
    return {
        "windows": write_dataset(out, windows(), _MOST_CROPS * len(names), pmus, made_by, known)
    }


def _loaded(file: PathLike) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(file, "r")
    except ValueError as error:
        raise InputError(
            f"{file} is not a whole .npy file of numbers or text: save it with numpy.save"
        ) from error


def _events_in(file: PathLike) -> np.ndarray:
    x = _loaded(file)
    if x.ndim == 4 and x.shape[1] == len(CHANNELS):
        x = x.transpose(0, 3, 2, 1)
    if (
        x.ndim != 4
        or x.shape[3] != len(CHANNELS)
        or x.shape[1] < WINDOW_FRAMES
        or x.dtype.kind != "f"
    ):
        raise InputError(
            f"{file} holds {x.dtype} of shape {x.shape}: give floats of (event, time, PMU, 4) or "
            f"(event, 4, PMU, time), with {WINDOW_FRAMES} frames or more"
        )
    return x


def _labels_in(file: PathLike, classes: Sequence[str], count: int) -> list[str]:
    y = _loaded(file)
    y = y.argmax(axis=1) if y.ndim == 2 and y.shape[1] > 1 else y.ravel()
    if len(y) != count or not (y.dtype.kind == "U" or np.isin(y, range(len(classes))).all()):
        raise InputError(
            f"{file} must hold {count} labels: names, or positions in {', '.join(classes)}. "
            "Name other classes with --classes"
        )
    return [(name if y.dtype.kind == "U" else classes[int(name)]).lower() for name in y.tolist()]
