"""The modes that a grid's loads keep stirring, by stochastic subspace identification.

A forced line would pass for a mode without damping, so lines are taken out first. The intervals
come from a jackknife over blocks of the data, widened by what the choice of order changes.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.core.explanation import Mode
from phasorguard.explain.swing_signals import (
    LOWEST_HZ,
    estimated,
    filled,
    hertz_and_damping,
    mixture,
    nearest,
    poles_of,
    shape_of,
)

RATE_HZ = 5
SHORTEST_S, WINDOW_S, STEP_S = 40, 600, 60
_SIGNALS, _PAST_S, _BLOCKS, _STUDENT = 6, 3.0, 10, 2.26
"""The last is Student's t for 95 % and nine degrees of freedom."""
_MOST_DAMPING, _WIDEST_POINTS, _LEAST_SHARE, _MOST_ORDER = 25, 8, 0.01, 36
_MOST_LINES, _LINE_CONTRAST = 6, 40


class Ambient(NamedTuple):
    modes: tuple[Mode, ...]
    forced_hz: tuple[float, ...]


def ambient_modes(
    pmus: tuple[str, ...], swings: np.ndarray, rate_hz: float, start_s: float
) -> Ambient:
    """From `Excerpt.swings` of about RATE_HZ. The strongest mode is first."""
    count = swings.shape[-1]
    if count < SHORTEST_S * rate_hz or rate_hz < 1:
        return Ambient((), ())
    swings = filled(swings)
    if not len(mix := mixture(swings, _SIGNALS)):
        return Ambient((), ())
    # Differences flatten the slow wander, which would otherwise take up the model's order.
    channels = np.diff(swings).reshape(mix.shape[1], -1)
    channels -= channels.mean(axis=1, keepdims=True)
    lines = _forced_lines(mix @ channels)
    for _, waves in lines:
        channels = _without(channels, waves)
    forced_hz = tuple(sorted(float(cycles * rate_hz) for cycles, _ in lines))
    lags = max(round(_PAST_S * rate_hz), 6)
    signals = mix[: max(min(count // (12 * lags), _SIGNALS), 1)] @ channels
    found = _identified(signals, lags, rate_hz)
    modes = []
    for middle, reach, share in found:
        shape = _shape(channels, signals, middle[0] / rate_hz, abs(middle[1]) / 100)
        points, span_s = shape_of(pmus, shape.reshape(3, -1)), (start_s, start_s + count / rate_hz)
        modes.append(estimated("ambient", middle, reach, points, share, span_s))
    return Ambient(tuple(modes), forced_hz)


def _without(signals: np.ndarray, waves: np.ndarray) -> np.ndarray:
    return signals - (signals @ np.linalg.pinv(waves)) @ waves


def _forced_lines(signals: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """Each line's cycles a sample and its waves, which are zero while it is off.

    Once a sinusoid is taken out, nothing is left beside a line. A mode, however lightly damped,
    leaves its skirts there, in the same shape.
    """
    count, lines = signals.shape[1], []
    time = np.arange(count)
    for _ in range(_MOST_LINES):
        spectrum = np.fft.rfft(signals, 4 * count)
        power = np.abs(spectrum) ** 2
        bands = np.array_split(power, max(count // 100, 4), axis=1)
        floor = np.hstack([np.median(one, 1, keepdims=True) + 0 * one for one in bands]) + 1e-300
        contrast = (power / floor).max(axis=0) * (np.arange(power.shape[1]) > 40)
        for _ in range(4):
            peak = int(contrast.argmax())
            contrast[max(peak - 40, 0) : peak + 40] = 0
            shape = spectrum[:, peak].conj() / floor[:, peak]
            cycles, on = _gated_tone(shape @ signals, peak / (4 * count))
            turning = np.exp(2j * np.pi * cycles * time) * on
            waves = np.array([turning.real, turning.imag])
            left = shape @ _without(signals, waves)
            beside = np.outer(time, [-4, -3, -2, -1, 1, 2, 3, 4]) / on.sum()
            skirts = np.abs((left * turning.conj()) @ np.exp(2j * np.pi * beside)) ** 2
            # A burst of a mode can look steady for a while, so part of a window must show more.
            needed = _LINE_CONTRAST * (1 if on.all() else 2)
            if abs(shape @ signals @ turning.conj()) ** 2 > needed * skirts.mean():
                break
        else:
            break
        # The second pair follows a slow drift of the line's size and phase.
        waves = np.vstack([waves, waves * (time / count - 0.5)])
        lines.append((cycles, waves))
        signals = _without(signals, waves)
    return lines


def _gated_tone(series: np.ndarray, cycles: float) -> tuple[float, np.ndarray]:
    """The frequency near this one, and the stretch, at which one sinusoid explains the most."""
    count = len(series)
    time, edges = np.arange(count), np.linspace(0, count, 121).astype(int)
    length = edges - edges[:, None]
    on = np.ones(count, bool)
    for reach in (0.25, 0.03):
        trials = cycles + np.linspace(-reach, reach, 17) / on.sum()
        sums = (series * on) @ np.exp(-2j * np.pi * np.outer(time, trials))
        cycles = trials[np.abs(sums).argmax()]
        total = np.append(0, np.cumsum(series * np.exp(-2j * np.pi * cycles * time)))[edges]
        gain = np.abs(total - total[:, None]) ** 2 / np.maximum(length, 1) * (length > count // 10)
        first, stop = np.unravel_index(gain.argmax(), gain.shape)
        part = gain[first, stop] > 1.1 * gain[0, -1]
        on = (time >= edges[first] * part) & (time < (edges[stop] if part else count))
    return cycles, on


def _identified(
    signals: np.ndarray, lags: int, rate_hz: float
) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Each mode's frequency and damping, their half intervals, and its share of the motion."""
    width = len(signals)
    spread = signals.std(axis=1, keepdims=True)
    if not spread.all():
        return []
    rows = sliding_window_view(signals / spread, 2 * lags + 1, axis=1).transpose(1, 2, 0)
    # A sample is skipped between past and future, since differencing correlates the noise there.
    rows = np.delete(rows, lags, axis=1).reshape(len(rows), -1)
    blocks = [one.T @ one for one in np.array_split(rows, _BLOCKS)]
    whole, size = np.sum(blocks, axis=0), lags * width
    correlations, *space = _canonical(whole, size)
    chance = 2.5 * np.sqrt(size / len(rows))
    order = int(
        np.clip((correlations > min(chance, 0.8)).sum() + 2, 4, min(_MOST_ORDER, size - width - 4))
    )

    def fit(space: list[np.ndarray], order: int) -> tuple[np.ndarray, np.ndarray]:
        seen = space[0][:, :order]
        factors, vectors = np.linalg.eig(np.linalg.lstsq(seen[:-width], seen[width:])[0])
        outputs = np.abs(spread * seen[:width] @ vectors) ** 2
        power = outputs.sum(axis=0) * (
            np.abs(np.linalg.pinv(vectors) * correlations[:order]) ** 2
        ).sum(axis=1)
        poles = poles_of(factors, rate_hz)
        return poles[poles.imag > 0], power[poles.imag > 0]

    poles, power = fit(space, order)
    orders = np.array([nearest(poles, fit(space, order + more)[0]) for more in (0, 2, 4)])
    left_out = np.array(
        [nearest(poles, fit(list(_canonical(whole - one, size)[1:]), order)[0]) for one in blocks]
    )
    hertz, damping = hertz_and_damping(poles)
    swinging = (hertz > LOWEST_HZ) & (hertz < 0.45 * rate_hz) & (damping < _MOST_DAMPING)
    share, modes = power * swinging / max(power[swinging].sum(), 1e-300), []
    for k in np.argsort(-share)[: (share > _LEAST_SHARE).sum()]:
        if np.isnan(orders[:, k]).any() or np.isnan(left_out[:, k]).any():
            continue
        estimates = hertz_and_damping(orders[:, k])
        jackknife = hertz_and_damping(left_out[:, k]).std(axis=1) * np.sqrt(_BLOCKS - 1)
        # No record pins a decay rate down better than this.
        least = np.sqrt(max(-poles[k].real, 0) * rate_hz / len(rows)) * np.array(
            [1 / (2 * np.pi), 100 / abs(poles[k])]
        )
        reach = np.hypot(_STUDENT * np.maximum(jackknife, least), np.ptp(estimates, axis=1))
        if reach[1] < _WIDEST_POINTS:
            modes.append((np.median(estimates, axis=1), reach, float(share[k])))
    return modes


def _canonical(products: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The canonical correlations of future with past, and the future's direction for each."""
    ridge = 1e-8 * np.trace(products) / len(products) * np.eye(size)
    past, future = (
        np.linalg.cholesky(one + ridge) for one in (products[:size, :size], products[size:, size:])
    )
    coherence = np.linalg.solve(future, np.linalg.solve(past, products[:size, size:]).T)
    energy, vectors = np.linalg.eigh(coherence @ coherence.T)
    return np.sqrt(energy[::-1].clip(0)), future @ vectors[:, ::-1]


def _shape(channels: np.ndarray, signals: np.ndarray, cycles: float, damping: float) -> np.ndarray:
    """Each channel's cross-spectrum with the strongest motion within the mode's bandwidth."""
    count = channels.shape[1]
    reach = int(np.clip(damping * cycles * count, 2, 20))
    bins = round(cycles * count) + np.arange(-reach, reach + 1)
    waves = np.exp(-2j * np.pi * np.outer(np.arange(count), bins) / count)
    strongest = np.linalg.svd(signals @ waves, full_matrices=False)[2][0]
    return channels @ (waves @ strongest.conj())
