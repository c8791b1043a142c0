"""Writes tables and recordings."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, atomic, check_output
from phasorguard.core.recording import QUANTITIES, Recording
from phasorguard.core.workers import Progress, no_progress
from phasorguard.io.archive import Archive
from phasorguard.io.assemble import STATUS_ERROR_BITS
from phasorguard.io.comtrade_files import data_file, write_comtrade
from phasorguard.io.series import FIXED_UNITS

RECORDING_ENDINGS = (".parquet", ".csv", ".cfg")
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
            _as_text(table).write_csv(scratch)


def _as_text(table: pl.DataFrame) -> pl.DataFrame:
    safe = table.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
    safe.columns = pl.Series(safe.columns).str.replace(_FORMULA, "'$1").to_list()
    return safe


def write_recording(
    source: Recording | Archive | PathLike | Sequence[PathLike],
    path: PathLike,
    progress: Progress = no_progress,
) -> None:
    """Parquet, CSV or COMTRADE (.cfg), by the ending. Each name gives PMU, quantity and unit.

    The first two are written a piece at a time.
    """
    archive, ending = Archive.of(source), Path(path).suffix.lower()
    check_table_name(path, RECORDING_ENDINGS)
    check_output(path, *archive.files)
    pieces = archive.pieces(progress)
    if ending == ".cfg":
        check_output(data_file(path), *archive.files)
        whole = Recording.joined(list(pieces))
        columns = _columns(whole, every=False)
        write_comtrade(
            columns, whole.origin_s + whole.time_s, whole.rate_hz, whole.nominal_hz, path
        )
        return
    tables = (_table(piece, archive.streamed) for piece in pieces)
    first = next(tables)
    with atomic(path) as scratch, scratch.open("wb") as file:
        if ending == ".csv":
            for table in chain([first], tables):
                _as_text(table).write_csv(file, include_header=table is first)
            return
        from pyarrow.parquet import ParquetWriter

        with ParquetWriter(file, first.to_arrow().schema, use_dictionary=False) as writer:
            for table in chain([first], tables):
                writer.write_table(table.to_arrow())


def _table(recording: Recording, every: bool) -> pl.DataFrame:
    seconds = recording.origin_s + recording.time_s
    microseconds = pl.Series(np.rint(seconds * 1e6).astype(np.int64))
    time = microseconds.cast(pl.Datetime("us", "UTC")) if recording.dated else seconds
    return pl.DataFrame({"time": time} | _columns(recording, every), nan_to_null=True)


def _columns(recording: Recording, every: bool) -> dict[str, np.ndarray]:
    """With `every`, empty channels too, as a later piece may fill them."""
    columns, flagged = {}, recording.flagged
    if every and flagged is None:
        flagged = np.zeros(recording.values.shape[:2], bool)
    for k, pmu in enumerate(recording.pmus):
        for quantity in recording.quantities:
            unit = FIXED_UNITS.get(quantity) or recording.units.get((pmu, quantity), "-")
            if every or np.isfinite(recording[quantity][:, k]).any():
                columns[f"{pmu}: {QUANTITIES[quantity]} [{unit}]"] = recording[quantity][:, k]
        if flagged is not None:
            columns[f"{pmu}: status [-]"] = flagged[:, k] * STATUS_ERROR_BITS
    return columns
