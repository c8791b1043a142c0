"""The last few minutes of one run of data, which every stage of the detector reads."""

from copy import copy, deepcopy
from typing import Any

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.windows import CHANNELS
from phasorguard.detect.clock import STEP_SECONDS, Clock
from phasorguard.prepare.channels import power_unit
from phasorguard.prepare.voltage_changes import VoltageChanges

TRACE_SECONDS, RAW_SECONDS, SUMMARY_SECONDS = 240, 50, 660
_SPARE_SECONDS = 3 * STEP_SECONDS
"""A look at the newest frames runs this far ahead, and must push out nothing that is needed."""


class Rolling:
    """The newest samples of an array whose last axis is time. Any other sample reads as absent."""

    def __init__(
        self, shape: tuple[int, ...], per_second: int, seconds: int, absent: Any, first: int = 0
    ) -> None:
        self.per_second, self.absent, self.end = per_second, absent, first
        self._kept, self._first = seconds * per_second, first
        self._spare = _SPARE_SECONDS * per_second
        kind = bool if absent is False else np.float32
        self._values = np.empty((*shape, self._kept + 3 * self._spare), kind)

    def put(self, first: int, values: np.ndarray) -> None:
        """Anything from `first` on is replaced."""
        stop = first + values.shape[-1]
        if stop - self._first > self._values.shape[-1]:
            kept = self._kept + self._spare
            self._values[..., :kept] = self._values[..., first - self._first - kept :][..., :kept]
            self._first = first - kept
        self._values[..., first - self._first : stop - self._first] = values
        self.end = stop

    def __getitem__(self, times: slice) -> np.ndarray:
        """A view where possible. Negative times lie before the run."""
        first, stop = int(times.start), int(max(times.stop, times.start))
        low, high = max(first, self.end - self._kept, self._first), min(stop, self.end)
        if (low, high) == (first, stop):
            return self._values[..., first - self._first : stop - self._first]
        part = np.full((*self._values.shape[:-1], stop - first), self.absent, self._values.dtype)
        if high > low:
            part[..., low - first : high - first] = self[low:high]
        return part


class History:
    """Frames and seconds count from the run's first. Every array has a row for each PMU."""

    def __init__(self, recording: Recording, origin: int = 0) -> None:
        self.origin = origin
        """The run's first frame, counted from the recording's."""
        self.pmus, self.nominal_hz = recording.pmus, recording.nominal_hz
        self.clock = clock = Clock(recording.rate_hz)
        self.power_units = np.array([power_unit(recording, pmu) for pmu in self.pmus])
        self.units = recording.units
        rows, channels = (len(self.pmus),), (len(self.pmus), len(CHANNELS))

        def each_second(absent: Any = np.nan) -> Rolling:
            return Rolling(rows, 1, SUMMARY_SECONDS, absent)

        self.traces = Rolling(channels, clock.second, TRACE_SECONDS, np.nan)
        """P, Q, V and F without bad samples, at the recording's rate."""
        self.angle = Rolling(rows, clock.second, TRACE_SECONDS, np.nan)
        """Of the voltage, in degrees."""
        self.coarse = Rolling(channels, clock.second // clock.coarse, TRACE_SECONDS, np.nan)
        self.voltage = Rolling(rows, clock.second, RAW_SECONDS, np.nan)
        """As measured, without zeros and rejected glitches."""
        self.current = Rolling(rows, clock.second, RAW_SECONDS, np.nan)
        self.second_voltage, self.second_frequency = each_second(), each_second()
        """The median of each second."""
        self.angle_frequency = each_second()
        self.roughness = each_second(0)
        """The frequency's mean change from frame to frame, which a burst of bad data raises."""
        self.zero_frames, self.voltage_step = each_second(0), each_second()
        self.usable, self.unsynchronised = each_second(False), each_second(False)
        """A second is usable if half of it has a voltage or a frequency."""
        self.reporting = each_second(False)
        """It is usable, or it has a current, which is all that some terminals give."""
        self.changes = VoltageChanges.none()
        """The rapid voltage changes of the newest step."""
        self.newest = range(0)
        """The seconds of the newest step."""
        self.last_step = self.provisional = False
        """No more data follows; or it does, and this is only a look at the frames so far."""
        # What the stages tell each other.
        self.level = np.full(rows, np.nan)
        """Each PMU's voltage of the last minutes."""
        self.dead, self.islanded = each_second(False), each_second(False)
        self.onsets_s: list[float] = []
        """Of the latest voltage and frequency events, whose ringdowns are no oscillations."""
        self.faults_s: list[tuple[float, float]] = []
        """The start and end of the latest brief faults, whose own frames are no swings."""
        self.sudden_change_waits = False
        """Whether the voltage has leapt so lately that its onset is not noted yet."""
        self.doubted_s = np.inf
        """The earliest onset, in this step, of an event that too few of several devices see."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "History":
        """The measurements are shared. The next step overwrites whatever a copy adds to them."""
        twin = copy(self)
        for name in ("level", "dead", "islanded", "onsets_s"):
            setattr(twin, name, deepcopy(getattr(self, name)))
        return twin

    @property
    def end(self) -> int:
        return self.traces.end

    @property
    def end_s(self) -> float:
        return self.end / self.clock.rate_hz

    def live(self, series: Rolling, first: int, stop: int) -> np.ndarray:
        """`traces` or `coarse`, with nothing from a dead bus or from the second beside one."""
        values, each = series[first:stop], series.per_second
        dead = self.dead[first // each - 1 : (stop - 1) // each + 2]
        if not dead.any():
            return values
        near = (dead[:, :-2] | dead[:, 1:-1] | dead[:, 2:]).repeat(each, axis=1)
        return np.where(near[:, None, first % each :][..., : stop - first], np.nan, values)

    def due(self, lag: int, done: int) -> range:
        """The seconds from `done` on that `lag` seconds of data follow, or all at the last step."""
        return range(done, max(self.newest.stop - lag * (not self.last_step), done))

    def note_fault(self, start_s: float, end_s: float) -> None:
        self.faults_s = [*self.faults_s[-200:], (start_s, end_s)]

    def note_onset(self, onset_s: float) -> None:
        self.onsets_s = [*self.onsets_s[-200:], onset_s]
