"""The alternator and its uncontrolled rectifiers, which the IEEE type AC exciters share."""

import numpy as np

from phasorguard.simulate.devices.blocks import (
    fit_saturation,
    lag,
    lead_lag,
    limited_integrator,
    limited_lag,
    rectifier,
    saturation,
    washout,
)
from phasorguard.simulate.engine.lanes import Rows, Value, inline


@inline
def field_current(p: Rows, x: Rows, g: Rows) -> Value:
    """VFE, the alternator's own."""
    return p.KE * x.alternator + saturation(x.alternator, p.knee, p.gain) + p.KD * g.ifd


def start_alternator(p: Rows, x: Rows, g: Rows) -> Value:
    """Set the alternator and the voltage sensor at rest, and return VFE there."""
    p.knee, p.gain = fit_saturation(p.E1, p.SE1, p.E2, p.SE2)
    loading = p.KC * g.ifd
    # The rectifier's three regions, each solved for its supply.
    light, heavy = g.efd + 0.577 * loading, g.efd / 1.732 + loading
    middle = np.sqrt((g.efd**2 + loading**2) / 0.75)
    x.alternator = np.select(
        [loading <= 0.433 * light, loading < 0.75 * middle], [light, middle], heavy
    )
    x.sensor = g.vt
    return field_current(p, x, g)


@inline
def alternator(p: Rows, x: Rows, dx: Rows, g: Rows, vr: Value, vfe: Value) -> None:
    ve, dx.alternator = limited_integrator((vr - vfe) / p.TE, x.alternator, 0.0, np.inf)
    g.efd = rectifier(ve, p.KC * g.ifd)


def start_amplifier(p: Rows, x: Rows, g: Rows, va: Value, vfe: Value) -> None:
    x.compensator, x.regulator, x.feedback = va / p.KA, va, vfe
    g.vref = g.vt + x.compensator


@inline
def amplifier(p: Rows, x: Rows, dx: Rows, g: Rows, vfe: Value, low: Value, high: Value) -> Value:
    """The voltage regulator of types AC1 and AC2, stabilised from VFE."""
    sensed, dx.sensor = lag(g.vt, x.sensor, p.TR)
    feedback, dx.feedback = washout(vfe, x.feedback, p.KF, p.TF)
    error, dx.compensator = lead_lag(g.vref - sensed + g.vs - feedback, x.compensator, p.TC, p.TB)
    va, dx.regulator = limited_lag(p.KA * error, x.regulator, p.TA, low, high)
    return va
