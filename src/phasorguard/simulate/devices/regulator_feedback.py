"""Rate feedback from a regulator's own output: s KF / ((1 + s TF1) (1 + s TF2))."""

import numpy as np

from phasorguard.simulate.devices.blocks import LOOP_BREAKER_S, lag, washout
from phasorguard.simulate.engine.lanes import Rows, Value, inline


def start_feedback(p: Rows, x: Rows, vr: Value) -> None:
    """The lag comes last and is never bypassed, so the regulator's input is a state."""
    p.washout_s = np.maximum(p.TF1, p.TF2)
    p.feedback_s = np.maximum(np.minimum(p.TF1, p.TF2), LOOP_BREAKER_S)
    x.feedback_washout, x.feedback = vr, 0.0


@inline
def feed_back(p: Rows, x: Rows, dx: Rows, vr: Value) -> None:
    rate, dx.feedback_washout = washout(vr, x.feedback_washout, p.KF, p.washout_s)
    _, dx.feedback = lag(rate, x.feedback, p.feedback_s)
