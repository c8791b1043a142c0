"""Delimited text as people save it, gzip too."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.io.table import BLANKS, Table

LARGEST_BYTES = 4 << 30
MOST_COLUMNS = 50_000
_SAMPLE_LINES, _SAMPLE_BYTES = 100, 4 << 20
_SAMPLE_CELLS = 64
_SEPARATORS = (",", ";", "\t", "|", " ")
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,' \u00a0\u202f]*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_STAMP = re.compile(r"\d:\d\d")
_TIME_OF_DAY = re.compile(r"^[^:]*\d:\d\d:\d\d")
_SPACED_CELL = re.compile(r"""'([^']*)'|"([^"]*)"|(\S+)""")


def text_parts(source: str, part_bytes: int | None) -> Iterator[Table]:
    large = _SAMPLE_BYTES < Path(source).stat().st_size <= LARGEST_BYTES
    if large and not part_bytes and not source.lower().endswith(".gz"):
        # Polars maps a tidy file into memory itself, which spares two copies of it.
        dialect = _dialect(source, next(_blocks(source, _SAMPLE_BYTES // 4)))
        plain = dialect.separator != " " and not dialect.decimal_comma
        data = dialect.tidy(source, dialect.skipped_lines) if plain else None
        if data is not None and data.height:
            yield dialect.table(source, data, dialect.skipped_lines + 1 + np.arange(data.height))
            return
    yield from parse_text(source, _blocks(source, part_bytes))


@dataclass(frozen=True)
class _Dialect:
    separator: str
    decimal_comma: bool
    numeric: list[bool]
    header: list[list[str]]
    skipped_lines: int

    def parse(self, text: bytes | str, skip: int = 0, numbers: bool = True) -> pl.DataFrame:
        types = (pl.Float64 if numbers and number else pl.String for number in self.numeric)
        return pl.read_csv(
            text,
            has_header=False,
            skip_lines=skip,
            glob=False,
            separator=self.separator,
            decimal_comma=self.decimal_comma and self.separator != ",",
            encoding="utf8-lossy",
            schema={f"column_{k + 1}": kind for k, kind in enumerate(types)},
        )

    def tidy(self, text: bytes | str, skip: int = 0) -> pl.DataFrame | None:
        """The rows in one pass, if nothing is amiss. A short or empty row ends in a null."""
        with suppress(pl.exceptions.PolarsError):
            data = self.parse(text, skip)
            return None if data.to_series(-1).has_nulls() else data
        return None

    def table(self, source: str, data: pl.DataFrame, lines: np.ndarray) -> Table:
        return Table(source, self.header, data, lines, self.decimal_comma)


def parse_text(source: str, blocks: Iterator[bytes]) -> Iterator[Table]:
    """A table for each block. The first settles the separator, the header and the columns'
    types."""
    block = next(blocks)
    if b"\n" not in block[:_SAMPLE_BYTES]:
        block = block.replace(b"\r", b"\n")
    dialect = _dialect(source, block)
    first_line, block = dialect.skipped_lines + 1, block.split(b"\n", dialect.skipped_lines)[-1]
    while True:
        if dialect.separator == " ":
            block = re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t\r]+", b" ", block))
        yield _table(source, block, first_line, dialect)
        if not (following := next(blocks, b"")):
            return
        first_line, block = first_line + block.count(b"\n"), following


def _blocks(source: str, size: int | None) -> Iterator[bytes]:
    """Whole lines. A short last block joins the one before it."""
    too_large = InputError(f"{source} is over {LARGEST_BYTES >> 30} GiB of text: split it by time")
    packed = source.lower().endswith(".gz")
    try:
        with (gzip.open if packed else open)(source, "rb") as stream:
            if size is None:
                if Path(source).stat().st_size > LARGEST_BYTES:
                    raise too_large
                parts = (
                    list(islice(iter(partial(stream.read, LARGEST_BYTES >> 6), b""), 65))
                    if packed
                    else [stream.read()]
                )
                if len(parts) > 64:
                    raise too_large
                yield b"".join(parts)
                return
            blocks = iter(lambda: stream.read(size) + stream.readline(_SAMPLE_BYTES), b"")
            block = next(blocks, b"")
            for following in blocks:
                if len(following) < size // 2 or (
                    len(block) < _SAMPLE_BYTES and block.count(b"\n") < _SAMPLE_LINES
                ):
                    block += following
                else:
                    yield block
                    block = following
            yield block
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{source} is truncated or is not gzip: copy it again") from error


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
    """Mostly numbers or with a time of day, and not led by a name as a header of bus numbers is."""
    values = [
        bool(_NUMBER.fullmatch(cell) or _STAMP.search(cell))
        for cell in cells[:_SAMPLE_CELLS]
        if cell.lower() not in BLANKS
    ]
    named_time = cells and re.match(r"(time|t$|ts$|date|sec)\D*$", cells[0], re.IGNORECASE)
    timed = any(map(_TIME_OF_DAY.search, cells[:4])) or _NUMBER.fullmatch(cells[0] if cells else "")
    numeric = 2 * sum(values) >= len(values) > 0 or (bool(timed) and len(values) > 2)
    return numeric and len(cells) > 1 and not named_time


def _separator(lines: list[str]) -> str:
    """The one that splits the most lines alike into numbers."""

    def fit(separator: str) -> tuple[int, bool]:
        rows = [cells for cells in (_cells(line, separator) for line in lines) if _is_data(cells)]
        alike = max(Counter(map(len, rows)).values(), default=0)
        # Semicolons between decimal commas also split evenly at the commas.
        return alike > len(lines) // 3, bool(alike) and separator not in ", "

    return max(_SEPARATORS, key=fit)


def _dialect(source: str, raw: bytes) -> _Dialect:
    sample = raw[:_SAMPLE_BYTES]
    if b"\0" in sample:
        raise InputError(f"{source} is not UTF-8 text: export it as CSV UTF-8 or as Parquet")
    head = (sample if b"\n" in sample else sample.replace(b"\r", b"\n")).split(
        b"\n", _SAMPLE_LINES
    )[:_SAMPLE_LINES]
    lines = [line.decode("utf-8-sig", "replace").strip("\r") for line in head]
    if not any(line.strip() for line in lines):
        raise InputError(f"{source} is empty: export it again")
    separator = _separator([line for line in lines if line.strip()][-12:])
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
        all(_NUMBER.fullmatch(cell) or cell.lower() in BLANKS for cell in column)
        for column in zip(*seen, strict=True)
    ]
    return _Dialect(separator, decimal_comma, numeric, header, first)


def _is_title(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    return (
        len(cells) < width - 1
        or filled == 0
        or (filled == 1 and bool(cells[0]))
        or filled < width // 4
    )


def _table(source: str, body: bytes, first_line: int, dialect: _Dialect) -> Table:
    grouped = dialect.decimal_comma and b"." in body[-1000:] and all(dialect.numeric)
    if not grouped and (data := dialect.tidy(body)) is not None:
        return dialect.table(source, data, first_line + np.arange(data.height))
    kept, lines = _whole_rows(source, body, first_line, dialect.separator, dialect.header)
    for numbers in (True, False):
        with suppress(pl.exceptions.PolarsError):
            return dialect.table(source, dialect.parse(kept, numbers=numbers), lines)
    raise InputError(f"{source} has a quotation mark that is not closed: remove it")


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
