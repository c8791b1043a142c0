"""The modes of a ringdown, from all PMUs at once, by the matrix pencil.

A fit at one order and on one window also yields poles that describe only noise. So several are
made, and a mode counts if nearly all of them agree on it and it stands out of the ambient motion.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.core.explanation import Mode
from phasorguard.core.traces import mean
from phasorguard.explain.excerpt import Excerpt
from phasorguard.explain.jumps import jump_times
from phasorguard.explain.swing_signals import (
    HIGHEST_HZ,
    LOWEST_HZ,
    estimated,
    filled,
    hertz_and_damping,
    mixture,
    nearest,
    poles_of,
    shape_of,
)

LONGEST_S, BEFORE_S = 20, 15
_RATE_HZ, _SIGNALS, _FEWEST_SAMPLES, _MOST_LAGS = 7.5, 8, 24, 50
_SWITCHING_S, _SETTLING_S = 2.5, 0.3
_BRIEF_S, _STARTS = 4, (0, 0.04, 0.08)
_MOST_DAMPING, _LEAST_SHARE, _LEADING_SHARE, _STANDS_OUT = 25, 0.03, 0.5, 30
_LEAST_REACH, _WIDEST = (0.0015, 0.15), (0.015, 1.3)
"""Half intervals in Hz and in points of damping. A leading mode may have thrice the widest."""


def ringdown_modes(data: Excerpt, onset_s: float) -> tuple[Mode, ...]:
    """Strongest first. The data before the onset, if any, shows what is only ambient."""
    times_s, sizes = jump_times(data.between(onset_s - 1, onset_s + LONGEST_S + _SWITCHING_S))
    early = times_s < onset_s + _SWITCHING_S
    start_s = times_s[early].max(initial=onset_s) + _SETTLING_S
    end_s = times_s[~early & (sizes > 0.1)].min(initial=np.inf) - _SETTLING_S
    before = data.between(onset_s - BEFORE_S, onset_s - _SETTLING_S)
    # A well damped local mode is over in a few seconds, and a long window would drown it.
    for length_s, rate_hz in ((LONGEST_S, _RATE_HZ), (_BRIEF_S, 2 * _RATE_HZ)):
        ringing = data.between(start_s, min(end_s, start_s + length_s))
        ringing = ringing.between(start_s, start_s + _small_for_s(ringing))
        if modes := _modes_in(ringing, before, max(round(data.rate_hz / rate_hz), 1)):
            return modes
    return ()


def _small_for_s(ringing: Excerpt) -> float:
    """How long a growing swing stays under thrice its first size. Later, limits distort it."""
    second = max(round(ringing.rate_hz), 1)
    if ringing.frames <= 2 * _BRIEF_S * second:
        return np.inf
    turns = ringing.turns()
    apart = np.nansum((turns - mean(turns.T)) ** 2, axis=0)
    energy = apart[: len(apart) // second * second].reshape(-1, second).sum(axis=1)
    grown = np.flatnonzero(energy > 9 * energy[:_BRIEF_S].max())
    return max(grown[0], 2 * _BRIEF_S) * second / ringing.rate_hz if grown.size else np.inf


def _modes_in(ringing: Excerpt, before: Excerpt, block: int) -> tuple[Mode, ...]:
    if ringing.frames <= _FEWEST_SAMPLES * block:
        return ()
    swings, rate_hz = filled(ringing.swings(block)), ringing.rate_hz / block
    mix = mixture(swings, _SIGNALS)
    if not len(mix):
        return ()
    channels = swings.reshape(mix.shape[1], -1)
    signals, time_s = mix @ channels, np.arange(channels.shape[1]) / rate_hz
    fits = _fits(signals, rate_hz)
    poles = fits[len(fits) // 2]
    # A pole of noise may grow or decay without bound.
    decay = np.clip(poles.real, -rate_hz, 10 / time_s[-1])
    waves = np.exp(np.outer(time_s, decay + 1j * poles.imag))
    basis = np.c_[waves.real, -waves.imag, np.ones(len(time_s))]
    first = round(_STARTS[1] * len(time_s))
    late = basis[first:]
    solved = np.linalg.solve(late.T @ late + 1e-6 * np.eye(late.shape[1]), late.T)
    parts = channels[:, first:] @ solved.T
    amplitudes = parts[:, : len(poles)] + 1j * parts[:, len(poles) : -1]
    backgrounds = [signals[:, first:] - (mix @ parts) @ late.T]
    if before.frames > _FEWEST_SAMPLES * block:
        backgrounds.append(mix @ filled(before.swings(block)).reshape(len(channels), -1))
    found = np.array([nearest(poles, one) for one in fits])
    hertz, damping = hertz_and_damping(poles)
    swinging = (hertz > max(LOWEST_HZ, 1.5 / time_s[-1])) & (hertz < min(HIGHEST_HZ, 0.4 * rate_hz))
    swinging &= np.abs(damping) < _MOST_DAMPING
    mixed, envelopes = mix @ amplitudes, np.abs(waves[first:]) ** 2
    energy = (np.abs(mixed) ** 2).sum(axis=0) * envelopes.sum(axis=0) / 2 * swinging
    modes = []
    for k in np.argsort(-energy)[: (energy > _LEAST_SHARE * energy.sum()).sum()]:
        estimates = hertz_and_damping(found[np.isfinite(found[:, k]), k])
        density = max(_density(one, mixed[:, k], hertz[k] / rate_hz) for one in backgrounds)
        if estimates.shape[1] < len(found) - 1 or energy[k] < _STANDS_OUT * density:
            continue
        if _is_product(poles[k], poles[energy > energy[k]]):
            continue
        # The Cramér-Rao bound on a pole, in noise of this density.
        length_s = np.sqrt(np.cov(time_s[first:], aweights=envelopes[:, k], ddof=0))
        bound = np.sqrt(density / energy[k]) / length_s
        middle = np.median(estimates, axis=1)
        spread = np.sort(np.abs(estimates - middle[:, None]))[:, -2:].mean(axis=1)
        reach = np.hypot(spread, 2 * bound / np.array([2 * np.pi, abs(poles[k]) / 100]))
        # Modes too weak to be resolved bias those beside them, and the weaker ones most.
        share = energy[k] / energy.sum()
        reach = np.hypot(reach, np.array(_LEAST_REACH) * (1 + abs(middle[1]) / 10) / np.sqrt(share))
        if (reach < np.array(_WIDEST) * (3 if share > _LEADING_SHARE else 1)).all():
            shape = shape_of(ringing.pmus, amplitudes[:, k].reshape(3, -1))
            span_s = ringing.start_s, ringing.end_s
            modes.append(estimated("ringdown", middle, reach, shape, share, span_s))
    return tuple(modes)


def _is_product(pole: complex, stronger: np.ndarray) -> bool:
    """Whether the grid's curvature would make this pole out of one stronger mode."""
    products = np.array([2 * stronger, 3 * stronger, 2 * stronger + stronger.conj()])
    # A growing swing also slows as it grows, which spreads its products.
    reach = np.abs(stronger) * np.where(stronger.real > 0.005 * stronger.imag, 0.2, 0.04)
    return bool((np.abs(products - pole) < reach).any())


