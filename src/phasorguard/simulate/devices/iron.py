"""A machine's saturation curves, through S(1.0) = S10 and S(1.2) = S12."""

from collections.abc import Callable

import numpy as np

from phasorguard.simulate.devices.blocks import fit_saturation, saturation
from phasorguard.simulate.engine.lanes import Rows, Value, exp, inline, log, maximum, sqrt, where

SATURATION_CONSTANTS = "knee gain exponent q_saturation"


def start_saturation(p: Rows, curve: Callable[[Rows, Value], Value], flux: Value) -> Value:
    """Fit both curves, and return the saturation of one at this flux."""
    p.knee, p.gain = fit_saturation(1.0, p.S10, 1.2, p.S12)
    p.exponent = np.where(p.gain > 0, np.log(p.S12 / p.S10) / np.log(1.2), 0)
    p.q_saturation = (p.Xq - p.Xl) / (p.Xd - p.Xl)
    return curve(p, abs(flux))


@inline
def air_gap_flux(g: Rows) -> Value:
    return maximum(sqrt(g.ed * g.ed + g.eq * g.eq), 1e-9)


@inline
def quadratic(p: Rows, flux: Value) -> Value:
    return saturation(flux, p.knee, p.gain) / flux


@inline
def exponential(p: Rows, flux: Value) -> Value:
    return where(p.gain > 0, p.S10 * exp(p.exponent * log(flux)), 0)
