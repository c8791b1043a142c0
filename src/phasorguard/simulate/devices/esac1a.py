"""ESAC1A: an alternator with uncontrolled rectifiers."""

import numpy as np

from phasorguard.simulate.devices.blocks import (
    clip,
    fit_saturation,
    lag,
    lead_lag,
    limited_integrator,
    limited_lag,
    rectifier,
    saturation,
    washout,
    widened,
)
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, Value, inline


@inline
def _field_current(p: Rows, x: Rows, g: Rows) -> Value:
    """VFE, the alternator's own."""
    return p.KE * x.alternator + saturation(x.alternator, p.knee, p.gain) + p.KD * g.ifd


def start(p: Rows, x: Rows, g: Rows) -> None:
    p.knee, p.gain = fit_saturation(p.E1, p.SE1, p.E2, p.SE2)
    loading = p.KC * g.ifd
    # The rectifier's three regions, each solved for its supply.
    light, heavy = g.efd + 0.577 * loading, g.efd / 1.732 + loading
    middle = np.sqrt((g.efd**2 + loading**2) / 0.75)
    x.alternator = np.select(
        [loading <= 0.433 * light, loading < 0.75 * middle], [light, middle], heavy
    )
    x.regulator = x.feedback = _field_current(p, x, g)
    x.sensor, x.compensator = g.vt, x.regulator / p.KA
    g.vref = g.vt + x.compensator
    p.VAMIN, p.VAMAX = widened(p.VAMIN, p.VAMAX, x.regulator)
    p.VRMIN, p.VRMAX = widened(p.VRMIN, p.VRMAX, x.regulator)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    vfe = _field_current(p, x, g)
    sensed, dx.sensor = lag(g.vt, x.sensor, p.TR)
    feedback, dx.feedback = washout(vfe, x.feedback, p.KF, p.TF)
    error, dx.compensator = lead_lag(g.vref - sensed + g.vs - feedback, x.compensator, p.TC, p.TB)
    va, dx.regulator = limited_lag(p.KA * error, x.regulator, p.TA, p.VAMIN, p.VAMAX)
    rate = (clip(va, p.VRMIN, p.VRMAX) - vfe) / p.TE
    ve, dx.alternator = limited_integrator(rate, x.alternator, 0.0, np.inf)
    g.efd = rectifier(ve, p.KC * g.ifd)


ESAC1A = Device(
    "ESAC1A",
    Stage.EXCITER,
    "TR TB TC KA TA VAMAX VAMIN TE KF TF KC KD KE E1 SE1 E2 SE2 VRMAX VRMIN",
    "sensor compensator regulator alternator feedback",
    start,
    {Stage.EXCITER: equations},
    derived="knee gain",
    positive="KA TE",
)
