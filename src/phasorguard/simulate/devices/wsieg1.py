"""WSIEG1: IEEEG1 with a speed deadband, backlash in the valve, and the valve's flow curve."""

import numpy as np

from phasorguard.simulate.devices.blocks import backlash, clip, deadband, widened
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.ieeeg1 import IEEEG1, move_valve, start_turbine, turbine
from phasorguard.simulate.engine.lanes import Rows, Value, inline, maximum, minimum


def _fit_curve(p: Rows) -> None:
    """The flow curve as a line and a change of slope at each point. Unused points are zeros.

    It starts from the origin, and heads for full flow at full opening after its last point.
    """
    p.offset = np.where(p.GV1 == 0, p.PGV1, 0)
    points = [(getattr(p, f"GV{k}"), getattr(p, f"PGV{k}")) for k in range(1, 6)]
    opening, flow, slope = 0 * p.GV1, p.offset, 0 * p.GV1
    for k, (next_opening, next_flow) in enumerate([*points, (1, 1)]):
        used = next_opening > opening
        next_slope = np.where(used, (next_flow - flow) / (next_opening - opening), slope)
        setattr(p, f"bend{k}", next_slope - slope)
        opening, flow = np.where(used, next_opening, opening), np.where(used, next_flow, flow)
        setattr(p, f"corner{k + 1}", opening)
        slope = next_slope


@inline
def _flow(p: Rows, opening: Value) -> Value:
    flow = p.offset + p.bend0 * maximum(opening, 0) + minimum(opening, 0)
    flow += p.bend1 * maximum(opening - p.corner1, 0) + p.bend2 * maximum(opening - p.corner2, 0)
    flow += p.bend3 * maximum(opening - p.corner3, 0) + p.bend4 * maximum(opening - p.corner4, 0)
    return flow + p.bend5 * maximum(opening - p.corner5, 0)


def start(p: Rows, x: Rows, g: Rows) -> None:
    _fit_curve(p)
    flow = start_turbine(p, x, g)
    opening = np.zeros_like(flow)
    for halving in range(60):
        opening += np.sign(flow - _flow(p, opening)) * 2.0 ** (6 - halving)
    g.pref = x.valve = x.stem = opening
    # IBLOCK makes a limit of zero the opening at rest: 1 the lower, 2 the upper, 3 both.
    low = np.where((p.IBLOCK % 2 == 1) & (p.PMIN == 0), opening, p.PMIN)
    high = np.where((p.IBLOCK >= 2) & (p.PMAX == 0), opening, p.PMAX)
    p.PMIN, p.PMAX = widened(low, high, opening)


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    opening, dx.stem = backlash(clip(x.valve, p.PMIN, p.PMAX), x.stem, p.DB2)
    move_valve(p, x, dx, g, deadband(g.speed, p.DB1), opening)
    turbine(p, x, dx, g, _flow(p, opening))


WSIEG1 = Device(
    "WSIEG1",
    Stage.GOVERNOR,
    f"{IEEEG1.parameters} DB1 ERR DB2 GV1 PGV1 GV2 PGV2 GV3 PGV3 GV4 PGV4 GV5 PGV5 IBLOCK",
    f"{IEEEG1.states} stem",
    start,
    {Stage.GOVERNOR: equations},
    derived="offset bend0 bend1 bend2 bend3 bend4 bend5 corner1 corner2 corner3 corner4 corner5",
    positive="T3",
    choices={"JBUS": (0,), "ERR": (0,), "IBLOCK": (0, 1, 2, 3)},
)
