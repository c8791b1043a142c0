"""What the electrical controls of inverters share: from power orders to limited currents."""

import numpy as np

from phasorguard.simulate.devices.blocks import (
    LOOP_BREAKER_S,
    clip,
    lag,
    limited_integrator,
    limited_pi,
    widened,
)
from phasorguard.simulate.engine.lanes import Rows, Value, inline, maximum, minimum, sqrt, where

STATES = "sensor remote_sensor power_sensor q_loop v_loop iq_lag power_order"
DERIVED = "v_centre q_at_rest p_at_rest tan_phi ip_floor"
FLAG = (0, 1)
_THRESHOLD_PU = 0.005
"""Logic that a voltage switches changes over within this band. A sharp switch would chatter
wherever its own effect moves the voltage back."""


@inline
def below(voltage: Value, threshold: Value) -> Value:
    """1 below the threshold, and 0 from the threshold up."""
    return clip((threshold - voltage) / _THRESHOLD_PU, 0, 1)


@inline
def offset_deadband(u: Value, low: Value, high: Value) -> Value:
    """Zero from `low` to `high`, which need not be alike in size."""
    return u - clip(u, minimum(low, 0), maximum(high, 0))


@inline
def in_dip(p: Rows, g: Rows) -> Value:
    return maximum(below(g.vt, p.Vdip), below(p.Vup, g.vt))


@inline
def support(p: Rows, voltage: Value) -> Value:
    """The reactive current that answers a voltage outside its dead band."""
    return clip(p.Kqv * offset_deadband(p.v_centre - voltage, p.dbd1, p.dbd2), p.Iql1, p.Iqh1)


def start_centre(p: Rows, g: Rows) -> None:
    """A reference voltage of zero means the voltage at rest."""
    p.v_centre = np.where(p.Vref0 == 0, g.vt, p.Vref0)


def start(p: Rows, x: Rows, g: Rows, injected: Value, bias: Value) -> None:
    """`injected` is the support at rest, and `bias` is added to a voltage order."""
    p.Tpord = np.maximum(p.Tpord, LOOP_BREAKER_S)
    by_voltage, by_power = p.QFLAG == 1, (p.QFLAG == 1) & (p.VFLAG == 1)
    x.sensor, x.power_sensor = g.vt, g.pe
    x.remote_sensor = x.q_loop = np.hypot(p.BUS_re, p.BUS_im)
    x.v_loop = x.iq_lag = g.iq_order - injected
    x.power_order = g.pref = g.ip_order * g.vt
    g.qref = np.where(by_power, g.qe, np.where(by_voltage, x.q_loop - bias, x.iq_lag * g.vt))
    p.q_at_rest, p.p_at_rest = g.qref, g.pe
    p.tan_phi = np.where(abs(g.pe) > 1e-6, g.qref / g.pe, 0)
    p.ip_floor = np.minimum(g.ip_order, 0)
    p.PMIN, p.PMAX = widened(p.PMIN, p.PMAX, g.pref)
    p.QMIN, p.QMAX = widened(p.QMIN, p.QMAX, np.where(by_power, g.qref, p.QMIN))
    p.VMIN, p.VMAX = widened(p.VMIN, p.VMAX, np.where(by_voltage, x.q_loop, p.VMIN))
    reactive = np.maximum(abs(g.iq_order), by_voltage * abs(x.v_loop))
    p.Imax = np.maximum(p.Imax, np.hypot(g.ip_order, reactive))


@inline
def _left_over(p: Rows, taken: Value) -> Value:
    """The current that remains within Imax. The root is rounded off where its slope is endless."""
    squared = maximum(p.Imax * p.Imax - taken * taken, 0)
    return minimum(sqrt(squared), 1000 * squared)


@inline
def order_currents(
    p: Rows,
    x: Rows,
    dx: Rows,
    g: Rows,
    voltage: Value,
    injected: Value,
    bias: Value,
    ceilings: tuple[Value, Value],
) -> Value:
    """Set both current orders from the sensed voltage; return the limit on the active one.

    `ceilings` are further limits on the active and the reactive current.
    """
    running, divisor = 1 - in_dip(p, g), maximum(voltage, 0.01)
    ramp = clip((g.pref - x.power_order) / p.Tpord, minimum(p.dPmin, 0), maximum(p.dPmax, 0))
    power, dx.power_order = limited_integrator(running * ramp, x.power_order, p.PMIN, p.PMAX)
    ip_limit = minimum(ceilings[0], p.Imax)
    ip = clip(power / divisor, p.ip_floor, ip_limit)
    iq_limit = minimum(ceilings[1], where(p.PQFLAG == 1, _left_over(p, ip), p.Imax))

    sensed_power, power_rate = lag(g.pe, x.power_sensor, p.Tp)
    dx.power_sensor = p.PFFLAG * power_rate
    q_order = where(p.PFFLAG == 1, p.q_at_rest + p.tan_phi * (sensed_power - p.p_at_rest), g.qref)
    q_error = clip(q_order, p.QMIN, p.QMAX) - g.qe
    from_q, q_rate = limited_pi(q_error, x.q_loop, p.Kqp, p.Kqi, p.VMIN, p.VMAX)
    v_order = where(p.VFLAG == 1, from_q, clip(q_order + bias, p.VMIN, p.VMAX))
    regulated = sqrt(p.BUS_re * p.BUS_re + p.BUS_im * p.BUS_im)
    regulated, sensor_rate = lag(regulated, x.remote_sensor, p.Trv)
    from_v, v_rate = limited_pi(v_order - regulated, x.v_loop, p.Kvp, p.Kvi, -iq_limit, iq_limit)
    direct, lag_rate = lag(q_order / divisor, x.iq_lag, p.Tiq)
    dx.remote_sensor = p.QFLAG * sensor_rate
    dx.q_loop, dx.v_loop = running * p.QFLAG * p.VFLAG * q_rate, running * p.QFLAG * v_rate
    dx.iq_lag = running * (1 - p.QFLAG) * lag_rate

    g.iq_order = clip(where(p.QFLAG == 1, from_v, direct) + injected, -iq_limit, iq_limit)
    ip_limit = where(p.PQFLAG == 1, ip_limit, minimum(ip_limit, _left_over(p, g.iq_order)))
    g.ip_order = minimum(ip, ip_limit)
    return ip_limit
