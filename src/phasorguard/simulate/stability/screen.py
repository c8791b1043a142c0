"""The critical clearing time of every line fault."""

from dataclasses import replace

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.workers import Progress, no_progress, ordered_map
from phasorguard.grid.case import Case
from phasorguard.simulate.operating_point import single_start
from phasorguard.simulate.scenario import BusFault, LineTrip, LoadModel, Scenario
from phasorguard.simulate.stability.faults import START_S, lines_of
from phasorguard.simulate.stability.solver import FAILURES, FaultSolver

RESOLUTION_S = 0.001
HORIZON_S = 10.0
"""A grid that survives its first swing can still part on a later one, after 3 s."""
_COARSE_STEPS = 16
"""Stability is not always monotonic in the duration, so the search climbs to the first unstable
one in steps of this many resolutions before it bisects."""


def screen(
    case: Case,
    *,
    load_scale: float = 1.0,
    longest_s: float = 1.0,
    seconds: float = HORIZON_S,
    reactive_limits: bool = False,
    load_model: LoadModel | None = None,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> pl.DataFrame:
    """A row for a bolted fault at each end of each line, the shortest clearing time first.

    The line opens at clearing unless that islands the grid. `critical_clearing_s` is the last
    stable duration, and null where even `longest_s` is stable or a run failed: see `note`.
    """
    if not (RESOLUTION_S <= longest_s < seconds - START_S and load_scale > 0):
        raise InputError(
            "the load must be above 0, and the longest fault between 0.001 and "
            f"{seconds - START_S:g} s"
        )
    solver = FaultSolver(case, seconds, load_model)
    at_rest = Scenario((), load_scale, reactive_limits)
    single_start(solver.system, at_rest)
    line = np.repeat(lines_of(case), 2)
    if not line.size:
        raise InputError(f"{case.name} has no lines to fault")
    faults = pl.DataFrame(
        {
            "from_bus": case.bus_numbers[case.branch_ends[line, 0]],
            "to_bus": case.bus_numbers[case.branch_ends[line, 1]],
            "circuit": [case.branches[k].circuit for k in line],
            "fault_bus": case.bus_numbers[case.branch_ends[line[::2]].ravel()],
            "trips": ~solver.system.branches.bridges()[line],
        }
    )
    longest, found = round(longest_s / RESOLUTION_S), []
    pieces = list(faults.iter_slices(32))
    for piece in ordered_map(lambda some: _search(solver, at_rest, some, longest), pieces, workers):
        found.append(piece)
        progress(len(found), len(pieces))
    stable_to, failure = np.concatenate(found, axis=1)
    notes = [
        FAILURES[code]
        or (
            f"stable up to {longest_s:g} s"
            if steps == longest
            else None
            if steps
            else "unstable however short"
        )
        for steps, code in zip(stable_to, failure, strict=True)
    ]
    known = (stable_to < longest) & (failure == 0)
    clearing_s = np.where(known, stable_to * RESOLUTION_S, np.nan).round(3)
    table = faults.with_columns(
        critical_clearing_s=pl.Series(clearing_s, nan_to_null=True),
        note=pl.Series(notes, dtype=pl.String),
    )
    return table.sort("critical_clearing_s", nulls_last=True, maintain_order=True).with_row_index(
        "rank", 1
    )


def _search(
    solver: FaultSolver, at_rest: Scenario, faults: pl.DataFrame, longest: int
) -> np.ndarray:
    """The last stable duration of each fault, in resolutions, and its failure."""
    from_bus, to_bus, circuit, bus, trips = (column.to_numpy() for column in faults)
    stable_to, failure = np.zeros((2, len(faults)), np.int64)
    unstable_at = np.full(len(faults), longest + 1)
    while (open_ := np.flatnonzero((unstable_at - stable_to > 1) & (failure == 0))).size:
        low, high = stable_to[open_], unstable_at[open_]
        steps = np.where(
            high > longest, np.minimum(low + _COARSE_STEPS, longest), (low + high) // 2
        )
        cleared_s = START_S + steps * RESOLUTION_S
        opens_s = np.where(trips[open_], cleared_s, np.inf)
        trip = LineTrip(from_bus[open_], to_bus[open_], opens_s, circuit[open_])
        fault = BusFault(bus[open_], START_S, cleared_s)
        outcomes = solver.solve(replace(at_rest, disturbances=(fault, trip)))
        stable_to[open_] = np.where(outcomes.stable, steps, low)
        unstable_at[open_] = np.where(outcomes.stable, high, steps)
        failure[open_] = outcomes.failure
    return np.stack([stable_to, failure])
