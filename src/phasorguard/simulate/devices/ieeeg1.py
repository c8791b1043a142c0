"""IEEEG1: a tandem-compound steam turbine with a rate-limited valve."""

from phasorguard.simulate.devices.blocks import clip, lag, lead_lag, limited_integrator, widened
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, Value, inline


def start_turbine(p: Rows, x: Rows, g: Rows) -> Value:
    """Return the flow of steam at rest."""
    x.relay = 0.0
    x.chest = x.reheater = x.crossover = x.last_stage = g.pm / (p.K1 + p.K3 + p.K5 + p.K7)
    return x.chest


@inline
def move_valve(p: Rows, x: Rows, dx: Rows, g: Rows, speed: Value, position: Value) -> None:
    droop, dx.relay = lead_lag(p.K * speed, x.relay, p.T2, p.T1)
    opening = clip((g.pref - droop - position) / p.T3, p.UC, p.UO)
    _, dx.valve = limited_integrator(opening, x.valve, p.PMIN, p.PMAX)


@inline
def turbine(p: Rows, x: Rows, dx: Rows, g: Rows, flow: Value) -> None:
    first, dx.chest = lag(flow, x.chest, p.T4)
    second, dx.reheater = lag(first, x.reheater, p.T5)
    third, dx.crossover = lag(second, x.crossover, p.T6)
    fourth, dx.last_stage = lag(third, x.last_stage, p.T7)
    g.pm = p.K1 * first + p.K3 * second + p.K5 * third + p.K7 * fourth


def start(p: Rows, x: Rows, g: Rows) -> None:
    g.pref = x.valve = start_turbine(p, x, g)
    p.PMIN, p.PMAX = widened(p.PMIN, p.PMAX, g.pref)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    move_valve(p, x, dx, g, g.speed, x.valve)
    turbine(p, x, dx, g, clip(x.valve, p.PMIN, p.PMAX))


IEEEG1 = Device(
    "IEEEG1",
    Stage.GOVERNOR,
    "JBUS ID K T1 T2 T3 UO UC PMAX PMIN T4 K1 K2 T5 K3 K4 T6 K5 K6 T7 K7 K8",
    "relay valve chest reheater crossover last_stage",
    start,
    {Stage.GOVERNOR: equations},
    positive="T3",
    choices={"JBUS": (0,)},
)
