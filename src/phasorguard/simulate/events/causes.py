"""The physical causes of each kind of event, at a strength that is set afterwards."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from phasorguard.grid.topology import closeness
from phasorguard.simulate.devices.device import Stage
from phasorguard.simulate.events.chance import log_uniform, pick, sign, weighted
from phasorguard.simulate.events.grids import Grid, WeakMode
from phasorguard.simulate.scenario import (
    BusFault,
    DampingChange,
    Disturbance,
    Forcing,
    GeneratorTrip,
    LineTrip,
    LoadStep,
)

FORCING_RANGE_HZ = (0.1, 5.0)


@dataclass(frozen=True)
class Cause:
    kind: str
    onset_s: float
    disturbances: Callable[[float], list[Disturbance]]
    """At a strength from 0 to 1, to which the effect is nearly proportional."""
    scalable: bool = True
    frequency_hz: float = 0.0
    end_s: float = np.inf


def voltage_cause(grid: Grid, seen: np.ndarray, onset_s: float, rng: np.random.Generator) -> Cause:
    case = grid.case
    style = pick(rng, {"fault": 0.42, "shunt": 0.36, "line": 0.12, "fault and line": 0.1})
    bus = int(rng.choice(seen) if rng.random() < 0.4 else rng.integers(len(case.buses)))
    opening: list[Disturbance] = []
    clear_s = onset_s + ("fault" in style) * log_uniform(rng, 0.05, 0.3)
    if "line" in style and grid.trippable.size:
        branch = rng.choice(grid.trippable)
        line, bus = case.branches[branch], rng.choice(case.branch_ends[branch])
        clear_s = min(clear_s, onset_s + 0.15)
        opening.append(LineTrip(line.from_bus, line.to_bus, clear_s, line.circuit))
    number, power = case.buses[bus].number, grid.short_circuit_power(bus)
    if "fault" in style:
        deepest, angle = rng.uniform(0.5, 0.97), np.exp(1j * rng.uniform(0.8, np.pi / 2))

        def fault(strength: float) -> list[Disturbance]:
            impedance = angle * (1 / (strength * deepest) - 1) / power
            return [BusFault(number, onset_s, clear_s, impedance), *opening]

        return Cause("voltage", onset_s, fault, scalable=not opening)
    if opening:
        return Cause("voltage", onset_s, lambda _: opening, scalable=False)
    bank = 0.05j * sign(rng) * power
    return Cause("voltage", onset_s, lambda strength: [LoadStep(number, onset_s, strength * bank)])


def frequency_cause(
    grid: Grid, seen: np.ndarray, onset_s: float, rng: np.random.Generator
) -> Cause:
    case = grid.case
    output = np.abs([generator.p for generator in case.generators])
    style = pick(rng, {"machine": 0.22, "units": 0.52, "load": 0.26})
    near = closeness(case, rng.choice(seen), pick(rng, {1.0: 0.6, 0.3: 0.4}))
    spare = output < 0.15 * output.sum()
    if style == "machine" and spare.any():
        machine = case.generators[weighted(rng, spare * near[case.generator_bus] / (output + 1e-3))]
        trip = GeneratorTrip(machine.bus, onset_s, machine.id)
        return Cause("frequency", onset_s, lambda _: [trip], scalable=False)
    if style == "load":
        sites, sizes = np.arange(len(near)), -0.9 * case.bus_load.sum(axis=0).real.clip(0)
    else:
        # A plant that loses some of its units takes their output from its own bus.
        sites, sizes = case.generator_bus, 0.6 * output
    order = np.argsort(-np.sqrt(np.abs(sizes)) * near[sites] * rng.lognormal(0, 0.7, len(sizes)))
    power_factor = complex(1, rng.uniform(-0.35, 0.35))
    ramp_s = pick(rng, {0.0: 0.75, log_uniform(rng, 0.2, 4.0): 0.25})
    largest = 0.2 * output.sum()

    def loss(strength: float) -> list[Disturbance]:
        before = np.cumsum(np.abs(sizes[order])) - np.abs(sizes[order])
        lost = np.sign(sizes[order]) * np.clip(strength * largest - before, 0, np.abs(sizes[order]))
        return [
            LoadStep(int(site), onset_s, power * power_factor, ramp_s)
            for site, power in zip(case.bus_numbers[sites[order]], lost, strict=True)
            if power
        ]

    return Cause("frequency", onset_s, loss)


def oscillation_cause(
    grid: Grid, weak: WeakMode | None, onset_s: float, rng: np.random.Generator
) -> Cause:
    generators = grid.case.generators
    natural = weak if rng.random() < 0.3 else None
    machines = grid.system.machines
    source = next(iter(natural.changes)) if natural else machines[rng.integers(len(machines))]
    machine, has_exciter = generators[source], Stage.EXCITER in grid.system.roles[source]
    by_exciter = has_exciter and rng.random() < 0.5
    if natural:
        frequency_hz, rise_s = natural.frequency_hz, 0.0
        forced_until_s, end_s = onset_s + int(rng.integers(1, 3)) / frequency_hz, np.inf
    else:
        frequency_hz = log_uniform(rng, *FORCING_RANGE_HZ)
        if rng.random() < 0.2 and grid.modes.frequency_hz.size:
            resonant_hz = rng.choice(grid.modes.frequency_hz) * rng.uniform(0.95, 1.05)
            frequency_hz = np.clip(resonant_hz, *FORCING_RANGE_HZ)
        rise_s = pick(rng, {0.0: 0.65, log_uniform(rng, 0.5, 12): 0.35})
        lasts_s = pick(rng, {np.inf: 0.88, rng.uniform(6, 16) + 2 / frequency_hz: 0.12})
        forced_until_s = end_s = onset_s + lasts_s
    # Controls attenuate fast signals, so the strongest forcing grows with frequency.
    strongest = sign(rng) * (0.15 if by_exciter else 0.3) * (1 + 2 * frequency_hz)
    square = not natural and rng.random() < 0.3

    def oscillation(strength: float) -> list[Disturbance]:
        forcing = Forcing(
            machine.bus,
            "exciter" if by_exciter else "governor",
            frequency_hz,
            strength * strongest,
            onset_s,
            forced_until_s,
            "square" if square else "sine",
            rise_s,
            machine.id,
        )
        weakening = [
            DampingChange(generators[k].bus, onset_s, change, generators[k].id)
            for k, change in (natural.changes if natural else {}).items()
        ]
        return [forcing, *weakening]

    return Cause("oscillation", onset_s, oscillation, frequency_hz=frequency_hz, end_s=end_s)
