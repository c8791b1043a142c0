"""How a text file was saved: its separator, decimal mark, titles and header."""

import csv
import re
from codecs import getincrementaldecoder
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.io.table import BLANKS, IDENTIFIER, Table

MOST_COLUMNS = 50_000
SAMPLE_LINES, SAMPLE_BYTES = 100, 4 << 20
_SAMPLE_CELLS = 64
_SEPARATORS = (",", ";", "\t", "|", " ")
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,' \u00a0\u202f]*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_PLAIN_NUMBERS = re.compile(r"(?:-?[0-9][0-9.]*+(?:\n|\Z))++")
_STAMP = re.compile(r"\d:\d\d")
_TIME_OF_DAY = re.compile(r"^[^:]*\d:\d\d:\d\d")
_SPACED_CELL = re.compile(r"""'([^']*)'|"([^"]*)"|(\S+)""")
_OPEN_CELL = re.compile(rb'(?:^|[,;\t|]|\xef\xbb\xbf)"(?:[^"]|"")*+\Z')
_CLOSING = re.compile(rb'(?:[^"]|"")*+"(?:[,;\t|\r]|\Z)')
_MOST_LINES_IN_CELL = 20


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal_comma: bool
    numeric: list[bool]
    header: list[list[str]]
    skipped_lines: int
    titles: str

    def parse(self, text: bytes | str, skip: int = 0, numbers: bool = True) -> pl.DataFrame:
        types = (pl.Float64 if numbers and number else pl.String for number in self.numeric)
        return pl.read_csv(
            text,
            has_header=False,
            skip_lines=skip,
            glob=False,
            separator=self.separator,
            decimal_comma=self.decimal_comma and self.separator != ",",
            schema={f"column_{k + 1}": kind for k, kind in enumerate(types)},
        )

    def tidy(self, text: bytes | str, skip: int = 0) -> pl.DataFrame | None:
        """The rows of text, or of the file so named, in one pass if nothing is amiss."""
        try:
            data = self.parse(text, skip)
        except pl.exceptions.PolarsError:
            return None
        # A short row, an empty one and a note all end in a null, but so does a dropout.
        starts = data.to_series(0).filter(data.to_series(-1).is_null())
        if starts.is_empty():
            return data
        timed = starts.cast(pl.String).str.contains(r"^-?\d").fill_null(False).all()
        return data if timed and self._no_row_is_short(text, skip, data) else None

    def _no_row_is_short(self, text: bytes | str, skip: int, data: pl.DataFrame) -> bool:
        """Polars refuses a row with too many cells, so the separators' total shows it."""
        cells = (column for column in data if column.dtype == pl.String)
        quoted = sum(one.str.count_matches(self.separator, literal=True).sum() for one in cells)
        total, mark, last = 0, ord(self.separator), None
        with BytesIO(text) if isinstance(text, bytes) else Path(text).open("rb") as stream:
            for _ in range(skip):
                stream.readline()
            while block := stream.read(1 << 18):
                total += int(np.count_nonzero(np.frombuffer(block, np.uint8) == mark))
                last = block[-1]
        # It does overlook one more as the very last character.
        return total - quoted == data.height * (data.width - 1) and last != mark

    def table(self, source: str, data: pl.DataFrame, lines: np.ndarray) -> Table:
        return Table(source, self.header, data, lines, self.decimal_comma, self.titles)


