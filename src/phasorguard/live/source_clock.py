"""Follows one source's time, so that a stray stamp cannot move it."""

from collections import Counter
from collections.abc import Iterable
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

JUMP_S = 5.0
"""A stamp this far from the stream's time is a jump of the clock, not a delay."""
_SMALL_GAP_S = 0.5
_FRAMES_AFTER_GAP, _FRAMES_AFTER_JUMP = 2, 5
"""How many frames must agree with a new time before it is believed."""


class Frames(NamedTuple):
    seconds: np.ndarray
    values: np.ndarray
    status: np.ndarray

    def at(self, rows: np.ndarray | slice) -> "Frames":
        return Frames(*(part[rows] for part in self))


class Believed(NamedTuple):
    frames: Frames
    jumped: bool
    """They are the source's first, or its first after a jump."""


class _Waiting(NamedTuple):
    frames: Frames
    taken_before: int


class SourceClock:
    """Frames that follow on are believed at once. After a gap they wait until others agree."""

    def __init__(self, rate_hz: float, patience_s: float, counts: Counter[str]) -> None:
        """A frame that has come early waits for `patience_s` of frames to catch up with it."""
        self.interval_s, self.counts = 1 / rate_hz, counts
        self.jump_s = max(JUMP_S, 3 * self.interval_s)
        self.now_s = np.nan
        """The latest time that is believed."""
        self.steps = 0
        """How often the time has leapt."""
        self._waiting: list[_Waiting] = []
        self._taken, self._highest_s = 0, -np.inf
        self._patience = max(_FRAMES_AFTER_JUMP, patience_s * rate_hz)

    def feed(self, frames: Frames) -> list[Believed]:
        if len(frames.seconds) == 1:
            return self._take(frames)
        broken = np.abs(np.diff(frames.seconds) / self.interval_s - 1) > 0.5
        edges = [0, *np.flatnonzero(broken) + 1, len(frames.seconds)]
        runs = (frames.at(slice(*ends)) for ends in pairwise(edges))
        return [believed for run in runs for believed in self._take(run)]

    def rest(self) -> list[Believed]:
        """At the end of the stream: the frames that only lack others to agree with them."""
        return self._believed(at_end=True)

    def is_jumping_to(self, time_s: float) -> bool:
        far = (one.frames for one in self._waiting if not self._is_near(one.frames))
        return any(abs(run.seconds[0] - time_s) < self.jump_s for run in far)

    def _is_near(self, run: Frames) -> bool:
        return bool(abs(run.seconds[0] - self.now_s) <= self.jump_s)

    def _follows_on(self, run: Frames) -> bool:
        """Or is late."""
        return self._is_near(run) and run.seconds[0] - self.now_s < 1.5 * self.interval_s

    def _take(self, run: Frames) -> list[Believed]:
        if not self._is_near(run):
            self._keep(
                self._is_near(one.frames)
                or abs(one.frames.seconds[-1] - run.seconds[0]) <= self.jump_s
                for one in self._waiting
            )
        else:
            self.counts["out_of_order_frames"] += int((run.seconds < self._highest_s).sum())
            if run.seconds[0] - self.now_s < _SMALL_GAP_S:
                self._highest_s = max(self._highest_s, run.seconds[-1])
            self._keep(
                self._is_near(one.frames) and self._taken - one.taken_before <= self._patience
                for one in self._waiting
            )
        if self._follows_on(run):
            return [self._accept(run), *self._believed()]
        self._waiting.append(_Waiting(run, self._taken))
        return self._believed()

    def _keep(self, wanted: Iterable[bool]) -> None:
        kept = list(compress(self._waiting, wanted))
        self.counts["clock_jumps"] += len(self._waiting) - len(kept)
        self._waiting = kept

    def _believed(self, at_end: bool = False) -> list[Believed]:
        believed = []
        while (next_run := self._next(True, at_end) or self._next(False, at_end)) is not None:
            self._waiting = [one for one in self._waiting if one.frames is not next_run]
            believed.append(self._accept(next_run))
        return believed

    def _next(self, near: bool, at_end: bool) -> Frames | None:
        """The earliest waiting frames, if they now follow on or enough others come after them."""
        runs = [one.frames for one in self._waiting if self._is_near(one.frames) == near]
        if not runs:
            return None
        first = min(runs, key=lambda run: run.seconds[0])
        step_s = first.seconds[0] - self.now_s
        small = 0 < step_s < max(_SMALL_GAP_S, 2.5 * self.interval_s)
        needed = _FRAMES_AFTER_GAP if small or self.interval_s >= 1 else _FRAMES_AFTER_JUMP
        agreed = sum(len(run.seconds) for run in runs) >= needed
        last_chance = at_end and (small or np.isnan(step_s))
        return first if agreed or last_chance or self._follows_on(first) else None

    def _accept(self, run: Frames) -> Believed:
        self._taken += len(run.seconds)
        self.steps += bool(abs(run.seconds[0] - self.now_s) > _SMALL_GAP_S + self.interval_s)
        if jumped := not self._is_near(run):
            self.counts["clock_jumps"] += not np.isnan(self.now_s)
            self.now_s = self._highest_s = -np.inf
        self.now_s = max(self.now_s, run.seconds[-1])
        self._highest_s = max(self._highest_s, self.now_s)
        return Believed(run, jumped)
