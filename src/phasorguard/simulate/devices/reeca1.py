"""REECA1: a wind plant's electrical control, with voltage-dependent limits and holds after a dip.

No drive train is modelled, so the generator's speed is 1 and PFLAG has no effect.
"""

import numpy as np

from phasorguard.simulate.devices import inverter_control
from phasorguard.simulate.devices.blocks import LIMIT_RETURN_S, clip, lag
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.inverter_control import FLAG, in_dip, order_currents, support
from phasorguard.simulate.engine.lanes import Rows, Value, inline, maximum, minimum, where

_RELEASE_S = 0.002
"""A hold ends over this time, and not at an instant, so that the equations stay continuous."""


@inline
def _table(voltage: Value, volts: tuple, amps: tuple, unlimited: Value) -> Value:
    """A limit through up to four points. A point whose voltage does not rise is unused, and so is
    a table of zeros."""
    last_volts, last_amps, limit = volts[0], amps[0], amps[0]
    for k in range(1, 4):
        used = volts[k] > last_volts
        share = clip((voltage - last_volts) / (volts[k] - last_volts), 0, 1)
        limit = limit + where(used, share * (amps[k] - last_amps), 0)
        last_volts, last_amps = where(used, volts[k], last_volts), where(used, amps[k], last_amps)
    return where(amps[0] + amps[1] + amps[2] + amps[3] > 0, limit, unlimited)


@inline
def _ceilings(p: Rows, voltage: Value) -> tuple[Value, Value]:
    return (
        _table(voltage, (p.Vp1, p.Vp2, p.Vp3, p.Vp4), (p.Ip1, p.Ip2, p.Ip3, p.Ip4), p.Imax),
        _table(voltage, (p.Vq1, p.Vq2, p.Vq3, p.Vq4), (p.Iq1, p.Iq2, p.Iq3, p.Iq4), p.Imax),
    )


@inline
def _hold(dip: Value, left_s: Value, length_s: Value) -> tuple[Value, Value]:
    """A timer that a dip winds up and that then runs down: whether it holds, and its rate."""
    holding = clip(left_s / _RELEASE_S, 0, 1)
    wound_s = where(length_s > 0, length_s + _RELEASE_S, 0)
    rate = dip * (wound_s - left_s) / LIMIT_RETURN_S - (1 - dip) * holding
    return (1 - dip) * holding, rate


def start(p: Rows, x: Rows, g: Rows) -> None:
    p.Vdip, p.Vup = np.minimum(p.Vdip, g.vt), np.maximum(p.Vup, g.vt)
    inverter_control.start_centre(p, g)
    inverter_control.start(p, x, g, injected=0.0, bias=p.Vbias)
    orders = {"Ip": g.ip_order, "Iq": abs(g.iq_order)}
    for (prefix, order), ceiling in zip(orders.items(), _ceilings(p, g.vt), strict=True):
        for name in (f"{prefix}{point}" for point in range(1, 5)):
            setattr(p, name, getattr(p, name) + np.maximum(order - ceiling, 0))
    x.support_timer = x.limit_timer = 0.0
    x.dip_limit = p.Imax


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    voltage, dx.sensor = lag(g.vt, x.sensor, p.Trv)
    dip, answer = in_dip(p, g), support(p, voltage)
    # After a dip, a positive Thld holds the support at Iqfrz, and a negative one keeps it acting.
    holding, dx.support_timer = _hold(dip, x.support_timer, abs(p.Thld))
    injected = dip * answer + holding * where(p.Thld > 0, p.Iqfrz, answer)
    # The active current's limit stays at its value in the dip for Thld2.
    limiting, dx.limit_timer = _hold(dip, x.limit_timer, p.Thld2)
    active, reactive = _ceilings(p, voltage)
    active -= limiting * maximum(active - x.dip_limit, 0)
    limit = order_currents(p, x, dx, g, voltage, injected, p.Vbias, (active, reactive))
    dx.dip_limit = minimum(p.Thld2 / _RELEASE_S, 1) * dip * (limit - x.dip_limit) / LIMIT_RETURN_S


REECA1 = Device(
    "REECA1",
    Stage.ELECTRICAL_CONTROL,
    "BUS PFFLAG VFLAG QFLAG PFLAG PQFLAG Vdip Vup Trv dbd1 dbd2 Kqv Iqh1 Iql1 Vref0 Iqfrz Thld "
    "Thld2 Tp QMAX QMIN VMAX VMIN Kqp Kqi Kvp Kvi Vbias Tiq dPmax dPmin PMAX PMIN Imax Tpord "
    "Vq1 Iq1 Vq2 Iq2 Vq3 Iq3 Vq4 Iq4 Vp1 Ip1 Vp2 Ip2 Vp3 Ip3 Vp4 Ip4",
    f"{inverter_control.STATES} support_timer limit_timer dip_limit",
    start,
    {Stage.ELECTRICAL_CONTROL: equations},
    derived=inverter_control.DERIVED,
    positive="Imax",
    choices=dict.fromkeys(("PFFLAG", "VFLAG", "QFLAG", "PFLAG", "PQFLAG"), FLAG),
    remote="BUS",
)
