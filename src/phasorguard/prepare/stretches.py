"""Prepares a recording a stretch at a time, so that memory does not grow with its length."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.windows import CHANNELS, RATE_HZ
from phasorguard.prepare.channels import prepare

MARGIN_S = 8
"""Beyond what any step of the preparation looks at, so that stretches agree with the whole."""
CHUNK_S = 120


@dataclass(frozen=True, eq=False)
class Stretch:
    traces: np.ndarray
    """(PMUs, 4, frames) at RATE_HZ, NaN where there is nothing usable."""
    time_s: np.ndarray
    problems: dict[str, np.ndarray]
    """For each PMU, how many of the recording's frames had each problem."""


def frame_zero(recording: Recording) -> int:
    """The recording's first frame, counted at RATE_HZ on the source's own clock."""
    return round(round(recording.origin_s * recording.rate_hz) / (recording.rate_hz / RATE_HZ))


def frame_count(recording: Recording) -> int:
    return round(recording.duration_s * RATE_HZ)


def chunks(recording: Recording) -> Iterator[range]:
    """Frames, from the recording's first, in pieces fixed on the source's clock. Empty ones are
    left out."""
    size, zero, total = CHUNK_S * RATE_HZ, frame_zero(recording), frame_count(recording)
    for number in np.unique(
        (zero + np.rint(recording.time_s * RATE_HZ).astype(np.int64)) // size
    ).tolist():
        if frames := range(max(number * size - zero, 0), min((number + 1) * size - zero, total)):
            yield frames


def stretch(recording: Recording, frames: range, counted: range | None = None) -> Stretch:
    """These frames, counted from the recording's first. Problems are counted over `counted`."""
    traces = np.full((len(recording.pmus), len(CHANNELS), len(frames)), np.nan, np.float32)
    time_s = np.arange(frames.start, frames.stop) / RATE_HZ
    edges_s = frames.start / RATE_HZ - MARGIN_S, frames.stop / RATE_HZ + MARGIN_S
    rows = slice(*np.searchsorted(recording.time_s, edges_s))
    if rows.start == rows.stop:
        return Stretch(traces, time_s, {})
    prepared = prepare(recording, rows)
    first = prepared.first_frame - frame_zero(recording)
    start, stop = max(first, frames.start), min(first + prepared.traces.shape[-1], frames.stop)
    if start < stop:
        traces[..., start - frames.start : stop - frames.start] = prepared.traces[
            ..., start - first : stop - first
        ]
    counted = counted or frames
    skipped = round(recording.time_s[rows.start] * recording.rate_hz)
    own = [
        max(round(edge / RATE_HZ * recording.rate_hz) - skipped, 0)
        for edge in (counted.start, counted.stop)
    ]
    problems = {
        name: where[:, slice(*own)].sum(axis=1) for name, where in prepared.problems.items()
    }
    return Stretch(traces, time_s, problems)


def between(recording: Recording, start_s: float, end_s: float) -> Stretch:
    first, stop = (
        max(round(start_s * RATE_HZ), 0),
        min(round(end_s * RATE_HZ), frame_count(recording)),
    )
    return stretch(recording, range(first, stop))
