"""Opens a table in any format, whole or a part at a time."""

import gzip
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.io.table import Table
from phasorguard.io.text import check_encoding, is_packed, parse_text, text_parts


class _ArrowFrame(Protocol):
    def __arrow_c_stream__(self) -> object: ...


_GZIP_SAMPLE_BYTES = 1 << 20
_PARQUET_BYTES, _PARQUET_EXPANSION = 512 << 20, 100
"""A Parquet file that is read whole may unpack to this many bytes, or this many times its size."""
FRAME_DUMP = ".c37118"
TableLike = PathLike | Table | pl.LazyFrame | _ArrowFrame
"""A file, or a data frame of Polars, pandas or PyArrow."""


def _parquet_parts(source: str, part_bytes: int | None, _: str) -> Iterator[Table]:
    first = 1
    try:
        for data in (
            _parquet_batches(source, part_bytes) if part_bytes else [_whole_parquet(source)]
        ):
            if data.height:
                yield Table(source, [data.columns], data, first + np.arange(data.height))
            first += data.height
    except InputError:
        raise
    except (pl.exceptions.PolarsError, OSError, ValueError) as error:
        raise InputError(
            f"{source} is not a whole Parquet file: copy or export it again"
        ) from error
    if first == 1:
        raise InputError(f"{source} has no rows: export it again")


def _whole_parquet(source: str) -> pl.DataFrame:
    table = pl.scan_parquet(source, glob=False)
    most_bytes = max(_PARQUET_BYTES, _PARQUET_EXPANSION * Path(source).stat().st_size)
    most_rows = most_bytes // (8 * len(table.collect_schema()) or 1)
    data = table.head(most_rows + 1).collect()
    if data.height > most_rows:
        raise InputError(
            f"{source} unpacks to over {most_bytes >> 20:,} MiB, too much to read at once: split "
            "it, or use 'analyze', 'info' or 'convert', which read it in parts"
        )
    return data


def _parquet_batches(source: str, part_bytes: int) -> Iterator[pl.DataFrame]:
    """PyArrow reads within a row group, which other tools make gigabytes long."""
    from pyarrow.parquet import ParquetFile

    with ParquetFile(source, buffer_size=1 << 16, pre_buffer=False) as file:
        rows, wanted = (
            file.metadata.num_rows,
            max(part_bytes // (8 * file.metadata.num_columns), 200),
        )
        # Even parts, so that the last is never too short to show the frame rate.
        size = -(-rows // max(rows // wanted, 1)) or 1
        while 0 < rows % size < size // 2:
            size += 1
        for batch in file.iter_batches(size, use_threads=False):
            yield pl.DataFrame(batch)


def _workbook(source: str, *_: object) -> Iterator[Table]:
    from phasorguard.io.xlsx import sheet_as_text

    yield from parse_text(source, iter([sheet_as_text(source)]))


def _comtrade(source: str, _: int | None, encoding: str) -> Iterator[Table]:
    from phasorguard.io.comtrade_files import read_comtrade

    yield read_comtrade(source, encoding)


Reader = Callable[[str, int | None, str], Iterator[Table]]
READERS: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".gz"), text_parts),
    **dict.fromkeys((".parquet", ".pq"), _parquet_parts),
    **dict.fromkeys((".cfg", ".cff"), _comtrade),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), _workbook),
}


def table_parts(
    path: PathLike, part_bytes: int | None = None, encoding: str = ""
) -> Iterator[Table]:
    """Parts of about that size where the format allows. An unknown ending is read as text."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file; check the path")
    check_encoding(encoding)
    return READERS.get(Path(path).suffix.lower(), text_parts)(str(path), part_bytes, encoding)


def unpacked_bytes(file: Path) -> int:
    """About the size of a file's contents."""
    size = file.stat().st_size if file.is_file() else 0
    with suppress(OSError, EOFError, zlib.error, pl.exceptions.PolarsError):
        if is_packed(file):
            # The size at a gzip file's end is only its last member's, so its start counts too.
            with file.open("rb") as packed, gzip.open(packed) as stream:
                by_start = size * len(stream.read(_GZIP_SAMPLE_BYTES)) // max(packed.tell(), 1)
                packed.seek(-4, os.SEEK_END)
                return max(by_start, int.from_bytes(packed.read(), "little"))
        if READERS.get(file.suffix.lower()) is _parquet_parts:
            table = pl.scan_parquet(file, glob=False, use_statistics=False)
            return 8 * len(table.collect_schema()) * table.select(pl.len()).collect().item()
    return size


def read_table(source: TableLike, encoding: str = "") -> Table:
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        return next(table_parts(source, None, encoding))
    if not (isinstance(source, pl.LazyFrame) or hasattr(source, "__arrow_c_stream__")):
        raise InputError(f"this is a {type(source).__name__}: give a file's path or a data frame")
    frame: Any = source
    # pandas often keeps the time, or the case's number, in its index.
    if hasattr(frame, "reset_index"):
        frame = frame.reset_index(drop=not frame.index.name and frame.index.dtype.kind in "iu")
        frame = pl.from_pandas(frame.rename(columns=str))
    data = frame.collect() if isinstance(frame, pl.LazyFrame) else pl.DataFrame(frame)
    if data.is_empty():
        raise InputError("the data frame is empty: give one with rows")
    return Table("the data frame", [data.columns], data, np.arange(data.height) + 1)
