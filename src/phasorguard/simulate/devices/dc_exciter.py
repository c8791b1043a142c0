"""The IEEE type DC exciters, which share one record.

ESDC2A's regulator is fed from the terminal, so its limits follow the voltage. The limits of
ESDC1A, EXDC1, EXDC2 and IEEEX1 are fixed.
"""

from dataclasses import replace

from phasorguard.simulate.devices.blocks import lag, lead_lag, limited_lag, washout
from phasorguard.simulate.devices.commutator import commutator, start_commutator
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, Value, inline


def start(p: Rows, x: Rows, g: Rows) -> None:
    x.compensator, x.feedback = start_commutator(p, x, g) / p.KA, g.efd


def start_terminal_fed(p: Rows, x: Rows, g: Rows) -> None:
    x.compensator, x.feedback = start_commutator(p, x, g, supply=g.vt) / p.KA, g.efd


@inline
def _excite(p: Rows, x: Rows, dx: Rows, g: Rows, supply: Value) -> None:
    """The regulator's limits are multiplied by `supply`."""
    sensed, dx.sensor = lag(g.vt, x.sensor, p.TR)
    feedback, dx.feedback = washout(x.field, x.feedback, p.KF, p.TF1)
    error, dx.compensator = lead_lag(g.vref - sensed + g.vs - feedback, x.compensator, p.TC, p.TB)
    low, high = supply * p.VRMIN, supply * p.VRMAX
    vr, dx.regulator = limited_lag(p.KA * error, x.regulator, p.TA, low, high)
    commutator(p, x, dx, g, vr)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    _excite(p, x, dx, g, 1.0)


def terminal_fed(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    _excite(p, x, dx, g, g.vt)


ESDC1A = Device(
    "ESDC1A",
    Stage.EXCITER,
    "TR KA TA TB TC VRMAX VRMIN KE TE KF TF1 SWITCH E1 SE1 E2 SE2",
    "sensor compensator regulator field feedback",
    start,
    {Stage.EXCITER: equations},
    derived="knee gain",
    positive="KA TE",
)
EXDC1, EXDC2, IEEEX1 = (replace(ESDC1A, name=name) for name in ("EXDC1", "EXDC2", "IEEEX1"))
ESDC2A = replace(
    ESDC1A, name="ESDC2A", start=start_terminal_fed, equations={Stage.EXCITER: terminal_fed}
)
