"""Which windows hold enough data to be judged."""

import numpy as np

from phasorguard.core.windows import WINDOW_FRAMES, F, V

LEAST_SHARE = 0.5
"""Of a window's frames, in at least one voltage or frequency trace."""


def usable(windows: np.ndarray) -> np.ndarray:
    """For windows (..., PMUs, 4, 360)."""
    frames = np.isfinite(windows[..., V : F + 1, :]).sum(axis=-1)
    return frames.max(axis=(-2, -1)) >= LEAST_SHARE * WINDOW_FRAMES
