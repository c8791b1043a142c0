"""Tables as people save them: delimited text (gzip too) or Parquet, as header rows and columns."""

import csv
import gzip
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike

LARGEST_BYTES = 4 << 30
MOST_COLUMNS = 50_000
_SAMPLE_LINES, _SAMPLE_BYTES = 100, 4 << 20
_SEPARATORS = (",", ";", "\t", "|", " ")
_BLANKS = ("", "nan", "na", "n/a", "#n/a", "#nv", "null", "none", "-", "--", "-nan", "#num!")
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,' \u00a0\u202f]*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_STAMP = re.compile(r"\d:\d\d")
_SPACED_CELL = re.compile(r"""'([^']*)'|"([^"]*)"|(\S+)""")


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    header: list[list[str]]
    """The rows above the data, without titles. The first holds the names."""
    data: pl.DataFrame
    lines: np.ndarray
    """Each row's line in the file."""
    decimal_comma: bool = False

    @property
    def names(self) -> list[str]:
        return self.header[0]

    def place(self, column: int, row: int | None = None) -> str:
        line = "" if row is None else f", line {self.lines[row]}"
        return f"{self.source}{line}, column {column + 1} ({self.names[column][:60] or 'unnamed'})"

    def text(self, column: int) -> pl.Series:
        """The cells as text, null where blank."""
        cells = self.data.to_series(column).cast(pl.String).str.strip_chars()
        return cells.set(cells.str.to_lowercase().is_in(_BLANKS).fill_null(False), None)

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


def read_table(path: PathLike) -> Table:
    source = str(path)
    if not Path(path).is_file():
        raise InputError(f"{source}: no such file; check the path")
    if Path(path).suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(source)
    return _read_text(source, _contents(source))


def _read_parquet(source: str) -> Table:
    try:
        data = pl.read_parquet(source, glob=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(
            f"{source} is not a whole Parquet file: copy or export it again"
        ) from error
    if data.is_empty():
        raise InputError(f"{source} has no rows: export it again")
    return Table(source, [data.columns], data, np.arange(data.height) + 1)


def _contents(source: str) -> bytes:
    too_large = InputError(f"{source} is over {LARGEST_BYTES >> 30} GiB of text: split it by time")
    if Path(source).stat().st_size > LARGEST_BYTES:
        raise too_large
    if not source.lower().endswith(".gz"):
        return Path(source).read_bytes()
    parts: list[bytes] = []
    try:
        with gzip.open(source) as stream:
            while part := stream.read(LARGEST_BYTES >> 6):
                parts.append(part)
                if len(parts) > 1 << 6:
                    raise too_large
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{source} is truncated or is not gzip: copy it again") from error
    return b"".join(parts)


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return ["".join(parts) for parts in _SPACED_CELL.findall(line)]
    try:
        return [
            cell.strip()
            for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        ]
    except csv.Error:
        return [line]


def _is_data(cells: list[str]) -> bool:
    """Mostly numbers, and not led by a name as a header of bus numbers is."""
    values = [
        bool(_NUMBER.fullmatch(cell) or _STAMP.search(cell))
        for cell in cells
        if cell.lower() not in _BLANKS
    ]
    named_time = cells and re.match(r"(time|t$|ts$|date|sec)\D*$", cells[0], re.IGNORECASE)
    return 2 * sum(values) >= len(values) > 0 and len(cells) > 1 and not named_time


def _separator(lines: list[str]) -> str:
    """The one that splits the most lines alike into numbers."""

    def fit(separator: str) -> tuple[int, bool]:
        rows = [cells for line in lines if _is_data(cells := _cells(line, separator))]
        alike = max(Counter(map(len, rows)).values(), default=0)
        # Semicolons between decimal commas also split evenly at the commas.
        return alike > len(lines) // 3, bool(alike) and separator not in ", "

    return max(_SEPARATORS, key=fit)


def _read_text(source: str, raw: bytes) -> Table:
    sample = raw[:_SAMPLE_BYTES]
    if b"\0" in sample:
        raise InputError(f"{source} is not UTF-8 text: export it as CSV UTF-8 or as Parquet")
    if b"\n" not in sample:
        raw = raw.replace(b"\r", b"\n")
    head = raw[:_SAMPLE_BYTES].split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    lines = [line.decode("utf-8-sig", "replace").strip("\r") for line in head]
    if not any(line.strip() for line in lines):
        raise InputError(f"{source} is empty: export it again")
    separator = _separator([line[:2000] for line in lines if line.strip()][-12:])
    rows = [
        [] if line.startswith("#") and not _cells(line, separator)[1:] else _cells(line, separator)
        for line in lines
    ]
    widths = Counter(len(cells) for cells in rows if _is_data(cells))
    if not widths:
        raise InputError(
            f"{source} has no rows of numbers in its first {_SAMPLE_LINES} lines: "
            "give a table with a header, then a row for each time or case"
        )
    width = widths.most_common(1)[0][0]
    if width > MOST_COLUMNS:
        raise InputError(f"{source} has over {MOST_COLUMNS:,} columns: split it by PMU")
    # Above the header, a lone number is a title; below it, a row that is otherwise empty.
    named = next((k for k, cells in enumerate(rows) if not _is_title(cells, width)), 0)
    first = next((k for k, cells in enumerate(rows) if k >= named and _is_data(cells)), 0)
    header = [
        (cells + [""] * width)[:width] for cells in rows[:first] if not _is_title(cells, width)
    ]
    if not header:
        raise InputError(
            f"{source}: no header with {width} names is above line {first + 1}; add a row that "
            "names each column"
        )
    body = raw[sum(len(line) + 1 for line in head[:first]) :]
    if separator == " ":
        body, separator = re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t\r]+", b" ", body)), " "
    seen = [cells for cells in rows[first:] if len(cells) == width and any(cells)]
    commas = [
        cell
        for cells in seen
        for cell in cells
        if re.fullmatch(r"[^,]*\d,\d+([eE].*)?", cell) and _NUMBER.fullmatch(cell)
    ]
    points = any(
        re.fullmatch(r"[-+]?(0\.\d+|\d+\.(\d\d?|\d{4,})|\d+,\d+\.\d+)", cell)
        for cells in seen
        for cell in cells
    )
    decimal_comma = bool(commas) and not points
    numeric = [
        all(_NUMBER.fullmatch(cell) or cell.lower() in _BLANKS for cell in column)
        for column in zip(*seen, strict=True)
    ]
    data, numbers = _parse(source, body, first + 1, separator, decimal_comma, numeric, header)
    return Table(source, header, data, numbers, decimal_comma)


