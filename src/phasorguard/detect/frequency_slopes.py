"""Small changes of the system's frequency, which stand out from its own last minutes."""

import numpy as np

from phasorguard.core.traces import deviation, mean, median
from phasorguard.core.windows import P, V
from phasorguard.detect.frequency_size import Excursion, system_frequency
from phasorguard.detect.history import History
from phasorguard.detect.leaps import common_leap

AMBIENT_S, FEWEST_AFTER_S, LASTING_SECONDS = 300, 3, 10
"""A small event is judged on up to ten seconds after its onset, and on three at least."""
_SLOPE_SECONDS, _SWINGING_S = 8, 25
_LEAST_CHANGE_HZ, _QUIETEST_HZ, _UNKNOWN_AMBIENT_HZ = 0.007, 4e-4, 0.004


def proposed_signs(history: History, seconds: range, stands_out: float) -> np.ndarray:
    """For each second, the sign of a change in the last few that stands out; otherwise 0."""
    count, first = len(seconds), max(seconds.start - AMBIENT_S, 0)
    series = system_frequency(history, first - _SLOPE_SECONDS, seconds.stop)
    if not (known := np.flatnonzero(np.isfinite(series))).size:
        return np.zeros(count)
    # Across a gap, and in the first seconds, the change counts from the nearest level.
    nearest = (np.searchsorted(known, np.arange(len(series)), "right") - 1).clip(0)
    bridged = series[known[nearest]]
    slow, fast = (series[-count:] - bridged[-count - lag : -lag] for lag in (_SLOPE_SECONDS, 2))
    change = np.where(np.abs(slow) > 1.5 * np.abs(fast), slow, 1.5 * fast)
    usual = np.fmax(median(_changes(series, 2)), _QUIETEST_HZ)
    least = max(stands_out * usual, _LEAST_CHANGE_HZ)
    if (changes := np.sort(_changes(series[: -count - _SLOPE_SECONDS], 4))).size > 30:
        # What the frequency does every minute is no event, however calm it is in between.
        least = np.fmax(least, 1.5 * changes[int(0.9 * np.isfinite(changes).sum())])
    return np.where(np.abs(change) >= least, np.sign(change), 0)


def only_swings(history: History, second: int) -> bool:
    """Whether the frequency is swinging after a recent event, about its level before it."""
    onsets = (at / history.clock.second_s for at in history.onsets_s)
    onset = next((int(at) for at in onsets if 0 <= second + 1 - at < _SWINGING_S), None)
    if onset is None:
        return False
    series = system_frequency(history, onset - 4, second + LASTING_SECONDS)
    change = series[4:] - median(series[:4])
    least = max(_LEAST_CHANGE_HZ / 2, 0.2 * np.fmax.reduce(np.abs(change)))
    return bool(abs(mean(change[-LASTING_SECONDS:])) < least)


def slope_statistics(excursion: Excursion) -> tuple[float, float, dict[str, float]] | None:
    """The frequency reached, its distance from the level before, and how that compares with the
    ambient. None if there is too little data, or too little change."""
    history, onset, sign = excursion.history, excursion.onset, excursion.sign
    series = sign * system_frequency(history, onset - AMBIENT_S, onset + LASTING_SECONDS + 1)
    before, after = series[:AMBIENT_S].astype(float), series[AMBIENT_S + 1 :].astype(float)
    if np.isnan(before[-30:]).all() or np.isfinite(after).sum() < FEWEST_AFTER_S:
        return None
    level = before[np.isfinite(before)][-2:].mean()
    size = float(np.fmax.reduce(after[:_SLOPE_SECONDS]) - level)
    if not size >= _LEAST_CHANGE_HZ:
        return None
    # A few calm seconds are no measure of how far the frequency may wander.
    known = np.isfinite(before).sum()
    least = _QUIETEST_HZ + _UNKNOWN_AMBIENT_HZ * (1 + 15 / known) / known
    lasting = float(median(after[1:]) - level)
    drift = 1.5 * np.nan_to_num(level - median(before[-6:-3]))

    def usual(lag: int) -> float:
        return np.fmax(mean(_changes(before, lag)), least)

    statistics = {
        "size": size / 0.01,
        "against_last_seconds": size / np.fmax(deviation(before[-12:]), least),
        "against_last_minutes": max(lasting, size / 4) / usual(4),
        "against_largest": size / np.fmax(np.fmax.reduce(_changes(before, 4)), 2 * least),
        "against_drift": max(size - drift, size / 4) / usual(2),
        "sharpness": max(mean(after[:2]) - level - drift / 4, 0) / usual(1),
        "leap_of_power": common_leap(history, [P, V], excursion.start_s, 1.2),
    }
    return sign * (level + size), size, statistics


def slow_statistics(statistics: dict[str, float], ambient_s: float) -> dict[str, float]:
    """For the rule without a classifier. Under a minute of ambient proves less."""
    trust = min(ambient_s / 60, 1) ** 0.5
    return {
        name: value * (trust if name.startswith("against") else 1)
        for name, value in statistics.items()
        if name != "leap_of_power"
    }


def _changes(series: np.ndarray, lag: int) -> np.ndarray:
    return np.abs(series[lag:] - series[:-lag])
