"""Labelled windows as a Zarr group that xarray opens."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, claimed
from phasorguard.core.windows import (
    CHANNELS,
    CLASSES,
    KINDS,
    LABELS,
    RATE_HZ,
    WINDOW_FRAMES,
    Windows,
    concatenated,
)

FORMAT, VERSION = "phasorguard-windows", 1
BLOCK_WINDOWS = 64
_CHUNK_PMUS = 4
_ARRAYS = ("x", "pmus", *LABELS)


class DatasetWriter:
    """Fills a data set block by block, and takes up one that was left unfinished."""

    def __init__(
        self,
        path: Path,
        windows: int,
        pmus: int,
        made_by: dict[str, Any],
        classes: tuple[str, ...] = CLASSES,
    ) -> None:
        self.path, self.group = path, zarr.open_group(path, mode="a")
        if "written" not in self.group.attrs:
            self._create(windows, pmus, made_by, classes)
        elif self.written:
            _check_chunks(path, self.group, self.written)

    def _create(
        self, windows: int, pmus: int, made_by: dict[str, Any], classes: tuple[str, ...]
    ) -> None:
        self.group.create_array(
            "x",
            shape=(windows, WINDOW_FRAMES, pmus, len(CHANNELS)),
            chunks=(BLOCK_WINDOWS, WINDOW_FRAMES, min(pmus, _CHUNK_PMUS), len(CHANNELS)),
            dtype="float32",
            fill_value=np.nan,
            compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
            dimension_names=("window", "frame", "pmu", "channel"),
            overwrite=True,
        )
        for name, dtype in (LABELS | {"pmus": "int32"}).items():
            sizes = {"window": windows} | ({"kind": len(KINDS)} if name == "onset_s" else {})
            shape = tuple(sizes.values())
            self.group.create_array(
                name,
                shape=shape,
                chunks=(64 * BLOCK_WINDOWS, *shape[1:]),
                dtype=dtype,
                dimension_names=tuple(sizes),
                overwrite=True,
            )
        self.group.attrs.update(
            format=FORMAT,
            version=VERSION,
            rate_hz=RATE_HZ,
            channels=CHANNELS,
            classes=classes,
            kinds=KINDS,
            made_by=made_by,
            written=0,
            every_chunk_stored=True,
        )

    @property
    def written(self) -> int:
        return int(str(self.group.attrs["written"]))

    def append(self, block: Windows) -> None:
        """Add as much of the block as there is room for. Unused PMUs stay NaN."""
        # Zarr leaves out a chunk of zeros, and a lost chunk of labels would then read as "normal".
        with zarr.config.set({"array.write_empty_chunks": True}):
            arrays: Any = {name: self.group[name] for name in _ARRAYS}
        count, pmus = min(len(block), arrays["y"].shape[0] - self.written), block.x.shape[2]
        rows = slice(self.written, self.written + count)
        arrays["x"][rows, :, :pmus] = block.x[:count]
        arrays["pmus"][rows] = pmus
        for name in LABELS:
            arrays[name][rows] = getattr(block, name)[:count]
        self.group.attrs["written"] = rows.stop

    def move_to(self, out: PathLike) -> None:
        """A data set that is there stays whole until this one has taken its place."""
        check_replaceable(out)
        aside = _set_aside(out)
        shutil.rmtree(aside, ignore_errors=True)
        if Path(out).exists():
            Path(out).replace(aside)
        try:
            self.path.replace(out)
        finally:
            _restore(out)
        shutil.rmtree(aside, ignore_errors=True)


def _set_aside(path: PathLike) -> Path:
    return Path(path).absolute().with_name(f".{Path(path).absolute().name}.replaced")


def _restore(path: PathLike) -> None:
    """Undo a replacement that stopped between its two steps."""
    if not Path(path).exists() and _set_aside(path).is_dir():
        _set_aside(path).replace(path)


def write_dataset(
    out: PathLike,
    windows: Iterable[Windows],
    most: int,
    pmus: int,
    made_by: dict[str, Any],
    classes: tuple[str, ...],
) -> dict[str, int]:
    """Write up to `most` windows that come one at a time; return the count in each class."""
    with claimed(out), TemporaryDirectory(prefix=".", dir=Path(out).parent) as scratch:
        writer = DatasetWriter(Path(scratch) / "windows.zarr", most, pmus, made_by, classes)
        for _, alike in groupby(windows, lambda one: one.x.shape[2]):
            while block := list(islice(alike, BLOCK_WINDOWS)):
                writer.append(concatenated(block))
        for _, array in writer.group.arrays():
            array.resize((writer.written, *array.shape[1:]))
        writer.move_to(out)
    return dict(
        zip(classes, np.bincount(read_labels(out).y, minlength=len(classes)).tolist(), strict=True)
    )


def check_replaceable(out: PathLike) -> None:
    if Path(out).exists():
        try:
            _open(out)
        except InputError as error:
            raise InputError(f"{out} exists and is not a data set: choose another name") from error
        foreign = (one.name for one in Path(out).iterdir() if one.name[0] != ".")
        if others := sorted(set(foreign) - {"zarr.json", *_ARRAYS}):
            raise InputError(f"{out} also holds {others[0]}: move that, or choose another name")


def _open(path: PathLike) -> Any:
    _restore(path)
    try:
        group = zarr.open_group(Path(path), mode="r")
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is not a data set: make one with 'phasorguard dataset' or 'simulate events'"
        ) from error
    if (group.attrs.get("format"), group.attrs.get("version")) != (FORMAT, VERSION):
        raise InputError(
            f"{path} is not {FORMAT} version {VERSION}: check it, or upgrade phasorguard"
        )
    return group


def _damaged(path: PathLike, cause: object) -> InputError:
    return InputError(f"{path} is damaged ({cause}): copy it again, or delete it and make it again")


@contextmanager
def _undamaged(path: PathLike) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (LookupError, RuntimeError, ValueError) as error:
        raise _damaged(path, f"an array cannot be read: {error}") from error


def _check_chunks(path: PathLike, group: Any, windows: int) -> None:
    """Zarr reads a missing chunk as its fill value, and Blosc trusts a chunk's stated length."""

    def stored(name: str, *index: int) -> Path:
        return Path(path, name, "c", *map(str, index))

    every_chunk = group.attrs.get("every_chunk_stored")
    with _undamaged(path):
        for name in _ARRAYS[1:]:
            array = group[name]
            for k, first in enumerate(range(0, windows, array.chunks[0])):
                if (chunk := stored(name, k, *[0] * (array.ndim - 1))).is_file():
                    continue
                # An older data set lacks chunks of zeros, but a normal window has no onset.
                onsets_s = group["onset_s"][first : min(first + array.chunks[0], windows)]
                zeros = name in ("scenario", "grid") or (name == "y" and np.isnan(onsets_s).all())
                if every_chunk or not zeros:
                    raise _damaged(path, f"{chunk} is missing")
        pmus, (block, _, width, _) = group["pmus"][:windows], group["x"].chunks
        simulated = group.attrs["made_by"].get("command") == "simulate events"
    for k, first in enumerate(range(0, windows, block)):
        columns = range(-(-pmus[first : first + block].max() // width))
        chunks = [stored("x", k, 0, column, 0) for column in columns]
        missing = [chunk for chunk in chunks if not chunk.is_file()]
        # An older data set also lacks the chunks of PMUs that reported nothing.
        if missing and (every_chunk or simulated or missing == chunks):
            raise _damaged(path, f"{missing[0]} is missing")
        for chunk in set(chunks) - set(missing):
            with chunk.open("rb") as stream:
                if int.from_bytes(stream.read(16)[12:], "little") != (chunk.stat().st_size or -1):
                    raise _damaged(path, f"{chunk} is cut short")


def read_labels(path: PathLike) -> Windows:
    """Everything but the measurements, which are checked to be whole."""
    group = _open(path)
    with _undamaged(path):
        labels = {name: group[name][:] for name in LABELS}
        if group.attrs["written"] < len(labels["y"]):
            raise InputError(f"{path} is unfinished: run the command that makes it again")
        attributes = {"made_by": group.attrs["made_by"], "classes": tuple(group.attrs["classes"])}
    _check_chunks(path, group, len(labels["y"]))
    labels["y"] = labels["y"].astype(np.int64)
    return Windows(np.empty((len(labels["y"]), 0)), **labels, **attributes)


def most_pmus(path: PathLike) -> int:
    with _undamaged(path):
        return _open(path)["x"].shape[2]


def load_dataset(path: PathLike) -> Windows:
    """The whole data set, in memory."""
    with _undamaged(path):
        return replace(read_labels(path), x=_open(path)["x"][:])


def read_blocks(path: PathLike) -> Iterator[Windows]:
    """The data set a block at a time, without the PMUs that are only padding."""
    group, labels = _open(path), read_labels(path)
    with _undamaged(path):
        x, pmus = group["x"], group["pmus"][:]
        for first in range(0, len(pmus), BLOCK_WINDOWS):
            rows = slice(first, first + BLOCK_WINDOWS)
            yield replace(labels[rows], x=x[rows, :, : pmus[rows].max()])
