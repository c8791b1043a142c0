"""Whether measured voltages fit a grid's own equations, as a state estimator would test them.

With loads and stators as admittances, the voltages are linear in the machines' source currents.
An open line or a fault acts as two more currents, at the ends of one line. What these cannot
explain is the network's misfit. A source current stands for the voltage behind the stator, which
a fault cannot move at once and which a classical machine holds in size: what it does otherwise is
the machines' misfit. No learned weight takes part.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from phasorguard.stability.assessment import OTHER_MACHINES, OTHER_NETWORK, UNSEEN_LINE

_SPARE_PMUS = 9
"""Beyond one for each machine: five for the load and two lines, and four to test the fit with."""
_IDLE_SHARE = 0.35
"""A unit that gives less than this share of its usual current may be out of service."""
_LEAST_TRIP_PU = 0.003
_LEAST_NOISE_PU = 0.001
_RIDGE = 1e-5


class Misfit(NamedTuple):
    size: np.ndarray
    """(cases, tests): one for each of `reasons`, NaN where too few PMUs report."""
    worst_bus: np.ndarray
    """The position of the bus whose voltage fits the network least."""


class _Moment(NamedTuple):
    source: np.ndarray
    residual: np.ndarray
    extras: np.ndarray
    """(cases, PMUs, 3 or 5): the voltages that the load and the lines' currents would give."""
    line: np.ndarray
    line_effect: np.ndarray
    suspicion: np.ndarray
    """(cases, PMUs): how much of the misfit a wrong value at that PMU would explain."""


def _rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt((values.real**2 + values.imag**2).mean(axis=1))


