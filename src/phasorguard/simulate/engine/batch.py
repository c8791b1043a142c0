"""What the engine is given to run, and what it hands back."""

from typing import NamedTuple

import numpy as np

SWITCHING = np.dtype([
    ("time_s", np.float64),
    ("entries", np.int64, (2, 2)),  # Where in the admittance matrix,
    ("change", np.complex128, (2, 2)),  # and by how much.
    ("row", np.int64),  # A signal or constant that is set, or -1,
    ("value", np.float64),  # and to what.
    ("snapshot", np.int64),  # The slot for the voltages just afterwards, or -1.
])  # fmt: skip


class Points(NamedTuple):
    """Grids at rest, a row for each operating point."""

    state: np.ndarray
    fixed: np.ndarray
    admittance: np.ndarray
    voltage: np.ndarray


class Drives(NamedTuple):
    """Inputs that are held from each tick to the next."""

    load_bus: np.ndarray
    load: np.ndarray
    """Added admittance, (cases, ticks, load buses)."""
    signal_row: np.ndarray
    """(cases, signals), -1 where unused."""
    signal: np.ndarray
    """Added to the signal's value at rest, (cases, ticks, signals)."""


class Batch(NamedTuple):
    points: Points
    point: np.ndarray
    """Each case's row in `points`."""
    switchings: np.ndarray
    """(cases, switchings) in order of time; unused ones are at infinity."""
    ticks_s: np.ndarray
    drives: Drives
    end_s: float
    islands: int
    """The highest number that an island has at any time."""
    slips: bool
    """Whether any machine is damped against the speed of its island."""
    stop_spread_rad: float = np.inf
    watched: np.ndarray = np.empty(0, np.int64)
    """The signals to record at each tick."""
    frequencies: bool = False
    """Whether to record how fast each bus's voltage turns, which takes a packed program."""


class Results(NamedTuple):
    diverged: np.ndarray
    spread_rad: np.ndarray
    snapshots: np.ndarray
    """(cases, slots, buses)"""
    voltage: np.ndarray
    """(cases, ticks, buses). A tick at a switching holds the value before it."""
    rotor: np.ndarray
    """(cases, ticks, 2 * machines): each one's angle and speed deviation."""
    signals: np.ndarray
    """(cases, ticks, watched)"""
    turning_rad_s: np.ndarray
    """(cases, ticks, buses), if frequencies were asked for."""
