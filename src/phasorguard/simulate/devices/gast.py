"""GAST: a gas turbine whose exhaust temperature limits its fuel."""

import numpy as np

from phasorguard.simulate.devices.blocks import (
    lag,
    limited_lag,
    widened,
)
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, minimum


def start(p: Rows, x: Rows, g: Rows) -> None:
    x.valve = x.fuel = x.exhaust = g.pm
    p.AT = np.maximum(p.AT, g.pm)
    p.VMIN, p.VMAX = widened(p.VMIN, p.VMAX, g.pm)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    demand = minimum(g.pref - g.speed / p.R, p.AT + p.KT * (p.AT - x.exhaust))
    valve, dx.valve = limited_lag(demand, x.valve, p.T1, p.VMIN, p.VMAX)
    fuel, dx.fuel = lag(valve, x.fuel, p.T2)
    _, dx.exhaust = lag(fuel, x.exhaust, p.T3)
    g.pm = fuel - p.Dturb * g.speed


GAST = Device(
    "GAST",
    Stage.GOVERNOR,
    "R T1 T2 T3 AT KT VMAX VMIN Dturb",
    "valve fuel exhaust",
    start,
    {Stage.GOVERNOR: equations},
    positive="R T3",
)
