"""Control blocks. Each returns its output and the rate of its state.

A time constant of zero bypasses its block, as in PSS/E.
"""

import numpy as np

from phasorguard.simulate.engine.lanes import Value, inline, maximum, minimum, sqrt, where

LIMIT_RETURN_S = 0.005
"""A state meets its limit with this time constant. A hard stop would make the step size collapse
wherever the limit itself moves."""
LOOP_BREAKER_S = 0.002
"""The least time constant of a block whose output feeds back to its own input."""
FOLLOWER_S = 0.02
"""The lag of a state that stands for a signal's value one time step earlier."""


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
def high_pass(u: Value, x: Value, t: Value) -> tuple[Value, Value]:
    """s t / (1 + s t)"""
    lagged, rate = lag(u, x, t)
    return where(t > 0, u - lagged, u), rate


@inline
def second_order(
    u: Value, x: Value, slope: Value, lead: tuple[Value, Value], lags: tuple[Value, Value]
) -> tuple[Value, Value, Value]:
    """(1 + s lead[0] + s^2 lead[1]) / (1 + s lags[0] + s^2 lags[1]), with both states' rates."""
    lagged, first_order_rate = lag(u, x, lags[0])
    full = lags[1] > 0
    rate = where(full, slope, first_order_rate)
    bend = where(full, (u - x - lags[0] * slope) / lags[1], 0)
    return where(full, x, lagged) + lead[0] * rate + lead[1] * bend, rate, bend


@inline
def limited_integrator(rate: Value, x: Value, low: Value, high: Value) -> tuple[Value, Value]:
    """1 / s with non-windup limits."""
    pace = 1 / LIMIT_RETURN_S
    return clip(x, low, high), clip(rate, pace * (low - x), pace * (high - x))


@inline
def limited_lag(u: Value, x: Value, t: Value, low: Value, high: Value) -> tuple[Value, Value]:
    """1 / (1 + s t) with non-windup limits."""
    lagged, rate = lag(u, x, t)
    return clip(lagged, low, high), where(t > 0, limited_integrator(rate, x, low, high)[1], 0)


@inline
def limited_lead_lag(
    u: Value, x: Value, t_lead: Value, t_lag: Value, low: Value, high: Value
) -> tuple[Value, Value]:
    """(1 + s t_lead) / (1 + s t_lag) with non-windup limits: its state follows its output."""
    plain, plain_rate = limited_lag(u, x, t_lag, low, high)
    led = clip(x + (u - x) * t_lead / t_lag, low, high)
    leads = (t_lead > 0) & (t_lag > 0)
    return where(leads, led, plain), where(leads, (led - x) / t_lead, plain_rate)


@inline
def limited_pi(
    u: Value, x: Value, kp: Value, ki: Value, low: Value, high: Value
) -> tuple[Value, Value]:
    """kp + ki / s, whose integral stops while the output is at a limit, as in IEEE 421.5."""
    free, pace = kp * u + x, 1 / LIMIT_RETURN_S
    rate = clip(ki * u, minimum(pace * (low - free), 0), maximum(pace * (high - free), 0))
    return clip(free, low, high), rate


@inline
def deadband(u: Value, width: Value) -> Value:
    """Zero within `width` of zero, with no step at the edges."""
    return u - clip(u, -width, width)


@inline
def backlash(u: Value, x: Value, play: Value) -> tuple[Value, Value]:
    """The output stays where it is until the input is `play` away from it."""
    dragged = clip(x, u - play, u + play)
    return dragged, where(play > 0, (dragged - x) / FOLLOWER_S, 0)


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
