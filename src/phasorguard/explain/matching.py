"""Ranks the inputs to a grid by how well each explains a measured pattern.

No case is exact, and near a resonance a small error in it changes every response. So each of the
case's equations is allowed an error in proportion to its own terms. The grid carries those errors
to the PMUs like any other input, which gives their covariance there; generalised least squares
then discounts whatever a slightly wrong case could produce.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular

from phasorguard.explain.metered_grid import NONE, Observed
from phasorguard.simulate.small_signal import SmallSignal

MODEL_ERROR, LOAD_EXPONENT_ERROR, CHANNEL_ERROR = 0.1, 0.5, 0.01
_PLAIN_ERROR, _PLAIN_SAY, _ROUNDS = 0.2, 10.0, 3
_TEMPER = 3.0
"""Evidence is divided by this, as a case's errors are neither Gaussian nor independent."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Inputs of one or two free amplitudes each."""

    inputs: sparse.csc_array
    """Two columns for each, over the grid's equations and then its terminals' P and Q. A candidate
    of one amplitude has an empty second column."""
    largest: np.ndarray
    """The amplitude beyond which each becomes implausible."""
    log_prior: np.ndarray


@dataclass(frozen=True, eq=False)
class Match:
    probability: np.ndarray
    amplitudes: np.ndarray
    """(candidates, 2)."""
    spread: np.ndarray
    """The standard deviation of each candidate's first amplitude."""
    misfit: float
    """What the best leaves unexplained, relative to the errors allowed for. About 1 is usual."""
    response: np.ndarray
    """The grid's variables, as the best candidate and the measurements together give them."""


