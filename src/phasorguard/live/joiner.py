"""Joins the frames of several sources by time stamp, with a bounded wait."""

import time
from bisect import bisect_left
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from phasorguard.core.recording import (
    QUANTITIES,
    STATUS_ERROR_BITS,
    STATUS_SYNC_LOST,
    Recording,
    is_likely_date,
    status_marks,
)
from phasorguard.io.c37118.decoder import Block
from phasorguard.io.wiring import Wiring
from phasorguard.live.source_clock import JUMP_S, Believed, Frames, SourceClock

GATHER_S = 2.0
"""At the start, how long the first source waits for the others to describe themselves."""
LATE_S, LATE_FOR_S = 0.3, 2.0
"""A source is called late once it has been this far behind another, for this long."""
_PRESENT_S, _ZONE_STEP_S = 30, 900
_MOST_HELD_BLOCKS = 10_000
_SLACK_S = 1e-4


class _Arrival(NamedTuple):
    """When the stream first reached a time."""

    at: float
    time_s: float


@dataclass(eq=False)
class _Source:
    wiring: Wiring
    rate_hz: float
    clock: SourceClock
    heard_at: float
    held: list[Frames] = field(default_factory=list)
    """On the joined stream's time."""
    first_s: float = np.nan
    """Its own first stamp since its clock last jumped."""
    shift_s: float = 0.0
    """Added to its stamps, if its clock is too far from the others' to wait for."""
    synchronised: bool = True
    lag_s: float = 0.0
    """How long after the stream's first frame for a time its own arrives."""
    behind_s: float = 0.0
    on_time_s: float = np.nan
    """Its last stamp that was not late."""

    def is_live(self, now: float) -> bool:
        return now - self.heard_at < self.clock.jump_s and not np.isnan(self.first_s)

    @property
    def is_late(self) -> bool:
        return self.clock.now_s - self.on_time_s > LATE_FOR_S


def _stacked(parts: list[Frames]) -> Frames:
    return parts[0] if len(parts) == 1 else Frames(*map(np.concatenate, zip(*parts, strict=True)))


def _count(marks: np.ndarray) -> int:
    return int(np.count_nonzero(marks))


