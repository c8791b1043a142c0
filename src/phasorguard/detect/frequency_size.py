"""Times and sizes an excursion of frequency, of the whole system or of some PMUs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.traces import mean, median, peak
from phasorguard.core.windows import F
from phasorguard.detect.change_point import onset_of
from phasorguard.detect.history import History
from phasorguard.detect.witnesses import witnesses

BEFORE_S, SETTLED_S = 16, (20, 52)
"""The spans over which NERC's BAL-003 averages the frequency before and after an event."""
ROUGHNESS_TIMES = 4
"""A second's frequency counts only for a change of this many times its roughness."""
_LOOK_BACK_S, _SLOW_LOOK_BACK_S, _SLOW_HZ = 90, 600, 0.2
_ROCOF_S, _RESPONSE_S, _SWING_S = 0.5, 10, 8
_ROUGH_HZ, _USUAL_ROUGHNESS_S, _SMALL_HZ = 0.005, 60, 0.05


def live_frequency(history: History, first: int, stop: int) -> np.ndarray:
    """Each second's frequency (PMUs, seconds), without dead buses."""
    return np.where(history.dead[first:stop], np.nan, history.second_frequency[first:stop])


def connected_frequency(history: History, first: int, stop: int) -> np.ndarray:
    """The same, without islands too."""
    return np.where(history.islanded[first:stop], np.nan, live_frequency(history, first, stop))


def system_frequency(history: History, first: int, stop: int) -> np.ndarray:
    """The median over the connected PMUs, without frozen data or bursts of bad data."""
    recent = slice(stop - _USUAL_ROUGHNESS_S, stop)
    usual = median(np.where(history.usable[recent], history.roughness[recent], np.nan))
    smooth = history.roughness[first:stop] <= np.fmax(5 * usual, _ROUGH_HZ)[:, None]
    hertz = connected_frequency(history, first, stop)
    return median(np.where(smooth & history.usable[first:stop], hertz, np.nan), axis=0)


def frequency_onset(
    history: History,
    stop: int,
    sign: float,
    members: np.ndarray,
    earliest_s: float = 0,
    against: np.ndarray | None = None,
) -> float:
    """In the history's seconds: when the move began that these PMUs are well into by `stop`.

    With `against`, it is their move away from those other PMUs.
    """
    clock, each = history.clock, history.coarse.per_second
    earliest = min(int(earliest_s / clock.second_s), max(stop - 3, 0))
    first = max(stop - clock.seconds(_LOOK_BACK_S, 10), earliest)
    hertz = history.live(history.coarse, first * each, (stop + 1) * each)[:, F]
    series = median(hertz[members], axis=0)
    if against is not None:
        series = series - median(hertz[against], axis=0)
    furthest = max(stop - clock.seconds(_SLOW_LOOK_BACK_S), earliest)
    slow = median(live_frequency(history, furthest, stop)[members], axis=0)
    moved = sign * (slow[-1] - slow)
    recent, whole = np.fmax.reduce(moved[first - stop :]), np.fmax.reduce(moved)
    if against is None and recent < _SLOW_HZ and whole > 1.2 * recent:
        # A slow drift may pass a limit long after it began.
        first, series, each = furthest, slow, 1
    elif each == 1 or np.isfinite(series).sum() < len(series) / 2:
        series, each = slow[first - stop :], 1
    brief = np.isfinite(series).sum() < 3 * each
    if brief and not np.fmax.reduce(series) - np.fmin.reduce(series) > _SMALL_HZ:
        # What is there from the first sample has no onset in this data.
        return first
    last = np.nan_to_num(sign * series[-2 * each :], nan=-np.inf)
    return first + onset_of(series[: len(series) - len(last) + int(last.argmax()) + 1]) / each


@dataclass
class Course:
    """What one series of frequencies has done since the onset."""

    before_hz: float
    extreme_hz: float = np.nan
    extreme_s: float = np.nan
    early: list[float] = field(default_factory=list)
    """Its first minute, second by second."""

    @property
    def deviation_hz(self) -> float:
        return float(np.nan_to_num(self.extreme_hz - self.before_hz))


