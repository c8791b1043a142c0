"""The input signals and the output logic that stabilisers share."""

from types import SimpleNamespace

import numpy as np

from phasorguard.simulate.devices.blocks import clip
from phasorguard.simulate.devices.bus_frequency import bus_frequency
from phasorguard.simulate.engine.lanes import Rows, Value, inline, maximum, sqrt, where

MODES = (0, 1, 2, 3, 4, 5, 6)
"""Nothing, speed, bus frequency, electrical power, accelerating power, voltage, and its rate."""
TWO_SENSORS = "seen1_re seen1_im seen2_re seen2_im"
_SENSOR_S = 0.01
"""Bus frequency and the voltage's rate are read through a lag this long."""


@inline
def input_signal(
    mode: Value, g: Rows, v_re: Value, v_im: Value, seen_re: Value, seen_im: Value
) -> tuple[Value, Value, Value]:
    """The signal, and the rates of the two states `seen` that follow the measured bus's voltage."""
    turning, re_rate, im_rate = bus_frequency(
        v_re, v_im, seen_re, seen_im, g.nominal_rad_s, _SENSOR_S
    )
    seen = sqrt(maximum(seen_re * seen_re + seen_im * seen_im, 1e-6))
    growing = (seen_re * re_rate + seen_im * im_rate) / seen
    signal = where(mode == 1, g.speed, where(mode == 2, turning, where(mode == 3, g.pe, 0)))
    signal = where(mode == 4, g.pm - g.pe, where(mode == 6, growing, signal))
    signal = where(mode == 5, sqrt(v_re * v_re + v_im * v_im), signal)
    # A sensor that nothing reads stays still, so that it does not shorten the steps.
    read = (mode == 2) | (mode == 6)
    return signal, where(read, re_rate, 0), where(read, im_rate, 0)


def start_two_inputs(p: Rows, x: Rows, g: Rows) -> tuple[Value, Value]:
    x.seen1_re, x.seen1_im, x.seen2_re, x.seen2_im = p.BUS1_re, p.BUS1_im, p.BUS2_re, p.BUS2_im
    return two_inputs(p, x, SimpleNamespace(), g)


@inline
def two_inputs(p: Rows, x: Rows, dx: Rows, g: Rows) -> tuple[Value, Value]:
    first, dx.seen1_re, dx.seen1_im = input_signal(
        p.MODE1, g, p.BUS1_re, p.BUS1_im, x.seen1_re, x.seen1_im
    )
    second, dx.seen2_re, dx.seen2_im = input_signal(
        p.MODE2, g, p.BUS2_re, p.BUS2_im, x.seen2_re, x.seen2_im
    )
    return first, second


def start_cutoff(p: Rows, around: Value) -> None:
    """A cut-off voltage of zero means none."""
    p.highest_vt = np.where(p.VCU == 0, np.inf, p.VCU + around)
    p.lowest_vt = np.where(p.VCL == 0, -np.inf, p.VCL + around)


@inline
def output(p: Rows, g: Rows, signal: Value) -> Value:
    return where((g.vt > p.lowest_vt) & (g.vt < p.highest_vt), clip(signal, p.LSMIN, p.LSMAX), 0)