class Joiner:
    """Times called `now` are the wall clock's. Pieces with the same `origin_s` and PMUs follow one
    another; a change in either means that the stream has started afresh.

    No source's clock costs another its data. One that is behind by up to JUMP_S is waited for. One
    that is further off is moved onto the others' time, and marked as unsynchronised.
    """

    def __init__(self, expected: int, wait_s: float, counts: Counter[str]) -> None:
        self.expected, self.wait_s, self.counts = expected, wait_s, counts
        self._sources: dict[tuple[int, int], _Source] = {}
        self._history: deque[_Arrival] = deque()
        self._due: deque[_Arrival] = deque()
        self._ready: list[Recording] = []
        self._outline: Recording | None = None
        self._released_s, self._first_heard_at = -np.inf, np.inf

    def add(self, number: int, block: Block, now: float) -> None:
        layout, data = block
        configuration = layout.codec.configuration
        seconds = configuration.on_frames(data.second + data.fraction_s)
        frames = Frames(seconds, *layout.terminals.values(data))
        wiring, rate_hz = layout.terminals.wiring, configuration.rate_hz
        if not wiring.pmus:
            return
        source = self._sources.get(key := (number, configuration.stream))
        # A new wiring that keeps the PMUs, such as one with other scales, needs no fresh start.
        if source is None or (_shape(source.wiring), source.rate_hz) != (_shape(wiring), rate_hz):
            if self._outline:
                self._restart()
            clock = SourceClock(rate_hz, self.wait_s, self.counts)
            source = self._sources[key] = _Source(wiring, rate_hz, clock, now)
        source.wiring, source.heard_at = wiring, now
        self._first_heard_at = min(self._first_heard_at, now)
        lost = _count(data.status & STATUS_SYNC_LOST)
        source.synchronised = lost < data.status.size
        self.counts["absent_pmu_frames"] += _count(frames.status & STATUS_ERROR_BITS)
        self.counts["unsynchronised_pmu_frames"] += lost
        for believed in source.clock.feed(frames):
            self._take(source, believed, now)

    def _take(self, source: _Source, believed: Believed, now: float) -> None:
        frames, jumped = believed
        if jumped:
            source.first_s, source.on_time_s, source.shift_s = *frames.seconds[[0, 0]], 0.0
        # Frames that follow on may run ahead, as the others are waited for.
        ahead = jumped and self._history and frames.seconds[0] > self._history[-1].time_s + JUMP_S
        own_s = frames.seconds[0] if jumped else source.clock.now_s
        if ahead or own_s + source.shift_s < self._earliest_s(source):
            self._align(source, own_s, jumped, now)
        if source.shift_s:
            moved_s = frames.seconds + source.shift_s
            frames = Frames(moved_s, frames.values, frames.status | STATUS_SYNC_LOST)
        source.held.append(frames)
        for time_s in frames.seconds[[0, -1]] if jumped else frames.seconds[-1:]:
            if not self._history or time_s > self._history[-1].time_s + _SLACK_S:
                self._history.append(_Arrival(now, time_s))
                self._due.append(self._history[-1])
        while len(self._history) > 1 and now - self._history[1].at > JUMP_S:
            self._history.popleft()
        if len(self._sources) > 1:
            self._measure_lag(source, frames.seconds[-1], now)
        else:
            source.on_time_s = source.clock.now_s

    def _earliest_s(self, source: _Source) -> float:
        """Of the times that a source can still be waited for."""
        if not self._history:
            return -np.inf
        latest_s = self._history[-1].time_s - source.clock.jump_s
        return min(latest_s, self._history[0].time_s) if len(self._sources) > 1 else latest_s

    def _measure_lag(self, source: _Source, time_s: float, now: float) -> None:
        # What is still due may be older than the history.
        arrivals = self._due if self._due and time_s > self._released_s else self._history
        reached = bisect_left(arrivals, time_s - _SLACK_S, key=lambda one: one.time_s)
        source.lag_s = now - arrivals[min(reached, len(arrivals) - 1)].at
        source.behind_s = self._history[-1].time_s - time_s
        # Half the limit ends it, so that a source near the limit is not named again and again.
        limit_s = max(LATE_S, self.wait_s) / (1 + source.is_late)
        if source.behind_s < limit_s + source.clock.interval_s:
            source.on_time_s = source.clock.now_s

    def _align(self, odd: _Source, odd_s: float, jumped: bool, now: float) -> None:
        """Choose the clock that the joined stream follows, and move the sources that disagree."""
        started = self._outline is not None
        own_s = {
            one: one.clock.now_s if started else one.first_s
            for one in self._sources.values()
            # After a gap that all share, the others are about to jump too.
            if one.is_live(now) and not (jumped and one.clock.is_jumping_to(odd_s))
        }
        own_s[odd] = odd_s if started else odd.first_s

        def agree(one: _Source, other: _Source) -> bool:
            return abs(own_s[one] - own_s[other]) <= min(one.clock.jump_s, other.clock.jump_s)

        def merit(one: _Source) -> tuple[bool, bool, bool, int, int]:
            present = abs(own_s[one] - time.time()) < _PRESENT_S
            followed = started and not one.shift_s and not (one is odd and jumped)
            pmus = sum(len(other.wiring.pmus) for other in own_s if agree(one, other))
            return present, one.synchronised, followed, -one.clock.steps, pmus

        best = max(own_s, key=merit)
        if started and (best.shift_s or (best is odd and jumped)):
            self._release(np.inf)
            if own_s[best] <= self._released_s:
                self._restart()
        for one in own_s:
            shift_s = 0.0 if agree(one, best) else _round_shift_s(own_s[best] - own_s[one])
            if not started:
                one.held = [_shifted(part, shift_s, one.shift_s) for part in one.held]
            elif shift_s < one.shift_s:
                one.held = [part for part in one.held if part.seconds[-1] <= own_s[best]]
            one.shift_s, one.lag_s = shift_s, one.lag_s * (shift_s == one.shift_s)
        reached_s = best.clock.now_s
        for arrivals in (self._history, self._due):
            kept = [one for one in arrivals if one.time_s <= reached_s]
            arrivals.clear()
            arrivals += [one for one in kept if started or one.time_s >= best.first_s]

    def _restart(self) -> None:
        self._release(np.inf)
        self._outline, self._released_s = None, -np.inf
        self._history.clear()
        self._due.clear()

    def troubles(self, now: float) -> dict[int, str]:
        """By a source's number, what is wrong with its time or its channels, to follow its name."""
        live = {key: one for key, one in self._sources.items() if one.is_live(now)}
        timed = [one for one in live.values() if not one.shift_s]
        late = [one for one in timed if one.is_late]
        behind = sum(one.behind_s > LATE_S for one in timed)
        # Where most are late, or the first are in the future, it is the first that are wrong.
        future = any(LATE_S < one.clock.now_s - time.time() < _PRESENT_S for one in timed)
        ahead_s = (
            max(one.behind_s for one in late) if late and (future or 2 * behind > len(timed)) else 0
        )
        found = {}
        for (number, _), one in live.items():
            if one.shift_s:
                way = "behind" if one.shift_s > 0 else "ahead of"
                found[number] = (
                    f"has a clock {abs(one.shift_s):,.0f} s {way} the other sources': only its "
                    "magnitudes are used"
                )
            elif ahead_s and one.behind_s <= LATE_S:
                found[number] = f"has a clock {ahead_s:.1f} s ahead of the other sources'"
            elif one.is_late and not ahead_s:
                found[number] = f"is {one.behind_s:.1f} s late, or a clock is wrong by that much"
            elif one.wiring.doubts:
                found[number] = f"has channels that are left out: {one.wiring.doubts[0]}"
        return found

    def pmus_of(self, number: int) -> set[str]:
        """The names that a source's PMUs have in the joined stream."""
        owners = [key[0] for key, one in sorted(self._sources.items()) for _ in one.wiring.pmus]
        names = self._outline.pmus if self._outline else ()
        return {name for name, owner in zip(names, owners, strict=False) if owner == number}

    def release(self, now: float) -> list[Recording]:
        """What every live source has delivered, or has been waited for long enough. At the end of
        the stream, `now` is infinite."""
        if now == np.inf:
            for source in self._sources.values():
                for believed in source.clock.rest():
                    self._take(source, believed, source.heard_at)
        live = [one for one in self._sources.values() if one.held or one.is_live(now)]
        begun = {key[0] for key, one in self._sources.items() if not np.isnan(one.first_s)}
        crowded = sum(len(one.held) for one in live) > _MOST_HELD_BLOCKS * len(live)
        if len(begun) >= self.expected or crowded or now - self._first_heard_at > GATHER_S:
            until_s = min(map(self._unbroken_until_s, live), default=-np.inf)
            wait_s = self.wait_s + max((one.lag_s for one in live), default=0)
            while self._due and (
                crowded or now - self._due[0].at >= wait_s or self._due[0].time_s <= until_s
            ):
                until_s = max(until_s, self._due.popleft().time_s)
            self._release(np.inf if now == np.inf else until_s)
        ready, self._ready = self._ready, []
        return ready

    def _unbroken_until_s(self, source: _Source) -> float:
        if self._outline is None or not source.held:
            return self._released_s
        if len(source.held) == 1 == len(own_s := source.held[0].seconds):
            follows_on = 0 < own_s[0] - self._released_s < 1.5 / source.rate_hz
            return own_s[0] if follows_on else self._released_s
        seconds = np.sort(np.concatenate([[self._released_s], *(r.seconds for r in source.held)]))
        broken = np.diff(seconds, append=np.inf) > 1.5 / source.rate_hz
        return seconds[(broken & (seconds >= self._released_s)).argmax()]

    def _release(self, until_s: float) -> None:
        parts = {}
        for key, source in self._sources.items():
            # A source that is ahead holds many frames, which need not be copied each time.
            due_s = until_s + _SLACK_S
            if not (ready := [one for one in source.held if one.seconds[0] <= due_s]):
                continue
            rows = _stacked(ready)
            due, fresh = rows.seconds <= due_s, rows.seconds > self._released_s + _SLACK_S
            later = [one for one in source.held if one.seconds[0] > due_s]
            source.held = later if due.all() else [rows.at(~due), *later]
            _, chosen = np.unique(rows.seconds[due & fresh], return_index=True)
            repeats = _count(np.abs(rows.seconds - self._released_s) < _SLACK_S)
            self.counts["late_frames"] += _count(~fresh) - repeats
            self.counts["duplicate_frames"] += _count(due & fresh) - len(chosen) + repeats
            if len(chosen):
                parts[key] = rows.at(np.flatnonzero(due & fresh)[chosen])
        if parts:
            self._ready.append(self._piece(parts))
            self._released_s = max(rows.seconds[-1] for rows in parts.values())

    def _piece(self, parts: dict[tuple[int, int], Frames]) -> Recording:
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
            pmus = slice(first, first := first + len(source.wiring.pmus))
            if key in parts:
                rows, (_, some, words) = np.searchsorted(frames, own[key]), parts[key]
                columns = [outline.quantities.index(name) for name in source.wiring.quantities]
                values[rows[:, None], pmus, columns] = some.transpose(0, 2, 1)
                status[rows, pmus] = words
        time_s = frames / outline.rate_hz
        return replace(outline, time_s=time_s, values=values, **status_marks(status))

    def _laid_out(self, origin_s: float) -> Recording:
        sources = [source for _, source in sorted(self._sources.items())]
        names: dict[str, None] = {}
        units: dict[tuple[str, str], str] = {}
        line_to_line: list[str] = []
        for number, wiring in enumerate((one.wiring for one in sources), 1):
            own = {p: p + f" (source {number})" * (p in names) for p in wiring.pmus}
            names |= dict.fromkeys(own.values())
            units |= {(own[p], name): unit for (p, name), unit in wiring.units.items()}
            line_to_line += [own[p] for p in wiring.line_to_line]
        quantities = [q for q in QUANTITIES if any(q in one.wiring.quantities for one in sources)]
        return Recording(
            np.zeros(1),
            tuple(names),
            tuple(quantities),
            np.zeros((1, len(names), len(quantities))),
            max(one.rate_hz for one in sources),
            sources[0].wiring.nominal_hz,
            units,
            origin_s=float(origin_s),
            dated=is_likely_date(origin_s),
            source="the stream",
            line_to_line=tuple(line_to_line),
        )


def _shape(wiring: Wiring) -> tuple:
    return wiring.pmus, wiring.quantities, wiring.nominal_hz


def _round_shift_s(offset_s: float) -> float:
    """A clock that is far off is most often in another time zone, and then exactly so."""
    zones_s = round(offset_s / _ZONE_STEP_S) * _ZONE_STEP_S
    return float(zones_s if zones_s and abs(offset_s - zones_s) < JUMP_S else round(offset_s))


def _shifted(frames: Frames, shift_s: float, earlier_shift_s: float) -> Frames:
    status = frames.status | STATUS_SYNC_LOST if shift_s else frames.status
    return Frames(frames.seconds + (shift_s - earlier_shift_s), frames.values, status)
