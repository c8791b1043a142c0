"""Finds the instants of switching, at which a grid's linear response begins anew."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.core.windows import V
from phasorguard.explain.excerpt import Excerpt

_CONTRAST, _LEAST_SHARE, _LEAST_LEAP = 30, 0.02, 0.002


def abruptness(data: Excerpt) -> np.ndarray:
    """For each change from frame to frame, how far it stands out of those beside it."""
    changes = data.changes()
    bends = np.nan_to_num(np.diff(changes, 2), copy=False)
    energy = np.einsum("pqt,pqt->qt", bends, bends).astype(float)
    return np.pad((energy / np.maximum(energy.sum(axis=1), 1e-300)[:, None]).sum(axis=0), 1)


def is_switched(data: Excerpt, start_s: float, end_s: float) -> bool:
    """Whether some voltage leaps in this time, as it does for a fault or a trip and no forcing."""
    leaps = np.nan_to_num(np.abs(np.diff(np.log(data.traces[:, V])))).max(axis=0)
    within = leaps[data.frame(start_s) : data.frame(end_s)].max(initial=0)
    return bool(within > _LEAST_LEAP and within > 5 * np.quantile(leaps, 0.9))


def jump_times(data: Excerpt) -> tuple[np.ndarray, np.ndarray]:
    """Their times, and their sizes relative to the largest."""
    if data.frames < 8:
        return np.zeros(0), np.zeros(0)
    size, reach = abruptness(data), max(round(data.rate_hz), 5)
    found = np.flatnonzero(size > _LEAST_SHARE * size.max())
    around = sliding_window_view(np.pad(size, reach, "reflect"), 2 * reach + 1)[found]
    found = found[size[found] > _CONTRAST * np.median(around, axis=1)]
    return data.start_s + (found + 0.5) / data.rate_hz, size[found] / max(size.max(), 1e-300)
