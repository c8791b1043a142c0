"""Brings many channels down to the few signals in which modes are sought, and back to shapes."""

import numpy as np

from phasorguard.core.explanation import Mode, ShapePoint
from phasorguard.core.traces import mean

LOWEST_HZ, HIGHEST_HZ = 0.1, 3.0
"""The range of electromechanical modes."""
MOST_SHAPE_POINTS = 24
_MOST_MISSING = 0.2
_SAY = np.array([1.0, 1.0, 0.3])
"""Of frequency, power and voltage. Voltage is the least linear in a large swing."""


def filled(swings: np.ndarray) -> np.ndarray:
    """About their means, with gaps drawn across. A channel that lacks too much becomes zero."""
    rows = (swings - mean(swings)[..., None]).reshape(-1, swings.shape[-1])
    missing, time = np.isnan(rows), np.arange(rows.shape[1])
    share = missing.mean(axis=1)
    rows[share > _MOST_MISSING] = 0
    for k in np.flatnonzero((share > 0) & (share <= _MOST_MISSING)):
        rows[k] = np.interp(time, time[~missing[k]], rows[k, ~missing[k]])
    return rows.reshape(swings.shape)


def mixture(swings: np.ndarray, most: int) -> np.ndarray:
    """(signals, channels): the principal components, once units and noise are weighed out."""
    power = np.diff(swings).var(axis=-1)
    # White noise has fourth differences of 70 times its variance, and first ones of twice.
    noise = np.diff(swings, 4).var(axis=-1) / 35
    level = power.mean(axis=1, keepdims=True) + 10 * noise
    weights = np.sqrt(_SAY[:, None] * (power > 0) / np.maximum(level, 1e-300)).ravel()
    rows = np.diff(swings).reshape(len(weights), -1) * weights[:, None]
    if len(rows) <= rows.shape[1]:
        energy, vectors = np.linalg.eigh(rows @ rows.T)
    else:
        energy, vectors = np.linalg.eigh(rows.T @ rows)
        vectors = rows @ vectors[:, -most:] / np.sqrt(np.maximum(energy[-most:], 1e-300))
    count = min(most, int((energy > 1e-5 * energy[-1]).sum()) * bool(weights.any()))
    return vectors[:, ::-1][:, :count].T * weights


def shape_of(names: tuple[str, ...], amplitudes: np.ndarray) -> tuple[ShapePoint, ...]:
    """From complex amplitudes (quantities, names). The first quantity that shows any is taken."""
    shown = next((row for row in amplitudes if np.abs(row).max() > 0), None)
    if shown is None:
        return ()
    relative = shown / shown[np.abs(shown).argmax()]
    # Terminals of one bus swing as one, and would crowd out the other buses.
    distinct = np.unique(np.round(relative, 4), return_index=True)[1]
    order = distinct[np.argsort(-np.abs(relative[distinct]), kind="stable")]
    order = order[np.abs(relative[order]) > 0.01]
    # The largest of those that swing against the leader always have a place.
    against = order[relative[order].real < 0][: MOST_SHAPE_POINTS // 3]
    others = order[~np.isin(order, against)][: MOST_SHAPE_POINTS - len(against)]
    return tuple(
        ShapePoint(names[k], round(float(abs(relative[k])), 3), round(_degrees(relative[k]), 1))
        for k in order[np.isin(order, [*against, *others])]
    )


def estimated(
    method: str,
    middle: np.ndarray,
    reach: np.ndarray,
    shape: tuple[ShapePoint, ...],
    share: float,
    span_s: tuple[float, float],
) -> Mode:
    """`middle` holds frequency and damping, and `reach` their half intervals."""
    hertz, damping = zip(middle - reach, middle + reach, strict=True)
    return Mode(middle[0], middle[1], method, shape, hertz, damping, share, *span_s)


def _degrees(value: complex) -> float:
    return float(np.angle(value, deg=True))


def hertz_and_damping(poles: np.ndarray) -> np.ndarray:
    """(2, ...): frequency, and damping in per cent."""
    return np.array([poles.imag / (2 * np.pi), -100 * poles.real / np.abs(poles)])


def poles_of(factors: np.ndarray, rate_hz: float) -> np.ndarray:
    """Continuous poles from the factors by which modes change in a sample."""
    return np.log(np.where(factors == 0, 1e-9, factors).astype(complex)) * rate_hz


def nearest(poles: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each pole the nearest of `others`, unless that is nearer another pole or far off."""
    if not (poles.size and others.size):
        return np.full(len(poles), np.nan + 0j)
    apart = np.abs(poles[:, None] - others)
    match = apart.argmin(axis=1)
    mutual = apart.argmin(axis=0)[match] == np.arange(len(poles))
    return np.where(mutual & (apart.min(axis=1) < 0.12 * np.abs(poles)), others[match], np.nan)
