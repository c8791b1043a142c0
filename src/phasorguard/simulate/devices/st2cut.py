"""ST2CUT: a dual-input stabiliser with a washout and three lead-lags."""

from phasorguard.simulate.devices.blocks import lag, lead_lag
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.stabiliser import (
    MODES,
    TWO_SENSORS,
    output,
    start_cutoff,
    start_two_inputs,
    two_inputs,
)
from phasorguard.simulate.engine.lanes import Rows, where


def start(p: Rows, x: Rows, g: Rows) -> None:
    start_cutoff(p, around=g.vt)
    first, second = start_two_inputs(p, x, g)
    x.first_input, x.second_input = p.K1 * first, p.K2 * second
    x.washout = p.at_rest = x.first_input + x.second_input
    x.first_lead = x.second_lead = x.third_lead = 0.0


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    first, second = two_inputs(p, x, dx, g)
    first, dx.first_input = lag(p.K1 * first, x.first_input, p.T1)
    second, dx.second_input = lag(p.K2 * second, x.second_input, p.T2)
    lagged, dx.washout = lag(first + second, x.washout, p.T4)
    # With T3 = 0 the washout is a plain lag.
    u = where(p.T3 > 0, p.T3 * dx.washout, lagged - p.at_rest)
    u, dx.first_lead = lead_lag(u, x.first_lead, p.T5, p.T6)
    u, dx.second_lead = lead_lag(u, x.second_lead, p.T7, p.T8)
    u, dx.third_lead = lead_lag(u, x.third_lead, p.T9, p.T10)
    g.vs = output(p, g, u)


ST2CUT = Device(
    "ST2CUT",
    Stage.STABILISER,
    "MODE1 BUS1 MODE2 BUS2 K1 K2 T1 T2 T3 T4 T5 T6 T7 T8 T9 T10 LSMAX LSMIN VCU VCL",
    f"{TWO_SENSORS} first_input second_input washout first_lead second_lead third_lead",
    start,
    {Stage.STABILISER: equations},
    derived="at_rest lowest_vt highest_vt",
    choices={"MODE1": MODES, "MODE2": MODES},
    remote="BUS1 BUS2",
)
