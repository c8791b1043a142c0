"""Joins files that are split by time, by PMU or by quantity."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.io.series import Channels, Series

_Key = tuple[str, str, str, int]


def merge(files: list[Channels]) -> Channels:
    first = min(files, key=lambda file: file.seconds[0])
    for file in files:
        if (file.rate_hz, file.dated) != (first.rate_hz, first.dated):
            what = (
                "frame rates"
                if file.dated == first.dated
                else "kinds of time (dates and plain seconds)"
            )
            raise InputError(
                f"{first.source} and {file.source} have different {what}: analyse them apart"
            )
    frames = [
        np.rint((file.seconds - first.seconds[0]) * first.rate_hz).astype(np.int64)
        for file in files
    ]
    union = np.unique(np.concatenate(frames))
    joined: dict[_Key, Series] = {}
    for file, own, apart in zip(files, frames, _other_devices(files, frames), strict=True):
        rows = np.searchsorted(union, own)
        for key, one in _keyed(file, Path(file.source).name.split(".")[0] if apart else "").items():
            if key not in joined:
                joined[key] = replace(one, values=np.full(len(union), np.nan))
            if joined[key].unit != one.unit:
                raise InputError(
                    f"{one.place} and {joined[key].place} have different units: state one unit in "
                    "both"
                )
            reported = ~np.isnan(one.values)
            joined[key].values[rows[reported]] = one.values[reported]
    return Channels(
        f"{files[0].source} and {len(files) - 1} more",
        first.seconds[0] + union / first.rate_hz,
        first.rate_hz,
        first.dated,
        list(joined.values()),
        tuple(dict.fromkeys(column for file in files for column in file.columns)),
    )


def _keyed(file: Channels, prefix: str = "") -> dict[_Key, Series]:
    """The number in a key tells apart columns that one file names alike."""
    seen: Counter[tuple[str, str, str]] = Counter()
    keyed = {}
    for one in file.series:
        named = replace(one, pmu=f"{prefix} {one.pmu}".strip())
        name = (named.pmu.casefold(), one.quantity, one.phase)
        seen[name] += 1
        keyed[*name, seen[name]] = named
    return keyed


def _other_devices(files: list[Channels], frames: list[np.ndarray]) -> list[bool]:
    """Which files share a channel's name with another, but mostly differ from it at the same
    times."""
    apart = [False] * len(files)
    keyed = [_keyed(file) for file in files]
    for a in range(len(files)):
        for b in range(a):
            shared = [key for key in keyed[a].keys() & keyed[b].keys() if key[1] != "status"]
            if not shared or frames[a][0] > frames[b][-1] or frames[b][0] > frames[a][-1]:
                continue
            both, in_a, in_b = np.intersect1d(frames[a], frames[b], return_indices=True)
            if len(both) > 1 and any(
                (np.abs(keyed[a][key].values[in_a] - keyed[b][key].values[in_b]) > 0).mean() > 0.2
                for key in shared
            ):
                apart[a] = apart[b] = True
    return apart