class Excursion:
    """It is followed second by second, so it may outlast the history."""

    def __init__(
        self, history: History, start: float, sign: float, members: np.ndarray, island: bool = False
    ) -> None:
        self.history, self.sign, self.members, self.island = history, sign, members.copy(), island
        self.start_s, self.onset = start * history.clock.second_s, int(start)
        self.followed, self.rocof_hz_per_s = self.onset, np.nan
        self.seen_by: dict[str, Any] = {}
        before = live_frequency(history, self.onset - history.clock.seconds(BEFORE_S), self.onset)
        if 0 < start < 1:
            before = history.live(history.coarse, 0, round(start * history.coarse.per_second))[:, F]
        self.system = Course(float(mean(median(before, axis=0))))
        self.own = Course(float(mean(median(before[members], axis=0))))
        """Of the members alone."""

    @property
    def course(self) -> Course:
        """The system's, unless the members moved far more than it did."""
        local = abs(self.own.deviation_hz) > 2 * abs(self.system.deviation_hz)
        return self.own if self.island or local or np.isnan(self.own.before_hz) else self.system

    def level_hz(self, course: Course) -> float:
        """The frequency before the onset or, where there is no data before it, the nominal."""
        return float(np.nan_to_num(course.before_hz, nan=self.history.nominal_hz))

    def follow(self, stop: int) -> None:
        """Take in the seconds up to `stop`."""
        history, first = self.history, self.followed
        if stop <= first:
            return
        read = live_frequency if self.island else connected_frequency
        hertz = read(history, first, stop).astype(float)
        # A second in a burst of bad data is no extreme.
        size = np.fmax(np.abs(hertz - self.own.before_hz), _SMALL_HZ)
        hertz[ROUGHNESS_TIMES * history.roughness[first:stop] > size] = np.nan
        self._extend(self.system, median(hertz, axis=0))
        self._extend(self.own, median(hertz[self.members], axis=0))
        self.followed = stop
        if (stop - self.onset) * history.clock.second_s <= 2 * _RESPONSE_S or not self.seen_by:
            self._measure_start()

    def _extend(self, course: Course, series: np.ndarray) -> None:
        clock = self.history.clock
        room = max(clock.seconds(SETTLED_S[1]) - len(course.early), 0)
        course.early += series[:room].tolist()
        away = np.append(course.extreme_hz, series) - self.level_hz(course)
        # An island's frequency may go either way.
        away = np.nan_to_num(np.abs(away) if self.island else self.sign * away, nan=-np.inf)
        if k := int(away.argmax()):
            middle = 0.5 * (clock.second > 1)
            course.extreme_hz = float(series[k - 1])
            course.extreme_s = (self.followed + k - 1 + middle) * clock.second_s

    def _measure_start(self) -> None:
        """The steepest slope, and the PMUs that see it."""
        history, clock, each = self.history, self.history.clock, self.history.coarse.per_second
        stop = min(self.followed, self.onset + clock.seconds(_LOOK_BACK_S))
        hertz = history.live(history.coarse, (self.onset - 1) * each, stop * each)[:, F]
        lag = max(round(_ROCOF_S * each / clock.second_s), 1)
        slope = self.sign * (hertz[:, lag:] - hertz[:, :-lag]) * each / (lag * clock.second_s)
        if slope.size:
            steepest = np.fmax.reduce(median(slope[self.members], axis=0))
            self.rocof_hz_per_s = self.sign * float(steepest)
        if self.island:
            return
        level_hz = self.level_hz(self.own)
        moved = peak((self.sign * (live_frequency(history, self.onset, stop) - level_hz)).clip(0))
        sees = moved >= np.fmin(abs(self.own.extreme_hz - level_hz) / 2, moved.max())
        # The PMUs nearest a loss move first and fastest.
        fastest = peak(slope[:, : 3 * each + lag].clip(0)) * sees
        self.seen_by = witnesses(history, self.start_s, fastest if fastest.any() else moved, sees)

    def finding(self) -> Finding:
        course, clock = self.course, self.history.clock
        size = {
            "deviation_mhz": 1000 * (course.extreme_hz - course.before_hz),
            "rocof_mhz_per_s": 1000 * self.rocof_hz_per_s,
            "before_hz": course.before_hz,
            "extreme_hz": course.extreme_hz,
            "extreme_s": course.extreme_s,
        }
        if len(course.early) >= clock.seconds(SETTLED_S[1]):
            size["settled_hz"] = float(mean(np.array(course.early[clock.seconds(SETTLED_S[0]) :])))
        extreme_s = min(course.extreme_s, self.history.end_s)
        end_s = float(np.fmax(extreme_s, self.start_s + 1 / clock.rate_hz))
        subtype = self._subtype(course)
        return Finding("frequency", self.start_s, end_s, size=size, subtype=subtype, **self.seen_by)

    def _subtype(self, course: Course) -> str:
        clock = self.history.clock
        share = (np.array(course.early) - course.before_hz) / (course.deviation_hz or np.nan)
        soon = np.nan_to_num(share[: clock.seconds(_RESPONSE_S) + 1]).max(initial=0)
        top = int(np.nan_to_num(share).argmax()) if share.size else 0
        after = share[top : top + clock.seconds(_SWING_S, 2)]
        if soon >= 0.9 and len(after) > 2 and median(after) < 0.4:
            return "swing"
        if soon >= 0.5 and course is self.system:
            return "generation_loss" if self.sign < 0 else "load_loss"
        return "excursion"
