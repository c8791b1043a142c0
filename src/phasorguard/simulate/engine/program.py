"""What the kernels know of a grid, and the memory that holds its values."""

from typing import NamedTuple

import numpy as np

from phasorguard.grid.sparse import Pattern


class Program(NamedTuple):
    pattern: Pattern
    outer_rows: int
    """How many of the first rows in its order no iterated current reaches."""
    packed: bool
    """Whether the lanes hold units of one case. The network then has plain numbers for rows."""
    rotors: np.ndarray
    """The first signal's row for each row of machines. Their angles and speeds lead the states."""
    calls: np.ndarray
    """Device equations in the order in which they run. A row holds their address and the first
    rows of their parameters, states and signals."""
    injecting: int
    """The first call that gives a current from a terminal voltage,"""
    following: int
    """and the first that follows the network's solution."""
    sources: np.ndarray
    """Pairs of a row of the network's vector and the place of a current that is added to it."""
    outer_sources: int
    """How many of the first sources are in the outer rows."""
    terminals: np.ndarray
    """Pairs of such a row and the place that its voltage is copied to."""
    iterated: int
    """How many of the first terminals belong to units whose current depends on their voltage."""


class Circuit(NamedTuple):
    """One thread's values, as rows end to end. A complex number takes two rows."""

    fixed: np.ndarray
    """Every unit's signals, then every device's parameters."""
    lu: np.ndarray
    injection: np.ndarray
    """Currents that stand for changes of load."""
    voltage: np.ndarray
    history: np.ndarray
    """What the iteration on the network remembers,"""
    changes: np.ndarray
    """and one number: how many changes that is."""
    tolerance_pu: float
    """The change of voltage at which that iteration stops."""
    islands: int
    slips: bool
    """Whether any machine is damped against the speed of its island."""
