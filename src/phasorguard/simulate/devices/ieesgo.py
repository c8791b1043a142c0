"""IEESGO: the IEEE standard steam turbine, with a reheater and a crossover."""

import numpy as np

from phasorguard.simulate.devices.blocks import clip, lag, lead_lag, widened
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows


def start(p: Rows, x: Rows, g: Rows) -> None:
    # The lead goes with the longer lag, so that it is not bypassed with a lag of zero.
    p.short_s, p.long_s = np.minimum(p.T1, p.T3), np.maximum(p.T1, p.T3)
    x.relay = x.servo = 0.0
    x.chest = x.reheater = x.crossover = g.pm
    p.PMIN, p.PMAX = widened(p.PMIN, p.PMAX, g.pm)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    droop, dx.relay = lag(p.K1 * g.speed, x.relay, p.short_s)
    droop, dx.servo = lead_lag(droop, x.servo, p.T2, p.long_s)
    high, dx.chest = lag(clip(g.pref - droop, p.PMIN, p.PMAX), x.chest, p.T4)
    middle, dx.reheater = lag(high, x.reheater, p.T5)
    low, dx.crossover = lag(middle, x.crossover, p.T6)
    g.pm = (1 - p.K2) * high + p.K2 * ((1 - p.K3) * middle + p.K3 * low)


IEESGO = Device(
    "IEESGO",
    Stage.GOVERNOR,
    "T1 T2 T3 T4 T5 T6 K1 K2 K3 PMAX PMIN",
    "relay servo chest reheater crossover",
    start,
    {Stage.GOVERNOR: equations},
    derived="short_s long_s",
)
