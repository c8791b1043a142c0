"""Delimited text as people save it, gzip too."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import TextIOWrapper
from pathlib import Path

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.io.binary_files import check_not_binary
from phasorguard.io.dialect import (
    SAMPLE_BYTES,
    SAMPLE_LINES,
    Dialect,
    cells_of,
    dialect_of,
    rows_of,
)
from phasorguard.io.table import Table

LARGEST_BYTES = 4 << 30
PACKED_BYTES, MOST_EXPANSION = 128 << 20, 20
"""A gzip file that is read whole may unpack to this many bytes, or to this many times its size."""


class EncodingError(InputError):
    """Text that is not in the encoding that it was read as."""


def check_encoding(encoding: str) -> None:
    try:
        " ".encode(encoding or "utf-8")
    except (LookupError, ValueError) as error:
        raise InputError(f"{encoding!r} is not an encoding: give one like cp1252") from error


@contextmanager
def decoding(source: PathLike, encoding: str) -> Iterator[None]:
    """Explain a failure to decode in the block."""
    try:
        yield
    except UnicodeError as error:
        raise EncodingError(
            f"{source} is not {encoding or 'UTF-8'} text: save it as UTF-8, or name its encoding "
            "with --encoding, such as cp1252 or utf-16"
        ) from error


def text_parts(source: str, part_bytes: int | None, encoding: str = "") -> Iterator[Table]:
    large = SAMPLE_BYTES < Path(source).stat().st_size <= LARGEST_BYTES
    if large and not (part_bytes or encoding or is_packed(source)):
        # Polars maps a tidy file into memory itself, which spares two copies of it.
        dialect = dialect_of(source, next(_blocks(source, SAMPLE_BYTES // 4, encoding)))
        plain = dialect.separator != " " and not dialect.decimal_comma
        data = dialect.tidy(source, dialect.skipped_lines) if plain else None
        if data is not None and data.height:
            yield dialect.table(source, data, dialect.skipped_lines + 1 + np.arange(data.height))
            return
    yield from parse_text(source, _blocks(source, part_bytes, encoding))


def is_packed(source: PathLike) -> bool:
    return str(source).lower().endswith(".gz")


def parse_text(source: str, blocks: Iterator[bytes]) -> Iterator[Table]:
    """A table for each block. The first settles the separator, the header and the columns'
    types."""
    block = next(blocks)
    if b"\n" not in block[:SAMPLE_BYTES]:
        block = block.replace(b"\r", b"\n")
    dialect = dialect_of(source, block)
    first_line, block = dialect.skipped_lines + 1, block.split(b"\n", dialect.skipped_lines)[-1]
    while True:
        if dialect.separator == " ":
            block = re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t\r]+", b" ", block))
        yield _table(source, block, first_line, dialect)
        if not (following := next(blocks, b"")):
            return
        first_line, block = first_line + block.count(b"\n"), following


def _blocks(source: str, size: int | None, encoding: str) -> Iterator[bytes]:
    """Whole lines in UTF-8. A short last block joins the one before it."""
    try:
        with (gzip.open if is_packed(source) else open)(source, "rb") as stream:
            check_not_binary(source, stream.peek(512)[:512])
            text = TextIOWrapper(stream, encoding, newline="") if encoding else None

            def read(count: int) -> bytes:
                with decoding(source, encoding):
                    if text:
                        return (text.read(count) + text.readline(SAMPLE_BYTES)).encode()
                    block = stream.read(count) + stream.readline(SAMPLE_BYTES)
                    if not block.isascii():
                        block.decode()
                    if b"\0" in block[:SAMPLE_BYTES]:
                        raise UnicodeError
                    return block

            if size is None:
                yield _whole(source, read)
                return
            blocks = iter(partial(read, size), b"")
            block = next(blocks, b"")
            for following in blocks:
                if len(following) < size // 2 or (
                    len(block) < SAMPLE_BYTES and block.count(b"\n") < SAMPLE_LINES
                ):
                    block += following
                else:
                    yield block
                    block = following
            yield block
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{source} is truncated or is not gzip: copy it again") from error


def _whole(source: str, read: Callable[[int], bytes]) -> bytes:
    size, most = Path(source).stat().st_size, LARGEST_BYTES
    if is_packed(source):
        most = min(most, max(PACKED_BYTES, MOST_EXPANSION * size))
    blocks, total = [], 0
    while max(size, total) <= most and (block := read(max(size, SAMPLE_BYTES))):
        blocks.append(block)
        total += len(block)
    if max(size, total) > most:
        raise InputError(
            f"{source} holds over {most >> 20:,} MiB of text, too much to read at once: split it "
            "by time, or unpack it for 'analyze', 'info' or 'convert', which read it in parts"
        )
    return b"".join(blocks)


def _table(source: str, body: bytes, first_line: int, dialect: Dialect) -> Table:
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
    for above, line in rows_of(lines):
        number = first_line + above
        if not line.strip(mark + b' \t\r"\x1a'):
            continue
        if line.count(mark) != width - 1 or not line[:1].isdigit():
            cells = cells_of(line.decode("utf-8-sig").strip("\r"), separator)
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
