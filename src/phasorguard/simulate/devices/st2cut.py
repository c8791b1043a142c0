"""ST2CUT: a dual-input stabiliser with a washout and three lead-lags."""

from phasorguard.simulate.devices import stabiliser
from phasorguard.simulate.devices.blocks import (
    lag,
    lead_lag,
)
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.stabiliser import (
    follow_terminal,
    input_signal,
    needs_sensor,
    output,
)
from phasorguard.simulate.engine.lanes import Rows, where


def start(p: Rows, x: Rows, g: Rows) -> None:
    stabiliser.start_sensor(x, g)
    stabiliser.start_cutoff(p, around=g.vt)
    x.first_input, x.second_input = (
        p.K1 * input_signal(p.MODE1, x, g),
        p.K2 * input_signal(p.MODE2, x, g),
    )
    x.washout = p.at_rest = x.first_input + x.second_input
    x.first_lead = x.second_lead = x.third_lead = 0.0


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    follow_terminal(x, dx, g, needs_sensor(p.MODE1) | needs_sensor(p.MODE2))
    first, dx.first_input = lag(p.K1 * input_signal(p.MODE1, x, g), x.first_input, p.T1)
    second, dx.second_input = lag(p.K2 * input_signal(p.MODE2, x, g), x.second_input, p.T2)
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
    f"{stabiliser.SENSOR_STATES} first_input second_input washout first_lead second_lead "
    "third_lead",
    start,
    {Stage.STABILISER: equations},
    derived="at_rest",
    choices={
        "MODE1": (0, *stabiliser.MODES),
        "MODE2": (0, *stabiliser.MODES),
        "BUS1": (0,),
        "BUS2": (0,),
    },
)
