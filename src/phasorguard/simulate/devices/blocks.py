"""Control blocks. Each returns its output and the rate of its state.

A time constant of zero bypasses its block, as in PSS/E.
"""

import numpy as np

from phasorguard.simulate.engine.lanes import Value, inline, maximum, minimum, sqrt, where

LIMIT_RETURN_S = 0.005
"""How fast a state follows a limit that has moved past it."""


@inline
def clip(value: Value, low: Value, high: Value) -> Value:
    return minimum(maximum(value, low), high)


@inline
def lag(u: Value, x: Value, t: Value) -> tuple[Value, Value]:
    """1 / (1 + s t)"""
    return where(t > 0, x, u), where(t > 0, (u - x) / t, 0)


@inline
def lead_lag(u: Value, x: Value, t_lead: Value, t_lag: Value) -> tuple[Value, Value]:
    """(1 + s t_lead) / (1 + s t_lag)"""
    lagged, rate = lag(u, x, t_lag)
    return lagged + t_lead * rate, rate


@inline
def washout(u: Value, x: Value, gain: Value, t: Value) -> tuple[Value, Value]:
    """s gain / (1 + s t)"""
    _, rate = lag(u, x, t)
    return gain * rate, rate


@inline
def limited_integrator(rate: Value, x: Value, low: Value, high: Value) -> tuple[Value, Value]:
    """1 / s with non-windup limits."""
    rate = where(x >= high, minimum(rate, (high - x) * (1 / LIMIT_RETURN_S)), rate)
    rate = where(x <= low, maximum(rate, (low - x) * (1 / LIMIT_RETURN_S)), rate)
    return clip(x, low, high), rate


@inline
def limited_lag(u: Value, x: Value, t: Value, low: Value, high: Value) -> tuple[Value, Value]:
    """1 / (1 + s t) with non-windup limits."""
    lagged, rate = lag(u, x, t)
    return clip(lagged, low, high), where(t > 0, limited_integrator(rate, x, low, high)[1], 0)


@inline
def saturation(level: Value, knee: Value, gain: Value) -> Value:
    """The extra excitation S(level) * level of a quadratic curve."""
    excess = maximum(level - knee, 0)
    return gain * excess * excess


@inline
def rectifier(supply: Value, loading: Value) -> Value:
    """A bridge's output, supply * FEX(loading / supply), of IEEE 421.5."""
    light = supply - 0.577 * maximum(loading, 0)
    middle = sqrt(maximum(0.75 * supply * supply - loading * loading, 0))
    heavy = 1.732 * maximum(supply - loading, 0)
    return where(loading <= 0.433 * supply, light, where(loading < 0.75 * supply, middle, heavy))


def fit_saturation(e1: Value, s1: Value, e2: Value, s2: Value) -> tuple[Value, Value]:
    """Knee and gain of the curve through S(e1) = s1 and S(e2) = s2.

    As in PSS/E, a zero among the four means no saturation.
    """
    root1, root2 = np.sqrt(e1 * s1), np.sqrt(e2 * s2)
    present = (root1 * root2 > 0) & ((root2 - root1) * (e2 - e1) > 0)
    slope = np.where(present, (root2 - root1) / (e2 - e1), 0)
    return np.where(present, e1 - root1 / slope, 0), slope**2


def widened(low: Value, high: Value, at_rest: Value) -> tuple[Value, Value]:
    """Limits that admit the value at rest, so that an undisturbed grid stays still."""
    return np.minimum(low, at_rest), np.maximum(high, at_rest)
