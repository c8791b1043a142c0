"""ESAC6A: an alternator whose regulator is fed from the terminal, with a field current limiter."""

from phasorguard.simulate.devices.alternator import alternator, field_current, start_alternator
from phasorguard.simulate.devices.blocks import clip, lag, lead_lag, limited_lead_lag, widened
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.lanes import Rows, Value, inline


@inline
def _overload(p: Rows, vfe: Value) -> Value:
    return clip(p.KH * (vfe - p.VFELIM), 0, p.VHMAX)


def start(p: Rows, x: Rows, g: Rows) -> None:
    vfe = start_alternator(p, x, g)
    x.limiter = _overload(p, vfe)
    x.regulator = x.compensator = vfe + x.limiter
    g.vref = g.vt + x.regulator / p.KA
    p.VAMIN, p.VAMAX = widened(p.VAMIN, p.VAMAX, x.regulator)
    p.VRMIN, p.VRMAX = widened(p.VRMIN, p.VRMAX, vfe / g.vt)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    vfe = field_current(p, x, g)
    sensed, dx.sensor = lag(g.vt, x.sensor, p.TR)
    amplified, dx.regulator = lead_lag(p.KA * (g.vref - sensed + g.vs), x.regulator, p.TK, p.TA)
    va, dx.compensator = limited_lead_lag(amplified, x.compensator, p.TC, p.TB, p.VAMIN, p.VAMAX)
    vh, dx.limiter = lead_lag(_overload(p, vfe), x.limiter, p.TJ, p.TH)
    alternator(p, x, dx, g, clip(va - vh, g.vt * p.VRMIN, g.vt * p.VRMAX), vfe)


ESAC6A = Device(
    "ESAC6A",
    Stage.EXCITER,
    "TR KA TA TK TB TC VAMAX VAMIN VRMAX VRMIN TE VFELIM KH VHMAX TH TJ KC KD KE E1 SE1 E2 SE2",
    "sensor regulator compensator alternator limiter",
    start,
    {Stage.EXCITER: equations},
    derived="knee gain",
    positive="KA TE",
)
