"""A load with shares of constant current and constant power, and a slope with frequency.

P = P0 (z v^2 + i v + p)(1 + K df), where v is the voltage over its value at rest, and likewise Q.
The network's matrix holds the load's impedance at rest, so only the difference is injected.
"""

import numpy as np

from phasorguard.simulate.devices.blocks import clip
from phasorguard.simulate.devices.bus_frequency import bus_frequency
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, inline, maximum, sqrt, where

POWER_KNEE_PU, CURRENT_KNEE_PU = 0.7, 0.5
"""Below these voltages the two shares are impedances, since no fault could be solved otherwise."""
_SENSOR_S = 0.04
_WIDEST_DEVIATION_PU = 0.1


def start(p: Rows, x: Rows, g: Rows) -> None:
    p.conductance, p.susceptance = -g.pe / g.vt**2, g.qe / g.vt**2
    p.current_at_rest = np.maximum(g.vt, CURRENT_KNEE_PU)
    p.power_at_rest = np.maximum(g.vt, POWER_KNEE_PU)
    x.seen_re, x.seen_im = g.v_re, g.v_im


@inline
def _frequency(x: Rows, g: Rows) -> tuple:
    return bus_frequency(g.v_re, g.v_im, x.seen_re, x.seen_im, g.nominal_rad_s, _SENSOR_S)


def injection(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    voltage = sqrt(g.v_re * g.v_re + g.v_im * g.v_im)
    by_current = p.current_at_rest / maximum(voltage, CURRENT_KNEE_PU) - 1
    ratio = p.power_at_rest / maximum(voltage, POWER_KNEE_PU)
    by_power = ratio * ratio - 1
    deviation = clip(_frequency(x, g)[0], -_WIDEST_DEVIATION_PU, _WIDEST_DEVIATION_PU)
    active = (1 + p.IP * by_current + p.PP * by_power) * (1 + p.KP * deviation)
    reactive = (1 + p.IQ * by_current + p.PQ * by_power) * (1 + p.KQ * deviation)
    less_re, less_im = (
        g.online * p.conductance * (1 - active),
        g.online * p.susceptance * (1 - reactive),
    )
    g.source_re = less_re * g.v_re - less_im * g.v_im
    g.source_im = less_re * g.v_im + less_im * g.v_re


def sensor(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    _, rate_re, rate_im = _frequency(x, g)
    needed = (p.KP != 0) | (p.KQ != 0)
    dx.seen_re, dx.seen_im = where(needed, rate_re, 0), where(needed, rate_im, 0)


STATIC_LOAD = Device(
    "static load",
    Stage.LOAD,
    "IP IQ PP PQ KP KQ",
    "seen_re seen_im",
    start,
    {Stage.INJECTION: injection, Stage.LOAD: sensor},
    derived="conductance susceptance current_at_rest power_at_rest",
)
