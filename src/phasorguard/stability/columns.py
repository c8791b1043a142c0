"""The names of measurement columns, and what they say about each."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

_MEASUREMENT = re.compile(r"(vm|va|vf)_t([123])_(\d+)")
DURATION = "fault_frames_s"
"""The fault's length as a recording shows it. Like the vf columns, a table never has it."""


def parse(column: str) -> tuple[str, int, int] | None:
    """Part, moment and bus of a name like vm_t2_16. `vf` is an angle's rate, in Hz."""
    found = _MEASUREMENT.fullmatch(column)
    return (found[1], int(found[2]), int(found[3])) if found else None


def snapshot_columns(buses: Iterable[int]) -> list[str]:
    buses = list(buses)
    return [
        f"{part}_t{moment}_{bus}" for moment in (1, 2, 3) for part in ("vm", "va") for bus in buses
    ]


def recording_columns(buses: Iterable[int]) -> list[str]:
    buses = list(buses)
    return [*snapshot_columns(buses), *(f"vf_t3_{bus}" for bus in buses), DURATION]


def only_in_recordings(column: str) -> bool:
    return column == DURATION or (parse(column) or "-")[0] == "vf"


def buses_of(columns: Sequence[str]) -> list[int]:
    return list(dict.fromkeys(parts[2] for parts in map(parse, columns) if parts))


def is_part(columns: Sequence[str], part: str, moment: int | None = None) -> np.ndarray:
    parsed = [parse(column) or ("", 0, 0) for column in columns]
    return np.array([own == part and moment in (None, at) for own, at, _ in parsed])


def token_layout(columns: Sequence[str]) -> np.ndarray:
    """(tokens, width) positions in `columns`, padded with -1: a token for each moment, or else
    three runs."""
    parts = [parse(column) for column in columns]
    tokens = np.array_split(np.arange(len(columns)), min(3, len(columns)))
    if all(parts):
        moments = np.array([part[1] for part in parts if part])
        tokens = [np.flatnonzero(moments == moment) for moment in np.unique(moments)]
    width = max(map(len, tokens))
    return np.array(
        [np.pad(token, (0, width - len(token)), constant_values=-1) for token in tokens]
    )
