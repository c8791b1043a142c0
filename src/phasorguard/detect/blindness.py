"""The stretches of a recording about which nothing can be said."""

from collections.abc import Iterator

import numpy as np

from phasorguard.core.windows import WINDOW_S, F, V
from phasorguard.detect.scan import Scan
from phasorguard.prepare.stretches import Stretch


class Blindness:
    """Whole seconds without a usable sample, or outside every window that could be judged."""

    def __init__(self) -> None:
        self.judged_until_s, self._last_window_s = -1, -np.inf
        self._gaps: list[tuple[float, float]] = []

    def add(self, part: Stretch, frames: int, windows: Scan) -> None:
        seen = np.isfinite(part.traces[:, V : F + 1, :frames]).any(axis=(0, 1))
        seconds = np.unique(part.time_s[:frames][seen].astype(np.int64))
        starts_s = np.append(self._last_window_s, windows.start_s)
        covering_s = starts_s[np.searchsorted(starts_s, seconds + 0.99) - 1]
        edges = np.append(self.judged_until_s, seconds[seconds < covering_s + WINDOW_S])
        self._gaps += [(edges[k] + 1.0, edges[k + 1]) for k in np.flatnonzero(np.diff(edges) > 1)]
        self.judged_until_s, self._last_window_s = int(edges[-1]), starts_s[-1]

    def stretches(self, duration_s: float) -> Iterator[tuple[float, float]]:
        for start_s, end_s in (*self._gaps, (self.judged_until_s + 1, int(duration_s))):
            if end_s > start_s:
                yield float(start_s), float(end_s)
