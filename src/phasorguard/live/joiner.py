"""Joins the frames of several sources by time stamp, with a bounded wait."""

from collections import Counter, deque
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from phasorguard.core.recording import (
    DATED_FROM_S,
    STATUS_ERROR_BITS,
    STATUS_SYNC_LOST,
    Recording,
    status_marks,
)
from phasorguard.io.c37118.decoder import Block, Layout

JUMP_S = 5.0
"""A stamp this far from the stream's time is a jump of the clock, not a delay."""
GATHER_S = 2.0
"""At the start, how long the first source waits for the others to describe themselves."""
_JUMP_FRAMES, _MOST_HELD_BLOCKS = 5, 2000


class _Rows(NamedTuple):
    seconds: np.ndarray
    values: np.ndarray
    status: np.ndarray

    def at(self, rows: np.ndarray | slice) -> "_Rows":
        return _Rows(*(part[rows] for part in self))


def _stacked(parts: list[_Rows]) -> _Rows:
    return parts[0] if len(parts) == 1 else _Rows(*map(np.concatenate, zip(*parts, strict=True)))


def _count(marks: np.ndarray) -> int:
    return int(np.count_nonzero(marks))


@dataclass
class _Source:
    layout: Layout
    heard_at: float
    newest_s: float = np.nan
    held: list[_Rows] = field(default_factory=list)
    strays: list[_Rows] = field(default_factory=list)


