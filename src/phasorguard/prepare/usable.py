"""Which windows hold enough data to be judged."""

import numpy as np

from phasorguard.core.windows import WINDOW_FRAMES, F, V

LEAST_SHARE = 0.5
"""Of a window's frames, in at least one voltage or frequency trace."""


def usable_windows(traces: np.ndarray, first_frames: np.ndarray) -> np.ndarray:
    """For traces (PMUs, 4, frames), whether the window at each first frame is usable."""
    seen = np.cumsum(np.isfinite(traces[:, [V, F]]), axis=-1, dtype=np.int32)
    seen = np.pad(seen, [(0, 0), (0, 0), (1, 0)])
    frames = seen[..., first_frames + WINDOW_FRAMES] - seen[..., first_frames]
    return frames.max(axis=(0, 1)) >= LEAST_SHARE * WINDOW_FRAMES
