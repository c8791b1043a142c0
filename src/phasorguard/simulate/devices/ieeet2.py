"""IEEET2: the 1968 commutator exciter, stabilised from its regulator's output."""

from phasorguard.simulate.devices.blocks import lag, limited_lag
from phasorguard.simulate.devices.commutator import commutator, start_commutator
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.regulator_feedback import feed_back, start_feedback
from phasorguard.simulate.engine.lanes import Rows


def start(p: Rows, x: Rows, g: Rows) -> None:
    start_feedback(p, x, start_commutator(p, x, g))


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    sensed, dx.sensor = lag(g.vt, x.sensor, p.TR)
    error = g.vref - sensed + g.vs - x.feedback
    vr, dx.regulator = limited_lag(p.KA * error, x.regulator, p.TA, p.VRMIN, p.VRMAX)
    feed_back(p, x, dx, vr)
    commutator(p, x, dx, g, vr)


IEEET2 = Device(
    "IEEET2",
    Stage.EXCITER,
    "TR KA TA VRMAX VRMIN KE TE KF TF1 TF2 E1 SE1 E2 SE2",
    "sensor regulator field feedback_washout feedback",
    start,
    {Stage.EXCITER: equations},
    derived="knee gain washout_s feedback_s",
    positive="KA TE",
)
