"""Names the device or place in a case that a measured disturbance came from."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phasorguard.core.explanation import Source
from phasorguard.explain.amplitudes import Pattern
from phasorguard.explain.excerpt import Excerpt
from phasorguard.explain.matching import Match, Matcher
from phasorguard.explain.metered_grid import NONE, MeteredGrid
from phasorguard.explain.pmu_places import place_of
from phasorguard.explain.suspects import (
    Suspects,
    fault_suspects,
    loss_suspects,
    oscillation_suspects,
)
from phasorguard.simulate.small_signal import SmallSignal

FEWEST_BUSES, FEWEST_CHANNELS, WORST_MISFIT = 2, 4, 3.0
_LOSS_ERROR, _UNDAMPED, _SAME_MODE = 0.1, 0.003, 0.06


class Located(NamedTuple):
    sources: tuple[Source, ...] = ()
    problem: str | None = None
    """Why there are none."""
    lost_mw: tuple[float, float] | None = None
    """With its half interval."""


class Locator:
    def __init__(self, grid: SmallSignal, pmus: tuple[str, ...]) -> None:
        self.grid, self.metered = grid, MeteredGrid(grid, pmus)
        named = [place_of(name) for name in pmus]
        buses = sum(one.bus is not None for one in named)
        lines = sum(one.far_bus is not None for one in named)
        self._problem = None
        if not buses:
            self._problem = (
                "no PMU's name gives a bus of the case: in a channel map, name them "
                "like 'bus 5 to 7'"
            )
        elif (
            2 * (self.metered.bus != NONE).sum() < buses
            or 3 * (self.metered.terminal != NONE).sum() < lines
        ):
            self._problem = f"{grid.case.name} lacks most of the buses or lines that the PMUs name"

    @cached_property
    def _oscillators(self) -> Suspects:
        return oscillation_suspects(self.grid)

    @cached_property
    def _faults(self) -> Suspects:
        return fault_suspects(self.grid)

    def undamped_mode(self, s: complex) -> str | None:
        """A remark, if the case would ring at about this frequency with nothing driving it."""
        pole = self.grid.nearest_pole(s)
        if self._problem or -pole.real > _UNDAMPED * abs(pole) or abs(pole / s - 1) > _SAME_MODE:
            return None
        hertz = pole.imag / (2 * np.pi)
        return (
            f"{self.grid.case.name} has an undamped mode at {hertz:.2f} Hz, which needs no source"
        )

    def oscillation(self, data: Excerpt, pattern: Pattern) -> Located:
        return self._located(data, pattern, self._oscillators)[0]

    def fault(self, before: Excerpt, pattern: Pattern) -> Located:
        return self._located(before, pattern, self._faults)[0]

    def loss(self, before: Excerpt, pattern: Pattern, of_generation: bool) -> Located:
        grid, suspects = self.grid, loss_suspects(self.grid, of_generation)
        located, match = self._located(before, pattern, suspects)
        if match is None:
            return located
        # The case still holds the lost machine, so the input also cancels that one's response.
        answered = grid.electrical_powers(match.response)
        first, *others = located.sources
        options = []
        for k, suspect in enumerate(suspects.members):
            if suspect.bus == first.bus:
                lost, unlike = -match.amplitudes[k, 0], np.inf
                if suspect.generator is not None:
                    lost -= answered[suspect.generator]
                    unlike = abs(lost - grid.generation[suspect.generator].real)
                options.append((unlike, suspect.name, lost, match.spread[k]))
        # Units at one bus look alike, except in how much they made.
        _, name, lost, spread = min(options)
        if 2 * spread > abs(lost):
            return Located(problem=f"no one loss in {grid.case.name} fits the measurements")
        lost_mw = grid.case.base_mva * np.array([lost, np.hypot(2 * spread, _LOSS_ERROR * lost)])
        return Located((replace(first, name=name), *others), lost_mw=tuple(lost_mw.tolist()))

    def _located(
        self, data: Excerpt, pattern: Pattern, suspects: Suspects
    ) -> tuple[Located, Match | None]:
        name = self.grid.case.name
        if self._problem or not suspects.members:
            return Located(problem=self._problem or f"{name} has no such device"), None
        seen = self.metered.observed(data, pattern)
        if seen.buses < FEWEST_BUSES or len(seen.values) < FEWEST_CHANNELS:
            return Located(problem=f"too few PMUs are at buses of {name} to name a source"), None
        try:
            match = Matcher(self.grid, seen).match(suspects.candidates())
        except np.linalg.LinAlgError:
            # Channels of wildly unlike sizes leave no covariance to weigh them by.
            match = None
        if not (match and match.misfit <= WORST_MISFIT):
            return Located(problem=f"no one source in {name} fits the measurements"), None
        return Located(suspects.ranked(match.probability)), match
