"""The direct-current commutator exciter itself, which several regulators drive."""

import numpy as np

from phasorguard.simulate.devices.blocks import fit_saturation, saturation, widened
from phasorguard.simulate.engine.lanes import Rows, Value, inline


def start_commutator(p: Rows, x: Rows, g: Rows, supply: Value = 1.0) -> Value:
    """Set the field at rest, and return the regulator's output there.

    As in PSS/E, VRMAX = 0 asks for the ceiling that just reaches E2, and KE = 0 for the field
    rheostat's setting that leaves the regulator at a tenth of its ceiling.
    """
    p.knee, p.gain = fit_saturation(p.E1, p.SE1, p.E2, p.SE2)
    extra = saturation(g.efd, p.knee, p.gain)
    ceiling = np.where(p.VRMAX == 0, (p.SE2 + np.maximum(p.KE, 0)) * p.E2, p.VRMAX)
    p.KE = np.where(p.KE == 0, (ceiling / 10 - extra) / g.efd, p.KE)
    # With no saturation data either, nothing sets a ceiling.
    ceiling = np.where(ceiling == 0, np.inf, ceiling)
    regulator = p.KE * g.efd + extra
    floor = np.where(p.VRMAX == 0, -ceiling, p.VRMIN)
    p.VRMIN, p.VRMAX = widened(floor, ceiling, regulator / supply)
    x.sensor, x.regulator, x.field = g.vt, regulator, g.efd
    g.vref = g.vt + regulator / p.KA
    return regulator


@inline
def commutator(p: Rows, x: Rows, dx: Rows, g: Rows, vr: Value) -> None:
    dx.field = (vr - p.KE * x.field - saturation(x.field, p.knee, p.gain)) / p.TE
    g.efd = x.field