class Matcher:
    def __init__(self, grid: SmallSignal, seen: Observed) -> None:
        self.grid, self.seen, kind = grid, seen, seen.values.dtype
        self._factors = grid.factors(seen.s)
        gains = self._factors.solve(seen.outputs.T.toarray().astype(kind), "T").T
        ends = (2 * grid.case.branch_ends.reshape(-1, 1) + [0, 1]).ravel()
        self._to_equations = sparse.hstack(
            [sparse.eye_array(grid.size), -sparse.csc_array(grid.injections)[:, ends]], format="csc"
        )
        """Power that goes into a line at one of its terminals is drawn from the bus there."""
        self._gains = gains @ self._to_equations
        metered = np.flatnonzero(seen.terminal_row != NONE)
        self._gains[metered, grid.size + seen.terminal_row[metered]] += 1
        through = sparse.kron(sparse.eye_array(len(ends) // 4), [[1, 0], [0, 1], [-1, 0], [0, -1]])
        own = sparse.hstack([sparse.eye_array(grid.size, grid.states), grid.injections])
        lines = sparse.hstack([through, sparse.eye_array(len(ends))])
        self._errors = sparse.block_diag([own, lines], format="csc")
        self._error_gains = self._gains @ self._errors
        draws = max(seen.ambient.shape[1], 1)
        self._ambient = seen.ambient @ seen.ambient.conj().T / draws
        # A few draws cannot show all that the loads' own wandering does, but they give its size.
        demand = np.abs(grid.load).repeat(2) * np.tile([1, 0.3], len(grid.load))
        wander = self._error_gains[:, grid.states : grid.states + len(demand)] * demand
        wander = wander @ wander.conj().T
        ratio = self._ambient.diagonal().real / np.maximum(wander.diagonal().real, 1e-300)
        self._ambient += 2 * wander * np.median(ratio) * demand.any()
        size = np.abs(seen.values)
        self._own_variance = (
            seen.noise**2
            + 0.02 * self._ambient.diagonal().real
            + (CHANNEL_ERROR * size) ** 2
            + (0.1 * CHANNEL_ERROR * self._typical(size)) ** 2
        )

    def _typical(self, size: np.ndarray) -> np.ndarray:
        """The mean size of each channel's kind: of powers, or of voltages and angles."""
        power = self.seen.terminal_row != NONE
        return (np.bincount(power, size) / np.maximum(np.bincount(power), 1))[power * 1]

    def match(self, candidates: Candidates) -> Match:
        seen, shapes = self.seen, self._gains @ candidates.inputs
        size, count = np.abs(seen.values), len(seen.values)
        # The errors depend on the grid's response, which a plain fit gives to begin with.
        covariance = self._ambient + np.diag(
            self._own_variance + _PLAIN_ERROR**2 * (size**2 + self._typical(size) ** 2)
        )
        variance, own = np.zeros(self._errors.shape[1]), self._own_variance
        for turn in range(_ROUNDS + 1):
            lower = cholesky(covariance, lower=True, check_finite=False)
            white = solve_triangular(
                lower, np.column_stack([seen.values, shapes]), lower=True, check_finite=False
            )
            score, amplitudes, left, spread = _fits(white[:, 0], white[:, 1:], candidates)
            if not turn:
                # The source must explain the pattern at large, and not only some oddity in it.
                explained = np.vdot(white[:, 0], white[:, 0]).real - left
                plain = _PLAIN_SAY * np.log(np.clip(1.5 * explained / explained.max(), 0.05, 1))
            score += plain
            best = int(score.argmax())
            columns = slice(2 * best, 2 * best + 2)
            rest = white[:, 0] - white[:, 1:][:, columns] @ amplitudes[best]
            weights = solve_triangular(lower, rest, lower=True, trans="C", check_finite=False)
            errors = variance * (weights.conj() @ self._error_gains).conj()
            drive = candidates.inputs[:, columns] @ amplitudes[best] + self._errors @ errors
            response = self._factors.solve(self._to_equations @ drive)
            if turn == _ROUNDS:
                break
            variance = self._error_variance(response)
            if turn:
                # A few equations and channels are far off in any real case. Those count for less.
                scale = max(left[best] / count, 1)
                variance = np.maximum(variance, np.abs(errors) ** 2 / scale)
                own = np.maximum(self._own_variance, np.abs(own * weights) ** 2 / scale)
            scaled = self._error_gains * np.sqrt(variance)
            covariance = scaled @ scaled.conj().T + self._ambient + np.diag(own)
        odds = np.exp(score - score[best])
        misfit = float(np.sqrt(left[best] / max(count - 2, 1)))
        return Match(odds / odds.sum(), amplitudes, spread, misfit, response)

    def _error_variance(self, response: np.ndarray) -> np.ndarray:
        """Of each state's equation, each bus's P and Q, and each branch's P and Q."""
        grid = self.grid
        pace = np.hypot(abs(self.seen.s), grid.jacobian.diagonal()[: grid.states])
        states = MODEL_ERROR * pace * np.abs(response[: grid.states])
        # A rotor's angle is its speed's integral in any model.
        states[grid.speed_rows - 1] = 0
        flows = (grid.terminal_outputs @ response).reshape(-1, 2)
        net = np.zeros((len(grid.voltage), 2), flows.dtype)
        np.add.at(net, grid.case.branch_ends.ravel(), flows)
        voltage = np.abs(grid.bus_outputs @ response)[0::2, None]
        loads = LOAD_EXPONENT_ERROR * voltage * np.abs(np.c_[grid.load.real, grid.load.imag])
        mixed = np.array([[1, 0.2], [0.2, 1]]) * MODEL_ERROR**2
        buses = loads**2 + 0.25 * np.abs(net) ** 2 @ mixed
        branches = np.abs(flows[0::2]) ** 2 @ mixed
        # A line that carries more than the case says couples P to voltage and Q to angle more.
        ends = (grid.bus_outputs @ response).reshape(-1, 2)[grid.case.branch_ends]
        coupled = np.abs(np.c_[ends[:, :, 0].sum(axis=1), ends[:, 0, 1] - ends[:, 1, 1]])
        terminals = (self.seen.flow_error[:, None] * coupled).repeat(2, axis=0) ** 2
        return np.concatenate([states**2, buses.ravel(), branches.ravel(), terminals.ravel()])


def _fits(
    values: np.ndarray, shapes: np.ndarray, candidates: Candidates
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each candidate's log evidence, amplitudes, sum of squares left, and first deviation.

    The errors' overall size is left free, as nobody knows how wrong a case is.
    """
    pairs = shapes.T.reshape(-1, 2, len(values))
    gram, along = pairs.conj() @ pairs.swapaxes(1, 2), pairs.conj() @ values
    lengths = np.einsum("kii->ki", gram).real
    inverse = np.linalg.inv(gram + np.eye(2) * (1e-9 * lengths + (lengths == 0))[:, None])
    amplitudes = np.einsum("kij,kj->ki", inverse, along)
    total, count = np.vdot(values, values).real, len(values)
    left = np.maximum(total - (along.conj() * amplitudes).sum(axis=1).real, 1e-9 * total)
    # With few channels a small rest may be luck, so the usual size has a say too.
    usual = left + 1
    # A free amplitude pays for the range that it could have covered.
    price = (lengths > 0).sum(axis=1) * np.log1p(total * count / usual.min() / _TEMPER)
    parts = 1 if np.iscomplexobj(values) else 0.5
    excess = np.minimum((np.linalg.norm(amplitudes, axis=1) / candidates.largest) ** 2, 50)
    score = candidates.log_prior - excess - parts * ((count + 2) * np.log(usual) / _TEMPER + price)
    return score, amplitudes, left, np.sqrt(inverse[:, 0, 0].real * np.maximum(left / count, 1))
