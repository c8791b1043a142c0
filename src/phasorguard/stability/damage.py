"""Noise and wrong values, as the stability paper applies them."""

import numpy as np

PAPER_LEVELS = ((0.01, 0.10), (0.015, 0.15), (0.02, 0.20))
"""The noise's standard deviation, and the share of values replaced."""

Range = tuple[np.ndarray, np.ndarray]


def value_range(x: np.ndarray) -> Range:
    """Each column's least value and span."""
    low = np.fmin.reduce(x, axis=0)
    return low, np.fmax.reduce(x, axis=0) - low


def damaged(
    x: np.ndarray,
    limits: Range,
    noise: np.ndarray | float,
    share: np.ndarray | float,
    rng: np.random.Generator,
) -> np.ndarray:
    """On a scale where `limits` are 0 and 1: add noise, then replace a share of the values,
    unflagged, by draws from N(0.5, 1/6) clipped to [0, 1]. The result is in the original units."""
    low, span = limits
    normal = rng.standard_normal(x.shape, np.float32)
    replaced = (rng.random(x.shape, np.float32) < share) & ~np.isnan(x)
    return np.where(
        replaced, low + span * np.clip(0.5 + normal / 6, 0, 1), x + span * noise * normal
    ).astype(np.float32)
