"""The limit on a loaded line's current: it falls to zero and stays there."""

from dataclasses import replace

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.traces import median
from phasorguard.detect.history import History
from phasorguard.detect.lasting_voltage import LONGEST_DROPOUT_S
from phasorguard.detect.limits import Limits
from phasorguard.detect.witnesses import names_by_effect, witnesses
from phasorguard.prepare.voltage_changes import LASTING_FRAMES

STAYS_S = 2
"""Longer than the dead time of a fast reclose."""
_LEAST_LOAD = {"A": 2, "pu": 0.02, "MW": 0.5}
_LAG_SECONDS = LONGEST_DROPOUT_S + 2
_DEAD_CHANNEL = "the current reads exactly zero, so it may be a dead channel"


class OpenLineLimit:
    def __init__(self, history: History, limits: Limits) -> None:
        self.history, self._left, self._done = history, limits.open_line_percent / 100, 0
        units = [
            history.units.get((k, "im"), history.units.get((k, "p"), "")) for k in history.pmus
        ]
        self._least = np.array([_LEAST_LOAD.get(unit, 0) for unit in units])
        self._opened = np.full(len(units), -np.inf)
        self.open: list[Finding] = []

    def step(self) -> list[Finding]:
        history, clock = self.history, self.history.clock
        seconds = history.due(_LAG_SECONDS, self._done)
        self._done, openings = seconds.stop, []
        first = max(seconds.start - 3, 0) * clock.second
        current = history.current[first : min(seconds.stop * clock.second, history.end)]
        if seconds:
            low, high = np.fmin.reduce(current, axis=1), np.fmax.reduce(current, axis=1)
            for pmu in np.flatnonzero((low < self._left * high) & (high > self._least)).tolist():
                openings += self._openings(pmu, current[pmu], first, seconds.start * clock.second)
        closed = []
        for frame, pmu, zeros in sorted(openings):
            start_s = frame / clock.rate_hz
            if self.open and start_s - self.open[0].start_s > 1:
                closed.append(self.open.pop())
            self._add(start_s, pmu, zeros)
        if self.open and (
            history.last_step or self._done * clock.second_s > self.open[0].end_s + 1
        ):
            closed.append(self.open.pop())
        return closed

    def _openings(
        self, pmu: int, current: np.ndarray, first: int, earliest: int
    ) -> list[tuple[int, int, bool]]:
        """The frame of each opening, this PMU, and whether its current is then exactly zero."""
        history, clock, found = self.history, self.history.clock, []
        known, fall = np.flatnonzero(np.isfinite(current)), clock.frames(0.5, 2)
        seen = current[known]
        for k in np.flatnonzero(seen < self._left * seen[(np.arange(len(seen)) - fall).clip(0)]):
            frame = first + int(known[k])
            if frame < max(earliest, self._opened[pmu] + clock.second) or k < 2:
                continue
            # The load is what flowed before any fault that the opening cleared.
            before = seen[max(k - 2 * clock.second - 1, 0) : k]
            load = min(np.median(before), np.median(before[: max(len(before) // 3, 1)]))
            if not (load > self._least[pmu] and seen[k] < self._left * load <= seen[k - 1]):
                continue
            stays = clock.frames(STAYS_S, LASTING_FRAMES)
            zeros = median(history.current[frame : frame + stays][pmu]) == 0
            if zeros:
                stays = clock.frames(LONGEST_DROPOUT_S, LASTING_FRAMES)
            elif history.last_step and not history.provisional:
                stays = min(stays, max(history.end - frame, clock.frames(0.2, LASTING_FRAMES)))
            after = history.current[frame : frame + stays][pmu]
            if frame + stays <= history.end and self._stays_off(pmu, frame, after, load):
                self._opened[pmu] = frame
                found.append((frame, pmu, bool(zeros)))
        return found

    def _stays_off(self, pmu: int, frame: int, after: np.ndarray, load: float) -> bool:
        off, known = after < self._left * load, np.isfinite(after)
        stays = off.sum() >= max(0.9 * known.sum(), 0.5 * len(after)) and off[known][-1]
        voltage = median(self.history.voltage[frame : frame + len(after)][pmu])
        return bool(stays and not voltage < self._left * self.history.level[pmu])

    def _add(self, start_s: float, pmu: int, zeros: bool) -> None:
        """Terminals that open within a second, such as a line's two ends, are one finding."""
        history = self.history
        earlier = self.open.pop() if self.open else Finding("voltage", start_s, start_s)
        opened = np.isin(history.pmus, [*earlier.members, history.pmus[pmu]])
        members = names_by_effect(history, opened, opened)
        seen_by = witnesses(history, earlier.start_s, 1.0 * opened, opened)
        seen_by["pmus"] = members
        self.open.append(
            replace(
                earlier,
                end_s=start_s + 1 / history.clock.rate_hz,
                subtype="line_open",
                severity="major",
                past_limit=True,
                members=members,
                notes=(_DEAD_CHANNEL,) * zeros,
                **seen_by,
            )
        )
        history.note_onset(start_s)
