"""REECB1: a solar plant's electrical control. Its voltage support acts at all times."""

from phasorguard.simulate.devices import inverter_control
from phasorguard.simulate.devices.blocks import lag
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.inverter_control import FLAG, order_currents, support
from phasorguard.simulate.engine.lanes import Rows


def start(p: Rows, x: Rows, g: Rows) -> None:
    inverter_control.start_centre(p, g)
    inverter_control.start(p, x, g, injected=support(p, g.vt), bias=0.0)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    voltage, dx.sensor = lag(g.vt, x.sensor, p.Trv)
    order_currents(p, x, dx, g, voltage, support(p, voltage), 0.0, (p.Imax, p.Imax))


REECB1 = Device(
    "REECB1",
    Stage.ELECTRICAL_CONTROL,
    "BUS PFFLAG VFLAG QFLAG PQFLAG Vdip Vup Trv dbd1 dbd2 Kqv Iqh1 Iql1 Vref0 Tp QMAX QMIN VMAX "
    "VMIN Kqp Kqi Kvp Kvi Tiq dPmax dPmin PMAX PMIN Imax Tpord",
    inverter_control.STATES,
    start,
    {Stage.ELECTRICAL_CONTROL: equations},
    derived=inverter_control.DERIVED,
    positive="Imax",
    choices=dict.fromkeys(("PFFLAG", "VFLAG", "QFLAG", "PQFLAG"), FLAG),
    remote="BUS",
)
