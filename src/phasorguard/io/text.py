"""Delimited text as people save it, gzip too."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.io.table import BLANKS, Table

LARGEST_BYTES = 4 << 30
MOST_COLUMNS = 50_000
_SAMPLE_LINES, _SAMPLE_BYTES = 100, 4 << 20
_SEPARATORS = (",", ";", "\t", "|", " ")
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,' \u00a0\u202f]*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_STAMP = re.compile(r"\d:\d\d")
_TIME_OF_DAY = re.compile(r"^[^:]*\d:\d\d:\d\d")
_SPACED_CELL = re.compile(r"""'([^']*)'|"([^"]*)"|(\S+)""")


def text_parts(source: str, part_bytes: int | None) -> Iterator[Table]:
    return parse_text(source, _blocks(source, part_bytes))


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
        for cell in cells
        if cell.lower() not in BLANKS
    ]
    named_time = cells and re.match(r"(time|t$|ts$|date|sec)\D*$", cells[0], re.IGNORECASE)
    timed = any(map(_TIME_OF_DAY.search, cells[:4])) or _NUMBER.fullmatch(cells[0] if cells else "")
    numeric = 2 * sum(values) >= len(values) > 0 or (bool(timed) and len(values) > 2)
    return numeric and len(cells) > 1 and not named_time


def _separator(lines: list[str]) -> str:
    """The one that splits the most lines alike into numbers."""

    def fit(separator: str) -> tuple[int, bool]:
        rows = [cells for line in lines if _is_data(cells := _cells(line, separator))]
        alike = max(Counter(map(len, rows)).values(), default=0)
        # Semicolons between decimal commas also split evenly at the commas.
        return alike > len(lines) // 3, bool(alike) and separator not in ", "

    return max(_SEPARATORS, key=fit)


def parse_text(source: str, blocks: Iterator[bytes]) -> Iterator[Table]:
    """A table for each block. The first settles the separator, the header and the columns'
    types."""
    raw = next(blocks)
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
    del raw, head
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
    first_line = first + 1
    for block in chain([body], blocks):
        if separator == " ":
            block = re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t\r]+", b" ", block))
        data, numbers = _parse(source, block, first_line, separator, decimal_comma, numeric, header)
        yield Table(source, header, data, numbers, decimal_comma)
        first_line += block.count(b"\n")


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
