"""Small-signal modes, from the same equations that the engine integrates."""

from dataclasses import dataclass

import numpy as np

from phasorguard.simulate.engine.batch import Points
from phasorguard.simulate.linearised import EXACT, NUDGE
from phasorguard.simulate.system import System
from phasorguard.simulate.timeline import build_batch

LOWEST_SWING_HZ = 0.1


@dataclass(frozen=True)
class Modes:
    """Oscillatory modes, and the fastest growth of any mode."""

    eigenvalue: np.ndarray
    participation: np.ndarray
    """Of each generator's speed, (modes, generators). Sums to about 0.5 in a rotor swing."""
    fastest_growth: float

    @property
    def frequency_hz(self) -> np.ndarray:
        return self.eigenvalue.imag / (2 * np.pi)

    @property
    def damping_ratio(self) -> np.ndarray:
        return -self.eigenvalue.real / np.abs(self.eigenvalue)


def modes(system: System, points: Points) -> Modes:
    """Linearise about the first operating point by central differences."""
    nudges = NUDGE * np.eye(system.state_count)
    workspace = system.workspace(EXACT)
    workspace.load(build_batch(system, points, [()], np.zeros(1)))
    trials = points.state[0] + np.concatenate([nudges, -nudges])
    above, below = np.split(workspace.rates(trials), 2)
    jacobian = (above - below).T / (2 * NUDGE)
    # Bypassed blocks leave states that never move, whose repeated zeros spoil the eigenvectors.
    moving = jacobian.any(axis=1)
    moving[: 2 * len(system.machines)] = True
    eigenvalue, right = np.linalg.eig(jacobian[np.ix_(moving, moving)])
    swings = eigenvalue.imag > 2 * np.pi * LOWEST_SWING_HZ
    of_states = (np.linalg.inv(right) * right.T).real[swings]
    participation = np.zeros((swings.sum(), len(system.case.generators)))
    participation[:, system.machines] = of_states[:, 1 : 2 * len(system.machines) : 2]
    return Modes(eigenvalue[swings], participation, float(eigenvalue.real.max()))
