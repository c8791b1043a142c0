"""Writes a table as Parquet or CSV."""

from pathlib import Path

import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, atomic
from phasorguard.io.outputs import check_replacement, table_contents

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
    check_replacement(path, table_contents(table.columns))
    with atomic(path) as scratch:
        if scratch.suffix.lower() == ".parquet":
            table.write_parquet(scratch)
        else:
            as_text(table).write_csv(scratch)


def as_text(table: pl.DataFrame) -> pl.DataFrame:
    safe = table.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
    safe.columns = pl.Series(safe.columns).str.replace(_FORMULA, "'$1").to_list()
    return safe
