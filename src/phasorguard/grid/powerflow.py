"""Newton-Raphson power flow for many operating points of one network."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from phasorguard.core.compiled import kernel
from phasorguard.core.display import frame_html
from phasorguard.grid.case import Case
from phasorguard.grid.network import NO_OUTAGE, Network
from phasorguard.grid.sparse import Pattern, factor, solve

TOLERANCE_PU = 1e-9
MAX_ITERATIONS = 25
_NEAR_SCALE = 0.04
LOWEST_VOLTAGE_PU = 0.5
"""A root below this lies on the collapsed branch of the nose curve and is no operating point."""


@dataclass(frozen=True)
class PowerFlow:
    """Solutions, one row for each operating point."""

    converged: np.ndarray
    voltage: np.ndarray
    generation: np.ndarray
    """Complex power of each generator."""
    load: np.ndarray
    """Complex power drawn at each bus."""
    admittance: np.ndarray
    """The network's matrix, without loads and machines."""
    case: Case

    def to_frame(self) -> pl.DataFrame:
        """A row for each bus of each operating point; no voltage where that did not converge."""
        shown = self.case.external
        voltage = np.where(self.converged[:, None], self.voltage[:, shown], np.nan)
        columns = {
            "point": np.repeat(np.arange(len(voltage)), len(shown)),
            "bus": np.tile(self.case.bus_numbers[shown], len(voltage)),
            "vm_pu": np.abs(voltage).ravel(),
            "va_deg": np.angle(voltage, deg=True).ravel(),
        }
        return pl.DataFrame(columns, nan_to_null=True)

    def _repr_html_(self) -> str:
        title = f"{self.case.name}: {self.converged.sum()} of {len(self.converged)} converged"
        return frame_html(title, self.to_frame())


class _Scratch(NamedTuple):
    jacobian: np.ndarray
    step: np.ndarray
    stale: np.ndarray
    place: np.ndarray


def power_flow(
    grid: Case | Network,
    load_scale: ArrayLike = 1.0,
    *,
    bus_scale: np.ndarray | None = None,
    dispatch: np.ndarray | None = None,
    outage: ArrayLike = NO_OUTAGE,
    reactive_limits: bool = False,
) -> PowerFlow:
    """Solve with taps and switched shunts fixed.

    `load_scale` (points,) multiplies every load and every generator's P; the slack takes up the
    rest. `bus_scale` (points, buses) varies loads further, and generation follows their total.
    `dispatch` (points, generators) varies each one's P further, and 0 takes it out of service.
    `outage` (points,) is the position of a branch that is open.
    """
    network = grid if isinstance(grid, Network) else Network(grid)
    case = network.case
    scale, opened = np.broadcast_arrays(np.atleast_1d(load_scale).astype(float), outage)
    load_factor = np.repeat(scale[:, None], len(case.buses), axis=1)
    if bus_scale is not None:
        demand = case.bus_load.sum(axis=0).real
        load_factor *= bus_scale
        scale = (load_factor * demand).sum(axis=1) / demand.sum()
    machines, at = case.generators, case.connection_bus
    regulating = np.array([machine.v_set is not None for machine in machines]) | case.slack[at]
    generation = scale[:, None] * [m.p for m in machines] + 1j * np.array([m.q for m in machines])
    start = np.array([bus.vm for bus in case.buses], dtype=float)
    for machine, bus in zip(machines, at, strict=True):
        start[bus] = machine.v_set or start[bus]
    start = start * np.exp(1j * np.radians([bus.va_deg for bus in case.buses]))
    voltage = np.tile(start, (len(scale), 1))
    admittance = network.admittance(opened)
    rating = np.array([machine.base_mva for machine in machines])
    free_q = np.tile(regulating, (len(scale), 1))
    if dispatch is not None:
        generation = generation.real * dispatch + 1j * generation.imag * (dispatch > 0)
        free_q &= dispatch > 0
    converged = np.zeros(len(scale), dtype=bool)
    # A point that differs from the one before it by a little load starts from that solution.
    follows = np.zeros(len(scale), dtype=bool)
    if bus_scale is None and dispatch is None:
        follows[1:] = (np.abs(np.diff(scale)) < _NEAR_SCALE) & (np.diff(opened) == 0)
    size = 2 * len(case.buses)
    blocks = network.jacobian_pattern
    scratch = _Scratch(
        np.empty(len(blocks.column)), np.empty(size), np.ones(size, bool), np.empty(size, np.int64)
    )

    def per_bus(values: np.ndarray) -> np.ndarray:
        total = np.zeros((len(case.buses), len(values)), dtype=values.dtype)
        np.add.at(total, at, values.T)
        return np.ascontiguousarray(total.T)

    while True:
        shortfall = np.empty_like(voltage)
        regulated_rating = per_bus(free_q * rating)
        _newton(
            network.pattern, blocks, admittance, per_bus(generation), case.bus_load, load_factor,
            case.slack, regulated_rating > 0, follows, scratch, voltage, shortfall, converged,
        )  # fmt: skip
        # Machines on one bus share what it lacks in proportion to their ratings.
        share = free_q * rating / np.maximum(regulated_rating[:, at], 1e-30)
        generation += share * (shortfall.real[:, at] * case.slack[at] + 1j * shortfall.imag[:, at])
        allowed = np.clip(generation.imag, [m.q_min for m in machines], [m.q_max for m in machines])
        limited = free_q & ~case.slack[at] & converged[:, None] & (allowed != generation.imag)
        if not (reactive_limits and limited.any()):
            break
        generation.imag[limited] = allowed[limited]
        free_q &= ~limited
        follows[:] = False
    magnitude = np.abs(voltage)
    power, current, impedance = case.bus_load
    load = load_factor * (power + magnitude * (current + magnitude * impedance))
    converged &= magnitude.min(axis=1) > LOWEST_VOLTAGE_PU
    _pass_step_ups(case, voltage, generation)
    return PowerFlow(converged, voltage, generation, load, admittance, case)


