"""SEXS: the simplified excitation system."""

from phasorguard.simulate.devices.blocks import (
    lead_lag,
    limited_lag,
    widened,
)
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows


def start(p: Rows, x: Rows, g: Rows) -> None:
    x.field, x.compensator = g.efd, g.efd / p.K
    g.vref = g.vt + x.compensator
    p.EMIN, p.EMAX = widened(p.EMIN, p.EMAX, g.efd)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    error, dx.compensator = lead_lag(g.vref - g.vt + g.vs, x.compensator, p.TA_TB * p.TB, p.TB)
    g.efd, dx.field = limited_lag(p.K * error, x.field, p.TE, p.EMIN, p.EMAX)


SEXS = Device(
    "SEXS",
    Stage.EXCITER,
    "TA_TB TB K TE EMIN EMAX",
    "compensator field",
    start,
    {Stage.EXCITER: equations},
    positive="K",
)
