"""The limit on a change of voltage within a second: faults, switching and large swings."""

from dataclasses import replace
from typing import Any

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.traces import median, peak
from phasorguard.detect.history import History
from phasorguard.detect.limits import Limits
from phasorguard.detect.voltage_size import VoltageChange, first_moved, swings_began
from phasorguard.detect.witnesses import names_by_effect
from phasorguard.prepare.voltage_changes import VoltageChanges

LONGEST_DIP_S = 6
"""A change that has not come back by then is a step, and its return is another."""
_SWINGS_S = 3
"""A swing that passes the limit this soon after the last belongs to the same event."""
_NEXT_FAULT_S = 0.7
"""Dips that begin closer together are one fault that strikes again."""
_BRIEF_FAULT_S = 0.5
_ENERGISED = 9
"""A voltage that rises tenfold was that of a dead bus."""


class RapidVoltageLimit:
    def __init__(self, history: History, limits: Limits) -> None:
        self.history, self.limits = history, limits
        self._waiting = VoltageChanges.none()
        self._finding: Finding | None = None
        self._level = np.empty(0)
        self._over = self._swinging_until = self._measured_until = 0

    @property
    def open(self) -> list[Finding]:
        return [self._finding] if self._finding else []

    def step(self) -> list[Finding]:
        history, clock, closed = self.history, self.history.clock, []
        if len(changes := history.changes):
            alive = (
                changes.level > self.limits.interruption_percent / 100 * history.level[changes.pmu]
            )
            never_alive = (changes.size > _ENERGISED) & (
                changes.level < 0.1 * history.level[changes.pmu]
            )
            self._waiting = self._waiting.joined(
                changes[(changes.rejected == 0) & (alive | never_alive)]
            )
        until = history.end - clock.frames(LONGEST_DIP_S, 6) * (not history.last_step)
        while len(waiting := self._waiting) and waiting.frame[0] < until:
            frame = int(waiting.frame[0])
            if not self._finding or frame > self._swinging_until or self._is_new(waiting[:1]):
                closed += self._close(frame)
                self._begin(waiting)
            self._swinging_until = max(frame + clock.frames(_SWINGS_S, 2), self._swinging_until)
            self._waiting = waiting[waiting.frame > frame]
        history.sudden_change_waits = bool(self._waiting.abrupt.any())
        if until > self._swinging_until or history.last_step:
            return closed + self._close(until)
        self._follow_swings(until)
        return closed

    def _is_new(self, change: VoltageChanges) -> bool:
        """An abrupt change after the last event is over, unless it is that event's recovery."""
        frame, pmu = int(change.frame[0]), int(change.pmu[0])
        before = change.level[0] / self._level[pmu] - 1
        recovers = before * change.size[0] < 0 and abs(before) > abs(change.size[0]) / 3
        assert self._finding is not None
        soon = frame < self.history.clock.frames(self._finding.start_s + _NEXT_FAULT_S)
        return bool(change.abrupt[0] and frame > self._over + 1 and not (recovers or soon))

    def _begin(self, waiting: VoltageChanges) -> None:
        history, clock = self.history, self.history.clock
        frame, earliest = int(waiting.frame[0]), self._over + clock.frames(0.05)
        together = waiting[waiting.frame <= frame + clock.frames(0.1)]
        onset = first_moved(history, waiting.pmu[0], frame, waiting.level[0], self._over)
        if not together.abrupt.any():
            onset = swings_began(history, waiting.pmu[0], onset, self._over)
        found = VoltageChange.at(history, onset, onset + clock.frames(LONGEST_DIP_S, 6), earliest)
        later = waiting.frame > frame + clock.frames(_NEXT_FAULT_S)
        for again in np.unique(waiting.frame[later & waiting.abrupt & (waiting.size < 0)]).tolist():
            first_part = replace(found, change=found.change[:, : again - onset - 1])
            if again - onset > found.change.shape[1]:
                break
            if peak(first_part.change).any() and first_part.recovery() is not None:
                found = first_part
                break
        start_s = onset / clock.rate_hz
        if waiting.size[0] > _ENERGISED or not peak(found.change).any():
            pmus = tuple(history.pmus[k] for k in together.pmu[:5])
            subtype = "energised" if waiting.size[0] > _ENERGISED else "unknown"
            finding = Finding("voltage", start_s, start_s, pmus=pmus, subtype=subtype)
        else:
            finding = found.finding(history, bool(together.abrupt.any()))
        self._finding = replace(finding, severity="major", past_limit=True)
        gone = found.change < self.limits.interruption_percent / 100 - 1
        if gone.any() and self._is_interruption(onset, gone):
            members = names_by_effect(history, gone.sum(axis=1) > 0, gone.sum(axis=1))
            end_s = (onset + np.flatnonzero(gone.any(axis=0))[-1] + 1) / clock.rate_hz
            facts: dict[str, Any] = {
                "subtype": "interruption",
                "severity": "critical",
                "end_s": end_s,
            }
            self._finding = replace(self._finding, pmus=members, members=members, **facts)
        self._level, self._over = found.level, clock.frames(finding.end_s)
        self._swinging_until = self._over + clock.frames(_SWINGS_S, 2)
        self._measured_until = onset + found.change.shape[1]
        history.note_onset(start_s)
        if finding.subtype == "fault" and finding.end_s - start_s <= _BRIEF_FAULT_S:
            history.note_fault(start_s, finding.end_s)

    def _is_interruption(self, onset: int, gone: np.ndarray) -> bool:
        """Hardly any voltage is left for a second, or for less while no current feeds a fault."""
        pmu, second = gone.sum(axis=1).argmax(), self.history.clock.second
        current = self.history.current[onset - second : onset + gone.shape[1]][pmu]
        falls = median(current[second:][gone[pmu]]) < 0.5 * median(current[:second])
        return bool(falls or gone[pmu].sum() >= max(second, 2))

    def _follow_swings(self, until: int) -> None:
        """Swings that go on for longer than a dip can deepen the finding, and lengthen it."""
        clock, finding = self.history.clock, self._finding
        stop = min(until, self._swinging_until - clock.frames(_SWINGS_S - 1))
        if not finding or not finding.size or stop <= self._measured_until:
            return
        change = 100 * (
            self.history.voltage[self._measured_until : stop] / self._level[:, None] - 1
        )
        name, sign = ("dip_percent", -1) if "dip_percent" in finding.size else ("rise_percent", 1)
        deepest = max(float(np.nan_to_num(sign * change).max()), finding.size[name])
        size = {**finding.size, name: deepest}
        # A cleared fault is over, whatever smaller swings follow it.
        over = finding.subtype == "fault" and deepest == finding.size[name]
        end_s = finding.end_s if over else stop / clock.rate_hz
        self._finding = replace(finding, end_s=end_s, size=size)
        self._measured_until = stop

    def _close(self, until: int) -> list[Finding]:
        self._follow_swings(until - self.history.clock.frames(0.1))
        closed, self._finding = self.open, None
        return closed
