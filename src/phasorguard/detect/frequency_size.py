"""Times and sizes an excursion of frequency, of the whole system or of some PMUs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.traces import mean, median, peak
from phasorguard.core.windows import F
from phasorguard.detect.history import History
from phasorguard.detect.onsets import onset_of
from phasorguard.detect.witnesses import witnesses

BEFORE_S, SETTLED_S = 16, (20, 52)
"""The spans over which NERC's BAL-003 averages the frequency before and after an event."""
_LOOK_BACK_S, _ROCOF_S, _RESPONSE_S = 90, 0.5, 10
_SLOW_LOOK_BACK_S, _SLOW_HZ = 600, 0.2
_ROUGH_HZ, _SMOOTH_S = 0.005, 60


def trusted_frequency(history: History, first: int, stop: int) -> np.ndarray:
    """Each second's frequency (PMUs, seconds), without dead buses."""
    return np.where(history.dead[first:stop], np.nan, history.second_frequency[first:stop])


def system_frequency(history: History, first: int, stop: int) -> np.ndarray:
    """The median over PMUs, without islands and without bursts of bad data."""
    rough = history.roughness[first:stop]
    usual = median(
        np.where(
            history.usable[stop - _SMOOTH_S : stop],
            history.roughness[stop - _SMOOTH_S : stop],
            np.nan,
        )
    )
    left_out = history.islanded[first:stop] | (rough > np.fmax(5 * usual, _ROUGH_HZ)[:, None])
    left_out |= ~history.usable[first:stop]
    return median(np.where(left_out, np.nan, trusted_frequency(history, first, stop)), axis=0)


@dataclass
class _Course:
    """What one series of frequencies has done since the onset."""

    before_hz: float
    extreme_hz: float = np.nan
    extreme_s: float = np.nan
    early: list[float] = field(default_factory=list)
    """Its first minute, second by second."""

    @property
    def deviation_hz(self) -> float:
        return float(np.nan_to_num(self.extreme_hz - self.before_hz))


