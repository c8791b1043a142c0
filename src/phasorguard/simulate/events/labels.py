"""How large an event is, and whether a window holds it. docs/event-data.md states these rules."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from phasorguard.core.windows import WINDOW_S, F, V
from phasorguard.simulate.events.causes import Cause

SMALLEST_SIZE = 2.0
VISIBLE_SIZE = 1.5
"""In ambient standard deviations: an event that stays under this in a window is not in it."""
WITNESS_SIZE = 3.0
"""A PMU sees an event that moves it by this much, just above the peaks of ambient data."""
FREQUENCY_RANGE_HZ = (0.015, 1.0)
ONGOING_FREQUENCY_HZ = 0.03
BASELINE_S = 0.1
"""A step or dip needs this much of the window before it."""
FEWEST_CYCLES, LONG_ENOUGH_S = 2, 8.0


@dataclass(frozen=True, eq=False)
class Effect:
    """What one cause does to the PMUs when it acts alone on a still grid."""

    cause: Cause
    time_s: np.ndarray
    change: np.ndarray
    """(traces, frames), in ambient standard deviations."""
    ambient_hz: float
    """That deviation, for frequency."""
    everywhere: np.ndarray
    """(PMUs, 4, frames), in the channels' units; 0 in those that do not count for this kind."""
    ambient: np.ndarray

    @classmethod
    def of(
        cls, cause: Cause, time_s: np.ndarray, traces: np.ndarray, ambient: np.ndarray
    ) -> "Effect":
        """From noise-free traces (PMUs, 4, frames) and their ambient deviations (PMUs, 4)."""
        change = np.nan_to_num(traces - traces[..., 1:2])
        exists = np.isfinite(ambient)
        ambient_hz = float(np.median(ambient[exists[:, F], F])) if exists[:, F].any() else np.inf
        if cause.kind == "frequency":
            # The grid's frequency: what most PMUs see, without the first instant's angle jump.
            common = np.median(change[exists[:, F], F], axis=0)
            second = round(1 / (time_s[1] - time_s[0]))
            own = uniform_filter1d(change, second) * (np.arange(4) == F)[:, None]
            common = uniform_filter1d(common, second)[None] / ambient_hz
            return cls(cause, time_s, common, ambient_hz, own, ambient)
        channels = (
            [V]
            if cause.kind == "voltage" and exists[:, V].any()
            else np.flatnonzero(exists.any(axis=0))
        )
        # In each channel, the PMU that the event moves most: the one whose size a finding reports.
        worst = np.where(exists, np.ptp(change, axis=-1), -1).argmax(axis=0)[channels]
        own = change * np.isin(np.arange(4), channels)[:, None]
        largest = change[worst, channels] / ambient[worst, channels, None]
        return cls(cause, time_s, largest, ambient_hz, own, ambient)

    @property
    def lasting_hz(self) -> float:
        """Of a frequency effect: the deviation 10 s after the onset, or 0 if half has gone by
        then."""
        later = abs(self.change[0, np.searchsorted(self.time_s[:-1], self.cause.onset_s + 10)])
        return float(later * self.ambient_hz) if later > 0.5 * self.size() else 0.0

    def size(self, start_s: float = -np.inf, end_s: float = np.inf) -> float:
        return float(self._peaks(self.change, start_s, end_s).max())

    def reach(self, start_s: float) -> tuple[int, float, float]:
        """In the window that starts here: the PMUs that see it, and its peak in pu and in Hz."""
        peaks = self._peaks(self.everywhere, start_s, start_s + WINDOW_S)
        seen = (peaks >= WITNESS_SIZE * self.ambient).any(axis=1)
        return int(seen.sum()), peaks[:, V].max(), peaks[:, F].max()

    def _peaks(self, change: np.ndarray, start_s: float, end_s: float) -> np.ndarray:
        """Between two times: a step's height, or half of an oscillation's swing."""
        cause = self.cause
        if cause.kind == "voltage":
            end_s = min(end_s, cause.onset_s + 1)
        change = change[..., slice(*np.searchsorted(self.time_s, [start_s, end_s]))]
        if not change.size:
            return np.zeros(change.shape[:-1])
        return np.ptp(change, axis=-1) / (2 if cause.kind == "oscillation" else 1)

    def is_in(self, start_s: float) -> bool:
        """Whether the window that starts here holds the event."""
        cause, end_s = self.cause, start_s + WINDOW_S
        size, fresh = self.size(start_s, end_s), start_s + BASELINE_S <= cause.onset_s < end_s
        if size < VISIBLE_SIZE:
            return False
        if cause.kind == "voltage":
            return fresh
        if cause.kind == "frequency":
            least_hz = FREQUENCY_RANGE_HZ[0] / 2 if fresh else ONGOING_FREQUENCY_HZ
            return cause.onset_s < end_s and size * self.ambient_hz >= least_hz
        running_s = min(end_s, cause.end_s) - max(start_s, cause.onset_s)
        return running_s >= min(FEWEST_CYCLES / cause.frequency_hz, LONG_ENOUGH_S)
