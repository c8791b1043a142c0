"""A table from a file, as header rows and columns."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.io.series import Channel

BLANKS = ("", "nan", "na", "n/a", "#n/a", "#nv", "null", "none", "-", "--", "-nan", "#num!")
PMU_COLUMN = re.compile(
    r"(pmu|term(inal)?|station|device|sensor|site|location|bus)[\s_-]*(id|name|code|number)?"
    r"|id[\s_]*code",
    re.IGNORECASE,
)
IDENTIFIER = re.compile(rf"case|{PMU_COLUMN.pattern}", re.IGNORECASE)
"""The names of columns whose cells are kept as written, even if they look like numbers."""


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    header: list[list[str]]
    """The rows above the data, without titles. The first holds the names."""
    data: pl.DataFrame
    lines: np.ndarray
    """Each row's line in the file."""
    decimal_comma: bool = False
    titles: str = ""
    """The lines above the data that are not part of the header."""
    channels: dict[int, Channel] | None = None
    """What the columns measure, where the format says so."""
    nominal_hz: float | None = None

    @property
    def names(self) -> list[str]:
        return self.header[0]

    def place(self, column: int, row: int | None = None) -> str:
        line = "" if row is None else f", line {self.lines[row]}"
        return f"{self.source}{line}, column {column + 1} ({self.names[column][:60] or 'unnamed'})"

    def text(self, column: int) -> pl.Series:
        """The cells as text, null where blank."""
        cells = self.data.to_series(column).cast(pl.String).str.strip_chars()
        return cells.set(cells.str.to_lowercase().is_in(BLANKS).fill_null(False), None)

    def identifiers(self, column: int) -> pl.Series:
        """The cells as written: whole numbers if that changes none of them, and otherwise text."""
        cells = self.data.to_series(column)
        if cells.dtype.is_float() and (cells % 1 == 0).all():
            return cells.cast(pl.Int64, strict=False)
        if cells.dtype != pl.String:
            return cells
        cells = cells.str.strip_chars()
        whole = cells.cast(pl.Int64, strict=False)
        return whole if whole.cast(pl.String).eq_missing(cells).all() else cells

    def numbers(self, column: int) -> np.ndarray:
        """NaN where blank."""
        series = self.data.to_series(column)
        if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
            return series.cast(pl.Float64).to_numpy()
        if series.dtype.is_nested() or series.dtype == pl.Binary:
            raise InputError(f"{self.place(column)} holds {series.dtype}: it must hold numbers")
        cells = self.text(column)
        plain = cells.str.replace("\u2212", "-")
        grouping = r"[.' \u00a0\u202f]" if self.decimal_comma else r"[,' \u00a0\u202f]"
        grouped = plain.str.contains(rf"^[-+]?\d{{1,3}}({grouping}\d{{3}})+([.,]\d*)?$")
        plain = plain.str.replace_all(grouping, "").zip_with(grouped.fill_null(False), plain)
        values = (plain.str.replace(",", ".") if self.decimal_comma else plain).cast(
            pl.Float64, strict=False
        )
        if (bad := (values.is_null() & cells.is_not_null()).arg_true()).len():
            raise InputError(
                f"{self.place(column, bad[0])}: {cells[bad[0]][:40]!r} is not a number; "
                "correct it or leave the cell empty"
            )
        return values.to_numpy()
