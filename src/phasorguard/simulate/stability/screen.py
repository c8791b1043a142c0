"""The critical clearing time of every line fault."""

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.workers import Progress, no_progress, ordered_map
from phasorguard.grid.case import Case
from phasorguard.simulate.run import start
from phasorguard.simulate.stability.faults import NONE, START_S, default_faults, lines_of
from phasorguard.simulate.stability.solver import FAILURES, FaultSolver

RESOLUTION_S = 0.001
_COARSE_STEPS = 16
"""Stability is not always monotonic in the duration, so the search climbs to the first unstable
one in steps of this many resolutions before it bisects."""


def screen(
    case: Case,
    *,
    load_scale: float = 1.0,
    longest_s: float = 1.0,
    seconds: float = 3.0,
    reactive_limits: bool = False,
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
    solver = FaultSolver(case, seconds, reactive_limits)
    start(solver.system, load_scale, reactive_limits)
    line = np.repeat(lines_of(case), 2)
    if not line.size:
        raise InputError(f"{case.name} has no lines to fault")
    faults = default_faults(len(line))
    faults["load_scale"], faults["bus"] = load_scale, case.branch_ends[line[::2]].ravel()
    faults["trip"] = np.where(solver.outages.bridges(NONE)[line], NONE, line)
    longest, found = round(longest_s / RESOLUTION_S), []
    pieces = np.array_split(faults, -(-len(faults) // 32))
    for piece in ordered_map(lambda some: _search(solver, some, longest), pieces, workers):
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
    table = pl.DataFrame(
        {
            "from_bus": case.bus_numbers[case.branch_ends[line, 0]],
            "to_bus": case.bus_numbers[case.branch_ends[line, 1]],
            "circuit": [case.branches[k].circuit for k in line],
            "fault_bus": case.bus_numbers[faults["bus"]],
            "trips": faults["trip"] != NONE,
            "critical_clearing_s": pl.Series(
                np.where(known, stable_to * RESOLUTION_S, np.nan).round(3), nan_to_null=True
            ),
            "note": pl.Series(notes, dtype=pl.String),
        }
    )
    return table.sort("critical_clearing_s", nulls_last=True, maintain_order=True).with_row_index(
        "rank", 1
    )


def _search(solver: FaultSolver, faults: np.ndarray, longest: int) -> np.ndarray:
    """The last stable duration of each fault, in resolutions, and its failure."""
    stable_to, failure = np.zeros((2, len(faults)), np.int64)
    unstable_at = np.full(len(faults), longest + 1)
    while (open_ := np.flatnonzero((unstable_at - stable_to > 1) & (failure == 0))).size:
        low, high = stable_to[open_], unstable_at[open_]
        steps = np.where(
            high > longest, np.minimum(low + _COARSE_STEPS, longest), (low + high) // 2
        )
        trial = faults[open_]
        trial["duration_s"] = steps * RESOLUTION_S
        outcomes = solver.solve(trial)
        stable_to[open_] = np.where(outcomes.stable, steps, low)
        unstable_at[open_] = np.where(outcomes.stable, high, steps)
        failure[open_] = outcomes.failure
    return np.stack([stable_to, failure])
