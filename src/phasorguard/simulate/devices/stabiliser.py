"""The input signals and the output logic that stabilisers share."""

import numpy as np

from phasorguard.simulate.devices.blocks import clip
from phasorguard.simulate.engine.lanes import Rows, Value, inline, maximum, sqrt, where

MODES = (1, 2, 3, 4, 5, 6)
"""Speed, bus frequency, electrical power, accelerating power, voltage, and its derivative."""
SENSOR_STATES = "seen_re seen_im"
_SENSOR_S = 0.01
"""Bus frequency and the voltage's derivative are read through a lag this long."""


def start_sensor(x: Rows, g: Rows) -> None:
    x.seen_re, x.seen_im = g.v_re, g.v_im


@inline
def follow_terminal(x: Rows, dx: Rows, g: Rows, needed: Value) -> None:
    pace = where(needed, 1 / _SENSOR_S, 0 * g.vt)
    dx.seen_re, dx.seen_im = pace * (g.v_re - x.seen_re), pace * (g.v_im - x.seen_im)


@inline
def needs_sensor(mode: Value) -> Value:
    return (mode == 2) | (mode == 6)


@inline
def input_signal(mode: Value, x: Rows, g: Rows) -> Value:
    """Mode 0 is no input."""
    squared = maximum(x.seen_re * x.seen_re + x.seen_im * x.seen_im, 1e-6)
    turning = (x.seen_re * g.v_im - x.seen_im * g.v_re) / (squared * _SENSOR_S * g.nominal_rad_s)
    growing = (x.seen_re * g.v_re + x.seen_im * g.v_im - squared) / (sqrt(squared) * _SENSOR_S)
    signal = where(mode == 1, g.speed, where(mode == 2, turning, where(mode == 3, g.pe, 0)))
    return where(mode == 4, g.pm - g.pe, where(mode == 5, g.vt, where(mode == 6, growing, signal)))


def start_cutoff(p: Rows, around: Value) -> None:
    """A cut-off voltage of zero means none."""
    p.VCU = np.where(p.VCU == 0, np.inf, p.VCU + around)
    p.VCL = np.where(p.VCL == 0, -np.inf, p.VCL + around)


@inline
def output(p: Rows, g: Rows, signal: Value) -> Value:
    return where((g.vt > p.VCL) & (g.vt < p.VCU), clip(signal, p.LSMIN, p.LSMAX), 0)
