"""IEEET1: the 1968 commutator exciter, stabilised from its field voltage."""

from phasorguard.simulate.devices.blocks import lag, limited_lag, washout
from phasorguard.simulate.devices.commutator import commutator, start_commutator
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows


def start(p: Rows, x: Rows, g: Rows) -> None:
    start_commutator(p, x, g)
    x.feedback = g.efd


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    sensed, dx.sensor = lag(g.vt, x.sensor, p.TR)
    feedback, dx.feedback = washout(x.field, x.feedback, p.KF, p.TF)
    error = g.vref - sensed + g.vs - feedback
    vr, dx.regulator = limited_lag(p.KA * error, x.regulator, p.TA, p.VRMIN, p.VRMAX)
    commutator(p, x, dx, g, vr)


IEEET1 = Device(
    "IEEET1",
    Stage.EXCITER,
    "TR KA TA VRMAX VRMIN KE TE KF TF SWITCH E1 SE1 E2 SE2",
    "sensor regulator field feedback",
    start,
    {Stage.EXCITER: equations},
    derived="knee gain",
    positive="KA TE",
)
