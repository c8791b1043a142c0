"""Times and sizes a rapid voltage change, large or small, on the measurements as they came."""

from dataclasses import dataclass

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.traces import deviation, median, peak
from phasorguard.detect.history import History
from phasorguard.detect.witnesses import STANDS_OUT, witnesses

_SETTLED_S, _AMBIENT_S = 2.0, 12
_LEAST_DEVIATION = 2e-5
_SWINGS_S, _LEAST_SWING = 3, 0.002


@dataclass(frozen=True, eq=False)
class VoltageChange:
    """`change` is (PMUs, frames) from the onset on, as a share of each PMU's `level` before."""

    onset: int
    level: np.ndarray
    change: np.ndarray
    ambient: np.ndarray
    """Each PMU's standard deviation before the onset, in the same unit; NaN if unknown."""

    @classmethod
    def at(cls, history: History, onset: int, stop: int, earliest: int = 0) -> "VoltageChange":
        """No frame before `earliest` counts toward the level, as an earlier event holds those."""
        clock = history.clock
        first = max(onset - clock.frames(_AMBIENT_S, 12), 0)
        voltage = history.voltage[first : min(stop, history.end)]
        lead = min(clock.frames(0.07, 0), (onset - max(earliest, first)) // 2)
        before = voltage[:, : onset - first - lead]
        # After a gap, the last second that was seen is the level.
        seen = np.isfinite(before) & (
            np.arange(before.shape[1]) >= min(earliest, onset - 1) - first
        )
        recent = seen[:, ::-1].cumsum(axis=1)[:, ::-1] <= max(clock.second, 3)
        level = median(np.where(seen & recent, before, np.nan))
        level[~(level > 0.1 * history.level)] = np.nan
        ambient = np.maximum(deviation(before) / level, _LEAST_DEVIATION)
        return cls(onset, level, voltage[:, onset - first :] / level[:, None] - 1, ambient)

    @property
    def worst(self) -> np.ndarray:
        """The change at the PMU that moves most."""
        return self.change[peak(self.change).argmax()]

    def recovery(self) -> int | None:
        """The frames until the worst PMU is back within a third of its extreme, if it ever is."""
        worst = self.worst
        extreme = int(np.nan_to_num(np.abs(worst)).argmax())
        back = np.flatnonzero(worst[extreme:] / worst[extreme] < 1 / 3)
        return extreme + int(back[0]) if back.size else None

    def finding(self, history: History, abrupt: bool) -> Finding:
        clock, worst, peaks = history.clock, self.worst, peak(self.change)
        extreme = float(worst[np.nan_to_num(np.abs(worst)).argmax()])
        size = {"dip_percent" if extreme < 0 else "rise_percent": 100 * abs(extreme)}
        settled = clock.frames(_SETTLED_S)
        if len(worst) >= settled:
            size["step_percent"] = 100 * float(median(worst[:settled][-clock.frames(0.5) :]))
        if (frames := self.recovery()) is None:
            subtype = "step" if abrupt else "drift"
            frames = max(int((worst / extreme >= 0.85).argmax()), 1)
        else:
            subtype = ("fault" if extreme < 0 else "swell") if abrupt else "swing"
        start_s, sees = self.onset / clock.rate_hz, peaks > STANDS_OUT * self.ambient
        seen_by = witnesses(history, start_s, peaks, sees | (peaks > 0.5 * peaks.max()))
        end_s = start_s + frames / clock.rate_hz
        return Finding("voltage", start_s, end_s, size=size, subtype=subtype, **seen_by)


def first_moved(history: History, pmu: int, frame: int, level: float, earliest: int = 0) -> int:
    """The frame, up to a second before this one, from which the voltage had left its level."""
    first = max(frame - history.clock.second, earliest, 1)
    moved = history.voltage[min(first, frame) : frame + 1][pmu] / level - 1
    still = np.flatnonzero(~(moved / moved[-1] > 0.15))
    return frame + 1 - len(moved) + (int(still[-1]) + 1 if still.size else 0)


def swings_began(history: History, pmu: int, frame: int, earliest: int) -> int:
    """An earlier frame, if the voltage was calm a few seconds ago and has been swinging since."""
    clock = history.clock
    first = max(frame - clock.frames(_SWINGS_S), earliest, 0)
    voltage = history.voltage[first : frame + 1][pmu]
    moved = np.abs(voltage / median(voltage[: clock.frames(0.5)]) - 1)
    left = int((moved > max(0.1 * np.fmax.reduce(moved), _LEAST_SWING)).argmax())
    return first + left if left > clock.frames(0.5) else frame
