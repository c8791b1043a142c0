"""What a report draws, gathered while a recording of any length goes by."""

import heapq

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.windows import CHANNELS, KINDS, WINDOW_S, V
from phasorguard.detect.history import History
from phasorguard.detect.segments import Segment
from phasorguard.detect.window_verdicts import WindowVerdicts
from phasorguard.prepare.stretches import Stretch

MOST_BINS, MOST_DETAILS, LONGEST_DETAIL_S = 3000, 20, 90


def waveform(history: History, finding: Finding) -> Stretch:
    """The cleaned traces around a finding, at the recording's rate."""
    clock = history.clock
    before_s = max(1.5 if finding.kind == "voltage" else 5, 5 / clock.rate_hz)
    end_s = min(finding.end_s + 2 * before_s, finding.start_s + LONGEST_DETAIL_S)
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

    def lines(self) -> tuple[np.ndarray, np.ndarray]:
        """Times, and values that go to and fro between the two."""
        both = np.stack([self.low, self.high], axis=-1)[..., : self.used, :]
        time_s = np.repeat(np.arange(self.used) * self.width / self.rate_hz, 2)
        return time_s, both.reshape(*both.shape[:-2], -1)


class Overview:
    def __init__(self, pmus: int, rate_hz: float) -> None:
        self.traces = Extremes(rate_hz, pmus, len(CHANNELS))
        self.chances = Extremes(1, len(KINDS))
        """Of each kind, in the windows that the classifier saw away from any proposal."""
        self.waveforms: dict[tuple[str, float], Stretch] = {}
        """Of the most severe findings, by kind and onset."""
        self._ranking: list[tuple[int, float, float, str]] = []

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
        """With the waveforms alone, which take far less memory."""
        only = Overview(0, self.traces.rate_hz)
        only.waveforms, only.chances = self.waveforms, only.traces
        return only

    def keep(self, history: History, finding: Finding) -> None:
        key = finding.kind, finding.start_s
        rank = finding.rank, finding.confidence, -finding.start_s, finding.kind
        full = len(self._ranking) == MOST_DETAILS
        if (
            key in self.waveforms
            or finding.kind == "tampering"
            or (full and rank < self._ranking[0])
        ):
            return
        self.waveforms[key] = waveform(history, finding)
        heapq.heappush(self._ranking, rank)
        if full:
            *_, earlier_s, kind = heapq.heappop(self._ranking)
            del self.waveforms[kind, -earlier_s]
