"""Channels on their way from a file to a Recording."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Series:
    pmu: str
    quantity: str
    """A key of QUANTITIES, or "status"."""
    unit: str
    phase: str
    """What the name has between the quantity and its part, such as the B of VB_mag."""
    values: np.ndarray
    place: str
    """Where it came from, for messages."""


@dataclass(frozen=True, eq=False)
class Channels:
    """What a file holds, in known units and on whole frames in order."""

    source: str
    seconds: np.ndarray
    rate_hz: float
    dated: bool
    series: list[Series]
    columns: tuple[tuple[str, str], ...]
