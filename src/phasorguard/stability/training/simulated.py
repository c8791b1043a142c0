"""Simulates the cases that a stability model of a grid learns from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.resume import kept_arrays
from phasorguard.core.workers import Progress, no_progress, ordered_map
from phasorguard.grid.case import Case
from phasorguard.simulate.stability.faults import START_S, scenario_of
from phasorguard.simulate.stability.protocol import Protocol
from phasorguard.simulate.stability.solver import FaultSolver, Outcomes
from phasorguard.stability.calibration import HORIZON_S, PROBABILITY_HORIZON_S
from phasorguard.stability.clearing import FIRST_LOOK_S
from phasorguard.stability.columns import recording_columns
from phasorguard.stability.recorded_inputs import recorded_inputs
from phasorguard.stability.table import Cases, joined
from phasorguard.stability.training.pmu_frames import TICK_HZ, reported, timed

PAPER = Protocol()
CONTINUOUS = Protocol(continuous=True)
WIDE = Protocol((0.65, 1.45), (0.04, 0.55), True, 0.0, bus_faults=0.45, trips=0.65, outages=0.2)
VARIED = replace(
    WIDE, load=(0.65, 1.3), load_spread=0.1, dispatch_spread=0.3, inertia_spread=0.2, units_off=0.15
)
EVERYDAY = replace(VARIED, load=(0.7, 1.15), duration_s=(0.04, 0.3))
"""Faults as protection clears them. Far more of the unstable ones lie near the limit."""
EXTREME = replace(VARIED, dispatch_spread=0.4, inertia_spread=0.4, fault_x_pu=(1e-4, 0.03))
_BISECTIONS = 6
_MARGIN_S = 0.05
"""The distance from the critical clearing time at which the margin is about three quarters."""
CALIBRATION_SHARE, TEST_SHARE = 0.12, 0.15


@dataclass(frozen=True)
class Source:
    protocol: Protocol
    share: float
    near_boundary: bool = False
    recorded: bool = False


SOURCES = (
    Source(PAPER, 0.26),
    Source(CONTINUOUS, 0.12, near_boundary=True),
    Source(WIDE, 0.06, near_boundary=True),
    Source(VARIED, 0.17, near_boundary=True),
    Source(EVERYDAY, 0.14),
    Source(EXTREME, 0.05),
    Source(EVERYDAY, 0.07, recorded=True),
    Source(WIDE, 0.03, near_boundary=True, recorded=True),
    Source(VARIED, 0.07, near_boundary=True, recorded=True),
    Source(EXTREME, 0.03, recorded=True),
)


def simulate_cases(
    case: Case,
    source: Source,
    count: int,
    seed: tuple[int, ...],
    without: tuple[int, ...] = (),
    progress: Progress = no_progress,
) -> Cases:
    """About `count` cases, less those that fail and those on the branches `without`."""
    solver, longer = FaultSolver(case, PROBABILITY_HORIZON_S), FaultSolver(case, HORIZON_S)
    each = _BISECTIONS if source.near_boundary else 1
    size = min(solver.chunk_size // (4 if source.recorded else 1), -(-count // each))
    columns = recording_columns(case.bus_numbers[case.external])

    def chunk(first: int) -> Cases:
        rng = np.random.default_rng([*seed, first])
        faults = source.protocol.draw(solver.system.branches, first, size, rng)
        for role in ("fault", "trip") if without else ():
            ends = (faults[f"{role}_{part}"].to_numpy() for part in ("from", "to", "circuit"))
            faults = faults.filter(~np.isin(solver.system.branches.find(*ends), without))
        runs = (
            _bisect(solver, faults, source.protocol, rng)
            if source.near_boundary
            else [(faults, solver.solve(scenario_of(faults)), np.nan)]
        )
        parts = []
        for tried, outcomes, margin in runs:
            x = (
                _recorded(case, tried, rng)
                if source.recorded
                else _snapshots(outcomes, case, len(columns))
            )
            margins, holds = np.full(len(x), margin, np.float32), outcomes.stable
            if holds.any():
                holds[outcomes.stable] = longer.solve(scenario_of(tried.filter(holds))).stable
            cases = Cases(columns, x, outcomes.stable, margins, holds)
            parts.append(cases[(outcomes.failure == 0) & np.isfinite(x).any(axis=1)])
        return joined(parts)

    firsts, parts = range(0, -(-count // each), size), []
    for part in ordered_map(chunk, firsts):
        parts.append(part)
        progress(len(parts), len(firsts))
    return joined(parts)


def _bisect(
    solver: FaultSolver, faults: pl.DataFrame, protocol: Protocol, rng: np.random.Generator
) -> list[tuple[pl.DataFrame, Outcomes, np.ndarray]]:
    """Close in on each fault's critical clearing time. Every try is a case with a known margin."""
    low, high = (
        np.full(len(faults), 0.6 * protocol.duration_s[0]),
        np.full(len(faults), 1.1 * protocol.duration_s[1]),
    )
    tries = []
    for _ in range(_BISECTIONS):
        duration_s = low + (high - low) * rng.uniform(0.3, 0.7, len(faults))
        tried = faults.with_columns(duration_s=duration_s)
        outcomes = solver.solve(scenario_of(tried))
        low, high = (
            np.where(outcomes.stable, duration_s, low),
            np.where(outcomes.stable, high, duration_s),
        )
        tries.append((tried, outcomes))
    return [
        (tried, outcomes, np.tanh(((low + high) / 2 - tried["duration_s"].to_numpy()) / _MARGIN_S))
        for tried, outcomes in tries
    ]


