"""Small operations on traces that may have gaps. Time is the last axis."""

import numpy as np

MOST_AFFECTED = 5


def mean(traces: np.ndarray) -> np.ndarray:
    """NaN, without a warning, where a trace is empty."""
    known = np.isfinite(traces)
    with np.errstate(invalid="ignore"):
        return np.where(known, traces, 0).sum(axis=-1, dtype=float) / known.sum(axis=-1)


def median(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """NaN, without a warning, where a trace is empty."""
    if not values.shape[axis]:
        return values.sum(axis=axis) * np.nan
    ordered = np.sort(values if axis == -1 else np.moveaxis(values, axis, -1))
    length = ordered.shape[-1]
    middle = np.asarray((ordered[..., (length - 1) // 2] + ordered[..., length // 2]) / 2)
    # NaN sorts last, so only rows that end in one need counting.
    if (patchy := np.isnan(ordered[..., -1])).any():
        rows = ordered[patchy]
        count, row = length - np.isnan(rows).sum(axis=1), np.arange(len(rows))
        middle[patchy] = (rows[row, (count - 1).clip(0) // 2] + rows[row, count // 2]) / 2
    return middle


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


def deviation(traces: np.ndarray) -> np.ndarray:
    """The standard deviation; NaN where a trace has under two samples."""
    centred = traces - mean(traces)[..., None]
    return np.where(np.isfinite(traces).sum(axis=-1) > 1, np.sqrt(mean(centred**2)), np.nan)
