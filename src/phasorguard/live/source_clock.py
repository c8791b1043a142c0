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
        self._waiting: list[_Waiting] = []
        self._taken, self._highest_s = 0, -np.inf
        self._patience = max(_FRAMES_AFTER_JUMP, patience_s * rate_hz)

    def feed(self, frames: Frames) -> list[Believed]:
        edges = [0, len(frames.seconds)]
        if edges[1] > 1:
            broken = np.abs(np.diff(frames.seconds) / self.interval_s - 1) > 0.5
            edges[1:1] = np.flatnonzero(broken) + 1
        runs = (frames.at(slice(*ends)) for ends in pairwise(edges))
        return [believed for run in runs for believed in self._take(run)]

    def rest(self) -> list[Believed]:
        """At the end of the stream: the frames that only lack others to agree with them."""
        return self._believed(at_end=True)

    def _take(self, run: Frames) -> list[Believed]:
        first_s, step_s = run.seconds[0], run.seconds[0] - self.now_s
        far = not abs(step_s) <= self.jump_s
        if not far:
            self.counts["out_of_order_frames"] += int((run.seconds < self._highest_s).sum())
        if -self.jump_s <= step_s < 1.5 * self.interval_s:
            self._taken += len(run.seconds)
            taken = [self._accept(run)]
            self._keep(
                abs(one.frames.seconds[0] - self.now_s) <= self.jump_s
                and self._taken - one.taken_before <= self._patience
                for one in self._waiting
            )
            return taken + self._believed()
        if far:
            self._keep(
                min(abs(one.frames.seconds[-1] - own_s) for own_s in (first_s, self.now_s))
                <= self.jump_s
                for one in self._waiting
            )
        elif step_s < _SMALL_GAP_S:
            self._highest_s = max(self._highest_s, run.seconds[-1])
        self._waiting.append(_Waiting(run, self._taken))
        return self._believed()

    def _keep(self, wanted: Iterable[bool]) -> None:
        kept = list(compress(self._waiting, wanted))
        self.counts["clock_jumps"] += len(self._waiting) - len(kept)
        self._waiting = kept

    def _believed(self, at_end: bool = False) -> list[Believed]:
        """The earliest waiting frames are believed if they now follow on, or enough come after."""
        believed = []
        while self._waiting:
            self._waiting.sort(key=lambda one: one.frames.seconds[0])
            step_s = self._waiting[0].frames.seconds[0] - self.now_s
            if not -self.jump_s <= step_s < 1.5 * self.interval_s:
                small = 0 < step_s < max(_SMALL_GAP_S, 2.5 * self.interval_s)
                needed = _FRAMES_AFTER_GAP if small else _FRAMES_AFTER_JUMP
                agreeing = sum(len(one.frames.seconds) for one in self._waiting)
                if agreeing < needed and not (at_end and (small or np.isnan(step_s))):
                    break
            believed.append(self._accept(self._waiting.pop(0).frames))
        return believed

    def _accept(self, run: Frames) -> Believed:
        if jumped := not abs(run.seconds[0] - self.now_s) <= self.jump_s:
            self.counts["clock_jumps"] += not np.isnan(self.now_s)
            self.now_s = self._highest_s = -np.inf
        self.now_s = max(self.now_s, run.seconds[-1])
        self._highest_s = max(self._highest_s, self.now_s)
        return Believed(run, jumped)
