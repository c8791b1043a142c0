"""HYGOV: a hydro turbine with temporary droop and an inelastic water column."""

from phasorguard.simulate.devices.blocks import (
    clip,
    lag,
    limited_integrator,
    widened,
)
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, maximum, where


def start(p: Rows, x: Rows, g: Rows) -> None:
    x.error = 0.0
    g.pref = x.command = x.gate = x.flow = g.pm / p.At + p.qNL
    p.GMIN, p.GMAX = widened(p.GMIN, p.GMAX, x.command)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    error, dx.error = lag(p.R * (g.pref - x.command) - g.speed, x.error, p.Tf)
    wanted = clip((dx.error + error / p.Tr) / p.r, -p.VELM, p.VELM)
    command, dx.command = limited_integrator(wanted, x.command, p.GMIN, p.GMAX)
    gate, dx.gate = lag(command, x.gate, p.Tg)
    # A shut gate would make the head infinite.
    velocity = x.flow / maximum(gate, 1e-3)
    head = velocity * velocity
    dx.flow = where(x.flow > 0, 1 - head, maximum(1 - head, 0)) / p.Tw
    g.pm = p.At * head * (x.flow - p.qNL) - p.Dturb * gate * g.speed


HYGOV = Device(
    "HYGOV",
    Stage.GOVERNOR,
    "R r Tr Tf Tg VELM GMAX GMIN Tw At Dturb qNL",
    "error command gate flow",
    start,
    {Stage.GOVERNOR: equations},
    positive="r Tr Tf Tw At",
)
