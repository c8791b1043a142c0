"""The electromechanical modes of a case, from its eigenvalues."""

import numpy as np
from scipy.linalg import eig

from phasorguard.core.errors import InputError
from phasorguard.core.explanation import Mode
from phasorguard.explain.swing_signals import LOWEST_HZ, hertz_and_damping, shape_of
from phasorguard.grid.case import Case
from phasorguard.simulate.small_signal import SmallSignal

MOST_STATES = 6000
_LEAST_PARTICIPATION = 0.1


def case_modes(case: Case) -> tuple[Mode, ...]:
    """Least damped first. Modes of controls, in which rotors take no part, count if they grow."""
    grid = SmallSignal(case)
    if grid.states > MOST_STATES:
        raise InputError(
            f"{case.name} has {grid.states:,} states, and all modes are found for up to "
            f"{MOST_STATES:,}; 'simulate run' reports the undamped ones of any case"
        )
    matrix, rotors = grid.state_matrix(), 2 * len(grid.speed_rows)
    # Bypassed blocks leave states that never move, whose repeated zeros spoil the eigenvectors.
    moving = matrix.any(axis=1) | (np.arange(len(matrix)) < rotors)
    poles, left, right = eig(matrix[np.ix_(moving, moving)], left=True)
    names = tuple(str(case.generators[k]) for k in grid.system.machines)
    modes = []
    for k in np.flatnonzero(poles.imag > 2 * np.pi * LOWEST_HZ):
        hertz, damping = hertz_and_damping(poles[k])
        participation = np.abs(left[:, k] * right[:, k])
        if damping < 0 or participation[:rotors].sum() > _LEAST_PARTICIPATION * participation.sum():
            modes.append(Mode(hertz, damping, "case", shape_of(names, right[None, 1:rotors:2, k])))
    return tuple(sorted(modes, key=lambda one: (round(one.damping_percent, 2), one.frequency_hz)))
