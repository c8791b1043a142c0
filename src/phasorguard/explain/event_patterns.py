"""What a fault or a lost unit does to every channel, in the form that a linear grid predicts."""

import numpy as np

from phasorguard.core.traces import deviation, mean, median
from phasorguard.core.windows import P, Q, V
from phasorguard.explain.amplitudes import Pattern
from phasorguard.explain.excerpt import ANGLE, LOG_V, Excerpt

LOSS_PER_S = 0.7
"""The Laplace variable for a loss. It weighs the first seconds, before governors reach limits."""
_LOSS_S, _TREND_S, _DRAWS = 8, 1.5, 5
_LOSS_ERROR, _FAULT_ERROR = 0.03, 0.08
_FAULT_PER_S = 20.0
"""So fast that rotors and controls stand still, as they do in a fault's first cycles."""


def _widened(noise: np.ndarray, values: np.ndarray, share: float) -> np.ndarray:
    """A large event is not quite linear, which shows most in the channels that it hardly moves."""
    return np.hypot(noise, share * np.nan_to_num(np.sqrt(mean(values.T**2))))


def loss_pattern(data: Excerpt, onset_s: float) -> Pattern | None:
    """The Laplace transform of each channel's rate of change: its response to a step of power."""

    def transform(at_s: float) -> np.ndarray | None:
        before, after = (
            data.between(at_s - _TREND_S, at_s - 0.1),
            data.between(at_s - 0.15, at_s + _LOSS_S),
        )
        if before.frames < 3 or after.frames < 0.75 * _LOSS_S * data.rate_hz:
            return None
        changes = after.changes(bridged=round(data.rate_hz / 2)).astype(float)
        changes[:, ANGLE] -= mean(before.turns(round(data.rate_hz / 2)))[:, None]
        time_s = after.start_s + (np.arange(after.frames - 1) + 0.5) / data.rate_hz - at_s
        early = np.isfinite(changes[..., time_s < _LOSS_S / 2]).all(axis=-1)
        return np.where(early, np.nan_to_num(changes) @ np.exp(-LOSS_PER_S * time_s), np.nan)

    values = transform(onset_s)
    if values is None:
        return None
    earlier = (transform(onset_s - _LOSS_S - 0.5 - k) for k in range(_DRAWS))
    ambient = np.array([one for one in earlier if one is not None]).reshape(-1, *values.shape)
    noise = np.nan_to_num(deviation(data.between(onset_s - _TREND_S, onset_s - 0.1).changes()))
    return Pattern(
        LOSS_PER_S, values, np.moveaxis(ambient, 0, -1), _widened(noise, values, _LOSS_ERROR)
    )


def fault_pattern(data: Excerpt, onset_s: float) -> Pattern | None:
    """The change from before the fault to its deepest early frame.

    A network is linear in its phasors however deep the dip, so their changes are given as the
    small-signal quantities that they would be.
    """
    before, during = (
        data.between(onset_s - 0.5, onset_s - 0.08),
        data.between(onset_s - 0.08, onset_s + 0.1),
    )
    if before.frames < 2 or not during.frames:
        return None
    dips = 1 - during.traces[:, V] / median(before.traces[:, V])[:, None]
    deepest = int(np.nansum(dips, axis=0).argmax())
    turned = np.radians(during.angle_deg[:, deepest] - before.angle_deg[:, -1], dtype=float)
    turned -= np.nan_to_num(mean(before.turns())) * (deepest + 1)
    ratio = (1 - dips[:, deepest]) * np.exp(1j * turned)
    steady, power = (
        before.steady_power(),
        during.traces[:, P, deepest] + 1j * during.traces[:, Q, deepest],
    )
    change = steady * (ratio - 1) + power / ratio - steady
    values = np.empty((len(ratio), 4))
    values[:, P], values[:, Q] = change.real, change.imag
    values[:, LOG_V] = np.where(np.isnan(ratio), -dips[:, deepest], ratio.real - 1)
    values[:, ANGLE] = np.where(np.isnan(ratio), np.nan, ratio.imag)
    noise = np.nan_to_num(deviation(before.changes()))
    return Pattern(
        _FAULT_PER_S, values, np.zeros((*values.shape, 0)), _widened(noise, values, _FAULT_ERROR)
    )
