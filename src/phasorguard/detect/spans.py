"""Cuts arriving pieces into spans whose cleaning no later frame can change."""

from typing import NamedTuple

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.detect.clock import Clock
from phasorguard.prepare.frames import LONGEST_REST_S, moves_in_time, starts_still
from phasorguard.prepare.stretches import CHUNK_S, MARGIN_S

LONGEST_GAP_S = 600
"""After a longer gap the grid's earlier level says nothing, and a new run of data begins."""
_LOOKAHEAD_S, _FEWEST_MARGIN_FRAMES = 6, 24


class Span(NamedTuple):
    recording: Recording
    """The rows of these frames, and the margins that cleaning them looks at."""
    rows: slice
    """Which of those rows to clean. The others only show how the recording began."""
    origin: int
    """The first frame of this run of data, counted from the recording's first."""
    frames: range
    """Counted from the origin. They are whole steps unless the run ends here."""
    ends_run: bool


class SpanCutter:
    def __init__(self, first: Recording) -> None:
        self.clock = clock = Clock(first.rate_hz)
        self._before = clock.frames(MARGIN_S, _FEWEST_MARGIN_FRAMES)
        self._after = clock.frames(_LOOKAHEAD_S, _FEWEST_MARGIN_FRAMES // 2)
        self._pieces: list[Recording] = []
        self._origin = self._done = self._end = self._frame(first.time_s[0])

    def add(self, piece: Recording) -> list[Span]:
        spans = []
        edges = np.flatnonzero(np.diff(piece.time_s) > LONGEST_GAP_S) + 1
        for first, stop in zip([0, *edges], [*edges, None], strict=True):
            part = piece.rows(slice(first, stop)) if edges.size else piece
            start = self._frame(part.time_s[0])
            if start - self._end >= self.clock.frames(LONGEST_GAP_S):
                spans += self.rest()
                self._pieces, self._origin, self._done = [], start, start
            self._pieces.append(part)
            self._end = self._frame(part.time_s[-1]) + 1
            spans += self._settled()
        return spans

    def rest(self) -> list[Span]:
        """What is left, as if the data ended here. It may be asked for again as more arrives."""
        return self._spans(self._end, ends_run=True) if self._pieces else []

    def _settled(self) -> list[Span]:
        until = self._end - self._after
        until -= (until - self._origin) % self.clock.step
        if until <= self._done:
            return []
        held = self._held()
        # Only a later movement tells a simulator's still start from frozen data.
        if starts_still(held) and held.time_s[-1] < LONGEST_REST_S and not moves_in_time(held):
            return []
        spans, self._done = self._spans(until, ends_run=False), until
        kept_s = (until - self._before) / self.clock.rate_hz
        if not (kept_s < LONGEST_REST_S and starts_still(held)):
            self._pieces = [held.since(kept_s - 0.5 / self.clock.rate_hz)]
        return spans

    def _spans(self, until: int, ends_run: bool) -> list[Span]:
        held, spans, step = self._held(), [], self.clock.step
        size = self.clock.frames(CHUNK_S, 1000) // step * step or step
        for first in range(self._done, until, size):
            stop = min(first + size, until)
            edges = np.array([first - self._before, stop + self._after]) - 0.5
            low, high = np.searchsorted(held.time_s, edges / self.clock.rate_hz).tolist()
            frames = range(first - self._origin, stop - self._origin)
            if low == high:
                part, rows = held.rows(slice(1)), slice(0, 0)
            elif held.time_s[low] < LONGEST_REST_S and starts_still(held):
                resting = int(np.searchsorted(held.time_s, LONGEST_REST_S))
                part, rows = held.rows(slice(max(high, resting))), slice(low, high)
            else:
                part, rows = held.rows(slice(low, high)), slice(0, high - low)
            spans.append(Span(part, rows, self._origin, frames, ends_run and stop == until))
        return spans

    def _held(self) -> Recording:
        if len(self._pieces) > 1:
            self._pieces = [Recording.joined(self._pieces)]
        return self._pieces[0]

    def _frame(self, time_s: float) -> int:
        return round(time_s * self.clock.rate_hz)
