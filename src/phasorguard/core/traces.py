"""Small operations on traces that may have gaps. Time is the last axis."""

import numpy as np

MOST_AFFECTED = 5


def mean(traces: np.ndarray) -> np.ndarray:
    """NaN, without a warning, where a trace is empty."""
    with np.errstate(invalid="ignore"):
        return np.nansum(traces, axis=-1, dtype=float) / np.isfinite(traces).sum(axis=-1)


def median(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """NaN, without a warning, where a trace is empty."""
    if not values.shape[axis]:
        return values.sum(axis=axis) * np.nan
    count = np.isfinite(values).sum(axis=axis, keepdims=True)
    ordered = np.sort(values, axis=axis)
    low, high = (
        np.take_along_axis(ordered, k, axis) for k in ((count - 1).clip(0) // 2, count // 2)
    )
    return ((low + high) / 2).squeeze(axis)


def moving_mean(traces: np.ndarray, frames: int) -> np.ndarray:
    """Centred, over the samples that exist; NaN where fewer than half of them do."""
    before = frames // 2
    padding = [(0, 0)] * (traces.ndim - 1) + [(before + 1, frames - before - 1)]
    finite = np.isfinite(traces)
    total = np.cumsum(np.pad(np.where(finite, traces, 0), padding), axis=-1)
    count = np.cumsum(np.pad(finite, padding), axis=-1)
    count = count[..., frames:] - count[..., :-frames]
    return np.where(
        2 * count >= frames, (total[..., frames:] - total[..., :-frames]) / count.clip(1), np.nan
    )


def peak(traces: np.ndarray) -> np.ndarray:
    """The largest magnitude; 0 where a trace is empty."""
    return np.nan_to_num(np.abs(traces)).max(axis=-1, initial=0)


def most_affected(pmus: tuple[str, ...], effect: np.ndarray) -> tuple[str, ...]:
    """Worst first. Ties go by name, so that neither the file's order nor its units matter."""
    share = np.round(effect / max(effect.max(), 1e-30), 3)
    ranked = sorted(zip(-share, pmus, strict=True))
    return tuple(pmu for minus, pmu in ranked[:MOST_AFFECTED] if -minus >= 0.2)
