"""Faults and trips as changes to the matrix and to signals. Arguments hold one value a case."""

import numpy as np
from numpy.typing import ArrayLike

from phasorguard.grid.network import Network
from phasorguard.simulate.engine.batch import SWITCHING


def no_switchings(shape: int | tuple[int, ...]) -> np.ndarray:
    switchings = np.zeros(shape, SWITCHING)
    switchings["time_s"] = np.inf
    switchings["row"] = switchings["snapshot"] = -1
    return switchings


def set_value(time_s: ArrayLike, row: ArrayLike, value: ArrayLike) -> np.ndarray:
    switchings = no_switchings(np.size(row))
    switchings["time_s"], switchings["row"], switchings["value"] = time_s, row, value
    return switchings


def _switchings(time_s: ArrayLike, entries: np.ndarray) -> np.ndarray:
    switchings = no_switchings(len(entries))
    switchings["time_s"], switchings["entries"] = time_s, entries
    return switchings


def add_shunt(network: Network, time_s: ArrayLike, bus: ArrayLike, y: ArrayLike) -> np.ndarray:
    switchings = _switchings(time_s, network.pattern.diagonal[np.atleast_1d(bus), None, None])
    switchings["change"][:, 0, 0] = y
    return switchings


def open_branch(network: Network, time_s: ArrayLike, branch: ArrayLike) -> np.ndarray:
    switchings = _switchings(time_s, network.branch_entries[np.atleast_1d(branch)])
    switchings["change"] = -network.case.branch_admittance[np.atleast_1d(branch)]
    return switchings


def fault_line(
    network: Network, time_s: ArrayLike, branch: ArrayLike, position: ArrayLike, z: ArrayLike
) -> np.ndarray:
    """A fault through impedance `z` at `position` (0 to 1) from the line's from end.

    The series impedance is split there and the new node eliminated. Charging stays at the ends.
    """
    line, near = np.atleast_1d(branch), np.atleast_1d(position)
    series = -1 / network.case.branch_admittance[line, 0, 1]
    weights = np.stack([1 - near, near], axis=-1)
    through = np.asarray(z) + near * (1 - near) * series
    switchings = _switchings(time_s, network.branch_entries[line])
    switchings["change"] = weights[:, :, None] * weights[:, None, :] / through[:, None, None]
    return switchings


def undone(switchings: np.ndarray, time_s: ArrayLike) -> np.ndarray:
    reverse = _switchings(time_s, switchings["entries"])
    reverse["change"] = -switchings["change"]
    return reverse
