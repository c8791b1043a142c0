"""Finds the instants of switching, at which a grid's linear response begins anew."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.explain.excerpt import Excerpt

_CONTRAST, _LEAST_SHARE = 30, 0.02


def abruptness(data: Excerpt) -> np.ndarray:
    """For each change from frame to frame, how far it stands out of those beside it."""
    changes = data.changes()
    bends = np.nan_to_num(np.diff(changes, 2), copy=False)
    energy = np.einsum("pqt,pqt->qt", bends, bends).astype(float)
    return np.pad((energy / np.maximum(energy.sum(axis=1), 1e-300)[:, None]).sum(axis=0), 1)


def jump_times(data: Excerpt) -> tuple[np.ndarray, np.ndarray]:
    """Their times, and their sizes relative to the largest."""
    if data.frames < 8:
        return np.zeros(0), np.zeros(0)
    size, reach = abruptness(data), max(round(data.rate_hz), 5)
    found = np.flatnonzero(size > _LEAST_SHARE * size.max())
    around = sliding_window_view(np.pad(size, reach, "reflect"), 2 * reach + 1)[found]
    found = found[size[found] > _CONTRAST * np.median(around, axis=1)]
    return data.start_s + (found + 0.5) / data.rate_hz, size[found] / max(size.max(), 1e-300)
