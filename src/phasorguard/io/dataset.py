"""Labelled windows as a Zarr group that xarray opens."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.windows import CHANNELS, CLASSES, KINDS, RATE_HZ, WINDOW_FRAMES, Windows

FORMAT, VERSION = "phasorguard-windows", 1
BLOCK_WINDOWS = 64
_CHUNK_PMUS = 4
_LABELS = {
    "y": "int8",
    "onset_s": "float32",
    "size": "float32",
    "scenario": "int64",
    "grid": "int64",
}


class DatasetWriter:
    """Fills a data set block by block, and takes up one that was left unfinished."""

    def __init__(self, path: Path, windows: int, pmus: int, made_by: dict[str, Any]) -> None:
        self.path, self.group = path, zarr.open_group(path, mode="a")
        if "written" not in self.group.attrs:
            self._create(windows, pmus, made_by)

    def _create(self, windows: int, pmus: int, made_by: dict[str, Any]) -> None:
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
        for name, dtype in (_LABELS | {"pmus": "int32"}).items():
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
            classes=CLASSES,
            kinds=KINDS,
            made_by=made_by,
            written=0,
        )

    @property
    def written(self) -> int:
        return int(str(self.group.attrs["written"]))

    def append(self, block: Windows) -> None:
        """Add as much of the block as there is room for. Unused PMUs stay NaN."""
        arrays: Any = self.group
        count, pmus = min(len(block), arrays["y"].shape[0] - self.written), block.x.shape[2]
        rows = slice(self.written, self.written + count)
        arrays["x"][rows, :, :pmus] = block.x[:count]
        arrays["pmus"][rows] = pmus
        for name in _LABELS:
            arrays[name][rows] = getattr(block, name)[:count]
        self.group.attrs["written"] = rows.stop

    def move_to(self, out: PathLike) -> None:
        if Path(out).exists():
            shutil.rmtree(out)
        self.path.replace(out)


def check_replaceable(out: PathLike) -> None:
    if Path(out).exists():
        try:
            _open(out)
        except InputError as error:
            raise InputError(f"{out} exists and is not a data set: choose another name") from error


def _open(path: PathLike) -> Any:
    try:
        group = zarr.open_group(Path(path), mode="r")
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is not a data set: make one with 'phasorguard simulate events'"
        ) from error
    if (group.attrs.get("format"), group.attrs.get("version")) != (FORMAT, VERSION):
        raise InputError(
            f"{path} is not {FORMAT} version {VERSION}: check it, or upgrade phasorguard"
        )
    return group


def load_dataset(path: PathLike) -> Windows:
    """The whole data set, in memory."""
    group = _open(path)
    labels = {name: group[name][:] for name in _LABELS}
    labels["y"] = labels["y"].astype(np.int64)
    return Windows(group["x"][:], **labels, made_by=group.attrs["made_by"])


def read_blocks(path: PathLike) -> Iterator[Windows]:
    """The data set a block at a time, without the PMUs that are only padding."""
    group = _open(path)
    x, pmus, labels = group["x"], group["pmus"][:], {name: group[name][:] for name in _LABELS}
    for first in range(0, len(pmus), BLOCK_WINDOWS):
        rows = slice(first, first + BLOCK_WINDOWS)
        yield Windows(
            x[rows, :, : pmus[rows].max()],
            **{name: values[rows] for name, values in labels.items()},
            made_by=group.attrs["made_by"],
        )
