"""REGCA1: a grid-following converter, as a current source that follows its terminal's angle."""

import numpy as np

from phasorguard.simulate.devices.blocks import (
    LOOP_BREAKER_S,
    clip,
    lag,
    limited_integrator,
)
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, Value, inline, maximum, minimum, sqrt, where

WEAK_VOLTAGE_PU = 0.6
"""In a deep fault the terminal's voltage is mostly the converter's own doing, and no angle may
satisfy the network. Below this voltage the current leans on a phase-locked loop instead."""
_LOCK_S = 0.02
_UNLIMITED = 1e6
_RELEASE = 100.0
"""The low-voltage power logic sets no limit above its breakpoint. It lets go with this slope."""


@inline
def _active_share(p: Rows, voltage: Value) -> Value:
    """The low-voltage active current management."""
    return clip((voltage - p.Lvpnt0) / maximum(p.Lvpnt1 - p.Lvpnt0, 0.01), 0, 1)


@inline
def _active_ceiling(p: Rows, voltage: Value) -> Value:
    """The low-voltage power logic."""
    share = clip((voltage - p.Zerox) / maximum(p.Brkpt - p.Zerox, 0.01), 0, 1)
    ceiling = p.Lvpl1 * share + _RELEASE * maximum(voltage - p.Brkpt, 0)
    return where(p.Lvplsw > 0, ceiling, _UNLIMITED)


def start(p: Rows, x: Rows, g: Rows) -> None:
    p.Tg = np.maximum(p.Tg, LOOP_BREAKER_S)
    p.Lvpnt0 = np.minimum(p.Lvpnt0, g.vt - 0.01)
    p.Volim = np.maximum(p.Volim, g.vt)
    x.ip = g.ip_order = g.pe / (g.vt * _active_share(p, g.vt))
    x.iq = g.iq_order = g.qe / g.vt
    p.Iolim = np.minimum(p.Iolim, x.iq)
    too_low = _active_ceiling(p, g.vt) < x.ip
    p.Brkpt = np.where(too_low, np.minimum(p.Brkpt, g.vt), p.Brkpt)
    p.Zerox = np.where(too_low, np.minimum(p.Zerox, p.Brkpt - 0.01), p.Zerox)
    p.Lvpl1 = np.where(too_low, np.maximum(p.Lvpl1, x.ip), p.Lvpl1)
    # Only the limit on the way back to the starting reactive current applies.
    p.iq_rise = np.where((g.qe > 0) & (p.Iqrmax > 0), p.Iqrmax, _UNLIMITED)
    p.iq_fall = np.where((g.qe < 0) & (p.Iqrmin < 0), p.Iqrmin, -_UNLIMITED)
    p.ip_rise = np.where(p.Rrpwr > 0, p.Rrpwr, _UNLIMITED)
    x.sensor, x.lock_re, x.lock_im = g.vt, g.v_re / g.vt, g.v_im / g.vt


@inline
def _direction(x: Rows, g: Rows) -> tuple[Value, Value, Value]:
    """The terminal voltage, and the unit phasor that the active current lies along."""
    voltage = sqrt(g.v_re * g.v_re + g.v_im * g.v_im)
    lean = 2 * maximum(WEAK_VOLTAGE_PU - voltage, 0)
    re, im = g.v_re + lean * x.lock_re, g.v_im + lean * x.lock_im
    scale = 1 / maximum(sqrt(re * re + im * im), 0.5 * WEAK_VOLTAGE_PU)
    return voltage, re * scale, im * scale


def injection(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    g.vt, along_re, along_im = _direction(x, g)
    ip = g.online * x.ip * _active_share(p, g.vt)
    iq = g.online * maximum(x.iq - p.Khv * maximum(g.vt - p.Volim, 0), p.Iolim)
    g.i_re, g.i_im = ip * along_re + iq * along_im, ip * along_im - iq * along_re
    g.source_re, g.source_im = g.i_re / g.to_machine_base, g.i_im / g.to_machine_base


def measure(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    g.vt, along_re, along_im = _direction(x, g)
    g.pe, g.qe = g.v_re * g.i_re + g.v_im * g.i_im, g.v_im * g.i_re - g.v_re * g.i_im
    dx.lock_re, dx.lock_im = (along_re - x.lock_re) / _LOCK_S, (along_im - x.lock_im) / _LOCK_S


def currents(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    sensed, dx.sensor = lag(g.vt, x.sensor, p.Tfltr)
    rise = minimum((g.ip_order - x.ip) / p.Tg, p.ip_rise)
    _, dx.ip = limited_integrator(rise, x.ip, -_UNLIMITED, _active_ceiling(p, sensed))
    dx.iq = clip((g.iq_order - x.iq) / p.Tg, p.iq_fall, p.iq_rise)


REGCA1 = Device(
    "REGCA1",
    Stage.CONVERTER,
    "Lvplsw Tg Rrpwr Brkpt Zerox Lvpl1 Volim Lvpnt1 Lvpnt0 Iolim Tfltr Khv Iqrmax Iqrmin Accel",
    "ip iq sensor lock_re lock_im",
    start,
    {Stage.INJECTION: injection, Stage.CONVERTER: measure, Stage.FIELD: currents},
    derived="iq_rise iq_fall ip_rise",
    choices={"Lvplsw": (0, 1)},
)
