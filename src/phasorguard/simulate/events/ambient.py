"""What a grid's loads and turbines do when nothing is happening."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from phasorguard.core.windows import WINDOW_S
from phasorguard.grid.case import Case
from phasorguard.simulate.events.chance import log_uniform, sign, weighted
from phasorguard.simulate.events.grids import Grid
from phasorguard.simulate.scenario import Disturbance, Forcing, ShaftNoise

MOST_NOISY_LOADS, MOST_NOISY_MACHINES = 32, 10
_STIFFNESS = 4.5
"""Roughly the power, per unit of rating and beyond the loads' damping, that moves the frequency
by one per unit within 12 s."""


@dataclass(frozen=True)
class Ambient:
    frequency_hz: float
    """The aim for the standard deviation of frequency within a window."""
    swing_hz: float
    """And for the part of it in which distant areas swing against each other."""
    load_share: float
    """The standard deviation of an average load, as a share of it."""
    reactive_share: float
    system_memory_s: float
    local_memory_s: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Ambient":
        return cls(
            frequency_hz=log_uniform(rng, 4e-4, 5e-3),
            swing_hz=log_uniform(rng, 1.5e-4, 2.2e-3),
            load_share=log_uniform(rng, 2e-4, 5e-3),
            reactive_share=log_uniform(rng, 0.1, 1.0),
            system_memory_s=log_uniform(rng, 1.5, 60),
            local_memory_s=log_uniform(rng, 0.1, 5),
        )


def noisy_buses(case: Case) -> np.ndarray:
    demand = np.abs(case.bus_load.sum(axis=0).real)
    return np.argsort(-demand)[: min(MOST_NOISY_LOADS, np.count_nonzero(demand))]


def _wander(
    rng: np.random.Generator, rows: int, ticks: int, memory: float, window: int
) -> np.ndarray:
    """Ornstein-Uhlenbeck series from zero, with about unit deviation within `window` ticks."""
    keep, ratio = np.exp(-1 / memory), window / memory
    within = 1 - 2 * (ratio - 1 + np.exp(-ratio)) / ratio**2
    kicks = rng.standard_normal((rows, ticks), np.float32)
    return lfilter([np.sqrt((1 - keep**2) / within)], [1, -keep], kicks)


def load_changes(grid: Grid, ambient: Ambient, ticks: int, rng: np.random.Generator) -> np.ndarray:
    """Added admittance at each noisy bus, (ticks, buses), at one tick a cycle."""
    case = grid.case
    demand = np.abs(case.bus_load.sum(axis=0).real)[noisy_buses(case)]
    rate, loads = case.nominal_hz, len(demand)
    window, time_s = int(WINDOW_S * rate), np.arange(ticks) / rate
    share = (demand / demand.sum())[:, None]
    spread = ambient.load_share * demand**0.75 * np.median(demand) ** 0.25
    spread *= rng.lognormal(0, 0.4, loads)

    # Each load wanders alone, and their sum is drawn apart, as most of a real grid is unseen.
    local = _wander(rng, 2 * loads, ticks, ambient.local_memory_s * rate, window).reshape(
        2, loads, -1
    )
    minutes = time_s[-1] / 60
    for _ in range(rng.poisson(8 * minutes)):
        local[:, rng.integers(loads), rng.integers(ticks) :] += rng.normal(0, 1.2, (2, 1))
    for _ in range(rng.poisson(1.5)):
        # Faint steady lines, from pumps, furnaces and converters.
        tone = np.sin(2 * np.pi * (log_uniform(rng, 0.4, 12) * time_s + rng.random()))
        local[:, rng.integers(loads)] += log_uniform(rng, 0.03, 0.4) * tone
    for _ in range(rng.poisson(1.0)):
        # Slow ramps of one plant's reactive power.
        pace = sign(rng) * log_uniform(rng, 0.1, 2.0) / ambient.reactive_share
        period_s = rng.uniform(80, 300)
        swell = np.sin(2 * np.pi * (time_s / period_s + rng.random()))
        local[1, rng.integers(loads)] += pace * period_s / (2 * np.pi) * (swell - swell[0])
    active, reactive = local * spread[:, None]
    active -= share * active.sum(axis=0)

    rating = sum(generator.base_mva for generator in case.generators) / case.base_mva
    total = _wander(rng, 1, ticks, ambient.system_memory_s * rate, window)[0]
    swell = np.sin(2 * np.pi * (time_s / rng.uniform(40, 200) + rng.random()))
    total += rng.uniform(0, 6) * (swell - swell[0])
    uneven = share * rng.lognormal(0, 0.7, (loads, 1))
    uneven[weighted(rng, demand)] += rng.uniform(0, 0.3)
    per_hz = (_STIFFNESS + np.median(grid.system.signal(grid.points, "damping"))) * rating / rate
    active += uneven / uneven.sum() * total * (ambient.frequency_hz * per_hz)
    side = grid.far_ends[noisy_buses(case), None]
    side = side - (share * side).sum()
    sway = _wander(rng, 1, ticks, log_uniform(rng, 0.2, 1.5) * rate, window)
    active += share * side / (np.abs(side).max() + 1e-12) * sway * (2 * ambient.swing_hz * per_hz)
    reactive = 0.3 * active + ambient.reactive_share * reactive
    keep = rng.uniform(0, 0.93)  # Feeders and motors smooth what the transmission grid feels.
    return lfilter([1 - keep], [1, -keep], active - 1j * reactive).T.astype(np.complex64)


def turbine_ripple(grid: Grid, rng: np.random.Generator) -> list[Disturbance]:
    """Noise in the machines' torque, and the faint steady oscillations that every grid carries."""
    machines = [grid.case.generators[k] for k in grid.system.machines]
    usual = log_uniform(rng, 2e-5, 6e-4)
    ripple: list[Disturbance] = [
        ShaftNoise(
            machines[k].bus,
            usual * rng.lognormal(0, 0.6),
            int(rng.integers(2**62)),
            id=machines[k].id,
        )
        for k in rng.permutation(len(machines))[:MOST_NOISY_MACHINES]
    ]
    for k in rng.integers(len(machines), size=rng.poisson(1.0)):
        frequency_hz, amplitude = log_uniform(rng, 0.3, 6), log_uniform(rng, 5e-5, 2e-3)
        ripple.append(
            Forcing(machines[k].bus, "shaft", frequency_hz, amplitude, 0, id=machines[k].id)
        )
    return ripple