class Joiner:
    """Times called `now` are the wall clock's. Pieces with the same `origin_s` and PMUs follow one
    another; a change in either means that the stream has started afresh."""

    def __init__(self, expected: int, wait_s: float, counts: Counter[str]) -> None:
        self.expected, self.wait_s, self.counts = expected, wait_s, counts
        self._sources: dict[tuple[int, int], _Source] = {}
        self._arrivals: deque[tuple[float, float]] = deque()
        self._ready: list[Recording] = []
        self._outline: Recording | None = None
        self._released_s, self._first_heard_at = -np.inf, np.inf

    def add(self, number: int, block: Block, now: float) -> None:
        layout, data = block
        key = number, layout.codec.configuration.stream
        source = self._sources.get(key)
        if source is None or _shape(source.layout) != _shape(layout):
            if self._outline:
                self._restart()
            source = self._sources[key] = _Source(layout, now)
        source.layout, source.heard_at = layout, now
        self._first_heard_at = min(self._first_heard_at, now)
        rate_hz = max(layout.codec.configuration.rate_hz, 1)
        seconds = np.rint((data.second + data.fraction_s) * rate_hz) / rate_hz
        rows = _Rows(seconds, *layout.terminals.values(data))
        self.counts["absent_pmu_frames"] += _count(rows.status & STATUS_ERROR_BITS)
        self.counts["unsynchronised_pmu_frames"] += _count(data.status & STATUS_SYNC_LOST)
        edges = [0, *(np.flatnonzero(np.abs(np.diff(seconds)) > JUMP_S) + 1), len(seconds)]
        for first, stop in pairwise(edges):
            self._take(source, rows.at(slice(first, stop)), now)

    def _take(self, source: _Source, rows: _Rows, now: float) -> None:
        others = [
            s.newest_s
            for s in self._sources.values()
            if s is not source and now - s.heard_at < JUMP_S
        ]
        known_s = np.array([source.newest_s, *others])
        if np.isnan(known_s).all() or (np.abs(known_s - rows.seconds[0]) <= JUMP_S).any():
            self.counts["clock_jumps"] += bool(source.strays)
            source.strays.clear()
        elif not self._has_jumped(source, rows, alone=not np.isfinite(others).any()):
            return
        else:
            rows, source.strays, source.newest_s = _stacked(source.strays), [], np.nan
        highest_s = np.fmax.accumulate(np.append(source.newest_s, rows.seconds))
        self.counts["out_of_order_frames"] += _count(rows.seconds < highest_s[:-1])
        source.newest_s = highest_s[-1]
        source.held.append(rows)
        self._arrivals.append((now, source.newest_s))

    def _has_jumped(self, source: _Source, rows: _Rows, alone: bool) -> bool:
        """A new time is believed after a few frames, unless another source still keeps the old."""
        if source.strays and abs(rows.seconds[0] - source.strays[-1].seconds[-1]) > JUMP_S:
            self.counts["clock_jumps"] += 1
            source.strays.clear()
        source.strays.append(rows)
        if sum(len(part.seconds) for part in source.strays) < _JUMP_FRAMES:
            return False
        self.counts["clock_jumps"] += 1
        if not alone:
            source.strays.clear()
        elif not rows.seconds[0] > self._released_s:
            self._restart()
        return alone

    def _restart(self) -> None:
        self._release(np.inf)
        self._outline, self._released_s = None, -np.inf
        self._arrivals.clear()

    def release(self, now: float) -> list[Recording]:
        """What every live source has delivered, or has been waited for long enough."""
        gathered = len({number for number, _ in self._sources}) >= self.expected
        crowded = len(self._arrivals) > _MOST_HELD_BLOCKS
        if gathered or crowded or now - self._first_heard_at > GATHER_S:
            live = [s for s in self._sources.values() if s.held or now - s.heard_at < JUMP_S]
            until_s = min(map(self._unbroken_until_s, live), default=-np.inf)
            while self._arrivals and (
                crowded
                or now - self._arrivals[0][0] >= self.wait_s
                or self._arrivals[0][1] <= until_s
            ):
                until_s = max(until_s, self._arrivals.popleft()[1])
            self._release(until_s)
        ready, self._ready = self._ready, []
        return ready

    def _unbroken_until_s(self, source: _Source) -> float:
        if self._outline is None or not source.held:
            return self._released_s
        seconds = np.sort(np.concatenate([[self._released_s], *(r.seconds for r in source.held)]))
        broken = np.diff(seconds, append=np.inf) > 1.5 / source.layout.codec.configuration.rate_hz
        return seconds[(broken & (seconds >= self._released_s)).argmax()]

    def _release(self, until_s: float) -> None:
        parts = {}
        for key, source in self._sources.items():
            if source.held:
                rows = _stacked(source.held)
                due, fresh = rows.seconds <= until_s + 1e-4, rows.seconds > self._released_s + 1e-4
                source.held = [] if due.all() else [rows.at(~due)]
                _, chosen = np.unique(rows.seconds[due & fresh], return_index=True)
                repeats = _count(np.abs(rows.seconds - self._released_s) < 1e-4)
                self.counts["late_frames"] += _count(~fresh) - repeats
                self.counts["duplicate_frames"] += _count(due & fresh) - len(chosen) + repeats
                if len(chosen):
                    parts[key] = rows.at(np.flatnonzero(due & fresh)[chosen])
        if parts:
            self._ready.append(self._piece(parts))
            self._released_s = max(rows.seconds[-1] for rows in parts.values())

    def _piece(self, parts: dict[tuple[int, int], _Rows]) -> Recording:
        outline = self._outline = self._outline or self._laid_out(
            min(r.seconds[0] for r in parts.values())
        )
        own = {
            key: np.rint((r.seconds - outline.origin_s) * outline.rate_hz)
            for key, r in parts.items()
        }
        frames, first = np.unique(np.concatenate(list(own.values()))), 0
        values = np.full((*outline.values.shape[:0:-1], len(frames)), np.nan).T
        status = np.zeros(values.shape[:2], np.uint16)
        for key, source in sorted(self._sources.items()):
            pmus = slice(first, first := first + len(source.layout.terminals.pmus))
            if key in parts:
                rows, (_, some, words) = np.searchsorted(frames, own[key]), parts[key]
                values[rows, pmus, : some.shape[2]], status[rows, pmus] = some, words
        return replace(
            outline, time_s=frames / outline.rate_hz, values=values, **status_marks(status)
        )

    def _laid_out(self, origin_s: float) -> Recording:
        layouts = [source.layout for _, source in sorted(self._sources.items())]
        names: dict[str, None] = {}
        units: dict[tuple[str, str], str] = {}
        for number, layout in enumerate(layouts, 1):
            own = {p: p + f" (source {number})" * (p in names) for p in layout.terminals.pmus}
            names |= dict.fromkeys(own.values())
            units |= {(own[p], name): unit for (p, name), unit in layout.terminals.units.items()}
        quantities = max((layout.terminals.quantities for layout in layouts), key=len)
        return Recording(
            np.zeros(1),
            tuple(names),
            quantities,
            np.zeros((1, len(names), len(quantities))),
            max(layout.codec.configuration.rate_hz for layout in layouts),
            layouts[0].codec.configuration.stations[0].nominal_hz,
            units,
            origin_s=float(origin_s),
            dated=bool(origin_s > DATED_FROM_S),
            source="the stream",
        )


def _shape(layout: Layout) -> tuple:
    """A new configuration that keeps this, such as one with other scales, needs no fresh start."""
    return layout.terminals.pmus, layout.terminals.quantities, layout.codec.configuration.rate
