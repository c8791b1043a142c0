"""The power flows that a scenario's cases start from."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.grid.case import Case
from phasorguard.grid.powerflow import PowerFlow, power_flow
from phasorguard.simulate.engine.batch import Points
from phasorguard.simulate.equipment import NONE, find_generators
from phasorguard.simulate.scenario import PerCase, Scenario
from phasorguard.simulate.system import System

_DISPATCH_KEYS, _INERTIA_KEYS = 1 << 22, 1 << 23
"""Above every bus number, so that no two draws of one case are the same."""


@dataclass(frozen=True)
class Start:
    """Cases that start alike share a row of `flow` and of `points`."""

    flow: PowerFlow
    points: Points
    point: np.ndarray
    """Each case's row."""
    outage: np.ndarray
    """The position of each case's open branch, or NONE."""


def solve_start(system: System, scenario: Scenario, cases: int) -> Start:
    case, out, unit = system.case, scenario.outage, scenario.unit_outage
    outage = np.broadcast_to(system.branches.find(out.from_bus, out.to_bus, out.circuit), cases)
    scale, seed = (np.broadcast_to(v, cases) for v in (scenario.load_scale, scenario.load_seed))
    spreads = scenario.load_spread, scenario.dispatch_spread, scenario.inertia_spread
    if not any(np.any(value) for value in (*spreads, unit.bus)):
        _, first, point = np.unique(scale + 1j * outage, return_index=True, return_inverse=True)
        flow = power_flow(
            system.network,
            scale[first],
            outage=outage[first],
            reactive_limits=scenario.reactive_limits,
        )
        return Start(flow, system.at_rest(flow, outage[first]), point, outage)
    off = np.broadcast_to(find_generators(case, unit.bus, unit.id), cases)
    if case.slack[case.connection_bus[off[off != NONE]]].any():
        raise InputError(f"{case.name}: a unit on a slack bus cannot be off")
    flow = power_flow(
        system.network,
        scale,
        bus_scale=_factors(seed, scenario.load_spread, case.bus_numbers),
        dispatch=dispatch_scales(case, seed, scenario.dispatch_spread, off),
        outage=outage,
        reactive_limits=scenario.reactive_limits,
    )
    points = system.at_rest(flow, outage)
    _vary_units(system, points, inertia_scales(case, seed, scenario.inertia_spread), off)
    return Start(flow, points, np.arange(cases), outage)


def _vary_units(system: System, points: Points, inertia: np.ndarray, off: np.ndarray) -> None:
    """Scale the inertias, and take out the units that are off."""
    signal, point = partial(system.signal, points), np.flatnonzero(off != NONE)
    signal("inverse_2h")[:] /= inertia
    signal("inertia_share")[:] *= inertia
    at = point, off[point]
    signal("online")[at] = signal("island")[at] = 0
    entry = system.network.pattern.diagonal[system.case.generator_bus[off[point]]]
    points.admittance[point, entry] -= signal("y_re")[at] + 1j * signal("y_im")[at]


def single_start(system: System, scenario: Scenario) -> Start:
    """The start of one case, which must have a solution."""
    case, start = system.case, solve_start(system, scenario, 1)
    if system.branches.bridges()[start.outage[0]]:
        raise InputError(
            f"{case.name}: without {case.branches[start.outage[0]]} the grid is split from the "
            "start; trip it during the run instead"
        )
    if not start.flow.converged[0]:
        raise InputError(
            f"{case.name}: the power flow does not converge at {scenario.load_scale:.0%} load; "
            "lower the load, or start from a solved case"
        )
    return start


def dispatch_scales(case: Case, seed: np.ndarray, spread: PerCase, off: np.ndarray) -> np.ndarray:
    """(cases, generators) factors on output, 0 for a unit that is off. Their total is kept."""
    units, output = np.arange(len(case.generators)), np.abs([one.p for one in case.generators])
    scales = _factors(seed, spread, _DISPATCH_KEYS + units) * (units != off[:, None])
    return scales * (output.sum() + 1e-9) / ((scales * output).sum(axis=1, keepdims=True) + 1e-9)


def inertia_scales(case: Case, seed: np.ndarray, spread: PerCase) -> np.ndarray:
    """(cases, generators) factors on inertia."""
    return _factors(seed, spread, _INERTIA_KEYS + np.arange(len(case.generators)))


def _factors(seed: np.ndarray, spread: PerCase, keys: np.ndarray) -> np.ndarray:
    """(cases, keys) factors, hashed from seed and key so that a case can be rerun alone."""
    # SplitMix64.
    z = seed.astype(np.uint64)[:, None] * np.uint64(1 << 24) + keys.astype(np.uint64)
    z *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    return 1 + np.reshape(spread, (-1, 1)) * (z / 2.0**63 - 1)