def least_squares(basis: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights and residuals, for (cases, rows) values that each have their own basis."""
    adjoint = basis.conj().transpose(0, 2, 1)
    gram = adjoint @ basis
    diagonal = np.einsum("cii->ci", gram)
    diagonal += _RIDGE * diagonal + 1e-14
    weights = np.linalg.solve(gram, adjoint @ values[..., None])
    return weights[..., 0], values - (basis @ weights)[..., 0]


@dataclass(frozen=True)
class GridEquations:
    """As a model's card stores them. Buses are positions, and complex numbers are pairs."""

    rows: list[int]
    columns: list[int]
    admittance: list[list[float]]
    """The entries of the matrix, with loads and stators."""
    load: list[list[float]]
    voltage: list[list[float]]
    """Each bus's load admittance and voltage in the base case."""
    measured: list[int]
    sources: list[int]
    stator: list[list[float]]
    current: list[float]
    """For each bus with generators: their admittance, and their current in the base case."""
    lines: list[list[int]]
    unseen: list[int]
    """Positions in `lines` of those that training never faulted."""

    reasons = (OTHER_NETWORK,) * 3 + (OTHER_MACHINES,) * 2 + (UNSEEN_LINE,)

    @cached_property
    def _impedance(self) -> np.ndarray:
        matrix = sparse.csc_array((_complex(self.admittance), (self.rows, self.columns)))
        return splu(matrix).solve(np.eye(matrix.shape[0], dtype=complex))

    @cached_property
    def _joined_to_sources(self) -> np.ndarray:
        joined, ends = np.zeros((len(self.load),) * 2, bool), np.array(self.lines).T
        joined[ends, ends[::-1]] = True
        return joined[:, self.sources]

    @cached_property
    def usual_magnitude(self) -> np.ndarray:
        return np.abs(_complex(self.voltage))[self.measured]

    def misfit(self, voltage: np.ndarray) -> Misfit:
        """For (cases, 3, measured buses) phasors, NaN where lost."""
        size = np.full((len(voltage), len(self.reasons)), np.nan)
        worst = np.zeros(len(voltage), int)
        whole = np.isfinite(voltage).all(axis=1)
        needed = min(len(self.sources) + _SPARE_PMUS, len(self.measured))
        for rows in alike(whole):
            if len(pmus := np.flatnonzero(whole[rows[0]])) >= needed:
                fleet = _Fleet(self, np.array(self.measured)[pmus])
                size[rows], at = fleet.misfit(voltage[rows][..., pmus].astype(complex))
                worst[rows] = pmus[at]
        return Misfit(size, worst)


def alike(present: np.ndarray) -> list[np.ndarray]:
    """The rows of a mask in groups that are equal."""
    keys = np.packbits(np.ascontiguousarray(present), axis=1)
    _, group, count = np.unique(
        keys.view(f"V{keys.shape[1]}")[:, 0], return_inverse=True, return_counts=True
    )
    return np.split(np.argsort(group, kind="stable"), np.cumsum(count)[:-1])


def _complex(pairs: list[list[float]]) -> np.ndarray:
    return np.array(pairs, float).view(complex)[:, 0]


class _Fleet:
    """The equations as one set of PMUs sees them."""

    def __init__(self, grid: GridEquations, buses: np.ndarray) -> None:
        self.grid, self.buses, self.transfer = grid, buses, grid._impedance[buses]
        self.from_sources = self.transfer[:, grid.sources]
        self.to_sources = np.linalg.pinv(self.from_sources, 1e-3)
        self.blind = np.eye(len(buses)) - self.from_sources @ self.to_sources
        self.redundancy = np.maximum(self.blind.diagonal().real, 0.05)
        # A fault at a bus is a line with both ends there.
        self.ends = np.array([*grid.lines, *zip(grid.measured, grid.measured, strict=True)])
        one, other = (self.blind @ self.transfer).T[self.ends.T]
        floor = 1e-3 * _rms(self.transfer.T).mean()
        one = one / np.maximum(np.linalg.norm(one, axis=1, keepdims=True), floor)
        other = other - one * (one.conj() * other).sum(axis=1, keepdims=True)
        other /= np.maximum(np.linalg.norm(other, axis=1, keepdims=True), floor)
        self.patterns = np.stack([one, other]).conj().transpose(0, 2, 1)

    def _everywhere(self, source: np.ndarray, voltage: np.ndarray) -> np.ndarray:
        """The voltage of every bus: measured, or else as the sources alone would make it."""
        every = source @ self.grid._impedance[:, self.grid.sources].T
        every[:, self.buses] = voltage
        return every

    def _currents_at(self, line: np.ndarray) -> np.ndarray:
        return self.transfer.T[self.ends[line]].transpose(0, 2, 1)

    def _beside(self, line: np.ndarray) -> np.ndarray:
        """(cases, sources): those with a line of their own to an end of this one. A current in
        that line looks like theirs."""
        return self.grid._joined_to_sources[self.ends[line]].any(axis=1)

    def _at_unseen(self, outage: np.ndarray, line: np.ndarray) -> np.ndarray:
        """Whether these two lines' currents enter at both ends of one that was never faulted."""
        buses = np.hstack([self.ends[outage], self.ends[line]])[:, None, None]
        return (self.ends[self.grid.unseen][..., None] == buses).any(axis=3).all(axis=2).any(axis=1)

    def _fit(self, voltage: np.ndarray, outage: np.ndarray | None, candidates: int) -> _Moment:
        every = self._everywhere(voltage @ self.to_sources.T, voltage)
        extras = ((every * _complex(self.grid.load)) @ self.transfer.T)[..., None]
        if outage is not None:
            extras = np.concatenate([extras, self._currents_at(outage)], axis=2)
        unexplained = voltage @ self.blind.T
        left = least_squares(self.blind @ extras, unexplained)[1]
        gain = (np.abs(left @ self.patterns[..., :candidates]) ** 2).sum(axis=0)
        # The search ignores how a line's pattern overlaps the others, so the best few are tried.
        tried = np.argsort(-gain, axis=1)[:, :3].T
        options = [np.concatenate([extras, self._currents_at(line)], axis=2) for line in tried]
        fits = [least_squares(self.blind @ option, unexplained) for option in options]
        best = np.argmin([_rms(residual) for _, residual in fits], axis=0), np.arange(len(voltage))
        extras, weights, residual = (
            np.array(part)[best] for part in (options, *zip(*fits, strict=True))
        )
        source = (voltage - (extras @ weights[..., None])[..., 0]) @ self.to_sources.T
        effect = np.sqrt(np.maximum(_rms(left) ** 2 - _rms(residual) ** 2, 0))
        # A wrong value that outweighs every line also misleads the choice of one.
        alone, last = (np.abs(part) ** 2 / self.redundancy for part in (left, residual))
        suspicion = np.where((alone.max(axis=1) > gain.max(axis=1))[:, None], alone, last)
        return _Moment(source, residual, extras, tried[best], effect, suspicion)

    def misfit(self, voltage: np.ndarray) -> Misfit:
        grid, lines = self.grid, len(self.grid.lines)
        before = self._fit(voltage[:, 0], None, lines)
        # An open line that would carry little shows only when the fault loads it.
        during = self._fit(voltage[:, 1], before.line, len(self.ends))
        second = self._fit(voltage[:, 1], during.line, lines)
        outage = np.where(second.line_effect > before.line_effect, second.line, before.line)
        during = self._fit(voltage[:, 1], outage, len(self.ends))
        after = self._fit(voltage[:, 2], outage, lines)
        terminal = self._everywhere(before.source, voltage[:, 0])[:, grid.sources]
        share = np.abs(before.source - _complex(grid.stator) * terminal) / grid.current
        idle = (share == share.min(axis=1, keepdims=True)) & (share < _IDLE_SHARE)
        # An inverter has no stator, and no voltage that it must hold.
        bound = ~idle & (_complex(grid.stator) != 0) & ~self._beside(outage)
        # The current of a fault at a machine's own bus cannot be told from the machine's.
        in_fault = np.abs(self._everywhere(during.source, voltage[:, 1]))
        nearest = in_fault[:, self.buses].min(axis=1, keepdims=True)
        clear = (in_fault[:, grid.sources] > nearest) & ~self._beside(during.line)
        bounds = bound & clear, bound & ~self._beside(after.line)
        turned = (during.source * before.source.conj() * bounds[0]).sum(axis=1, keepdims=True)
        expected = (
            before.source * np.exp(1j * np.angle(turned)),
            np.abs(before.source) * np.exp(1j * np.angle(after.source)),
        )
        machines = [
            least_squares(now.extras, (held * (now.source - source)) @ self.from_sources.T)[1]
            for now, source, held in zip((during, after), expected, bounds, strict=True)
        ]
        residuals = np.array([now.residual for now in (before, during, after)])
        tripped = after.line_effect > _LEAST_TRIP_PU
        unseen = (
            self._at_unseen(outage, during.line) | self._at_unseen(outage, after.line) & tripped
        )
        # The network's misfit shows how noisy the PMUs are, so the machines' is judged by it.
        network = np.column_stack([*map(_rms, residuals)])
        noise = _LEAST_NOISE_PU + network.max(axis=1)
        size = np.column_stack([network, *(_rms(own) / noise for own in machines), unseen])
        suspicion = np.max([now.suspicion for now in (before, during, after)], axis=0)
        return Misfit(size, suspicion.argmax(axis=1))