def _is_title(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    return (
        len(cells) < width - 1
        or filled == 0
        or (filled == 1 and bool(cells[0]))
        or filled < width // 4
    )


def _parse(
    source: str,
    body: bytes,
    first_line: int,
    separator: str,
    decimal_comma: bool,
    numeric: list[bool],
    header: list[list[str]],
) -> tuple[pl.DataFrame, np.ndarray]:
    """The rows, and their line numbers. A tidy file takes one pass."""

    def parse(text: bytes, as_numbers: list[bool]) -> pl.DataFrame:
        return pl.read_csv(
            text,
            has_header=False,
            separator=separator,
            decimal_comma=decimal_comma and separator != ",",
            encoding="utf8-lossy",
            schema={
                f"column_{k + 1}": pl.Float64 if number else pl.String
                for k, number in enumerate(as_numbers)
            },
        )

    try:
        data = parse(body, numeric)
        # A short row, or an empty one, leaves the last column null.
        if not data.to_series(-1).has_nulls() and not (
            decimal_comma and b"." in body[-1000:] and all(numeric)
        ):
            return data, first_line + np.arange(data.height)
    except pl.exceptions.PolarsError:
        pass
    kept, numbers = _whole_rows(source, body, first_line, separator, header)
    try:
        return parse(kept, numeric), numbers
    except pl.exceptions.PolarsError:
        pass
    try:
        return parse(kept, [False] * len(numeric)), numbers
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{source} has a quotation mark that is not closed: remove it") from error


def _whole_rows(
    source: str, body: bytes, first_line: int, separator: str, header: list[list[str]]
) -> tuple[bytes, np.ndarray]:
    """Drop empty rows, notes and repeated headers, and refuse rows of the wrong length."""
    width, mark = len(header[0]), separator.encode()
    kept, numbers = [], []
    lines = body.rstrip(b"\r\n").split(b"\n")
    for number, line in enumerate(lines, first_line):
        if not line.strip(mark + b' \t\r"\x1a'):
            continue
        if line.count(mark) != width - 1 or not line[:1].isdigit():
            cells = _cells(line.decode("utf-8-sig", "replace").strip("\r"), separator)
            is_note = not any(cells[1:]) and not cells[0][:1].isdigit()
            if is_note or line.startswith(b"#") or cells in header:
                continue
            if len(cells) != width:
                cut = number == first_line + len(lines) - 1 and len(cells) < width
                remedy = (
                    "the file is truncated: copy it again, or delete"
                    if cut
                    else "correct or delete"
                )
                raise InputError(
                    f"{source}, line {number} has {len(cells)} cells, not {width}; {remedy} that "
                    "line"
                )
        kept.append(line)
        numbers.append(number)
    return b"\n".join(kept), np.array(numbers)
