"""A data set from a utility's recordings and event log."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.windows import (
    CLASSES,
    RATE_HZ,
    WINDOW_FRAMES,
    WINDOW_S,
    Windows,
)
from phasorguard.core.workers import Progress, no_progress
from phasorguard.events.training.own_windows import class_order, one_window
from phasorguard.io.archive import Archive, Source
from phasorguard.io.dataset import check_replaceable, write_dataset
from phasorguard.io.event_log import EventLog, read_event_log
from phasorguard.io.formats import TableLike
from phasorguard.prepare.stretches import chunks, stretch
from phasorguard.prepare.usable import usable

_ONSETS_S = np.linspace(1.5, 9, 6)
"""Where in its windows each event begins."""
_QUIET_BEFORE_S, _QUIET_AFTER_S = (2, 5, 20), 30
_NEAR_S = max(_QUIET_BEFORE_S) + _QUIET_AFTER_S + WINDOW_S


def dataset_from_log(
    recordings: Source,
    log: TableLike,
    out: PathLike,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Cut windows around each logged event, and normal ones from just before it.

    Returns the count of windows in each class, and the events that the recordings do not cover.
    """
    check_replaceable(out)
    archive = Archive.of(recordings)
    events, parts = read_event_log(log, archive.stated), chunks(archive.pieces(progress))
    first = next(parts)
    if events.dated and not first.recording.dated:
        raise InputError(
            f"{events.source} has dates and {first.recording.source} has none that is certain: "
            "log seconds "
            "from its first sample, or state 'dates' in a channel map"
        )
    onsets_s = events.seconds - first.recording.origin_s * events.dated
    classes, plan, covered = class_order(events.types), _plan(events, onsets_s), set()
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
                    yield one_window(traces.transpose(2, 0, 1), name, onset_s, event, classes)
        if not covered:
            raise InputError(
                f"no event of {events.source} lies in {first.recording.source}, which starts at "
                f"{first.recording.timestamp() or '0 s'}: check the time zone, which is UTC "
                "unless written"
            )

    made_by = {"command": "dataset", "log": Path(events.source).name, "events": len(onsets_s)}
    counts = write_dataset(out, windows(), len(plan), len(first.recording.pmus), made_by, classes)
    missing = sorted(set(range(len(onsets_s))) - covered)
    uncovered = [first.recording.timestamp(onsets_s[k]) or f"{onsets_s[k]:g} s" for k in missing]
    return {"windows": counts, "events_not_covered": uncovered, "skipped": archive.skipped}


def _plan(events: EventLog, onsets_s: np.ndarray) -> list[tuple[int, int, str]]:
    """Each window's first frame, event and class. None holds the onset of a second type."""
    plan, types = [], np.array(events.types)
    for event, (onset_s, name) in enumerate(zip(onsets_s, events.types, strict=True)):
        near = slice(*np.searchsorted(onsets_s, [onset_s - _NEAR_S, onset_s + _NEAR_S]))
        real = types[near] != CLASSES[0]
        others_s = onsets_s[near][real & (types[near] != name)]
        for start_s in onset_s - _ONSETS_S:
            if not ((others_s > start_s) & (others_s < start_s + WINDOW_S)).any():
                plan.append((round(start_s * RATE_HZ), event, name))
        for start_s in onset_s - WINDOW_S - np.array(_QUIET_BEFORE_S):
            since_s = start_s - onsets_s[near][real]
            if not ((since_s < _QUIET_AFTER_S) & (since_s > -WINDOW_S - 1)).any():
                plan.append((round(start_s * RATE_HZ), event, CLASSES[0]))
    return sorted(plan)
