"""The frames that PMUs would report of simulated faults."""

import numpy as np

from phasorguard.simulate.pmu import smoothed
from phasorguard.stability.clearing import LEAST_DIP, Timing, fault_timing

TICK_HZ = 120
_FILTER_TAPS = {1: 0.3, 3: 0.35, 7: 0.25, 11: 0.1}
"""From none, through the two cycles of a protection-class PMU, to 100 ms."""
_TICKS_PER_FRAME = (4, 4, 4, 2, 5)


def reported(voltage: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
    """Relative magnitudes, angles in degrees and the frame rate, from (cases, ticks, PMUs) phasors
    through one kind of PMU, drawn at random."""
    taps = rng.choice(list(_FILTER_TAPS), p=list(_FILTER_TAPS.values()))
    ticks_per_frame = int(rng.choice(_TICKS_PER_FRAME))
    frames = smoothed(voltage, taps, axis=1)[:, ::ticks_per_frame]
    noise = rng.standard_normal((*frames.shape, 2), np.float32).view(np.complex64)[..., 0]
    frames = frames + noise * np.float32(10 ** rng.uniform(-5.5, -3))
    magnitude = np.abs(frames)
    return magnitude / magnitude[:, :1], np.angle(frames, deg=True), TICK_HZ / ticks_per_frame


def timed(relative: np.ndarray, rate_hz: float) -> Timing:
    """The timing of each case's one fault. One that no PMU sees is never cleared."""
    dipped = relative.min(axis=2) < 1 - LEAST_DIP
    timing = fault_timing(relative, dipped.argmax(axis=1), rate_hz)
    return timing._replace(cleared=timing.cleared & dipped.any(axis=1))
