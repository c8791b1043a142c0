"""When a gradual change began."""

import numpy as np

from phasorguard.core.traces import median

_MOST_POINTS = 150


def onset_of(values: np.ndarray) -> int:
    """The first changed sample of a series that is level, and then moves away until its end.

    A change across a gap is put in the middle of it.
    """
    known = np.flatnonzero(np.isfinite(values))
    if len(known) < 3:
        return int(known[0]) if known.size else 0
    values = values[known].astype(float)
    knee = _knee(values, drifts=False)
    # A straight line fits only the start of a curve, so the second fit stops at half its height.
    moved = values[knee:] - median(values[max(knee - 10, 0) : knee + 1])
    half = knee + int((moved * np.sign(moved[-1]) >= abs(moved[-1]) / 2).argmax())
    first = max(knee - max(2 * (half - knee), 15), 0)
    knee = first + _knee(values[first : half + 2], drifts=knee - first >= 15)
    return int(known[knee] + known[min(knee + 1, len(known) - 1)] + 1) // 2


def _knee(values: np.ndarray, drifts: bool) -> int:
    """The last sample before the change, by least squares on a level or a drift, then a slope."""
    time = np.arange(len(values))
    knees = time[: max(len(values) - 1, 1) : -(-len(values) // _MOST_POINTS)]
    slopes = (time - knees[:, None]).clip(0).astype(float)
    slopes -= slopes.mean(axis=1, keepdims=True)
    if drifts:
        line = (time - time.mean()) / np.linalg.norm(time - time.mean())
        slopes -= np.outer(slopes @ line, line)
    fit = (slopes @ (values - values.mean())) / np.sqrt((slopes**2).sum(axis=1) + 1e-9)
    return int(knees[(fit * np.sign(values[-1] - values.mean())).argmax()])
