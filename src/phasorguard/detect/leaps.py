"""How sharply traces step: the statistic that small faults, switching and trips all leave."""

import numpy as np

from phasorguard.core.traces import median
from phasorguard.detect.clock import Clock
from phasorguard.detect.history import History

STEP_WINDOW_S = 0.13
_AMBIENT_S = 15


def step_sizes(traces: np.ndarray, clock: Clock) -> np.ndarray:
    """At each frame, the distance between the mean of a short window from it on, and of one
    before it."""
    width, frames = clock.frames(STEP_WINDOW_S), traces.shape[-1]
    sizes = np.full(traces.shape, np.nan, np.float32)
    if frames >= 2 * width:
        change, count = traces[..., width:] - traces[..., :-width], frames - 2 * width + 1
        total = sum(change[..., k : k + count] for k in range(width))
        sizes[..., width : width + count] = np.abs(total) / width
    return sizes


def common_leap(history: History, channels: list[int], onset_s: float, reach_s: float) -> float:
    """How far the sharpest step that many traces share near the onset exceeds any in the seconds
    before. Each trace counts in its own typical steps."""
    clock = history.clock
    onset, reach = clock.frames(onset_s), clock.frames(reach_s, 2)
    first = max(onset - clock.frames(_AMBIENT_S), 0)
    traces = history.live(history.traces, first, onset + 2 * reach)[:, channels]
    sizes = step_sizes(traces.reshape(-1, traces.shape[-1]), clock)
    before = max(onset - first - reach, 0)
    usual = median(sizes[:, :before])
    if not (known := usual > 0).any():
        return np.nan
    # The logarithm keeps one trace's bad sample from outweighing the rest.
    shared = np.expm1(np.log1p(np.nan_to_num(sizes[known] / usual[known, None]) ** 2).mean(axis=0))
    return float(np.sqrt(shared[before:].max() / shared[:before].max()))