@np.errstate(all="ignore")  # A point that did not converge passes through as NaN.
def _pass_step_ups(case: Case, voltage: np.ndarray, generation: np.ndarray) -> None:
    """Find the terminal voltage and power of each generator that has its own transformer."""
    behind = np.flatnonzero(case.generator_bus != case.connection_bus)
    if not behind.size:
        return
    high, low = case.connection_bus[behind], case.generator_bus[behind]
    branch_to = {bus: k for k, bus in enumerate(case.branch_ends[:, 1].tolist())}
    y = case.branch_admittance[[branch_to[bus] for bus in low]]
    current = (generation[:, behind] / voltage[:, high]).conjugate()
    voltage[:, low] = -(current + y[:, 0, 0] * voltage[:, high]) / y[:, 0, 1]
    current = y[:, 1, 0] * voltage[:, high] + y[:, 1, 1] * voltage[:, low]
    generation[:, behind] = voltage[:, low] * current.conjugate()


@kernel
def _newton(
    pattern: Pattern,
    blocks: Pattern,
    admittance: np.ndarray,
    generation: np.ndarray,
    load: np.ndarray,
    load_factor: np.ndarray,
    slack: np.ndarray,
    regulated: np.ndarray,
    follows: np.ndarray,
    scratch: _Scratch,
    voltage: np.ndarray,
    shortfall: np.ndarray,
    converged: np.ndarray,
) -> None:
    """The unknowns of a bus are its angle and its relative change of magnitude."""
    jacobian, step, stale, place = scratch
    for point in range(len(voltage)):
        v = voltage[point]
        if follows[point] and converged[point - 1]:
            for bus in range(len(v)):
                v[bus] = voltage[point - 1, bus]
        for _ in range(MAX_ITERATIONS):
            solved = True
            for bus in range(len(v)):
                p_row, q_row = blocks.start[2 * bus], blocks.start[2 * bus + 1]
                has_p, has_q = 1.0 - slack[bus], 1.0 - regulated[point, bus]
                leaving = 0j
                for k in range(pattern.start[bus + 1] - pattern.start[bus]):
                    entry = pattern.start[bus] + k
                    term = (
                        v[bus] * (admittance[point, entry] * v[pattern.column[entry]]).conjugate()
                    )
                    leaving += term
                    jacobian[p_row + 2 * k] = has_p * term.imag
                    jacobian[p_row + 2 * k + 1] = has_p * term.real
                    jacobian[q_row + 2 * k] = -has_q * term.real
                    jacobian[q_row + 2 * k + 1] = has_q * term.imag
                magnitude = np.sqrt(v[bus].real ** 2 + v[bus].imag ** 2)
                by_current = load_factor[point, bus] * magnitude * load[1, bus]
                by_impedance = load_factor[point, bus] * magnitude**2 * load[2, bus]
                drawn = load_factor[point, bus] * load[0, bus] + by_current + by_impedance
                slope = leaving + by_current + 2 * by_impedance
                p_own, q_own = blocks.diagonal[2 * bus], blocks.diagonal[2 * bus + 1]
                jacobian[p_own] += 1 - has_p - has_p * leaving.imag
                jacobian[p_own + 1] += has_p * slope.real
                jacobian[q_own - 1] += has_q * leaving.real
                jacobian[q_own] += 1 - has_q + has_q * slope.imag
                lacking = shortfall[point, bus] = leaving + drawn - generation[point, bus]
                step[2 * bus], step[2 * bus + 1] = -has_p * lacking.real, -has_q * lacking.imag
                solved &= abs(step[2 * bus]) + abs(step[2 * bus + 1]) < TOLERANCE_PU
            converged[point] = solved
            if solved:
                break
            factor(blocks, jacobian, jacobian, stale, place)
            solve(blocks, jacobian, step)
            for bus in range(len(v)):
                turn = complex(np.cos(step[2 * bus]), np.sin(step[2 * bus]))
                v[bus] *= (1 + step[2 * bus + 1]) * turn
