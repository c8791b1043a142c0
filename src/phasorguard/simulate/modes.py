"""Small-signal modes, from the same equations that the engine integrates."""

from dataclasses import dataclass

import numpy as np

from phasorguard.simulate.engine.schedule import Points
from phasorguard.simulate.system import System
from phasorguard.simulate.timeline import build_batch

_NUDGE = 1e-6
LOWEST_SWING_HZ = 0.1


@dataclass(frozen=True)
class Modes:
    """Oscillatory modes, and the fastest growth of any mode."""

    eigenvalue: np.ndarray
    participation: np.ndarray
    """Of each machine's speed, (modes, machines). Sums to about 0.5 in a rotor swing."""
    fastest_growth: float

    @property
    def frequency_hz(self) -> np.ndarray:
        return self.eigenvalue.imag / (2 * np.pi)

    @property
    def damping_ratio(self) -> np.ndarray:
        return -self.eigenvalue.real / np.abs(self.eigenvalue)


def modes(system: System, points: Points) -> Modes:
    """Linearise about the first operating point by central differences."""
    nudges = _NUDGE * np.eye(system.state_count)
    batch = build_batch(system, points, [()], np.zeros(1))
    trials = points.state[0] + np.concatenate([nudges, -nudges])
    above, below = np.split(system.workspace(points, 1.0).rates(batch, trials), 2)
    jacobian = (above - below).T / (2 * _NUDGE)
    # Bypassed blocks leave states that never move, whose repeated zeros spoil the eigenvectors.
    moving = jacobian.any(axis=1)
    moving[: 2 * len(system.roles)] = True
    eigenvalue, right = np.linalg.eig(jacobian[np.ix_(moving, moving)])
    swings = eigenvalue.imag > 2 * np.pi * LOWEST_SWING_HZ
    participation = (np.linalg.inv(right) * right.T).real[swings, 1 : 2 * len(system.roles) : 2]
    return Modes(eigenvalue[swings], participation, float(eigenvalue.real.max()))
