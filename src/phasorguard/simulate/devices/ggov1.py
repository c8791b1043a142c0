"""GGOV1: a turbine whose fuel is the least that three controllers ask for.

They govern speed and power, limit the exhaust temperature, and limit the acceleration. Each tracks
the fuel request that was chosen, so that it takes over without a jump. Values are per unit of
TRATE. RUP and RDOWN bound changes of LDREF, which no disturbance makes.
"""

import numpy as np

from phasorguard.simulate.devices.blocks import (
    FOLLOWER_S,
    LOOP_BREAKER_S,
    clip,
    deadband,
    lag,
    lead_lag,
    limited_integrator,
    washout,
    widened,
)
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, Value, inline, maximum, minimum, where


def start(p: Rows, x: Rows, g: Rows) -> None:
    p.to_turbine_base = np.where(p.TRATE > 0, g.base_mva / p.TRATE, 1)
    p.TACT = np.maximum(p.TACT, LOOP_BREAKER_S)
    power = g.pm * p.to_turbine_base
    fuel = x.integral = x.request = x.valve = x.heat = x.exhaust = power / p.KTURB + p.WFNL
    x.power = p.scheduled = g.pe * p.to_turbine_base
    x.combustion = x.turbine = power
    x.supervisor = x.derivative = x.acceleration = 0.0
    g.pref = np.where(p.RSELECT == 1, x.power, fuel)
    p.ceiling = np.maximum(fuel, 1)
    x.limiter = np.where(p.KPLOAD > 0, fuel, p.ceiling)
    p.VMIN, p.VMAX = widened(p.VMIN, p.VMAX, fuel)
    p.LDREF = np.maximum(p.LDREF, power)


@inline
def _speed_error(p: Rows, x: Rows, dx: Rows, g: Rows) -> Value:
    """RSELECT takes the droop from power (1), the valve (-1), the request (-2) or nothing."""
    # A classical machine does not keep `pe` up to date.
    pe = g.v_re * g.i_re + g.v_im * g.i_im
    power, dx.power = lag(pe * p.to_turbine_base, x.power, p.TPELEC)
    most = 1.1 * p.R
    trim, dx.supervisor = limited_integrator(
        p.KIMW * (p.scheduled - power), x.supervisor, -most, most
    )
    output = where(p.RSELECT == 1, power, where(p.RSELECT == -1, x.valve, x.request))
    droop = where(p.RSELECT == 0, 0, p.R * (g.pref - output))
    return clip(deadband(droop + trim - g.speed, p.DB), p.MINERR, p.MAXERR)


@inline
def _temperature_margin(p: Rows, x: Rows, dx: Rows, g: Rows, fuel: Value) -> Value:
    """A negative DM heats the exhaust as speed^DM, here to first order."""
    heat, dx.heat = lead_lag(fuel * (1 + minimum(p.DM, 0) * g.speed), x.heat, p.TSA, p.TSB)
    exhaust, dx.exhaust = lag(heat, x.exhaust, p.TFLOAD)
    return p.LDREF / p.KTURB + p.WFNL - exhaust


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    fuel = x.valve * (1 + p.FLAG * g.speed)
    error, margin = _speed_error(p, x, dx, g), _temperature_margin(p, x, dx, g, fuel)
    derivative, dx.derivative = washout(error, x.derivative, p.KDGOV, p.TDGOV)
    acceleration, dx.acceleration = washout(g.speed, x.acceleration, 1.0, p.TA)
    for_speed = p.KPGOV * error + derivative + x.integral
    for_heat = minimum(p.KPLOAD * margin + x.limiter, p.ceiling)
    for_acceleration = where(
        p.KA > 0, x.request + FOLLOWER_S * p.KA * (p.ASET - acceleration), np.inf
    )
    request = clip(minimum(for_speed, minimum(for_heat, for_acceleration)), p.VMIN, p.VMAX)
    dx.request = (request - x.request) / FOLLOWER_S
    # While a controller is the one chosen, what it tracks equals its own error.
    dx.integral = p.KIGOV * where(p.KPGOV > 0, (request - derivative - x.integral) / p.KPGOV, error)
    _, cooling = limited_integrator(p.KILOAD * margin, x.limiter, p.VMIN, p.ceiling)
    dx.limiter = where(p.KPLOAD > 0, p.KILOAD * (request - x.limiter) / p.KPLOAD, cooling)
    dx.valve = clip((request - x.valve) / p.TACT, p.RCLOSE, p.ROPEN)
    # A first-order Pade approximation stands for a diesel's delay.
    burnt, dx.combustion = lead_lag(
        p.KTURB * (fuel - p.WFNL), x.combustion, -p.TENG / 2, p.TENG / 2
    )
    power, dx.turbine = lead_lag(burnt, x.turbine, p.TC, p.TB)
    g.pm = (power - maximum(p.DM, 0) * g.speed) / p.to_turbine_base


GGOV1 = Device(
    "GGOV1",
    Stage.GOVERNOR,
    "RSELECT FLAG R TPELEC MAXERR MINERR KPGOV KIGOV KDGOV TDGOV VMAX VMIN TACT KTURB WFNL TB TC "
    "TENG TFLOAD KPLOAD KILOAD LDREF DM ROPEN RCLOSE KIMW ASET KA TA TRATE DB TSA TSB RUP RDOWN",
    "power supervisor derivative integral heat exhaust limiter acceleration request valve "
    "combustion turbine",
    start,
    {Stage.GOVERNOR: equations},
    derived="to_turbine_base scheduled ceiling",
    positive="KTURB",
    choices={"RSELECT": (1, 0, -1, -2), "FLAG": (0, 1)},
)
