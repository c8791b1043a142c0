"""Reads a recording from files."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, atomic
from phasorguard.core.recording import Recording
from phasorguard.io.assemble import assemble, wiring_of
from phasorguard.io.channel_map import ChannelMap, draft_text
from phasorguard.io.columns import channels_in, understood_columns
from phasorguard.io.comtrade_files import configuration_file
from phasorguard.io.formats import FRAME_DUMP, READERS, TableLike, read_table, table_parts
from phasorguard.io.merge import merge
from phasorguard.io.outputs import exports, holds_results
from phasorguard.io.series import Channel, Channels

MOST_FILES = 200_000
_NOTES = ("readme", "license", "licence", "notice", "source")
_MONITOR_LOG = "findings.jsonl"


def read(
    path: TableLike,
    *more: PathLike,
    channel_map: PathLike | None = None,
    nominal_hz: float | None = None,
    timezone: str = "",
    encoding: str = "",
    rate_hz: float | None = None,
) -> Recording:
    """Read files, folders, globs or data frames. docs/recordings.md lists the formats and layouts.

    Several files make one recording, whether they are split by time, by PMU or by quantity.
    `nominal_hz` is otherwise taken from the frequency channels, or else from the frame rate.
    `timezone` is that of times that state none, and `rate_hz` that of a file without times.
    """
    stated = ChannelMap.load(channel_map, timezone, encoding, rate_hz)
    if isinstance(path, str | os.PathLike):
        files = [part for file in files_of((path, *more)) for part in channel_parts(file, stated)]
    else:
        files = [channels_in(read_table(frame), stated) for frame in (path, *more)]
    channels = merge(files)
    return assemble(channels, wiring_of(channels, nominal_hz, stated.angles))


def files_of(paths: Iterable[PathLike]) -> list[Path]:
    """A folder gives every recording in and below it. Windows leaves globs to the program."""
    files: list[Path] = []
    for path in map(Path, paths):
        matches = [path]
        if not path.exists() and glob.has_magic(str(path)):
            matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        found = [file for one in matches for file in (_inside(one) if one.is_dir() else [one])]
        if not found:
            raise InputError(f"{path} holds no recording: check the path")
        files += found
    files = list(map(configuration_file, files))
    if files[1:]:
        files = [file for file in files if not holds_results(file)] or files
    if not 0 < len(files) <= MOST_FILES:
        raise InputError(f"give 1 to {MOST_FILES:,} files at a time")
    return list(dict.fromkeys(files))


def _inside(folder: Path) -> list[Path]:
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in (*READERS, FRAME_DUMP)
        and file.stem.lower() not in _NOTES
        and not any(
            part[0] in ".~" or part.endswith(".partial") for part in file.relative_to(folder).parts
        )
    ]
    parents = {file.parent for file in files}
    left_out = {parent / name for parent in parents for name in exports(parent)}
    # A monitor's log keeps copies of the data around its findings.
    copies = {one for one in parents if one != folder and (one.parent / _MONITOR_LOG).exists()}
    return [f for f in files if f not in left_out and f.parent not in copies] or files


def channel_parts(
    file: Path, stated: ChannelMap, part_bytes: int | None = None
) -> Iterator[Channels]:
    if file.suffix.lower() == FRAME_DUMP and file.is_file():
        from phasorguard.io.c37118.dump import dump_parts

        yield from dump_parts(file, stated, part_bytes)
        return
    earlier = None
    for table in table_parts(file, part_bytes, stated.encoding):
        yield (earlier := channels_in(table, stated, earlier))


def draft_map(paths: Iterable[PathLike], out: PathLike, encoding: str = "") -> None:
    """Write a channel map of these files as they are understood, for the user to complete."""
    if Path(out).exists():
        raise InputError(
            f"{out} exists, and may hold your edits: choose another name for the draft"
        )
    text = draft_text({file.name: _columns_of(file, encoding) for file in files_of(paths)})
    with atomic(out) as scratch:
        scratch.write_text(text, "utf-8")


def _columns_of(file: Path, encoding: str) -> dict[str, Channel | None]:
    if file.suffix.lower() == FRAME_DUMP:
        from phasorguard.io.c37118.dump import dump_columns

        return dump_columns(file)
    return understood_columns(next(table_parts(file, 1 << 20, encoding)))
