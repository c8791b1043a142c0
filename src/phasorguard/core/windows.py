"""The window that every event model sees, and labelled sets of them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

RATE_HZ = 30
WINDOW_S = 12
WINDOW_FRAMES = RATE_HZ * WINDOW_S
CHANNELS = ("P", "Q", "V", "F")
P, Q, V, F = range(len(CHANNELS))

CLASSES = ("normal", "voltage", "frequency", "oscillation")
KINDS = CLASSES[1:]
PRECEDENCE = ("frequency", "voltage", "oscillation")
"""A window that holds several events takes the class that comes first here."""


@dataclass(frozen=True, repr=False, eq=False)
class Windows:
    x: np.ndarray
    """(windows, 360, PMUs, 4): P, Q, |V| and F as measured, NaN where missing."""
    y: np.ndarray
    """(windows,): a position in CLASSES."""
    onset_s: np.ndarray
    """(windows, kinds): from the window's start, negative if ongoing, NaN if absent."""
    size: np.ndarray
    """(windows,): the peak of the labelled event in ambient standard deviations."""
    scenario: np.ndarray
    """(windows,): windows with one number come from one simulation."""
    grid: np.ndarray
    """(windows,): and from one grid at one operating point. Split by this."""
    made_by: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return f"Windows(x: {self.x.shape})"


def window_class(present: np.ndarray) -> np.ndarray:
    """The class of windows, from which kinds (..., kinds) they hold."""
    holds = [present[..., KINDS.index(kind)] for kind in PRECEDENCE]
    return np.select(holds, [CLASSES.index(kind) for kind in PRECEDENCE], 0)
