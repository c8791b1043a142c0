"""Traces an oscillation to its source without a model, by the dissipating energy flow.

The method is that of Chen, Min and Hu (2013), in the frequency domain: the energy that enters a
line each second is the mean of dP dθ/dt + dQ d(ln V)/dt.
"""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from phasorguard.core.explanation import EnergyFlow, Source
from phasorguard.core.windows import F, P, Q, V
from phasorguard.explain.amplitudes import Pattern
from phasorguard.explain.excerpt import ANGLE, LOG_V, Excerpt
from phasorguard.explain.pmu_places import place_of
from phasorguard.prepare.device_groups import device_numbers

MOST_SOURCES, MOST_FLOWS = 3, 20
_LEAST_FLOW, _STANDS_OUT = 0.02, 2


def line_flows(pattern: Pattern) -> np.ndarray:
    """For each PMU, from its bus into its line; 0 if lost in noise, and NaN if not measured."""

    def flow(power: np.ndarray, voltage: np.ndarray) -> np.ndarray:
        reactive = np.nan_to_num(power[:, Q] * voltage[:, LOG_V].conj())
        return (power[:, P] * voltage[:, ANGLE].conj() + reactive).imag * pattern.s.imag / 2

    values, ambient = pattern.values[..., None], pattern.ambient
    flows, errors = flow(values, values)[:, 0], flow(values, ambient) + flow(ambient, values)
    spread = np.sqrt((errors**2).sum(axis=1) / max(errors.shape[1], 1))
    return np.where(np.abs(flows) < _STANDS_OUT * spread, 0, flows)


def comparable(flows: np.ndarray, power_units: np.ndarray) -> np.ndarray:
    """Without the flows that are in another unit than most are."""
    units, counts = np.unique(power_units[np.isfinite(flows)], return_counts=True)
    return np.where(power_units == units[counts.argmax()], flows, np.nan) if units.size else flows


def energy_flows(pmus: tuple[str, ...], flows: np.ndarray) -> tuple[EnergyFlow, ...]:
    relative = np.nan_to_num(flows) / max(np.abs(np.nan_to_num(flows)).max(), 1e-300)
    order = sorted(range(len(pmus)), key=lambda k: (-round(abs(relative[k]), 3), pmus[k]))
    return tuple(
        EnergyFlow(pmus[k], float(relative[k]))
        for k in order[:MOST_FLOWS]
        if abs(relative[k]) >= _LEAST_FLOW
    )


def energy_sources(data: Excerpt, flows: np.ndarray) -> tuple[Source, ...]:
    """The buses at which most energy enters the measured lines.

    Where names give no buses, terminals with one voltage share a bus, and each has its own far end.
    """
    first = data.between(data.start_s, data.start_s + 10).traces
    devices, places = device_numbers(first[:, F], first[:, V]), list(map(place_of, data.pmus))
    lines: dict[Hashable, list[tuple[int, Hashable, Hashable]]] = defaultdict(list)
    for k in np.flatnonzero(np.isfinite(flows)).tolist():
        place = places[k]
        near: Hashable = ("device", devices[k]) if place.bus is None else place.bus
        far: Hashable = ("far end", k) if place.far_bus is None else place.far_bus
        lines[frozenset([near, far]), place.circuit].append((k, near, far))
    entering: dict[Hashable, float] = defaultdict(float)
    carriers: dict[Hashable, list[tuple[bool, float, str]]] = defaultdict(list)
    for terminals in lines.values():
        # A line that is measured at both ends counts once.
        ends = len({near for _, near, _ in terminals})
        for k, near, far in terminals:
            for bus, flow in ((near, flows[k]), (far, -flows[k])):
                entering[bus] += flow / ends
                if flow > 0:
                    carriers[bus].append((bus == near, float(flow), data.pmus[k]))
    total = sum(flow for flow in entering.values() if flow > 0)
    sources = []
    for bus, flow in entering.items():
        if flow > _LEAST_FLOW * total:
            own, _, name = max(carriers[bus], key=lambda one: (one[1] * (1 + one[0]), one[2]))
            sources.append(Source(name, "pmu", float(flow / total), beyond=not own))
    return tuple(sorted(sources, key=lambda one: (-one.confidence, one.name))[:MOST_SOURCES])
