"""IEEEST: a single-input stabiliser with a notch filter, two lead-lags and a washout."""

import numpy as np

from phasorguard.simulate.devices.blocks import lag, lead_lag, second_order
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.stabiliser import MODES, input_signal, output, start_cutoff
from phasorguard.simulate.engine.lanes import Rows, where


def start(p: Rows, x: Rows, g: Rows) -> None:
    start_cutoff(p, around=0)
    # The numerator goes with the second section, which must be the one of higher order.
    join, swap = (p.A2 == 0) & (p.A4 == 0), (p.A2 > 0) & (p.A4 == 0)
    p.a1, p.a2, p.a3, p.a4 = (
        np.select([join, swap], choices, kept)
        for choices, kept in (
            ((0, p.A3), p.A1),
            ((0, 0), p.A2),
            ((p.A1 + p.A3, p.A1), p.A3),
            ((p.A1 * p.A3, p.A2), p.A4),
        )
    )
    x.seen_re, x.seen_im = p.BUS_re, p.BUS_im
    p.at_rest, _, _ = input_signal(p.MODE, g, p.BUS_re, p.BUS_im, x.seen_re, x.seen_im)
    x.smoothed = x.notched = x.first_lead = x.second_lead = x.washout = 0.0
    x.smoothed_slope = x.notched_slope = 0.0


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    u, dx.seen_re, dx.seen_im = input_signal(p.MODE, g, p.BUS_re, p.BUS_im, x.seen_re, x.seen_im)
    u, dx.smoothed, dx.smoothed_slope = second_order(
        u - p.at_rest, x.smoothed, x.smoothed_slope, (0.0, 0.0), (p.a1, p.a2)
    )
    u, dx.notched, dx.notched_slope = second_order(
        u, x.notched, x.notched_slope, (p.A5, p.A6), (p.a3, p.a4)
    )
    u, dx.first_lead = lead_lag(u, x.first_lead, p.T1, p.T2)
    u, dx.second_lead = lead_lag(u, x.second_lead, p.T3, p.T4)
    u, dx.washout = lag(u, x.washout, p.T6)
    # With T5 = 0 the washout is a plain lag.
    g.vs = output(p, g, p.KS * where(p.T5 > 0, p.T5 * dx.washout, u))


IEEEST = Device(
    "IEEEST",
    Stage.STABILISER,
    "MODE BUS A1 A2 A3 A4 A5 A6 T1 T2 T3 T4 T5 T6 KS LSMAX LSMIN VCU VCL",
    "seen_re seen_im smoothed smoothed_slope notched notched_slope first_lead second_lead washout",
    start,
    {Stage.STABILISER: equations},
    derived="a1 a2 a3 a4 at_rest lowest_vt highest_vt",
    positive="T6",
    choices={"MODE": MODES},
    remote="BUS",
)
