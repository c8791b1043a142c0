"""Writes recordings."""

from itertools import chain
from pathlib import Path

from phasorguard.core.files import PathLike, atomic, claimed
from phasorguard.core.recording import Recording
from phasorguard.core.workers import Progress, no_progress
from phasorguard.io.archive import Archive, Source
from phasorguard.io.comtrade_files import data_file, write_comtrade
from phasorguard.io.outputs import Contents, check_outputs, note_export
from phasorguard.io.write_table import as_text, check_table_name

RECORDING_ENDINGS = (".parquet", ".csv", ".cfg")


def write_recording(
    source: Source,
    path: PathLike,
    progress: Progress = no_progress,
) -> None:
    """Parquet, CSV or COMTRADE (.cfg), by the ending. Each name gives PMU, quantity and unit.

    The first two are written a piece at a time.
    """
    archive, ending = Archive.of(source), Path(path).suffix.lower()
    check_table_name(path, RECORDING_ENDINGS)
    files = [path, data_file(path)] if ending == ".cfg" else [path]
    check_outputs(*files, inputs=archive.files, contents=Contents.EXPORT)
    with claimed(path):
        _write(archive, path, ending, progress)
        note_export(path, archive.paths)


def _write(archive: Archive, path: PathLike, ending: str, progress: Progress) -> None:
    pieces = archive.pieces(progress)
    if ending == ".cfg":
        whole = Recording.joined(list(pieces))
        columns = whole.named_columns()
        write_comtrade(
            columns, whole.origin_s + whole.time_s, whole.rate_hz, whole.nominal_hz, path
        )
        return
    tables = (piece.to_frame(every=archive.streamed) for piece in pieces)
    first = next(tables)
    with atomic(path) as scratch, scratch.open("wb") as file:
        if ending == ".csv":
            for table in chain([first], tables):
                as_text(table).write_csv(file, include_header=table is first)
            return
        from pyarrow.parquet import ParquetWriter

        with ParquetWriter(file, first.to_arrow().schema, use_dictionary=False) as writer:
            for table in chain([first], tables):
                writer.write_table(table.to_arrow())
