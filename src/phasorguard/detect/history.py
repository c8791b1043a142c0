"""The prepared traces of the last few minutes, which findings are measured on."""

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.windows import CHANNELS, RATE_HZ
from phasorguard.prepare.channels import power_unit
from phasorguard.prepare.stretches import Stretch

_BLOCK_FRAMES = 15 * RATE_HZ


class History:
    """Frames count from the recording's first. Whatever was never put, or is forgotten, is NaN."""

    def __init__(self, recording: Recording) -> None:
        self.pmus, self.source_rate_hz = recording.pmus, recording.rate_hz
        self.power_units = np.array([power_unit(recording, pmu) for pmu in self.pmus])
        self.timestamp = recording.outline().timestamp
        self.end = 0
        self._blocks: dict[int, np.ndarray] = {}

    def put(self, first: int, traces: np.ndarray) -> None:
        for number, inside, outside in _overlaps(first, first + traces.shape[-1]):
            if number not in self._blocks:
                self._blocks[number] = self._blank(_BLOCK_FRAMES)
            self._blocks[number][..., inside] = traces[..., outside]
        self.end = max(self.end, first + traces.shape[-1])

    def forget_before(self, time_s: float) -> None:
        for number in [n for n in self._blocks if (n + 1) * _BLOCK_FRAMES < time_s * RATE_HZ]:
            del self._blocks[number]

    def frames(self, first: int, stop: int) -> np.ndarray:
        traces = self._blank(max(stop - first, 0))
        for number, inside, outside in _overlaps(first, stop):
            if number in self._blocks:
                traces[..., outside] = self._blocks[number][..., inside]
        return traces

    def between(self, start_s: float, end_s: float) -> Stretch:
        first, stop = max(round(start_s * RATE_HZ), 0), min(round(end_s * RATE_HZ), self.end)
        return Stretch(self.frames(first, stop), np.arange(first, stop) / RATE_HZ, {})

    def _blank(self, frames: int) -> np.ndarray:
        return np.full((len(self.pmus), len(CHANNELS), frames), np.nan, np.float32)


def _overlaps(first: int, stop: int) -> list[tuple[int, slice, slice]]:
    """Each block that these frames touch, their place in it, and its place among them."""
    found = []
    for number in range(first // _BLOCK_FRAMES, -(-stop // _BLOCK_FRAMES)):
        base = number * _BLOCK_FRAMES
        low, high = max(first, base), min(stop, base + _BLOCK_FRAMES)
        found.append((number, slice(low - base, high - base), slice(low - first, high - first)))
    return found
