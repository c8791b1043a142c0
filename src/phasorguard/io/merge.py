"""Joins files that are split by time, by PMU or by quantity."""

import re
from pathlib import Path

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.io.series import Channels, Key, Series, keys_of


def merge(files: list[Channels]) -> Channels:
    if len(files) == 1:
        return files[0]
    first = min(files, key=lambda file: file.seconds[0])
    for file in files:
        if file.unsure_date != first.unsure_date and (
            date := file.unsure_date or first.unsure_date
        ):
            raise InputError(
                f"{first.source} and {file.source} cannot be put in order, as {date!r} could be "
                "day first or month first, or year first: state 'dates' in a channel map"
            )
        if (file.rate_hz, file.dated) != (first.rate_hz, first.dated):
            what = (
                "frame rates"
                if file.dated == first.dated
                else "kinds of time (dates and plain seconds)"
            )
            raise InputError(
                f"{first.source} and {file.source} have different {what}: analyse them apart"
            )
    frames = _frames(files)
    union = np.unique(np.concatenate(frames))
    more = len({file.source for file in files}) - 1
    joined: dict[Key, Series] = {}
    for file, own, apart in zip(files, frames, other_devices(files), strict=True):
        rows = np.searchsorted(union, own)
        for key, one in _keyed(file.of_device(device_name(file.source) * apart)).items():
            if key not in joined:
                joined[key] = one.holding(np.full(len(union), np.nan))
            if joined[key].unit != one.unit:
                raise InputError(
                    f"{one.place} and {joined[key].place} have different units: state one unit in "
                    "both"
                )
            reported = ~np.isnan(one.values)
            joined[key].values[rows[reported]] = one.values[reported]
    return Channels(
        files[0].source + f" and {more} more" * bool(more),
        first.seconds[0] + union / first.rate_hz,
        first.rate_hz,
        first.dated,
        list(joined.values()),
        tuple(dict.fromkeys(column for file in files for column in file.columns)),
        first.unsure_date,
        first.nominal_hz,
    )


def device_name(path: PathLike) -> str:
    """A file's name without its date and time, so that one device's files share it."""
    stem = Path(path).name.split(".")[0]
    return (
        re.sub(r"[-_ ]?(19|20)\d\d[-_]?\d\d[-_]?\d\d([-_T ]?\d\d){0,3}", "", stem)
        or Path(path).parent.name
    )


def _frames(files: list[Channels]) -> list[np.ndarray]:
    start_s = min(file.seconds[0] for file in files)
    return [np.rint((file.seconds - start_s) * file.rate_hz).astype(np.int64) for file in files]


def _keyed(file: Channels) -> dict[Key, Series]:
    return dict(zip(keys_of(file.series), file.series, strict=True))


def other_devices(files: list[Channels]) -> list[bool]:
    """Which files share a channel's name with another, but mostly differ from it at the same
    times."""
    apart, frames = [False] * len(files), _frames(files)
    keyed = [_keyed(file) for file in files]
    for a in range(len(files)):
        for b in range(a):
            if frames[a][0] > frames[b][-1] or frames[b][0] > frames[a][-1]:
                continue
            shared = [key for key in keyed[a].keys() & keyed[b].keys() if key[2] != "status"]
            if not shared:
                continue
            both, in_a, in_b = np.intersect1d(frames[a], frames[b], return_indices=True)
            if len(both) > 1 and any(
                (np.abs(keyed[a][key].values[in_a] - keyed[b][key].values[in_b]) > 0).mean() > 0.2
                for key in shared
            ):
                apart[a] = apart[b] = True
    return apart
