"""What a report draws, gathered while a recording of any length goes by."""

import heapq

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.windows import KINDS, RATE_HZ, WINDOW_S
from phasorguard.detect.history import History
from phasorguard.detect.scan import Scan
from phasorguard.prepare.stretches import Stretch

MOST_BINS, MOST_DETAILS, LONGEST_DETAIL_S = 3000, 20, 90


def waveform(history: History, finding: Finding) -> Stretch:
    before_s = 1.5 if finding.kind == "voltage" else 5
    end_s = min(finding.end_s + 2 * before_s, finding.start_s + LONGEST_DETAIL_S)
    return history.between(finding.start_s - before_s, end_s)


class Envelope:
    """The lowest and highest value in each bin, so that no dip is lost. Bins widen as time goes
    on."""

    def __init__(self, *shape: int) -> None:
        self.width, self.used = 1, 0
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
        time_s = np.repeat(np.arange(self.used) * self.width / RATE_HZ, 2)
        return time_s, both.reshape(*both.shape[:-2], -1)


class Overview:
    def __init__(self, pmus: int) -> None:
        self.traces, self.chances = Envelope(pmus, 4), Envelope(len(KINDS))
        self.waveforms: dict[tuple[str, float], Stretch] = {}
        """Of the most confident findings, by kind and onset."""
        self._ranking: list[tuple[float, float, str]] = []

    def add(self, first: int, traces: np.ndarray, windows: Scan) -> None:
        self.traces.add(first + np.arange(traces.shape[-1]), traces)
        if len(windows):
            # A window's verdict is drawn over the second at its middle.
            middles = np.rint((windows.start_s + WINDOW_S / 2) * RATE_HZ).astype(np.int64)
            frames, rows = np.unique(middles[:, None] + np.arange(RATE_HZ), return_index=True)
            logits = windows.present[rows // RATE_HZ, : len(KINDS)].T
            self.chances.add(frames, 0.5 + 0.5 * np.tanh(logits / 2))

    def keep(self, history: History, finding: Finding) -> None:
        if (finding.kind, finding.start_s) in self.waveforms or finding.kind == "tampering":
            return
        self.waveforms[finding.kind, finding.start_s] = waveform(history, finding)
        heapq.heappush(self._ranking, (finding.confidence, finding.start_s, finding.kind))
        if len(self._ranking) > MOST_DETAILS:
            _, start_s, kind = heapq.heappop(self._ranking)
            del self.waveforms[kind, start_s]
