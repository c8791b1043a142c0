"""Frequency events: those past a limit, and smaller ones that the statistics propose."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.core.finding import Finding
from phasorguard.core.traces import median
from phasorguard.detect.confirmation import SLOW_FREQUENCY, Judge
from phasorguard.detect.frequency_size import (
    ROUGHNESS_TIMES,
    SETTLED_S,
    Excursion,
    connected_frequency,
    frequency_onset,
    system_frequency,
)
from phasorguard.detect.frequency_slopes import (
    LASTING_SECONDS,
    only_swings,
    proposed_signs,
    slope_statistics,
    slow_statistics,
)
from phasorguard.detect.history import History
from phasorguard.detect.limits import TOLERANCE, Limits

CHANGE_S, CRITICAL_HZ = 60, 0.5
_QUIET_S, _APART_S, _RECOVERY_S = 10, 15, 1800


@dataclass(eq=False)
class _Event:
    excursion: Excursion
    confidence: float
    past_limit: bool
    active: int
    """The last second in which it passed a limit, or was found."""
    off_nominal_s: float = 0.0

    def finding(self) -> Finding:
        finding = self.excursion.finding()
        off_hz = finding.size["extreme_hz"] - self.excursion.history.nominal_hz
        furthest = np.fmax(abs(finding.size["deviation_mhz"]) / 1000, abs(off_hz))
        major = self.past_limit or finding.subtype.endswith("_loss")
        critical = self.past_limit and furthest >= CRITICAL_HZ and finding.subtype != "swing"
        return replace(
            finding,
            end_s=max(finding.end_s, self.off_nominal_s),
            confidence=self.confidence,
            past_limit=self.past_limit,
            severity="critical" if critical else "major" if major else "minor",
        )


class _Succession:
    """One event after another. A move back toward the level before the last one is its recovery."""

    def __init__(self, history: History, change_hz: float) -> None:
        self.history, self._change = history, change_hz
        self.event: _Event | None = None
        self.last: _Event | None = None
        """The latest event, also for a while after it has closed."""

    @property
    def earliest_s(self) -> float:
        """No new event can have begun before this."""
        last = self.last.excursion if self.last else None
        return float(np.fmax(last.course.extreme_s, last.start_s)) if last else 0

    def overshoot(self, sign: float, hertz: float) -> float:
        """How far a move has gone past the level before the last event; infinite if it is no
        recovery from that event at all."""
        if not self.last or sign == (last := self.last.excursion).sign:
            return np.inf
        return sign * (hertz - last.level_hz(last.course))

    def follow(self, stop: int) -> list[Finding]:
        """Bring the open event up to this second, and close it once it has settled."""
        clock, event = self.history.clock, self.event
        if not event:
            if self.last and (stop - self.last.excursion.followed) * clock.second_s > _RECOVERY_S:
                self.last = None
            return []
        event.excursion.follow(stop)
        latest_s = np.fmax(event.excursion.course.extreme_s, event.active * clock.second_s)
        quiet = stop * clock.second_s - latest_s > max(_QUIET_S, 3 * clock.second_s)
        if not (quiet and stop - event.excursion.onset > clock.seconds(SETTLED_S[1])):
            return []
        self.event = None
        return [event.finding()]

    def begin(self, event: _Event) -> list[Finding]:
        closed = [self.event.finding()] if self.event else []
        self.event = self.last = event
        event.excursion.follow(event.active + 1)
        self.history.note_onset(event.excursion.start_s)
        return closed

    def passed(self, second: int, sign: int, passing: np.ndarray, off: bool) -> list[Finding]:
        """These PMUs are past a limit in this second; with `off`, the limit from nominal."""
        history, event, closed = self.history, self.event, []
        if not (event and event.excursion.sign == sign):
            if self._is_part_of_last(second, sign, passing, off):
                return []
            start = frequency_onset(history, second + 1, sign, passing, self.earliest_s)
            event = _Event(Excursion(history, start, sign, passing), 1.0, True, second)
            closed = self.begin(event)
        elif not event.past_limit:
            event.excursion.members, event.excursion.own.extreme_hz = passing, np.nan
        event.past_limit, event.confidence, event.active = True, 1.0, second
        if off:
            event.off_nominal_s = min((second + 1) * history.clock.second_s, history.end_s)
        return closed

    def _is_part_of_last(self, second: int, sign: int, passing: np.ndarray, off: bool) -> bool:
        """Whether a move against the last event's direction is its recovery, or its swinging."""
        if not (self.last and self.last.past_limit):
            return False
        hertz = connected_frequency(self.history, second, second + LASTING_SECONDS)[passing]
        furthest = sign * np.fmax.reduce(sign * hertz[:, 0])
        if not off and self.overshoot(sign, furthest) < self._change / 2:
            return True
        event = self.event
        if not (event and second - event.active < self.history.clock.seconds(_QUIET_S, 2)):
            return False
        lasting = self.overshoot(sign, float(median(median(hertz, axis=0))))
        # Other PMUs may be holding the open event beyond its limit the other way.
        if lasting >= self._change and event.off_nominal_s < second * self.history.clock.second_s:
            return False
        event.active = second
        return True


