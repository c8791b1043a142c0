"""Data sets from a utility's recordings and event log, or from NumPy arrays."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.recording import Recording
from phasorguard.core.windows import (
    CHANNELS,
    CLASSES,
    KINDS,
    RATE_HZ,
    WINDOW_FRAMES,
    WINDOW_S,
    Windows,
)
from phasorguard.core.workers import Progress, no_progress
from phasorguard.io.archive import Archive
from phasorguard.io.dataset import check_replaceable, write_dataset
from phasorguard.io.event_log import MOST_TYPES, EventLog, read_event_log
from phasorguard.prepare.stretches import chunks, stretch
from phasorguard.prepare.usable import usable

_ONSETS_S = np.linspace(1.5, 9, 6)
"""Where in its windows each event begins."""
_QUIET_BEFORE_S, _QUIET_AFTER_S = (2, 5, 20), 30
_MOST_CROPS = 5


def dataset_from_log(
    recordings: Recording | Archive | PathLike | Sequence[PathLike],
    log: PathLike,
    out: PathLike,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Cut windows around each logged event, and normal ones from just before it.

    Returns the count of windows in each class, and the events that the recordings do not cover.
    """
    check_replaceable(out)
    archive = Archive.of(recordings)
    events, parts = read_event_log(log, archive.stated.dates), chunks(archive.pieces(progress))
    first = next(parts)
    if events.dated and not first.recording.dated:
        raise InputError(
            f"{log} has dates and {first.recording.source} has none that is certain: log seconds "
            "from its first sample, or state 'dates' in a channel map"
        )
    onsets_s = events.seconds - first.recording.origin_s * events.dated
    classes, plan, covered = _classes(events.types), _plan(events, onsets_s), set()
    starts = np.array([start for start, *_ in plan])

    def windows() -> Iterator[Windows]:
        for chunk in chain([first], parts):
            for start, event, name in plan[
                slice(*np.searchsorted(starts, [chunk.frames.start, chunk.frames.stop]))
            ]:
                traces = stretch(chunk.recording, range(start, start + WINDOW_FRAMES)).traces
                if start + WINDOW_FRAMES <= chunk.frames_so_far and usable(traces):
                    covered.update([event] * (name == events.types[event]))
                    onset_s = onsets_s[event] - start / RATE_HZ
                    yield _window(traces.transpose(2, 0, 1), name, onset_s, event, classes)
        if not covered:
            raise InputError(
                f"no event of {log} lies in {first.recording.source}, which starts at "
                f"{first.recording.timestamp() or '0 s'}: check the time zone, which is UTC "
                "unless written"
            )

    made_by = {"command": "dataset", "log": Path(log).name, "events": len(onsets_s)}
    counts = write_dataset(out, windows(), len(plan), len(first.recording.pmus), made_by, classes)
    missing = sorted(set(range(len(onsets_s))) - covered)
    uncovered = [first.recording.timestamp(onsets_s[k]) or f"{onsets_s[k]:g} s" for k in missing]
    return {"windows": counts, "events_not_covered": uncovered, "skipped": archive.skipped}


def _plan(events: EventLog, onsets_s: np.ndarray) -> list[tuple[int, int, str]]:
    """Each window's first frame, event and class. None holds the onset of a second type."""
    plan, real = [], np.array(events.types) != CLASSES[0]
    for event, (onset_s, name) in enumerate(zip(onsets_s, events.types, strict=True)):
        others_s = onsets_s[real & (np.array(events.types) != name)]
        for start_s in onset_s - _ONSETS_S:
            if not ((others_s > start_s) & (others_s < start_s + WINDOW_S)).any():
                plan.append((round(start_s * RATE_HZ), event, name))
        for start_s in onset_s - WINDOW_S - np.array(_QUIET_BEFORE_S):
            since_s = start_s - onsets_s[real]
            if not ((since_s < _QUIET_AFTER_S) & (since_s > -WINDOW_S - 1)).any():
                plan.append((round(start_s * RATE_HZ), event, CLASSES[0]))
    return sorted(plan)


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
    known = _classes(names)

    def windows() -> Iterator[Windows]:
        for event, (x, name) in enumerate(zip(chain(*arrays), names, strict=True)):
            spare = len(x) - WINDOW_FRAMES
            # Longer events are cropped several ways about their middle, where the onset is.
            shifts = np.linspace(-1, 1, _MOST_CROPS) * min(spare / 2, 3 * RATE_HZ)
            for start in np.unique((spare / 2 + shifts).astype(int)):
                yield _window(x[start : start + WINDOW_FRAMES], name, np.inf, event, known)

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


def _classes(names: Iterable[str]) -> tuple[str, ...]:
    """Normal comes first. The usual four keep their usual numbers."""
    used = {CLASSES[0], *names}
    own = sorted(used - set(CLASSES))
    return (*(name for name in CLASSES if name in used), *own) if own else CLASSES


def _window(
    x: np.ndarray, name: str, onset_s: float, event: int, classes: tuple[str, ...]
) -> Windows:
    onsets_s = np.where(np.array(KINDS) == name, onset_s, np.nan)
    y, group, unknown = np.array([classes.index(name)]), np.array([event]), np.full(1, np.nan)
    return Windows(x[None], y, onsets_s[None], group, group, unknown, unknown, unknown, unknown)
