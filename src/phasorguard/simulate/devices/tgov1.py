"""TGOV1: a steam turbine with droop, a valve and a reheater."""

from phasorguard.simulate.devices.blocks import (
    lead_lag,
    limited_lag,
    widened,
)
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows


def start(p: Rows, x: Rows, g: Rows) -> None:
    x.valve = x.reheater = g.pm
    p.VMIN, p.VMAX = widened(p.VMIN, p.VMAX, g.pm)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    valve, dx.valve = limited_lag(g.pref - g.speed / p.R, x.valve, p.T1, p.VMIN, p.VMAX)
    steam, dx.reheater = lead_lag(valve, x.reheater, p.T2, p.T3)
    g.pm = steam - p.Dt * g.speed


TGOV1 = Device(
    "TGOV1",
    Stage.GOVERNOR,
    "R T1 VMAX VMIN T2 T3 Dt",
    "valve reheater",
    start,
    {Stage.GOVERNOR: equations},
    positive="R",
)
