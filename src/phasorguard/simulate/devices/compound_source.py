"""A static exciter's bridge, fed from the machine's voltage and current."""

import numpy as np

from phasorguard.simulate.devices.blocks import rectifier
from phasorguard.simulate.engine.lanes import Rows, Value, inline, sqrt, where


def start_source(p: Rows, angle_deg: Value) -> None:
    p.kp_re, p.kp_im = p.KP * np.cos(np.radians(angle_deg)), p.KP * np.sin(np.radians(angle_deg))


@inline
def bridge_voltage(p: Rows, g: Rows, xl: Value) -> Value:
    """VB, from the source |KP V + j (KI + KP xl) I| with KP turned by its angle."""
    a_re, a_im = g.v_re - xl * g.i_im, g.v_im + xl * g.i_re
    re = p.kp_re * a_re - p.kp_im * a_im - p.KI * g.i_im
    im = p.kp_re * a_im + p.kp_im * a_re + p.KI * g.i_re
    # A record with neither source means a supply that is constant.
    fed = (p.KP != 0) | (p.KI != 0)
    return where(fed, rectifier(sqrt(re * re + im * im), p.KC * g.ifd), 1)
