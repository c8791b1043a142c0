"""Watches the angles for a loss of synchronism. No model takes part."""

import numpy as np

from phasorguard.core.traces import median
from phasorguard.stability.swing import SLIP_DEG, followed, wrapped
from phasorguard.verdicts.phasor_frames import PhasorFrames

_MEMORY_S = 10
"""Movement fades over this time, so that a drifting clock never adds up to a turn."""
_EVIDENCE_S = 0.7
_ROUGHEST_DEG = 25
"""A machine's speed changes little from frame to frame. Angles that jump about are bad data."""
_LEAST_VOLTAGE_SWING = 0.03


class SlipWatch:
    def __init__(self, pmus: int) -> None:
        self._angle_deg, self._level = np.full((2, pmus), np.nan)
        self._moved_deg = np.zeros(pmus)
        self._done = -1

    def advance(self, frames: PhasorFrames) -> int | None:
        """Follow the frames that are new. Returns the first that shows a slip."""
        rows, self._done = frames.rows(self._done + 1, frames.last), frames.last
        magnitude, angle = frames.magnitude[rows], frames.angle_deg[rows]
        if not len(angle):
            return None
        level = median(magnitude, axis=0)
        # A dead bus keeps the level that it had, and so stays left out.
        self._level += 0.2 * np.where(level > 0.5 * self._level, level - self._level, 0)
        self._level = np.where(np.isnan(self._level), level, self._level)
        earliest = np.take_along_axis(angle, np.isfinite(angle).argmax(axis=0)[None], axis=0)[0]
        start = np.where(np.isnan(self._angle_deg), earliest, self._angle_deg)
        swing = followed(
            np.vstack([np.ones_like(start), magnitude / self._level])[None],
            np.vstack([start, angle])[None],
            frames.rate_hz,
        )
        moved = self._moved_deg + np.nan_to_num(swing.moved_deg[0, 1:])
        self._angle_deg = wrapped(start + swing.centre_deg[0, -1] + moved[-1] - self._moved_deg)
        self._moved_deg = moved[-1] * np.exp(-len(angle) / frames.rate_hz / _MEMORY_S)
        for row in np.flatnonzero(np.ptp(moved, axis=1) > SLIP_DEG).tolist():
            frame = frames.first + rows.start + row
            if _is_slip(moved[row], frames, frame):
                self._moved_deg = np.zeros_like(start)
                return frame
        return None


def _is_slip(moved_deg: np.ndarray, frames: PhasorFrames, frame: int) -> bool:
    """Whether sound PMUs have parted, with a second PMU or a swinging voltage as witness."""
    rows = frames.rows(frame - round(_EVIDENCE_S * frames.rate_hz), frame)
    turns = wrapped(np.diff(frames.angle_deg[rows], axis=0))
    sound = median(np.abs(wrapped(np.diff(turns, axis=0))), axis=0) < _ROUGHEST_DEG
    if not sound.any() or np.ptp(moved := moved_deg[sound]) <= SLIP_DEG:
        return False
    ahead = moved > (moved.min() + moved.max()) / 2
    magnitude = frames.magnitude[rows][:, sound]
    swings = np.fmin.reduce(magnitude) < (1 - _LEAST_VOLTAGE_SWING) * np.fmax.reduce(magnitude)
    return bool(min(ahead.sum(), (~ahead).sum()) > 1 or swings.any())
