"""Stability tables: a row for each fault, with its label and voltages at three moments."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, atomic
from phasorguard.core.resume import resumable
from phasorguard.core.seeds import choose_seed
from phasorguard.core.workers import Progress, no_progress, ordered_map
from phasorguard.grid.case import Case
from phasorguard.io.formats import TableLike
from phasorguard.io.outputs import check_outputs
from phasorguard.simulate.scenario import LoadModel
from phasorguard.simulate.stability.faults import scenario_of
from phasorguard.simulate.stability.protocol import Protocol
from phasorguard.simulate.stability.scenario_file import read_scenarios
from phasorguard.simulate.stability.solver import FAILURES, FaultSolver

FORMAT, VERSION = "phasorguard-stability", 1
MOST_CASES = 1_000_000_000


@dataclass(frozen=True, eq=False)
class _Job:
    """Travels to the workers, which each build the solver once."""

    case: Case
    seconds: float
    reactive_limits: bool
    load_model: LoadModel
    protocol: Protocol
    buses: tuple[int, ...]

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Job) and self.key == other.key

    @property
    def key(self) -> tuple[Any, ...]:
        return self.case.fingerprint, self.seconds, self.load_model

    def rows(self, chunk: tuple[int, int, int] | pl.DataFrame) -> pl.DataFrame:
        """`chunk` is a scenario file's rows, or the seed, first number and count to draw."""
        solver = _solver(self)
        if isinstance(chunk, tuple):
            seed, first, count = chunk
            chunk = self.protocol.draw(
                solver.system.branches, first, count, np.random.default_rng([seed, first])
            )
        outcomes = solver.solve(scenario_of(chunk, self.reactive_limits))
        voltage = np.ascontiguousarray(
            outcomes.voltage.transpose(1, 2, 0)[:, self.case.index(self.buses)]
        )
        measured = np.stack([np.abs(voltage), np.angle(voltage, deg=True)], axis=1).reshape(
            -1, len(chunk)
        )
        names = [
            f"{part}_t{moment}_{bus}"
            for moment in (1, 2, 3)
            for part in ("vm", "va")
            for bus in self.buses
        ]
        failed = outcomes.failure > 0
        labels = pl.DataFrame(
            {
                "max_spread_deg": pl.Series(outcomes.spread_deg, nan_to_null=True),
                "stable": pl.Series(outcomes.stable, dtype=pl.Int8).scatter(
                    np.flatnonzero(failed), None
                ),
                "failure": pl.Series(FAILURES, dtype=pl.String).gather(outcomes.failure),
            }
        )
        values = pl.DataFrame(
            dict(zip(names, measured, strict=True)), nan_to_null=bool(failed.any())
        )
        return chunk.hstack(labels).hstack(values)


@lru_cache(maxsize=2)
def _solver(job: _Job) -> FaultSolver:
    return FaultSolver(job.case, job.seconds, job.load_model)


def _digest(rows: pl.DataFrame) -> str:
    return sha256(rows.write_csv().encode()).hexdigest()[:16]


def simulate_stability(
    case: Case,
    cases: int | None = None,
    *,
    scenarios: TableLike | None = None,
    out: PathLike | None = None,
    protocol: Protocol = Protocol(),  # noqa: B008 (it is frozen)
    seconds: float = 3.0,
    pmu_buses: Sequence[int] | None = None,
    reactive_limits: bool = False,
    load_model: LoadModel | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> pl.LazyFrame:
    """Draw `cases` faults, or run those of a scenario file. Call `.collect()` on the result.

    With `out`, rows stream to that Parquet file in bounded memory, and a killed run resumes.
    """
    if (cases is None) == (scenarios is None):
        raise InputError("give either a number of cases or a scenario file")
    check_outputs(out, inputs=[scenarios])
    listed = None if scenarios is None else read_scenarios(scenarios, case)
    total = len(listed) if listed is not None else cases or 0
    if not 1 <= total <= MOST_CASES:
        raise InputError(f"the number of cases is {total}: give 1 to {MOST_CASES:,}")
    buses = tuple(dict.fromkeys(pmu_buses or case.bus_numbers[case.external].tolist()))
    case.index(buses)
    job = _Job(case, seconds, reactive_limits, load_model or LoadModel(), protocol, buses)
    size = _solver(job).chunk_size
    settings = {
        "command": "simulate stability",
        "case": f"{case.name} {case.fingerprint}",
        "cases": total,
        "faults": asdict(protocol) if listed is None else _digest(listed),
        "seconds": seconds,
        "buses": buses,
        "reactive_limits": reactive_limits,
        "load_model": asdict(job.load_model),
    }

    def simulated(firsts: Sequence[int], seed: int) -> Iterator[pl.DataFrame]:
        chunks = (
            (seed, k, min(size, total - k)) if listed is None else listed[k : k + size]
            for k in firsts
        )
        for first, rows in zip(
            firsts, ordered_map(job.rows, chunks, workers, scheduler), strict=True
        ):
            yield rows
            progress(first + rows.height, total)

    if out is None:
        return pl.concat(simulated(range(0, total, size), choose_seed(seed))).lazy()
    with resumable(out, settings, seed) as (folder, seed):
        parts = {first: folder / f"{first}.arrow" for first in range(0, total, size)}
        missing = [first for first, part in parts.items() if not part.exists()]
        for rows, first in zip(simulated(missing, seed), missing, strict=True):
            with atomic(parts[first]) as scratch:
                rows.write_ipc(scratch)
        card = {"format": FORMAT, "version": VERSION, "made_by": settings | {"seed": seed}}
        with atomic(out) as scratch:
            pl.scan_ipc(list(parts.values()), glob=False).sink_parquet(
                scratch,
                compression="lz4",
                statistics=False,
                row_group_size=16 * size,
                metadata={"phasorguard": json.dumps(card)},
            )
    return pl.scan_parquet(Path(out), glob=False)
