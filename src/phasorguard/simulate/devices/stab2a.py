"""STAB2A: ASEA's stabiliser, on electrical power."""

from phasorguard.simulate.devices.blocks import clip, high_pass, lag
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows


def start(p: Rows, x: Rows, g: Rows) -> None:
    x.first_washout = g.pe
    x.second_washout = x.third_washout = x.lagged = x.first_filter = x.second_filter = 0.0


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    u, dx.first_washout = high_pass(g.pe, x.first_washout, p.T2)
    u, dx.second_washout = high_pass(-p.K2 * u, x.second_washout, p.T2)
    u, dx.third_washout = high_pass(p.K2 * u, x.third_washout, p.T2)
    lagged, dx.lagged = lag(p.K2 * u, x.lagged, p.T3)
    u, dx.first_filter = lag(p.K5 * (p.K3 * lagged + p.K4 * p.K2 * u), x.first_filter, p.T5)
    u, dx.second_filter = lag(p.K5 * u, x.second_filter, p.T5)
    g.vs = clip(u, -p.HLIM, p.HLIM)


STAB2A = Device(
    "STAB2A",
    Stage.STABILISER,
    "K2 T2 K3 T3 K4 K5 T5 HLIM",
    "first_washout second_washout third_washout lagged first_filter second_filter",
    start,
    {Stage.STABILISER: equations},
    positive="T2",
)