class FrequencyEvents:
    """It runs some seconds behind, by when islands are known and a small change has lasted."""

    def __init__(self, history: History, limits: Limits, judge: Judge) -> None:
        self.history, self.judge, self._done = history, judge, 0
        self._change = TOLERANCE * limits.frequency_change_mhz / 1000
        self._off_nominal = TOLERANCE * limits.frequency_from_nominal_mhz / 1000
        # A few PMUs that stay past a limit must hide no event of the system.
        self._system, self._local = (_Succession(history, self._change) for _ in range(2))
        self._next_proposal, self._weighed_s = 0, -np.inf

    @property
    def open(self) -> list[Finding]:
        return [one.event.finding() for one in (self._system, self._local) if one.event]

    def step(self) -> list[Finding]:
        history, closed = self.history, []
        if not (seconds := history.due(LASTING_SECONDS, self._done)):
            return []
        self._done, proposed = seconds.stop, np.zeros(len(seconds))
        reach = history.clock.seconds(CHANGE_S) + 1
        hertz = connected_frequency(history, seconds.start - reach, seconds.stop)
        least = ROUGHNESS_TIMES * history.roughness[seconds.start - reach : seconds.stop]
        moved, off = self._past_limits(hertz, least, reach)
        if history.clock.has_model:
            proposed = proposed_signs(history, seconds, self.judge.proposes("frequency"))
        busy = moved.any(axis=0) | off.any(axis=0)
        if busy.any():
            # The system has a part in it if its median goes half as far.
            shared = self._past_limits(median(hertz, axis=0)[None], 0 * least[:1], reach, 0.5)
        for k in np.flatnonzero(busy | (proposed != 0)).tolist():
            second = seconds[k]
            closed += self._system.follow(second) + self._local.follow(second)
            if proposed[k] and second >= self._next_proposal:
                closed += self._weigh(second, proposed[k])
            for sign in (-1, 1):
                if (passing := (moved[:, k] == sign) | (off[:, k] == sign)).any():
                    system = any(own[0, k] == sign for own in shared)
                    closed += self._passed(second, sign, passing, off[:, k] == sign, system)
        closed += self._system.follow(seconds.stop) + self._local.follow(seconds.stop)
        return closed + self.open * history.last_step

    def _past_limits(
        self, hertz: np.ndarray, least: np.ndarray, reach: int, share: float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the seconds after the first `reach`, the sign with which each row passes this share
        of the limit on change, and of the limit from nominal. `least` allows for rough data."""
        now, change = hertz[:, reach:], share * self._change
        off = now - self.history.nominal_hz
        beyond = np.abs(off) >= np.maximum(share * self._off_nominal, least[:, reach:])
        off = np.where(beyond, np.sign(off), 0)
        if not (np.fmax.reduce(hertz, axis=1) - np.fmin.reduce(hertz, axis=1) >= change).any():
            return 0 * off, off
        earlier = sliding_window_view(
            np.where(least < change, hertz, np.nan)[:, :-1], reach, axis=1
        )
        fall, rise = np.fmax.reduce(earlier, axis=2) - now, now - np.fmin.reduce(earlier, axis=2)
        needed = np.maximum(change, least[:, reach:])
        return np.where(fall >= np.fmax(needed, rise), -1, 1 * (rise >= needed)), off

    def _passed(
        self, second: int, sign: int, passing: np.ndarray, off: np.ndarray, system: bool
    ) -> list[Finding]:
        """Hand the PMUs that are past a limit to the system's event, or to a local one."""
        local, current, closed = self._local.event, self._system.event, []
        young = local and second - local.excursion.onset <= self.history.clock.seconds(_APART_S)
        if system and local and young and local.excursion.sign == sign:
            # The PMUs nearest a loss passed the limit first.
            self._local.event = self._local.last = local = None
        own = passing & local.excursion.members if local else np.zeros_like(passing)
        # While the system's event is open, any PMU's swings and its recovery are part of it.
        if not (system or (current and (current.past_limit or current.excursion.sign == sign))):
            own = passing
        for succession, rows in ((self._local, own), (self._system, passing & ~own)):
            if rows.any():
                closed += succession.passed(second, sign, rows, bool((off & rows).any()))
        return closed

    def _weigh(self, second: int, sign: float) -> list[Finding]:
        """Measure a proposal against the ambient before it, and let the model have its say."""
        history, system, second_s = self.history, self._system, self.history.clock.second_s
        self._next_proposal = second + 2
        latest_s = (
            max(system.earliest_s, system.event.active * second_s) if system.event else -np.inf
        )
        if second * second_s - latest_s < _APART_S:
            return []
        if only_swings(history, second):
            self._next_proposal = second + 5
            return []
        members = ~history.islanded[second : second + 1][:, 0]
        earliest_s = max(system.earliest_s, (second - _APART_S - 1) * second_s)
        start = frequency_onset(history, second + 1, sign, members, earliest_s)
        if abs(start * second_s - self._weighed_s) < 1.5:
            return []
        excursion, self._weighed_s = Excursion(history, start, sign, members), start * second_s
        if not (measured := slope_statistics(excursion)):
            return []
        reached_hz, size, statistics = measured
        if system.overshoot(sign, reached_hz) < size / 2:
            return []
        confidence = self.judge.confirm("frequency", history, statistics, excursion.start_s, (4, 8))
        slow = slow_statistics(statistics, excursion.start_s)
        confidence = confidence or self.judge.confirm(
            SLOW_FREQUENCY, history, slow, excursion.start_s, ()
        )
        if not confidence:
            return []
        # A proposal can come early, on a wobble before the event. What follows times it better.
        ahead = sign * system_frequency(history, second, second + LASTING_SECONDS)
        furthest = second + int(np.nan_to_num(ahead, nan=-np.inf).argmax())
        if (later := frequency_onset(history, furthest, sign, members, earliest_s)) > start + 1:
            excursion = Excursion(history, later, sign, members)
        return system.begin(_Event(excursion, confidence, False, max(second, excursion.onset)))
