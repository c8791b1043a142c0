"""REPCA1: a plant's control of voltage or reactive power, and of power against frequency."""

import numpy as np

from phasorguard.simulate.devices.blocks import clip, lag, lead_lag, limited_pi, widened
from phasorguard.simulate.devices.bus_frequency import bus_frequency
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.inverter_control import FLAG, below, offset_deadband
from phasorguard.simulate.engine.lanes import Rows, Value, inline, sqrt, where

_SENSOR_S = 0.04


@inline
def _measured(p: Rows, g: Rows) -> tuple[Value, Value, Value]:
    """The regulated bus's voltage, the quantity that is regulated, and the plant's power.

    Flows are those of the metered branch, or the unit's own where the record names none.
    """
    metered, scale = p.metered > 0, p.closed * g.to_machine_base
    re = p.own_re * p.FROM_re - p.own_im * p.FROM_im + p.mutual_re * p.TO_re - p.mutual_im * p.TO_im
    im = p.own_re * p.FROM_im + p.own_im * p.FROM_re + p.mutual_re * p.TO_im + p.mutual_im * p.TO_re
    i_re, i_im = where(metered, scale * re, g.i_re), where(metered, scale * im, g.i_im)
    v_re, v_im = where(metered, p.FROM_re, g.v_re), where(metered, p.FROM_im, g.v_im)
    active, reactive = v_re * i_re + v_im * i_im, v_im * i_re - v_re * i_im
    voltage = sqrt(p.BUS_re * p.BUS_re + p.BUS_im * p.BUS_im)
    far_re, far_im = p.BUS_re - p.Rc * i_re + p.Xc * i_im, p.BUS_im - p.Rc * i_im - p.Xc * i_re
    line_drop, droop = sqrt(far_re * far_re + far_im * far_im), voltage + p.Kc * reactive
    compensated = where(p.VCFlag == 1, line_drop, droop)
    return voltage, where(p.RefFlag == 1, compensated, reactive), active


def start(p: Rows, x: Rows, g: Rows) -> None:
    _, x.sensor, x.power_sensor = _measured(p, g)
    g.vref, p.power_set = x.sensor, x.power_sensor
    x.q_loop = x.q_lag = g.qref
    x.p_loop = x.p_lag = g.pref
    p.Qmin, p.Qmax = widened(p.Qmin, p.Qmax, g.qref)
    p.Pmin, p.Pmax = widened(p.Pmin, p.Pmax, np.where(p.Fflag == 1, g.pref, p.Pmin))
    x.seen_re, x.seen_im = p.BUS_re, p.BUS_im


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    voltage, regulated, power = _measured(p, g)
    regulated, dx.sensor = lag(regulated, x.sensor, p.Tfltr)
    error = clip(offset_deadband(g.vref - regulated, p.dbd1, p.dbd2), p.emin, p.emax)
    order, rate = limited_pi(error, x.q_loop, p.Kp, p.Ki, p.Qmin, p.Qmax)
    dx.q_loop = (1 - below(voltage, p.Vfrz)) * rate
    g.qref, dx.q_lag = lead_lag(order, x.q_lag, p.Tft, p.Tfv)

    deviation, seen_re, seen_im = bus_frequency(
        p.BUS_re, p.BUS_im, x.seen_re, x.seen_im, g.nominal_rad_s, _SENSOR_S
    )
    droops = (p.Fflag == 1) & ((p.Ddn != 0) | (p.Dup != 0))
    dx.seen_re, dx.seen_im = where(droops, seen_re, 0), where(droops, seen_im, 0)
    shortfall = offset_deadband(-deviation, p.fdbd1, p.fdbd2)
    response = shortfall * where(shortfall > 0, p.Dup, p.Ddn)
    power, sensor_rate = lag(power, x.power_sensor, p.Tp)
    error = clip(p.power_set - power + response, p.femin, p.femax)
    order, rate = limited_pi(error, x.p_loop, p.Kpg, p.Kig, p.Pmin, p.Pmax)
    order, lag_rate = lag(order, x.p_lag, p.Tg)
    dx.power_sensor, dx.p_loop, dx.p_lag = p.Fflag * sensor_rate, p.Fflag * rate, p.Fflag * lag_rate
    g.pref = where(p.Fflag == 1, order, g.pref)


REPCA1 = Device(
    "REPCA1",
    Stage.PLANT_CONTROL,
    "BUS FROM TO ID VCFlag RefFlag Fflag Tfltr Kp Ki Tft Tfv Vfrz Rc Xc Kc emax emin dbd1 dbd2 "
    "Qmax Qmin Kpg Kig Tp fdbd1 fdbd2 femax femin Pmax Pmin Tg Ddn Dup",
    "sensor q_loop q_lag power_sensor p_loop p_lag seen_re seen_im",
    start,
    {Stage.PLANT_CONTROL: equations},
    derived="power_set",
    choices=dict.fromkeys(("VCFlag", "RefFlag", "Fflag"), FLAG),
    remote="BUS FROM TO",
    meter="FROM TO",
)
