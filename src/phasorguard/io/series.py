"""Channels on their way from a file or a stream to a Recording."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

RECTANGULAR = {"vr": "vm", "vi": "va", "ir": "im", "ii": "ia"}
"""Real and imaginary parts, and the polar quantity that takes the place of each."""
Key = tuple[str, str, str, str, int]


@dataclass(frozen=True)
class Channel:
    """What a column or a stream's channel measures."""

    pmu: str
    quantity: str
    """A key of QUANTITIES or RECTANGULAR, or "status"."""
    unit: str = ""
    phase: str = ""
    """As the name gives it, such as the B of VB_mag. `phases` decides what it means."""
    circuit: str = ""
    """The bus or line, where the name tells it apart from the device."""
    voltages: str = ""
    """From a channel map: "line to line" or "phase to neutral"."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Series(Channel):
    values: np.ndarray
    name: str
    """The column's or the channel's own."""
    place: str
    """Where it came from, for messages."""
    streamed: bool = False
    """The protocol says which device and quantity this is, so neither is in doubt."""

    def holding(self, values: np.ndarray, unit: str | None = None) -> "Series":
        """As `replace`, but quicker, as a wide table makes thousands for every part."""
        series = object.__new__(Series)
        vars(series).update(vars(self), values=values, unit=self.unit if unit is None else unit)
        return series


def keys_of(series: Iterable[Series]) -> list[Key]:
    """The number in a key tells apart columns that one file names alike."""
    seen: Counter[tuple[str, str, str, str]] = Counter()
    keys = []
    for one in series:
        name = (one.pmu.casefold(), one.circuit.casefold(), one.quantity, one.phase)
        seen[name] += 1
        keys.append((*name, seen[name]))
    return keys


@dataclass(frozen=True, eq=False)
class Channels:
    """What a file holds, in known units and on whole frames in order."""

    source: str
    seconds: np.ndarray
    rate_hz: float
    dated: bool
    series: list[Series]
    columns: tuple[tuple[str, str], ...]
    unsure_date: str = ""
    nominal_hz: float | None = None
    """As the file states it."""

    @property
    def clock(self) -> tuple[float, bool, str]:
        return self.rate_hz, self.dated, self.unsure_date

    def __getitem__(self, rows: slice) -> "Channels":
        series = [one.holding(one.values[rows]) for one in self.series]
        return replace(self, seconds=self.seconds[rows], series=series)

    def copy(self) -> "Channels":
        return replace(self, series=[one.holding(one.values.copy()) for one in self.series])

    def of_device(self, name: str) -> "Channels":
        series = [replace(one, pmu=f"{name} {one.pmu}".strip()) for one in self.series if name]
        return replace(self, series=series or self.series)
