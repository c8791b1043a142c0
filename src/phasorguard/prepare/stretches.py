"""Prepares a recording a stretch at a time, so that memory does not grow with its length."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.windows import CHANNELS, RATE_HZ, WINDOW_S
from phasorguard.prepare.channels import power_unit, prepare
from phasorguard.prepare.quality import problem_counts

MARGIN_S = 14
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


class Chunk(NamedTuple):
    frames: range
    """From the recording's first. Their edges are fixed on the source's clock."""
    recording: Recording
    """The rows that preparing these frames, and a window more, looks at."""
    frames_so_far: int
    """The recording's length if that ends nearby, and otherwise a frame well past these."""


def chunks(pieces: Iterable[Recording]) -> Iterator[Chunk]:
    """The same chunks however the recording is cut into pieces. Empty ones are left out."""
    size, held, first = CHUNK_S * RATE_HZ, None, 0
    for piece in chain(pieces, [None]):
        if piece is not None:
            held = Recording.joined([held, piece]) if held else piece
        assert held is not None
        zero, total = frame_zero(held), frame_count(held)
        while (row := np.searchsorted(held.time_s, (first - 0.5) / RATE_HZ)) < len(held.time_s):
            number = (zero + max(round(held.time_s[row] * RATE_HZ), first)) // size
            frames = range(max(number * size - zero, 0), min((number + 1) * size - zero, total))
            edges_s = frames.start / RATE_HZ - MARGIN_S, frames.stop / RATE_HZ + WINDOW_S + MARGIN_S
            if not frames or (piece is not None and held.time_s[-1] < edges_s[1]):
                break
            yield Chunk(frames, held.rows(slice(*np.searchsorted(held.time_s, edges_s))), total)
            first = (number + 1) * size - zero
        held = held.since(first / RATE_HZ - MARGIN_S)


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
    return Stretch(traces, time_s, problem_counts(prepared.problems, slice(*own)))


def as_recording(part: Stretch, source: Recording, rate_hz: float = RATE_HZ) -> Recording:
    """Prepared traces as a recording of their own, in the source's units and on its clock."""
    units: dict[tuple[str, str], str] = {}
    for pmu in source.pmus:
        power = power_unit(source, pmu)
        own = {"p": power, "q": power.replace("MW", "Mvar"), "vm": source.units.get((pmu, "vm"))}
        units |= {(pmu, quantity): unit for quantity, unit in own.items() if unit}
    return replace(
        source,
        time_s=np.arange(len(part.time_s)) / rate_hz,
        quantities=("p", "q", "vm", "f"),
        values=part.traces.transpose(2, 0, 1).astype(float),
        rate_hz=rate_hz,
        units=units,
        flagged=None,
        unsynchronised=None,
        origin_s=round(source.origin_s * rate_hz) / rate_hz + part.time_s[0],
    )