def _snapshots(outcomes: Outcomes, case: Case, width: int) -> np.ndarray:
    voltage = outcomes.voltage[..., case.external]
    x = np.stack([np.abs(voltage), np.angle(voltage, deg=True)], axis=2).reshape(len(voltage), -1)
    return np.pad(x, [(0, 0), (0, width - x.shape[1])], constant_values=np.nan)


def _recorded(case: Case, faults: pl.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """The inputs that PMUs would give: filtered, noisy, and at a random phase to the fault."""
    start_s = START_S + rng.uniform(0, 1 / 24, len(faults))
    scenario = scenario_of(faults.with_columns(fault_start_s=start_s))
    end_s = (start_s + faults["duration_s"].to_numpy()).max() + FIRST_LOOK_S + 0.12
    ticks_s = np.arange(int(end_s * TICK_HZ)) / TICK_HZ
    voltage = FaultSolver(case, end_s).solve(scenario, ticks_s).waveform[..., case.external]
    inputs = []
    for part in np.array_split(voltage, min(len(voltage), 16)):
        relative, angle_deg, rate_hz = reported(part, rng)
        inputs.append(recorded_inputs(relative, angle_deg, timed(relative, rate_hz), rate_hz))
    return np.concatenate(inputs)


@dataclass(frozen=True)
class Corpus:
    """Sets of cases. Training draws from each in proportion to its size."""

    training: list[Cases]
    calibration: list[Cases]
    test: dict[str, Cases]
    grid: Case | None = None
    """The one that they were simulated on, unless they are a table's."""
    unseen_lines: tuple[int, ...] = ()


def simulated_corpus(
    case: Case,
    count: int,
    seed: int,
    without: tuple[int, ...] = (),
    progress: Progress = no_progress,
    folder: Path | None = None,
) -> Corpus:
    """Calibration and test cases are drawn as faults fall, with no extra ones near the boundary.

    Each finished set is kept in `folder`.
    """

    def cases(use: int, k: int, share: float) -> Cases:
        source = replace(SOURCES[k], near_boundary=False) if use else SOURCES[k]

        def simulate() -> dict[str, Any]:
            wanted = round(share * count * source.share)
            return vars(simulate_cases(case, source, wanted, (seed, use, k), without))

        made = kept_arrays(folder / f"cases {use} {k}", simulate) if folder else simulate()
        return Cases(**made | {"columns": list(map(str, made["columns"]))})

    training, calibration = [], []
    test: dict[str, list[Cases]] = {}
    for k, source in enumerate(SOURCES):
        training.append(cases(0, k, 1))
        calibration.append(cases(1, k, CALIBRATION_SHARE))
        kind = "recordings" if source.recorded else "snapshots"
        test.setdefault(kind, []).append(cases(2, k, 0.02))
        progress(k + 1, len(SOURCES))
    if not any(0.005 * len(part) < part.stable.sum() < 0.995 * len(part) for part in training):
        raise InputError(
            f"{case.name}: nearly every fault of 0.04 to 0.55 s has one outcome, so there is "
            "nothing to learn"
        )
    return Corpus(
        [part for part in training if len(part)],
        calibration,
        {name: joined(parts) for name, parts in test.items()},
        case,
        without,
    )
