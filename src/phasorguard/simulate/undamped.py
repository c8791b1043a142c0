"""Finds the modes that do not die away, in a grid of any size.

A step of the trapezoidal rule maps those modes onto or outside the unit circle and all others
inside it, so Arnoldi's method on that step meets them first. A small grid gives all of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from phasorguard.simulate.engine.batch import Points
from phasorguard.simulate.linearised import sparse_jacobian
from phasorguard.simulate.modes import LOWEST_SWING_HZ
from phasorguard.simulate.system import System

LEAST_DAMPING = 0.001
"""A swing with a lower damping ratio counts as undamped."""
SLOWEST_DRIFT = 0.02
"""The least growth a second of any slower mode. Every grid has some at exactly zero."""
MOST_SOLVED_WHOLE = 400
_PACE_RAD_S = 8.0
"""Two over the step's length. The step tells modes apart best near this frequency."""
_BASIS, _STEPS_PER_VECTOR = 90, 4
_DOUBTFUL_DAMPING, _MOST_REFINED, _REFINING_BASIS = 0.01, 4, 20
_SETTLED, _SPURIOUS = 1e-5, 0.2
"""Residuals of an estimate: one that needs no refining, and one that is not worth it."""


@dataclass(frozen=True)
class UndampedMode:
    frequency_hz: float
    growth_per_s: float
    machine: str
    """The one whose rotor has the most kinetic energy in it."""

    @property
    def damping_percent(self) -> float:
        return -100 * self.growth_per_s / np.hypot(self.growth_per_s, 2 * np.pi * self.frequency_hz)

    def __str__(self) -> str:
        if self.frequency_hz < 0.005:
            what = f"a drift that doubles every {np.log(2) / self.growth_per_s:.2g} s"
        else:
            # Adding 0 turns a rounded -0.0 into 0.0.
            percent = round(self.damping_percent, 1) + 0
            what = f"{self.frequency_hz:.2f} Hz with {percent:.1f} % damping"
        return f"{what}, strongest at {self.machine}"


def undamped_modes(system: System, points: Points) -> list[UndampedMode]:
    """The fastest growing first. A large grid with many may give only the worst few."""
    jacobian, states = sparse_jacobian(system, points), system.state_count
    # Bypassed blocks leave states that never move.
    moving = abs(jacobian).sum(axis=1) > 0
    rotors, size = np.flatnonzero(moving[: 2 * len(system.machines)]), moving[:states].sum()
    if not size:
        return []
    jacobian = jacobian[moving][:, moving]
    found = _search(jacobian, size)
    inertia = system.signal(points, "inertia_share")[0, system.machines]
    modes = []
    for value in sorted(found, key=lambda value: -value.real):
        motion = np.zeros(2 * len(inertia))
        motion[rotors] = np.abs(found[value][: len(rotors)])
        machine = system.case.generators[system.machines[(inertia * motion[1::2] ** 2).argmax()]]
        modes.append(UndampedMode(value.imag / (2 * np.pi), value.real, str(machine)))
    return modes


def _search(jacobian: sparse.csc_array, size: int) -> dict[complex, np.ndarray]:
    """Undamped eigenvalues, one of each conjugate pair, and their shapes."""
    resolvent = _resolvent(jacobian, size, _PACE_RAD_S)

    def step(x: np.ndarray) -> np.ndarray:
        return 2 * _PACE_RAD_S * resolvent(x) - x

    if size <= MOST_SOLVED_WHOLE:
        factors, shapes, error = _ritz(np.eye(size), np.array([step(x) for x in np.eye(size)]))
    else:
        start = np.random.default_rng(0).standard_normal(size)
        factors, shapes, error = _ritz(*_krylov(step, start, _BASIS, _STEPS_PER_VECTOR))
    values = _PACE_RAD_S * (factors - 1) / (factors + 1)
    settled = list(zip(values[error < _SETTLED], shapes[error < _SETTLED], strict=True))
    # An estimate that is near the limit is settled on the inverse about it.
    doubtful = _undamped(values, _DOUBTFUL_DAMPING) & (values.imag >= 0)
    doubtful = np.flatnonzero(doubtful & (error >= _SETTLED) & (error < _SPURIOUS))
    for k in doubtful[np.argsort(error[doubtful])][:_MOST_REFINED]:
        inverse = _resolvent(jacobian, size, values[k])
        gains, nearby, left = _ritz(*_krylov(inverse, shapes[k], _REFINING_BASIS, 1))
        good = left < _SETTLED * np.abs(gains)
        settled += zip(values[k] - 1 / gains[good], nearby[good], strict=True)
    found: dict[complex, np.ndarray] = {}
    for value, shape in settled:
        pair = complex(value.real, abs(value.imag))
        if _undamped(value, LEAST_DAMPING) and all(abs(pair - other) > 1e-3 for other in found):
            found[pair] = shape
    return found


def _undamped(value: np.ndarray, least_damping: float) -> np.ndarray:
    swings = np.abs(value.imag) > 2 * np.pi * LOWEST_SWING_HZ
    # A mode that grows slowly must be told from the zeros, which rounding scatters a little.
    slow = (value.real > 0) & (np.abs(value) > SLOWEST_DRIFT)
    return np.where(swings, value.real > -least_damping * np.abs(value), slow)


def _resolvent(
    jacobian: sparse.csc_array, size: int, shift: complex
) -> Callable[[np.ndarray], np.ndarray]:
    """Applies the inverse of (shift - A), where A is the matrix of the first `size` rows and
    columns once the voltages are eliminated."""
    is_state = np.arange(jacobian.shape[0]) < size
    factors = splu(sparse.csc_array(sparse.diags_array(shift * is_state) - jacobian))
    return lambda x: factors.solve(np.concatenate([x, np.zeros(len(is_state) - size)]))[:size]


def _krylov(
    apply: Callable[[np.ndarray], np.ndarray], vector: np.ndarray, count: int, repeats: int
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal rows, each `repeats` applications on from the last, and each applied once."""
    basis, applied = np.empty((2, count, len(vector)), vector.dtype)
    for k in range(count):
        # Once is not enough to stay orthogonal where one mode outgrows the rest.
        for _ in range(2):
            vector = vector - (basis[:k] @ vector.conj()).conj() @ basis[:k]
        basis[k] = vector / np.linalg.norm(vector)
        vector = applied[k] = apply(basis[k])
        for _ in range(repeats - 1):
            vector = apply(vector)
    return basis, applied


def _ritz(basis: np.ndarray, applied: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Estimates of an operator's eigenvalues from a basis, their shapes, and their residuals."""
    values, mixes = np.linalg.eig(basis.conj() @ applied.T)
    shapes = (mixes.T @ basis).astype(complex)
    error = np.linalg.norm(mixes.T @ applied - values[:, None] * shapes, axis=1)
    return values.astype(complex), shapes, error
