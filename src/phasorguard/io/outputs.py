"""Keeps outputs from replacing recordings, and from being read back as recordings."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, check_output
from phasorguard.io.comtrade_files import OWN_STATION, configuration_file
from phasorguard.io.formats import FRAME_DUMP, READERS, table_parts
from phasorguard.io.names import OWN_NAME, from_name
from phasorguard.io.text import EncodingError
from phasorguard.io.times import is_time_name

EXPORT_LIST = ".phasorguard-exports"
"""A hidden file that names the recordings written into a folder from that folder's own files."""
_RESULT_BYTES = 1 << 15


class Contents(Enum):
    RECORDING = auto()
    EXPORT = auto()
    """A recording as `convert` and `purify` write it."""
    SIMULATION = auto()
    OTHER = auto()


def _are_results(names: Sequence[str]) -> bool:
    return {"kind", "start_s"} <= set(names) or {"p_stable", "verdict"} <= set(names)


def holds_results(file: Path) -> bool:
    """Whether this is a table of findings or verdicts."""
    with suppress(OSError, pl.exceptions.PolarsError), file.open("rb") as stream:
        if file.suffix.lower() == ".csv":
            return _are_results(stream.readline(_RESULT_BYTES).decode("latin-1").strip().split(","))
        if file.suffix.lower() == ".parquet":
            # The names are near the end, and looking there spares opening most files.
            stream.seek(max(file.stat().st_size - _RESULT_BYTES, 0))
            end = stream.read()
            named = b"start_s" in end or b"p_stable" in end
            return named and _are_results(
                pl.scan_parquet(file, glob=False).collect_schema().names()
            )
    return False


def table_contents(names: Sequence[str]) -> Contents:
    if _are_results(names) or "stable" in names:
        return Contents.OTHER
    if names[0] == "time" and names[1:] and all(map(OWN_NAME.fullmatch, names[1:])):
        return Contents.EXPORT
    if names[0] == "time_s" and any(name.startswith("vm_") for name in names):
        return Contents.SIMULATION
    measured = 2 * sum(from_name(name) is not None for name in names) > len(names)
    return Contents.RECORDING if measured or any(map(is_time_name, names)) else Contents.OTHER


def _contents(file: Path) -> Contents:
    file = configuration_file(file)
    if file.suffix.lower() == ".cfg":
        with file.open("rb") as stream:
            own = stream.readline(100).startswith(f"{OWN_STATION},".encode())
        return Contents.EXPORT if own else Contents.RECORDING
    if holds_results(file) or file.suffix.lower() not in (*READERS, FRAME_DUMP, ".dat"):
        return Contents.OTHER
    if file.suffix.lower() not in (".csv", ".tsv", ".txt", ".parquet", ".pq"):
        return Contents.RECORDING
    try:
        return table_contents(next(table_parts(file, 1 << 14)).names)
    except EncodingError:
        return Contents.RECORDING
    except InputError:
        # A recording with a damaged line is still someone's data. A stub is not.
        return Contents.RECORDING if file.stat().st_size > 1024 else Contents.OTHER


def check_replacement(output: PathLike, contents: Contents = Contents.OTHER) -> None:
    """Only a recording of our own may be replaced, and only by another of its kind."""
    if not Path(output).is_file() or (old := _contents(Path(output))) is Contents.OTHER:
        return
    if old is not contents or old is Contents.RECORDING:
        raise InputError(
            f"{output} holds a recording, which would be lost: choose another name, or delete it"
        )


def check_outputs(
    *outputs: PathLike | None, inputs: Iterable[object] = (), contents: Contents = Contents.OTHER
) -> None:
    """Refuse, before any work is done, outputs that would replace an input, a recording or each
    other."""
    places, inputs = set(), list(inputs)
    for output in filter(None, outputs):
        if (place := os.path.normcase(Path(output).resolve())) in places:
            raise InputError(f"{output} is given for two outputs: choose another name for one")
        places.add(place)
        check_output(output, *inputs)
        check_replacement(output, contents)


def note_export(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """List a recording that is written into a folder that it was read from."""
    file = Path(output).resolve()
    folders = (Path(path).resolve() for path in inputs)
    if any(folder in file.parents for folder in folders) and file.name not in exports(file.parent):
        with (file.parent / EXPORT_LIST).open("ab") as listed:
            listed.write(os.fsencode(file.name) + b"\n")


def exports(folder: Path) -> list[str]:
    listed = folder / EXPORT_LIST
    return [*map(os.fsdecode, listed.read_bytes().splitlines())] if listed.is_file() else []
