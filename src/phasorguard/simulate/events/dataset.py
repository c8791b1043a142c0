"""Writes a data set of event windows."""

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.resume import resumable
from phasorguard.core.workers import Progress, no_progress, ordered_map
from phasorguard.grid.case import Case
from phasorguard.io.dataset import BLOCK_WINDOWS, DatasetWriter, check_replaceable
from phasorguard.simulate.events.grids import Split
from phasorguard.simulate.events.windows import PMU_COUNTS, EventPlan

MOST_PMUS = 1000


def simulate_events(
    out: PathLike,
    windows: int,
    *,
    grids: Case | Split = "test",
    pmus: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> int:
    """Write labelled windows to a Zarr group, resuming a killed run; return the seed.

    `grids` is a case, or the pool that the shipped model was trained on or is tested on.
    Without `pmus`, their number varies from 1 to 64.
    """
    if windows < 1 or not (pmus is None or 1 <= pmus <= MOST_PMUS):
        raise InputError(f"ask for at least one window, and for 1 to {MOST_PMUS} PMUs")
    check_replaceable(out)
    described = f"{grids.name} {grids.fingerprint}" if isinstance(grids, Case) else grids
    settings = {"command": "simulate events", "windows": windows, "grids": described, "pmus": pmus}
    with resumable(out, settings, seed) as (folder, seed):
        made_by = settings | {"seed": seed}
        writer = DatasetWriter(folder / "windows.zarr", windows, pmus or max(PMU_COUNTS), made_by)
        remaining = range(-(-writer.written // BLOCK_WINDOWS), -(-windows // BLOCK_WINDOWS))
        for block in ordered_map(EventPlan(grids, pmus, seed).block, remaining, workers, scheduler):
            writer.append(block)
            progress(writer.written, windows)
        writer.move_to(out)
    return seed
