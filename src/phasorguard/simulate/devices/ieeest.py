"""IEEEST: a single-input stabiliser with a notch filter, two lead-lags and a washout."""

import numpy as np

from phasorguard.simulate.devices import stabiliser
from phasorguard.simulate.devices.blocks import (
    lead_lag,
    second_order,
    washout,
)
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.stabiliser import (
    follow_terminal,
    input_signal,
    needs_sensor,
    output,
)
from phasorguard.simulate.engine.lanes import Rows


def start(p: Rows, x: Rows, g: Rows) -> None:
    stabiliser.start_sensor(x, g)
    stabiliser.start_cutoff(p, around=0)
    # The numerator goes with the second section, which must be the one of higher order.
    join, swap = (p.A2 == 0) & (p.A4 == 0), (p.A2 > 0) & (p.A4 == 0)
    p.A1, p.A2, p.A3, p.A4 = (
        np.select([join, swap], choices, kept)
        for choices, kept in (
            ((0, p.A3), p.A1),
            ((0, 0), p.A2),
            ((p.A1 + p.A3, p.A1), p.A3),
            ((p.A1 * p.A3, p.A2), p.A4),
        )
    )
    x.smoothed = x.notched = x.first_lead = x.second_lead = x.washout = input_signal(p.MODE, x, g)
    x.smoothed_slope = x.notched_slope = 0.0


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    follow_terminal(x, dx, g, needs_sensor(p.MODE))
    u = input_signal(p.MODE, x, g)
    u, dx.smoothed, dx.smoothed_slope = second_order(
        u, x.smoothed, x.smoothed_slope, (0.0, 0.0), (p.A1, p.A2)
    )
    u, dx.notched, dx.notched_slope = second_order(
        u, x.notched, x.notched_slope, (p.A5, p.A6), (p.A3, p.A4)
    )
    u, dx.first_lead = lead_lag(u, x.first_lead, p.T1, p.T2)
    u, dx.second_lead = lead_lag(u, x.second_lead, p.T3, p.T4)
    u, dx.washout = washout(u, x.washout, p.KS * p.T5, p.T6)
    g.vs = output(p, g, u)


IEEEST = Device(
    "IEEEST",
    Stage.STABILISER,
    "MODE BUS A1 A2 A3 A4 A5 A6 T1 T2 T3 T4 T5 T6 KS LSMAX LSMIN VCU VCL",
    f"{stabiliser.SENSOR_STATES} smoothed smoothed_slope notched notched_slope first_lead "
    "second_lead washout",
    start,
    {Stage.STABILISER: equations},
    positive="T6",
    choices={"MODE": stabiliser.MODES, "BUS": (0,)},
)
