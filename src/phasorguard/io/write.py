"""Writes tables and recordings."""

from pathlib import Path

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, atomic
from phasorguard.core.recording import QUANTITIES, Recording
from phasorguard.io.assemble import STATUS_ERROR_BITS

_FIXED_UNITS = {"va": "deg", "ia": "deg", "f": "Hz"}
_FORMULA = r"^([=+\-@\t\r])"


def check_table_name(
    path: PathLike | None, endings: tuple[str, ...] = (".parquet", ".csv")
) -> None:
    if path and Path(path).suffix.lower() not in endings:
        raise InputError(f"{path}: the output's name must end in {' or '.join(endings)}")


def write_table(table: pl.DataFrame, path: PathLike) -> None:
    """Parquet or CSV, by the ending. In CSV, text that a spreadsheet would run gets an
    apostrophe."""
    check_table_name(path)
    with atomic(path) as scratch:
        if scratch.suffix.lower() == ".parquet":
            table.write_parquet(scratch)
        else:
            safe = table.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
            safe.columns = pl.Series(safe.columns).str.replace(_FORMULA, "'$1").to_list()
            safe.write_csv(scratch)


def write_recording(recording: Recording, path: PathLike) -> None:
    """One header row, in which each name gives the PMU, the quantity and the unit."""
    seconds = recording.origin_s + recording.time_s
    microseconds = pl.Series(np.rint(seconds * 1e6).astype(np.int64))
    columns = {
        "time": microseconds.cast(pl.Datetime("us", "UTC"))
        if recording.dated
        else pl.Series(seconds)
    }
    for k, pmu in enumerate(recording.pmus):
        for quantity in recording.quantities:
            unit = _FIXED_UNITS.get(quantity) or recording.units.get((pmu, quantity), "-")
            if np.isfinite(values := recording[quantity][:, k]).any():
                columns[f"{pmu}: {QUANTITIES[quantity]} [{unit}]"] = pl.Series(
                    values, nan_to_null=True
                )
        if recording.flagged is not None:
            columns[f"{pmu}: status [-]"] = pl.Series(recording.flagged[:, k] * STATUS_ERROR_BITS)
    write_table(pl.DataFrame(columns), path)
