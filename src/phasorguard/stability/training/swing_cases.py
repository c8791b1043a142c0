"""Simulates faults on random grids, and takes the tokens that fleets of PMUs would give of them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from phasorguard.simulate.events.chance import log_uniform
from phasorguard.simulate.scenario import UNSTABLE_SPREAD_DEG, LoadModel
from phasorguard.simulate.stability.faults import START_S, scenario_of
from phasorguard.simulate.stability.protocol import Protocol
from phasorguard.simulate.stability.solver import FaultSolver, Outcomes
from phasorguard.stability.calibration import HORIZON_S, PROBABILITY_HORIZON_S
from phasorguard.stability.clearing import Timing
from phasorguard.stability.swing import (
    FEATURES,
    LOOKS_S,
    SLIP_DEG,
    TOKENS,
    followed,
    look_frame,
    swing_tokens,
)
from phasorguard.stability.swing_model import sees_enough
from phasorguard.stability.training.pmu_frames import TICK_HZ, reported, timed
from phasorguard.stability.training.random_grids import stressed_grid

FAULTS_PER_GRID = 48
_PROTOCOL = Protocol(
    (0.85, 1.05), continuous=True, bus_faults=0.55, trips=0.65, outages=0.15, dispatch_spread=0.03
)
_DURATIONS_S = (0.05, 0.5)
_TICKS_S = np.arange(int((START_S + _DURATIONS_S[1] + LOOKS_S[-1] + 0.1) * TICK_HZ)) / TICK_HZ
_TRAINING_LOOKS = ((0, 1), (1, 2), (2, 3, 4), (5, 6, 7), (7, 8, 9, 10, 11))
"""One look is drawn from each of these groups of LOOKS_S."""
_FLEETS_PER_GRID = 2
_MOST_LATE_SHARE = 0.25
"""Of a grid's faults that it survives for 3 s, those that it may fail to survive for 10 s."""


@dataclass(frozen=True)
class Looks:
    """A row for each look at a fault, until its angles show a pole slip."""

    tokens: np.ndarray
    fault: np.ndarray
    """The same for the looks of one fleet at one fault."""
    stable: np.ndarray
    holds: np.ndarray
    """For the probability's horizon, and for the verdict's."""
    spread_deg: np.ndarray

    def __len__(self) -> int:
        return len(self.fault)

    def of_operable_grids(self) -> "Looks":
        """Without the grids whose swings grow by themselves, which no operator would run."""
        grid = np.unique(self.fault // (FAULTS_PER_GRID * _FLEETS_PER_GRID), return_inverse=True)[1]
        late = np.bincount(grid, self.stable & ~self.holds)
        kept = (late <= _MOST_LATE_SHARE * np.bincount(grid, self.stable))[grid]
        return Looks(*(values[kept] for values in vars(self).values()))

    @classmethod
    def none(cls) -> "Looks":
        tokens = np.empty((0, TOKENS, FEATURES), np.float16)
        return cls(tokens, *(np.empty(0, kind) for kind in (np.int64, bool, bool, np.float32)))

    @classmethod
    def joined(cls, parts: Sequence["Looks"]) -> "Looks":
        parts = [cls.none(), *parts]
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


def grid_looks(seed: int, number: int, every_look: bool) -> Looks:
    """From one random grid. It gives none if nearly no fault leaves it in synchronism."""
    rng = np.random.default_rng([seed, number])
    case, loads = stressed_grid(rng), LoadModel(current=(float(rng.random() < 0.12), 0.0))
    solver = FaultSolver(case, HORIZON_S, loads)
    count, (shortest_s, longest_s) = FAULTS_PER_GRID, _DURATIONS_S
    # To the positive sequence, an unbalanced fault is one through an impedance.
    reactance = np.median([branch.x for branch in case.branches]) * 0.03 ** rng.random(count)
    faults = _PROTOCOL.draw(solver.system.branches, 0, count, rng)
    faults = faults.with_columns(
        fault_start_s=START_S + rng.uniform(0, 1 / 24, count),
        duration_s=shortest_s * (longest_s / shortest_s) ** rng.random(count),
        fault_x_pu=np.where(rng.random(count) < 0.15, reactance, faults["fault_x_pu"]),
    )
    outcomes = solver.solve(scenario_of(faults), _TICKS_S)
    rows = np.flatnonzero(outcomes.failure == 0)
    if outcomes.stable.sum() <= 0.15 * len(rows):
        return Looks.none()
    firsts = (count * (number * _FLEETS_PER_GRID + np.arange(_FLEETS_PER_GRID))).tolist()
    return Looks.joined(
        [part for first in firsts for part in _fleet_looks(outcomes, rows, first, every_look, rng)]
    )


def _fleet_looks(
    outcomes: Outcomes, rows: np.ndarray, first: int, every_look: bool, rng: np.random.Generator
) -> list[Looks]:
    buses = outcomes.waveform.shape[2]
    count = buses if rng.random() < 0.4 else max(round(buses * log_uniform(rng, 0.1, 1)), 3)
    pmus = np.argsort(rng.random((len(rows), buses)), axis=1)[:, :count]
    voltage = outcomes.waveform[rows[:, None], :, pmus].transpose(0, 2, 1)
    relative, angle_deg, rate_hz = reported(voltage, rng)
    _add_errors(relative, angle_deg, rng)
    timing = timed(relative, rate_hz)
    seen = timing.cleared & sees_enough(relative, timing)
    if not seen.any():
        return []
    rows, timing = rows[seen], Timing(*(part[seen] for part in timing))
    swing = followed(relative[seen], angle_deg[seen], rate_hz)
    slipped = np.maximum.accumulate(np.ptp(swing.moved_deg, axis=2), axis=1) > SLIP_DEG
    early = outcomes.tick_spread_deg[rows][:, _TICKS_S <= PROBABILITY_HORIZON_S].max(axis=1)
    labels = (first + rows, early <= UNSTABLE_SPREAD_DEG, outcomes.stable[rows])
    spread_deg, looks = outcomes.spread_deg[rows].astype(np.float32), []
    for group in [(k,) for k in range(len(LOOKS_S))] if every_look else _TRAINING_LOOKS:
        now = look_frame(timing, np.array(LOOKS_S)[rng.choice(group, len(rows))], rate_hz)
        kept, now = now < slipped.shape[1], now.clip(max=slipped.shape[1] - 1)
        kept &= ~slipped[np.arange(len(rows)), now]
        tokens = swing_tokens(swing, timing, now).astype(np.float16)
        looks.append(Looks(*(part[kept] for part in (tokens, *labels, spread_deg))))
    return looks


def _add_errors(relative: np.ndarray, angle_deg: np.ndarray, rng: np.random.Generator) -> None:
    """In place: phasor errors within 1 %, and the shifts of transformers and of wrong phases."""
    cases, _, pmus = relative.shape
    if rng.random() < 0.12:
        error = rng.uniform(-1, 1, (2, *relative.shape)) * rng.uniform(0, 0.007)
        relative *= 1 + error[0]
        angle_deg += np.degrees(error[1])
    shifted = rng.random((cases, 1, pmus)) < 0.3 * (rng.random((cases, 1, 1)) < 0.06)
    angle_deg += shifted * rng.choice([-120, -30, -30, 30, 30, 120, 180], shifted.shape)
