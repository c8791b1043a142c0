"""SCRX: a static exciter, fed from the terminal (CSWITCH = 0) or from a supply of its own."""

import numpy as np

from phasorguard.simulate.devices.blocks import lead_lag, limited_lag, widened
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, where


def start(p: Rows, x: Rows, g: Rows) -> None:
    x.field = g.efd / np.where(p.CSWITCH == 0, g.vt, 1)
    x.compensator = x.field / p.K
    g.vref = g.vt + x.compensator
    p.EMIN, p.EMAX = widened(p.EMIN, p.EMAX, x.field)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    error, dx.compensator = lead_lag(g.vref - g.vt + g.vs, x.compensator, p.TA_TB * p.TB, p.TB)
    fired, dx.field = limited_lag(p.K * error, x.field, p.TE, p.EMIN, p.EMAX)
    # A bridge that cannot carry a negative field current leaves it to the crowbar's resistance.
    crowbar = (p.RC_RFD > 0) & (g.ifd < 0)
    g.efd = where(crowbar, -p.RC_RFD * g.ifd, fired * where(p.CSWITCH == 0, g.vt, 1))


SCRX = Device(
    "SCRX",
    Stage.EXCITER,
    "TA_TB TB K TE EMIN EMAX CSWITCH RC_RFD",
    "compensator field",
    start,
    {Stage.EXCITER: equations},
    positive="K",
    choices={"CSWITCH": (0, 1)},
)