def rows_of(lines: list[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each row, with the number of lines above it. A quoted cell may span lines."""
    first = 0
    while first < len(lines):
        last, rest = first, lines[first]
        while rest.count(b'"') % 2 and _OPEN_CELL.search(rest):
            following = range(last + 1, min(last + _MOST_LINES_IN_CELL, len(lines)))
            end = next((k for k in following if b'"' in lines[k].replace(b'""', b"")), None)
            if end is None or not (closing := _CLOSING.match(lines[end])):
                break
            last, rest = end, lines[end][closing.end() :]
        yield first, b"\n".join(lines[first : last + 1])
        first = last + 1


def cells_of(line: str, separator: str) -> list[str]:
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
    named_time = cells and re.match(
        r"(time|t$|ts$|date|sec)\D*([-+][\d:]+\W*)?$", cells[0], re.IGNORECASE
    )
    timed = any(map(_TIME_OF_DAY.search, cells[:4])) or _NUMBER.fullmatch(cells[0] if cells else "")
    numeric = 2 * sum(values) >= len(values) > 0 or (bool(timed) and len(values) > 2)
    return numeric and len(cells) > 1 and not named_time


def _separator(lines: list[str]) -> str:
    """The one that splits the most lines alike into numbers."""

    def fit(separator: str) -> tuple[int, bool]:
        rows = [cells for cells in (cells_of(line, separator) for line in lines) if _is_data(cells)]
        alike = max(Counter(map(len, rows)).values(), default=0)
        # Semicolons between decimal commas also split evenly at the commas.
        return alike > len(lines) // 3, bool(alike) and separator not in ", "

    return max(_SEPARATORS, key=fit)


def dialect_of(source: str, raw: bytes) -> Dialect:
    """`raw` is in UTF-8."""
    sample = raw[:SAMPLE_BYTES]
    head = (sample if b"\n" in sample else sample.replace(b"\r", b"\n")).split(b"\n", MOST_COLUMNS)
    if len(raw) > len(sample) and head[1:]:
        head.pop()
    above, found = zip(*islice(rows_of(head), SAMPLE_LINES), strict=True)
    # The sample may end inside a character, which an incremental decoder holds back.
    lines = [getincrementaldecoder("utf-8-sig")().decode(line).strip("\r") for line in found]
    if not any(line.strip() for line in lines):
        raise InputError(f"{source} is empty: export it again")
    separator = _separator([line for line in lines if line.strip()][-12:])
    rows = [
        []
        if line.startswith("#") and not cells_of(line, separator)[1:]
        else cells_of(line, separator)
        for line in lines
    ]
    widths = Counter(len(cells) for cells in rows if _is_data(cells))
    if not widths:
        raise InputError(
            f"{source} has no rows of numbers in its first {SAMPLE_LINES} lines: "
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
            f"{source}: no header with {width} names is above line {above[first] + 1}; add a "
            "row that names each column"
        )
    titles = "\n".join(lines[k] for k in range(first) if _is_title(rows[k], width))
    seen = [cells for cells in rows[first:] if len(cells) == width and any(cells)]
    filled = "\n".join(map("\n".join, seen))
    decimal_comma = "," in filled and _has_decimal_commas(filled.split("\n"))
    numeric = [
        _is_numeric(column) and not IDENTIFIER.fullmatch(name)
        for name, column in zip(header[0], zip(*seen, strict=True), strict=True)
    ]
    return Dialect(separator, decimal_comma, numeric, header, above[first], titles)


def _has_decimal_commas(cells: list[str]) -> bool:
    commas = (
        re.fullmatch(r"[^,]*\d,\d+([eE].*)?", one) and _NUMBER.fullmatch(one) for one in cells
    )
    points = (re.fullmatch(r"[-+]?(0\.\d+|\d+\.(\d\d?|\d{4,})|\d+,\d+\.\d+)", one) for one in cells)
    return any(commas) and not any(points)


def _is_numeric(cells: tuple[str, ...]) -> bool:
    """Leading zeros mark a code, or a status word in hexadecimal."""
    if cells[0].isdigit() and cells[0] != "0" and cells[0][0] == "0":
        return False
    plain = _PLAIN_NUMBERS.fullmatch("\n".join(cells))
    return bool(plain) or all(_NUMBER.fullmatch(one) or one.lower() in BLANKS for one in cells)


def _is_title(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    return (
        len(cells) < width - 1
        or filled == 0
        or (filled == 1 and bool(cells[0]))
        or filled < width // 4
    )
