"""Which recordings and windows hold enough data to be judged."""

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import Recording
from phasorguard.core.windows import WINDOW_FRAMES, WINDOW_S, F, V
from phasorguard.prepare.stretches import frame_count

LEAST_SHARE = 0.5
"""Of a window's frames, in at least one voltage or frequency trace."""
RATE_RANGE_HZ = (5, 1000)


def usable(windows: np.ndarray) -> np.ndarray:
    """For windows (..., PMUs, 4, 360)."""
    frames = np.isfinite(windows[..., V : F + 1, :]).sum(axis=-1)
    return frames.max(axis=(-2, -1)) >= LEAST_SHARE * WINDOW_FRAMES


def check_rate(recording: Recording, range_hz: tuple[float, float] = RATE_RANGE_HZ) -> None:
    slowest, fastest = range_hz
    if not slowest <= recording.rate_hz <= fastest:
        raise InputError(
            f"{recording.source} has {recording.rate_hz:.4g} frames/s and analysis needs "
            f"{slowest:.1g} to {fastest}: export it at the PMUs' own rate or, if its times are "
            "milliseconds, name that column time_ms"
        )


def check_analysable(recording: Recording) -> None:
    check_rate(recording)
    if frame_count(recording) < WINDOW_FRAMES:
        raise InputError(
            f"{recording.source} is too short: it lasts {recording.duration_s:.1f} s and analysis "
            f"needs {WINDOW_S} s. Export a longer stretch around the event"
        )
