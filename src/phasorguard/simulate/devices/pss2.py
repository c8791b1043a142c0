"""PSS2A and PSS2B: dual-input stabilisers that form the integral of accelerating power.

PSS2B adds limits on the inputs and a third lead-lag.
"""

from dataclasses import replace

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.simulate.devices.blocks import clip, high_pass, lag, lead_lag, widened
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.stabiliser import MODES, TWO_SENSORS, start_two_inputs, two_inputs
from phasorguard.simulate.engine.lanes import Rows, Value, inline

_STAGES = range(8)
"""Of the ramp-tracking filter ((1 + s T8) / (1 + s T9)^M)^N. PSS/E allows as many."""
_STATES = (
    "washout1 washout2 first_input washout3 washout4 second_input first_lead second_lead "
    + " ".join(f"ramp{k}" for k in _STAGES)
)


def start(p: Rows, x: Rows, g: Rows) -> None:
    if np.any(len(_STAGES) < p.M * p.N):
        raise InputError(f"PSS2A and PSS2B need M times N of {len(_STAGES)} or less; correct them")
    p.first_at_rest, p.second_at_rest = start_two_inputs(p, x, g)
    for k in _STAGES:
        setattr(p, f"lag{k}", np.where(k < p.M * p.N, p.T9, 0))
        setattr(p, f"lead{k}", np.where(k % p.M == 0, p.T8, 0))
    for name in _STATES.split():
        setattr(x, name, 0.0)


def start_2b(p: Rows, x: Rows, g: Rows) -> None:
    start(p, x, g)
    x.third_lead = 0.0
    p.VS1MIN, p.VS1MAX = widened(p.VS1MIN, p.VS1MAX, p.first_at_rest)
    p.VS2MIN, p.VS2MAX = widened(p.VS2MIN, p.VS2MAX, p.second_at_rest)


@inline
def _track_ramp(p: Rows, x: Rows, dx: Rows, u: Value) -> Value:
    u, dx.ramp0 = lead_lag(u, x.ramp0, p.lead0, p.lag0)
    u, dx.ramp1 = lead_lag(u, x.ramp1, p.lead1, p.lag1)
    u, dx.ramp2 = lead_lag(u, x.ramp2, p.lead2, p.lag2)
    u, dx.ramp3 = lead_lag(u, x.ramp3, p.lead3, p.lag3)
    u, dx.ramp4 = lead_lag(u, x.ramp4, p.lead4, p.lag4)
    u, dx.ramp5 = lead_lag(u, x.ramp5, p.lead5, p.lag5)
    u, dx.ramp6 = lead_lag(u, x.ramp6, p.lead6, p.lag6)
    u, dx.ramp7 = lead_lag(u, x.ramp7, p.lead7, p.lag7)
    return u


@inline
def _stabilise(p: Rows, x: Rows, dx: Rows, first: Value, second: Value) -> Value:
    first, dx.washout1 = high_pass(first - p.first_at_rest, x.washout1, p.TW1)
    first, dx.washout2 = high_pass(first, x.washout2, p.TW2)
    first, dx.first_input = lag(first, x.first_input, p.T6)
    second, dx.washout3 = high_pass(second - p.second_at_rest, x.washout3, p.TW3)
    second, dx.washout4 = high_pass(second, x.washout4, p.TW4)
    second, dx.second_input = lag(p.KS2 * second, x.second_input, p.T7)
    u = p.KS1 * (_track_ramp(p, x, dx, first + p.KS3 * second) - second)
    u, dx.first_lead = lead_lag(u, x.first_lead, p.T1, p.T2)
    u, dx.second_lead = lead_lag(u, x.second_lead, p.T3, p.T4)
    return u


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    first, second = two_inputs(p, x, dx, g)
    g.vs = clip(_stabilise(p, x, dx, first, second), p.VSTMIN, p.VSTMAX)


def equations_2b(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    first, second = two_inputs(p, x, dx, g)
    u = _stabilise(p, x, dx, clip(first, p.VS1MIN, p.VS1MAX), clip(second, p.VS2MIN, p.VS2MAX))
    u, dx.third_lead = lead_lag(u, x.third_lead, p.T10, p.T11)
    g.vs = clip(u, p.VSTMIN, p.VSTMAX)


_SHARED = "MODE1 BUS1 MODE2 BUS2 M N TW1 TW2 T6 TW3 TW4 T7 KS2 KS3 T8 T9 KS1 T1 T2 T3 T4"
PSS2A = Device(
    "PSS2A",
    Stage.STABILISER,
    f"{_SHARED} VSTMAX VSTMIN",
    f"{TWO_SENSORS} {_STATES}",
    start,
    {Stage.STABILISER: equations},
    derived="first_at_rest second_at_rest " + " ".join(f"lead{k} lag{k}" for k in _STAGES),
    choices={"MODE1": MODES, "MODE2": MODES},
    remote="BUS1 BUS2",
)
PSS2B = replace(
    PSS2A,
    name="PSS2B",
    parameters=f"{_SHARED} T10 T11 VS1MAX VS1MIN VS2MAX VS2MIN VSTMAX VSTMIN",
    states=f"{PSS2A.states} third_lead",
    start=start_2b,
    equations={Stage.STABILISER: equations_2b},
)
