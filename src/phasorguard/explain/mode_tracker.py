"""Follows a grid's ambient modes through time, and notices when one loses its damping."""

import numpy as np

from phasorguard.core.explanation import Mode, rounded
from phasorguard.explain.ambient_modes import RATE_HZ, STEP_S, WINDOW_S, ambient_modes
from phasorguard.explain.excerpt import Excerpt

FIRST_ESTIMATE_S = 300
LOW_DAMPING_PERCENT, SAFE_DAMPING_PERCENT = 3.0, 5.0
"""An alarm needs an estimate under the first, and its whole interval under the second."""
_LEAST_SHARE = 0.05


def block_frames(rate_hz: float) -> int:
    """The frames of one sample of ambient data. They divide a second."""
    second = max(round(rate_hz), 1)
    return max(k for k in range(1, max(second // RATE_HZ, 1) + 1) if second % k == 0)


class ModeTracker:
    def __init__(self) -> None:
        self.modes: tuple[Mode, ...] = ()
        """As of the latest estimate, strongest first."""
        self.poorly_damped: Mode | None = None
        self._swings: list[np.ndarray] = []
        self._end_s = self._due_s = -np.inf

    @np.errstate(invalid="ignore", divide="ignore")
    def add(self, data: Excerpt) -> None:
        """Take the next seconds, led by the frame before them. Each minute gives an estimate."""
        block = block_frames(data.rate_hz)
        rate_hz = data.rate_hz / block
        if abs(data.start_s - self._end_s) > 1.5 / rate_hz:
            self._swings, self._due_s = [], data.start_s + FIRST_ESTIMATE_S
        if data.frames <= block:
            return
        self._swings.append(data.swings(block))
        self._end_s = data.end_s
        if data.end_s < self._due_s:
            return
        swings = np.concatenate(self._swings, axis=-1)[..., -round(WINDOW_S * rate_hz) :]
        self._swings, self._due_s = [swings], self._due_s + STEP_S
        start_s = data.end_s - swings.shape[-1] / rate_hz
        self.modes = rounded(ambient_modes(data.pmus, swings, rate_hz, start_s).modes)
        low = [one for one in self.modes if self._is_low(one)]
        self.poorly_damped = min(low, key=lambda one: one.damping_percent, default=None)

    def _is_low(self, mode: Mode) -> bool:
        """A raised alarm lasts until the estimate itself is safe, so that it does not flicker."""
        assert mode.damping_interval_percent and mode.share is not None
        raised = self.poorly_damped
        if raised and abs(mode.frequency_hz / raised.frequency_hz - 1) < 0.1:
            return mode.damping_percent < SAFE_DAMPING_PERCENT
        return (
            mode.share >= _LEAST_SHARE
            and mode.damping_percent < LOW_DAMPING_PERCENT
            and mode.damping_interval_percent[1] < SAFE_DAMPING_PERCENT
        )

    @property
    def alarm(self) -> str | None:
        if not (mode := self.poorly_damped):
            return None
        where = "".join(f", strongest at {one.name}" for one in mode.shape[:1])
        return (
            f"The {mode.frequency_hz:.2f} Hz mode has {mode.damping_percent:.1f} % damping{where}"
        )