@dataclass(eq=False)
class Excursion:
    start_s: float
    onset: int
    """The second that holds the onset."""
    sign: float
    members: np.ndarray
    system: _Course
    own: _Course
    """Of the members alone."""
    followed: int
    rocof_hz_per_s: float = np.nan
    seen_by: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def before(
        cls,
        history: History,
        stop: int,
        sign: float,
        members: np.ndarray,
        against: np.ndarray | None = None,
        earliest_s: float = 0,
    ) -> "Excursion":
        """The excursion that these PMUs are well into by second `stop`, alone or against others."""
        clock, each = history.clock, history.coarse.per_second
        first = max(stop - clock.seconds(_LOOK_BACK_S, 10), int(earliest_s / clock.second_s))
        first = min(first, max(stop - 3, 0))
        earliest = max(stop - clock.seconds(_SLOW_LOOK_BACK_S), int(earliest_s / clock.second_s))
        slow = median(trusted_frequency(history, min(earliest, first), stop)[members], axis=0)
        hertz = history.live(history.coarse, first * each, (stop + 1) * each)[:, F]
        series = median(hertz[members], axis=0)
        if against is not None:
            series = series - median(hertz[against], axis=0)
        # A slow drift may pass a limit long after it began.
        recent, whole = (
            np.fmax.reduce(sign * (slow[-1] - part)) for part in (slow[first - stop :], slow)
        )
        if against is None and recent < _SLOW_HZ and whole > 1.2 * recent:
            first, series, each = stop - len(slow), slow, 1
        elif np.isfinite(series).sum() < len(series) / 2 or each == 1:
            series, each = median(trusted_frequency(history, first, stop)[members], axis=0), 1
        moved = np.nan_to_num(sign * series[-2 * each :], nan=-np.inf)
        onset = onset_of(series[: len(series) - len(moved) + int(moved.argmax()) + 1])
        # What is there from the first sample has no onset in this data.
        if (
            np.isfinite(series).sum() < 3 * each
            and not np.fmax.reduce(series) - np.fmin.reduce(series) > 0.05
        ):
            onset = 0
        start = first + onset / each
        earlier = trusted_frequency(history, int(start) - clock.seconds(BEFORE_S), int(start))
        if 0 < start < 1:
            earlier = hertz[:, :onset]
        system, own = (
            _Course(float(mean(median(rows, axis=0)))) for rows in (earlier, earlier[members])
        )
        return cls(
            start * clock.second_s, int(start), sign, members.copy(), system, own, int(start)
        )

    def follow(self, history: History, stop: int, either_way: bool = False) -> None:
        """Take in the seconds up to `stop`. An island's frequency may go either way."""
        if stop <= self.followed:
            return
        clock, first = history.clock, self.followed
        hertz = trusted_frequency(history, first, stop).astype(float)
        if not either_way:
            hertz[history.islanded[first:stop]] = np.nan
        # A second in a burst of bad data is no extreme.
        hertz[
            4 * history.roughness[first:stop] > np.fmax(np.abs(hertz - self.own.before_hz), 0.05)
        ] = np.nan
        for course, rows in ((self.system, hertz), (self.own, hertz[self.members])):
            series = median(rows, axis=0)
            course.early += series[
                : max(clock.seconds(SETTLED_S[1]) - len(course.early), 0)
            ].tolist()
            level = np.nan_to_num(course.before_hz, nan=history.nominal_hz)
            away = np.append(course.extreme_hz, series) - level
            away = np.nan_to_num(np.abs(away) if either_way else self.sign * away, nan=-np.inf)
            if k := int(away.argmax()):
                course.extreme_hz = float(series[k - 1])
                course.extreme_s = (first + k - 0.5 * (1 + (clock.second == 1))) * clock.second_s
        self.followed = stop
        if (stop - self.onset) * clock.second_s <= 2 * _RESPONSE_S or not self.seen_by:
            self._measure_start(history, hertz[:, -1], keep_witnesses=either_way)

    def _measure_start(self, history: History, now: np.ndarray, keep_witnesses: bool) -> None:
        clock, each = history.clock, history.coarse.per_second
        stop = min(self.followed, self.onset + clock.seconds(_LOOK_BACK_S))
        hertz = history.live(history.coarse, (self.onset - 1) * each, stop * each)[:, F].astype(
            float
        )
        lag = max(round(_ROCOF_S * each / clock.second_s), 1)
        slope = self.sign * (hertz[:, lag:] - hertz[:, :-lag]) * each / (lag * clock.second_s)
        if slope.size:
            steepest = np.fmax.reduce(median(slope[self.members], axis=0))
            self.rocof_hz_per_s = self.sign * float(steepest)
        if not keep_witnesses:
            seconds = trusted_frequency(history, self.onset, stop)
            level = np.nan_to_num(self.own.before_hz, nan=history.nominal_hz)
            moved = peak((self.sign * (seconds - level)).clip(0))
            sees = (moved >= abs(self.own.extreme_hz - level) / 2) | self.members & np.isfinite(
                now
            ) & (moved >= moved.max())
            # The PMUs nearest a loss move first and fastest.
            fastest = peak(slope[:, : 3 * each + lag].clip(0)) * sees
            self.seen_by = witnesses(
                history, self.start_s, fastest if fastest.any() else moved, sees
            )

    def course(self, of_members: bool = False) -> _Course:
        """The system's, unless the members moved far more than it did."""
        local = abs(self.own.deviation_hz) > 2 * abs(self.system.deviation_hz)
        return self.own if of_members or local or np.isnan(self.own.before_hz) else self.system

    def finding(self, history: History, of_members: bool = False) -> Finding:
        course, clock = self.course(of_members), history.clock
        early = np.array(course.early)
        size = {
            "deviation_mhz": 1000 * (course.extreme_hz - course.before_hz),
            "rocof_mhz_per_s": 1000 * self.rocof_hz_per_s,
            "before_hz": course.before_hz,
            "extreme_hz": course.extreme_hz,
            "extreme_s": course.extreme_s,
        }
        if len(early) >= clock.seconds(SETTLED_S[1]):
            size["settled_hz"] = float(mean(early[clock.seconds(SETTLED_S[0]) :]))
        share = (early - course.before_hz) / (course.deviation_hz or np.nan)
        soon = share[: clock.seconds(_RESPONSE_S) + 1]
        after = share[int(np.nan_to_num(share).argmax()) if share.size else 0 :][
            : clock.seconds(8, 2)
        ]
        if len(after) > 2 and median(after) < 0.4 and np.fmax.reduce(soon) >= 0.9:
            subtype = "swing"
        elif course is self.system and np.nan_to_num(soon).max(initial=0) >= 0.5:
            subtype = "generation_loss" if self.sign < 0 else "load_loss"
        else:
            subtype = "excursion"
        end_s = float(
            np.fmax(min(course.extreme_s, history.end_s), self.start_s + 1 / clock.rate_hz)
        )
        return Finding("frequency", self.start_s, end_s, size=size, subtype=subtype, **self.seen_by)
