"""What a report draws, gathered while a recording of any length goes by."""

import heapq
from collections import Counter, defaultdict
from copy import copy

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.recording import Recording
from phasorguard.core.traces import median
from phasorguard.core.windows import CHANNELS, KINDS, WINDOW_S, V
from phasorguard.detect.history import History
from phasorguard.detect.importance import importance
from phasorguard.detect.panels import Chart, chart_of
from phasorguard.detect.segments import Segment
from phasorguard.detect.window_verdicts import WindowVerdicts
from phasorguard.prepare.stretches import Stretch

MOST_BINS, LONGEST_DETAIL_S = 3000, 90
MOST_CHARTS = 2000
_VALUES_IN_FULL = 400_000
"""For each kind. That is some 100 faults, or six frequency events, at 30 frames/s."""
_FULL_POINTS = 3300
_BEFORE_S = {"voltage": 1.5, "frequency": 16}
_SETTLED_S = 54
"""A frequency's settled value is measured up to 52 s after the onset."""
_Key = tuple[str, float, tuple[str, ...]]
_Ranked = tuple[tuple[int, float], _Key]


def waveform(history: History, finding: Finding) -> Stretch:
    """The cleaned traces around a finding, at the recording's rate."""
    clock = history.clock
    before_s = max(_BEFORE_S.get(finding.kind, 5), 5 / clock.rate_hz)
    end_s = finding.end_s + 2 * before_s
    if finding.kind == "frequency":
        end_s = max(end_s, finding.start_s + _SETTLED_S)
    end_s = min(end_s, finding.start_s + LONGEST_DETAIL_S)
    first, stop = (
        round(at * clock.rate_hz) - history.origin for at in (finding.start_s - before_s, end_s)
    )
    first, stop = max(first, 0), min(stop, history.end)
    traces = history.traces[first:stop].copy()
    if finding.subtype == "interruption":
        zeros = history.zero_frames[first // clock.second : -(-stop // clock.second)] > 0
        zeros = zeros.repeat(clock.second, axis=1)[:, first % clock.second :][:, : traces.shape[-1]]
        traces[:, V][zeros & np.isnan(traces[:, V])] = 0
    return Stretch(
        traces, (history.origin + np.arange(first, max(stop, first))) / clock.rate_hz, {}
    )


def level_before(part: Stretch, onset_s: float) -> np.ndarray:
    """(PMUs, 4). A trace that has nothing before the onset gets its median."""
    count = int(np.searchsorted(part.time_s, onset_s - 0.1))
    level = median(part.traces[..., : count : max(count // 16, 1)])
    if (late := np.isnan(level)).any():
        level[late] = median(part.traces[late][:, :: max(len(part.time_s) // 64, 1)])
    return level


def finding_chart(source: Recording, part: Stretch, finding: Finding) -> Chart:
    """The finding's waveform, as changes from the level before its onset."""
    start_s = float(part.time_s[0]) if len(part.time_s) else finding.start_s
    level = level_before(part, finding.start_s)
    chart = chart_of(source, part.traces, level, start_s, 1 / source.rate_hz, finding.pmus)
    if finding.kind == "oscillation" and finding.frequency_hz:
        period_s = 1 / finding.frequency_hz
        chart = chart.fitted_to_oscillation(finding.start_s, finding.end_s, period_s)
    return chart.thinned(_FULL_POINTS) if chart.points > _FULL_POINTS else chart


class Extremes:
    """The lowest and highest value in each bin, so that no dip is lost. Bins widen as time goes
    on."""

    def __init__(self, rate_hz: float, *shape: int) -> None:
        self.rate_hz, self.width, self.used = rate_hz, 1, 0
        self.low, self.high = np.full((2, *shape, MOST_BINS), np.nan, np.float32)

    def add(self, frames: np.ndarray, values: np.ndarray) -> None:
        while frames[-1] >= self.width * MOST_BINS:
            self.width, self.used = 2 * self.width, -(-self.used // 2)
            for kept, pick in ((self.low, np.fmin), (self.high, np.fmax)):
                kept[..., : MOST_BINS // 2] = pick(kept[..., ::2], kept[..., 1::2])
                kept[..., MOST_BINS // 2 :] = np.nan
        bins, starts = np.unique(frames // self.width, return_index=True)
        for kept, pick in ((self.low, np.fmin), (self.high, np.fmax)):
            kept[..., bins] = pick(kept[..., bins], pick.reduceat(values, starts, axis=-1))
        self.used = bins[-1] + 1

    def lines(self) -> tuple[float, np.ndarray]:
        """The seconds between points, and values that go to and fro between the two."""
        if self.width == 1:
            return 1 / self.rate_hz, self.high[..., : self.used]
        both = np.stack([self.low, self.high], axis=-1)[..., : self.used, :]
        return self.width / self.rate_hz / 2, both.reshape(*both.shape[:-2], -1)


class Overview:
    def __init__(self, outline: Recording) -> None:
        self._outline = outline
        self.traces = Extremes(outline.rate_hz, len(outline.pmus), len(CHANNELS))
        self.chances = Extremes(1, len(KINDS))
        """Of each kind, in the windows that the classifier saw away from any proposal."""
        self._charts: dict[_Key, Chart] = {}
        self._seen: set[_Key] = set()
        self._in_full: dict[str, list[_Ranked]] = defaultdict(list)
        self._in_brief: list[_Ranked] = []
        self._values = Counter[str]()

    def add(self, segment: Segment, windows: WindowVerdicts) -> None:
        frames = segment.origin + np.arange(segment.frames.start, segment.frames.stop)
        self.traces.add(frames, segment.arrays["traces"])
        if len(windows):
            ends_s = np.rint((segment.origin + windows.stop) / self.traces.rate_hz).astype(np.int64)
            covered = (ends_s[:, None] - np.arange(WINDOW_S, 0, -1)).clip(0)
            seconds, places = np.unique(covered, return_index=True)
            logits = windows.logits[places // WINDOW_S, : len(KINDS)].T
            self.chances.add(seconds, 0.5 + 0.5 * np.tanh(logits / 2))

    def details(self) -> "Overview":
        """With the findings' charts alone, which take far less memory."""
        only = copy(self)
        only.traces = only.chances = Extremes(1, 0)
        return only

    def keep(self, history: History, finding: Finding) -> None:
        """The most important findings of each kind keep every frame. The others are thinned."""
        key = finding.kind, finding.start_s, finding.pmus[:1]
        if key in self._seen or finding.kind == "tampering":
            return
        self._seen.add(key)
        if not (chart := finding_chart(self._outline, waveform(history, finding), finding)).panels:
            return
        self._charts[key] = chart
        heapq.heappush(self._in_full[finding.kind], (importance(finding), key))
        self._values[finding.kind] += chart.values
        while self._values[finding.kind] > _VALUES_IN_FULL:
            _, key = least = heapq.heappop(self._in_full[finding.kind])
            self._values[finding.kind] -= self._charts[key].values
            self._charts[key] = self._charts[key].brief()
            heapq.heappush(self._in_brief, least)
        if len(self._charts) > MOST_CHARTS and self._in_brief:
            del self._charts[heapq.heappop(self._in_brief)[1]]

    def chart_of(self, finding: Finding) -> Chart | None:
        if chart := self._charts.get((finding.kind, finding.start_s, finding.pmus[:1])):
            return chart
        # A long finding is drawn while it runs, and its onset may be refined after that.
        return next(
            (
                chart
                for (kind, *_), chart in self._charts.items()
                if kind == finding.kind and chart.start_s <= finding.start_s < chart.end_s
            ),
            None,
        )
