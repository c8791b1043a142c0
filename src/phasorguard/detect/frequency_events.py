"""Frequency events: those past a limit, and smaller ones that stand out from the last minutes."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.core.finding import Finding
from phasorguard.core.traces import deviation, mean, median
from phasorguard.core.windows import P, V
from phasorguard.detect.confirmation import Judge
from phasorguard.detect.frequency_size import (
    SETTLED_S,
    Excursion,
    system_frequency,
    trusted_frequency,
)
from phasorguard.detect.history import History
from phasorguard.detect.leaps import common_leap
from phasorguard.detect.limits import TOLERANCE, Limits

CHANGE_S, AMBIENT_S, CRITICAL_HZ = 60, 300, 0.5
FEWEST_AFTER_S = 3
"""A small event needs this much data after its onset."""
_LAG_SECONDS = 10
"""By then it is known whether a PMU is in an island, and whether a small change lasts."""
_SLOPE_SECONDS, _LEAST_CHANGE_HZ, _QUIETEST_HZ = 8, 0.007, 4e-4
_UNKNOWN_AMBIENT_HZ = 0.004
_RECOVERY_S = 1800


@dataclass(eq=False)
class _Event:
    excursion: Excursion
    confidence: float
    past_limit: bool
    active: int
    """The last second in which it passed a limit, or was found."""
    off_nominal_s: float = 0.0


class FrequencyEvents:
    def __init__(self, history: History, limits: Limits, judge: Judge) -> None:
        self.history, self.judge, self._done, self._proposed = history, judge, 0, -10
        self._change = TOLERANCE * limits.frequency_change_mhz / 1000
        self._off_nominal = TOLERANCE * limits.frequency_from_nominal_mhz / 1000
        self._weighed_s = -np.inf
        self._event: _Event | None = None
        self._last: Excursion | None = None
        """The latest excursion, whose recovery is no event."""

    @property
    def open(self) -> list[Finding]:
        return [self._finding(self._event)] if self._event else []

    def step(self) -> list[Finding]:
        history, clock, closed = self.history, self.history.clock, []
        seconds = history.due(_LAG_SECONDS, self._done)
        if not seconds:
            return []
        self._done = seconds.stop
        hertz, moved, off = self._past_limits(seconds)
        proposed = self._proposals(seconds)
        busy = (moved != 0).any(axis=0) | (off != 0).any(axis=0) | (proposed != 0)
        for k in np.flatnonzero(busy).tolist():
            second = seconds[k]
            closed += self._follow(second)
            if proposed[k] and second > self._proposed:
                closed += self._weigh(second, np.sign(proposed[k]))
            for sign in (-1, 1):
                if (passing := (moved[:, k] == sign) | (off[:, k] == sign)).any():
                    closed += self._passed(second, sign, hertz[:, k], passing, sign in off[:, k])
        closed += self._follow(seconds.stop)
        if self._last and (seconds.stop - self._last.followed) * clock.second_s > _RECOVERY_S:
            self._last = None
        return closed + self.open * history.last_step

    def _past_limits(self, seconds: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The frequency (PMUs, seconds), and the sign with which it passes each of the limits."""
        history, reach = self.history, self.history.clock.seconds(CHANGE_S) + 1
        first, stop = seconds.start - reach, seconds.stop
        hertz = np.where(
            history.islanded[first:stop], np.nan, trusted_frequency(history, first, stop)
        )
        now, least = hertz[:, reach:], 4 * history.roughness[first:stop]
        off = now - history.nominal_hz
        off = np.where(
            np.abs(off) >= np.maximum(self._off_nominal, least[:, reach:]), np.sign(off), 0
        )
        if not (
            np.fmax.reduce(hertz, axis=1) - np.fmin.reduce(hertz, axis=1) >= self._change
        ).any():
            return now, 0 * off, off
        earlier = np.where(least < self._change, hertz, np.nan)[:, :-1]
        earlier = sliding_window_view(earlier, reach, axis=1)
        fall, rise = np.fmax.reduce(earlier, axis=2) - now, now - np.fmin.reduce(earlier, axis=2)
        needed = np.maximum(self._change, least[:, reach:])
        return now, np.where(fall >= np.fmax(needed, rise), -1, 1 * (rise >= needed)), off

    def _proposals(self, seconds: range) -> np.ndarray:
        """The change over the last seconds where it stands out from ambient, and otherwise 0."""
        if not self.history.clock.has_model:
            return np.zeros(len(seconds))
        first = max(seconds.start - AMBIENT_S, 0)
        series = system_frequency(self.history, first - _SLOPE_SECONDS, seconds.stop)
        if not np.isfinite(series).any():
            return np.zeros(len(seconds))
        # Across a gap, and in the first seconds, the change counts from the nearest level.
        known = np.flatnonzero(np.isfinite(series))
        bridged = series[
            known[(np.searchsorted(known, np.arange(len(series)), "right") - 1).clip(0)]
        ]
        now, count = series[-len(seconds) :], len(seconds)
        slow, fast = (now - bridged[-count - lag : -lag] for lag in (_SLOPE_SECONDS, 2))
        change = np.where(np.abs(slow) > 1.5 * np.abs(fast), slow, 1.5 * fast)
        usual = np.fmax(median(np.abs(series[2:] - series[:-2])), _QUIETEST_HZ)
        least = max(self.judge.proposes("frequency") * usual, _LEAST_CHANGE_HZ)
        earlier = series[: -count - _SLOPE_SECONDS]
        if (changes := np.sort(np.abs(earlier[4:] - earlier[:-4]))).size > 30:
            # What the frequency does every minute is no event, however calm it is in between.
            least = np.fmax(least, 1.5 * changes[int(0.9 * np.isfinite(changes).sum())])
        return np.where(np.abs(change) >= least, change, 0)

    def _follow(self, stop: int) -> list[Finding]:
        """Bring the open event up to this second, and close it once it has settled."""
        if not (event := self._event):
            return []
        excursion, clock = event.excursion, self.history.clock
        excursion.follow(self.history, stop)
        settled = stop - excursion.onset > clock.seconds(SETTLED_S[1])
        quiet_s = stop * clock.second_s - np.fmax(
            excursion.course().extreme_s, event.active * clock.second_s
        )
        return self._close() if settled and quiet_s > max(10, 3 * clock.second_s) else []

    def _close(self) -> list[Finding]:
        closed, self._event = self.open, None
        return closed

    def _begin(self, event: _Event) -> list[Finding]:
        closed, self._event, self._last = self._close(), event, event.excursion
        event.excursion.follow(self.history, event.active + 1)
        self.history.note_onset(event.excursion.start_s)
        return closed

    def _earliest_s(self) -> float:
        last = self._last
        return float(np.fmax(last.course().extreme_s, last.start_s)) if last else 0

    def _overshoot(self, sign: float, hertz: float) -> float:
        """How far a move has gone past the level before the last event; infinite if it is no
        recovery from that event at all."""
        if not self._last or sign == self._last.sign:
            return np.inf
        return sign * (
            hertz - np.nan_to_num(self._last.course().before_hz, nan=self.history.nominal_hz)
        )

    def _passed(
        self, second: int, sign: int, hertz: np.ndarray, passing: np.ndarray, off_nominal: bool
    ) -> list[Finding]:
        history, event, closed = self.history, self._event, []
        furthest = sign * np.fmax.reduce(sign * hertz[passing])
        if not (event and event.excursion.sign == sign):
            if self._overshoot(sign, furthest) < self._change and not off_nominal:
                return []
            # Swings cross the limit both ways, and stay one event.
            if event and event.past_limit and second - event.active < history.clock.seconds(10, 2):
                lasts = median(
                    trusted_frequency(history, second, second + _LAG_SECONDS)[passing], 0
                )
                if not self._overshoot(sign, float(median(lasts))) >= self._change:
                    event.active = second
                    return []
            excursion = Excursion.before(
                history, second + 1, sign, passing, None, self._earliest_s()
            )
            closed = self._begin(event := _Event(excursion, 1.0, True, second))
        elif not event.past_limit:
            event.excursion.members, event.excursion.own.extreme_hz = passing, np.nan
        event.past_limit, event.confidence, event.active = True, 1.0, second
        if off_nominal:
            event.off_nominal_s = min((second + 1) * history.clock.second_s, history.end_s)
        return closed

    def _weigh(self, second: int, sign: float) -> list[Finding]:
        """Measure a proposal against the ambient before it, and let the model have its say."""
        history, clock, event = self.history, self.history.clock, self._event
        self._proposed = second + 1
        since_s = second * clock.second_s - self._earliest_s()
        if event and (since_s < 15 or event.active > second - 15):
            return []
        if self._only_swings(second):
            self._proposed = second + 4
            return []
        members = ~history.islanded[second : second + 1][:, 0]
        earliest_s = max(self._earliest_s(), (second - 16) * clock.second_s)
        excursion = Excursion.before(history, second + 1, sign, members, None, earliest_s)
        onset = excursion.onset
        if abs(excursion.start_s - self._weighed_s) < 1.5:
            return []
        self._weighed_s = excursion.start_s
        series = sign * system_frequency(history, onset - AMBIENT_S, onset + 11).astype(float)
        before, after = series[:AMBIENT_S], series[AMBIENT_S + 1 :]
        if np.isnan(before[-30:]).all() or np.isfinite(after).sum() < FEWEST_AFTER_S:
            return []
        level = before[np.isfinite(before)][-2:].mean()
        size = float(np.fmax.reduce(after[:8]) - level)
        if not size >= _LEAST_CHANGE_HZ or self._overshoot(sign, sign * (level + size)) < size / 2:
            return []
        # A few calm seconds are no measure of how far the frequency may wander.
        known = np.isfinite(before).sum()
        least = _QUIETEST_HZ + _UNKNOWN_AMBIENT_HZ * (1 + 15 / known) / known
        lasting = float(median(after[1:]) - level)
        drift = np.nan_to_num(level - median(before[-6:-3])) * 1.5

        def changes(lag: int) -> np.ndarray:
            return np.abs(before[lag:] - before[:-lag])

        statistics = {
            "size": size / 0.01,
            "against_last_seconds": size / np.fmax(deviation(before[-12:]), least),
            "against_last_minutes": max(lasting, size / 4) / np.fmax(mean(changes(4)), least),
            "against_largest": size / np.fmax(np.fmax.reduce(changes(4)), 2 * least),
            "against_drift": max(size - drift, size / 4) / np.fmax(mean(changes(2)), least),
            "sharpness": max(mean(after[:2]) - level - drift / 4, 0)
            / np.fmax(mean(changes(1)), least),
            "leap_of_power": common_leap(history, [P, V], excursion.start_s, 1.2),
        }
        confidence = self.judge.confirm("frequency", history, statistics, excursion.start_s, (4, 8))
        return self._begin(_Event(excursion, confidence, False, second)) if confidence else []

    def _only_swings(self, second: int) -> bool:
        """Whether the frequency is swinging after a voltage event, about its level before it."""
        second_s = self.history.clock.second_s
        onsets = [
            int(at / second_s)
            for at in self.history.onsets_s
            if 0 <= second - at / second_s + 1 < 25
        ]
        if not onsets:
            return False
        series = system_frequency(self.history, onsets[0] - 4, second + _LAG_SECONDS)
        change = series[4:] - median(series[:4])
        lasting = mean(change[-_LAG_SECONDS:])
        return bool(abs(lasting) < max(_LEAST_CHANGE_HZ / 2, 0.2 * np.fmax.reduce(np.abs(change))))

    def _finding(self, event: _Event) -> Finding:
        finding = event.excursion.finding(self.history)
        extreme_hz = finding.size["extreme_hz"]
        furthest = np.fmax(
            abs(finding.size["deviation_mhz"]) / 1000, abs(extreme_hz - self.history.nominal_hz)
        )
        major = event.past_limit or finding.subtype.endswith("_loss")
        critical = event.past_limit and furthest >= CRITICAL_HZ and finding.subtype != "swing"
        return replace(
            finding,
            end_s=max(finding.end_s, event.off_nominal_s),
            confidence=event.confidence,
            past_limit=event.past_limit,
            severity="critical" if critical else "major" if major else "minor",
        )
