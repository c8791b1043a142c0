"""Simulates the cases that a stability model of a grid learns from."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.workers import Progress, no_progress, ordered_map
from phasorguard.grid.case import Case
from phasorguard.simulate.pmu import smoothed
from phasorguard.simulate.stability.faults import START_S, scenario_of
from phasorguard.simulate.stability.protocol import Protocol
from phasorguard.simulate.stability.solver import FaultSolver, Outcomes
from phasorguard.stability.columns import recording_columns
from phasorguard.stability.frames import LATEST_FRAME_S, fault_inputs
from phasorguard.stability.table import Cases, joined

PAPER = Protocol()
CONTINUOUS = Protocol(continuous=True)
WIDE = Protocol((0.65, 1.45), (0.04, 0.55), True, 0.0, bus_faults=0.45, trips=0.65, outages=0.2)
_BISECTIONS = 7
_MARGIN_S = 0.05
"""The distance from the critical clearing time at which the margin is about three quarters."""
_TICK_HZ = 120
_FILTER_TAPS = {1: 0.3, 3: 0.35, 7: 0.25, 11: 0.1}
"""From none, through the two cycles of a protection-class PMU, to 100 ms."""
CALIBRATION_SHARE, TEST_SHARE = 0.12, 0.15


@dataclass(frozen=True)
class Source:
    protocol: Protocol
    share: float
    near_boundary: bool = False
    recorded: bool = False


SOURCES = (
    Source(PAPER, 0.30),
    Source(CONTINUOUS, 0.22, near_boundary=True),
    Source(WIDE, 0.08),
    Source(WIDE, 0.17, near_boundary=True),
    Source(replace(WIDE, load_spread=0.1, fault_x_pu=(1e-4, 0.03)), 0.05),
    Source(WIDE, 0.08, recorded=True),
    Source(WIDE, 0.10, near_boundary=True, recorded=True),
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
    solver = FaultSolver(case)
    each = _BISECTIONS if source.near_boundary else 1
    size = min(solver.chunk_size // (4 if source.recorded else 1), -(-count // each))
    columns = recording_columns(case.bus_numbers[case.external])

    def chunk(first: int) -> Cases:
        rng = np.random.default_rng([*seed, first])
        faults = source.protocol.draw(solver.system.branches, first, size, rng)
        for prefix in ("fault", "trip") if without else ():
            named = (faults[f"{prefix}_{part}"].to_numpy() for part in ("from", "to", "circuit"))
            faults = faults.filter(~np.isin(solver.system.branches.find(*named), without))
        runs = (
            _bisect(solver, faults, source.protocol, rng)
            if source.near_boundary
            else [(faults, solver.solve(scenario_of(faults)), np.nan)]
        )
        parts = []
        for tried, outcomes, margin in runs:
            x = (
                _recorded(solver, tried, rng)
                if source.recorded
                else _snapshots(outcomes, case, len(columns))
            )
            margins = np.full(len(x), margin, np.float32)
            parts.append(
                Cases(columns, x, outcomes.stable, margins)[
                    (outcomes.failure == 0) & np.isfinite(x).any(axis=1)
                ]
            )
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
        tries.append((tried, outcomes, duration_s))
    return [
        (tried, outcomes, np.tanh(((low + high) / 2 - duration_s) / _MARGIN_S))
        for tried, outcomes, duration_s in tries
    ]


def _snapshots(outcomes: Outcomes, case: Case, width: int) -> np.ndarray:
    voltage = outcomes.voltage[..., case.external]
    x = np.stack([np.abs(voltage), np.angle(voltage, deg=True)], axis=2).reshape(len(voltage), -1)
    return np.pad(x, [(0, 0), (0, width - x.shape[1])], constant_values=np.nan)


def _recorded(solver: FaultSolver, faults: pl.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """The inputs that PMUs would give: filtered, noisy, and at a random phase to the fault."""
    start_s = START_S + rng.uniform(0, 1 / 24, len(faults))
    scenario = scenario_of(faults.with_columns(fault_start_s=start_s))
    end_s = (start_s + faults["duration_s"].to_numpy()).max() + LATEST_FRAME_S + 0.12
    voltage = solver.solve(scenario, np.arange(int(end_s * _TICK_HZ)) / _TICK_HZ).waveform[
        ..., solver.case.external
    ]
    inputs = []
    for part in np.array_split(voltage, min(len(voltage), 16)):
        taps, ticks_per_frame = (
            rng.choice(list(_FILTER_TAPS), p=list(_FILTER_TAPS.values())),
            rng.choice([4, 4, 4, 2, 5]),
        )
        frames = smoothed(part, taps, axis=1)[:, ::ticks_per_frame]
        noise = rng.standard_normal((*frames.shape, 2), np.float32).view(np.complex64)[..., 0]
        frames = frames + noise * np.float32(10 ** rng.uniform(-5.5, -3))
        inputs.append(
            fault_inputs(np.abs(frames), np.angle(frames, deg=True), _TICK_HZ / ticks_per_frame)[0]
        )
    return np.concatenate(inputs)


@dataclass(frozen=True)
class Corpus:
    """Sets of cases. Training draws from each in proportion to its size."""

    training: list[Cases]
    calibration: list[Cases]
    test: dict[str, Cases]


def simulated_corpus(
    case: Case,
    count: int,
    seed: int,
    without: tuple[int, ...] = (),
    progress: Progress = no_progress,
) -> Corpus:
    """Calibration and test cases are drawn as faults fall, with no extra ones near the boundary."""
    training, calibration = [], []
    test: dict[str, list[Cases]] = {}
    for k, source in enumerate(SOURCES):
        training.append(
            simulate_cases(case, source, round(count * source.share), (seed, 0, k), without)
        )
        natural = replace(source, near_boundary=False)
        calibration.append(
            simulate_cases(
                case,
                natural,
                round(CALIBRATION_SHARE * count * source.share),
                (seed, 1, k),
                without,
            )
        )
        test.setdefault("recordings" if source.recorded else "snapshots", []).append(
            simulate_cases(case, natural, round(0.03 * count * source.share), (seed, 2, k), without)
        )
        progress(k + 1, len(SOURCES))
    if (
        not 0.005 < training[0].stable.mean() < 0.995
        and not 0.005 < training[2].stable.mean() < 0.995
    ):
        raise InputError(
            f"{case.name}: nearly every fault of 0.04 to 0.55 s has one outcome, so there is "
            "nothing to learn"
        )
    return Corpus(
        [part for part in training if len(part)],
        calibration,
        {name: joined(parts) for name, parts in test.items()},
    )