def _fits(signals: np.ndarray, rate_hz: float) -> list[np.ndarray]:
    """The poles at two orders on each of three windows, one of each conjugate pair.

    The windows start ever later, as a large swing is slower than the mode that it fades into.
    """
    count, fits = signals.shape[1], []
    lags = min(count // 3, _MOST_LAGS)
    hankel = sliding_window_view(signals, lags, axis=1)
    for first in np.rint(np.array(_STARTS) * count).astype(int):
        rows = hankel[:, first:].reshape(-1, lags)
        energy, vectors = np.linalg.eigh(rows.T @ rows)
        strong = (energy > max(3 * energy[lags // 3], 1e-7 * energy[-1])).sum()
        least = int(np.clip(strong + 2, 4, max(2 * lags // 3 - 2, 4)))
        for order in (least, least + 2):
            space = vectors[:, -order:]
            # The columns are orthonormal, so that dropping a row leaves a rank-one correction.
            last = space[-1]
            inverse = np.eye(order) + np.outer(last, last) / max(1 - last @ last, 1e-12)
            poles = poles_of(np.linalg.eigvals(inverse @ space[:-1].T @ space[1:]), rate_hz)
            fits.append(poles[poles.imag >= 0])
    return fits


def _density(signals: np.ndarray, shape: np.ndarray, cycles_per_sample: float) -> float:
    """The variance of white noise that is as strong as these signals in one shape and band."""
    count = signals.shape[1]
    window, about = np.hanning(count), cycles_per_sample + np.arange(-2, 3) / count
    spectrum = (shape.conj() @ signals * window) @ np.exp(
        -2j * np.pi * np.outer(range(count), about)
    )
    return float(np.mean(np.abs(spectrum) ** 2) / (window @ window) / np.vdot(shape, shape).real)
