"""A linearised case, with a recording's PMUs tied to its buses and lines."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from phasorguard.core.windows import P, Q
from phasorguard.explain.amplitudes import Pattern
from phasorguard.explain.excerpt import ANGLE, LOG_V, Excerpt
from phasorguard.explain.pmu_places import Place, place_of
from phasorguard.simulate.small_signal import SmallSignal

NONE = -1
MOST_CHANNELS = 480
"""The work grows with the square of their number, and the faintest add little."""


@dataclass(frozen=True, eq=False)
class Observed:
    """The channels of a pattern that the case can predict, on its base."""

    s: complex
    values: np.ndarray
    ambient: np.ndarray
    noise: np.ndarray
    outputs: sparse.csr_array
    """Each channel from the grid's variables."""
    terminal_row: np.ndarray
    """Each channel's row among the terminals' P and Q, or NONE."""
    buses: int
    flow_error: np.ndarray
    """How far each branch's steady flow may be from the case's."""


class MeteredGrid:
    def __init__(self, grid: SmallSignal, pmus: tuple[str, ...]) -> None:
        self.grid, case = grid, grid.case
        self._position = {int(case.bus_numbers[k]): int(k) for k in case.external}
        self._terminals: dict[tuple[int | None, int | None], dict[str, int]] = {}
        for k, branch in enumerate(case.branches):
            ends = branch.from_bus, branch.to_bus
            for end in (0, 1):
                circuits = self._terminals.setdefault((ends[end], ends[1 - end]), {})
                circuits[branch.circuit.strip().upper()] = 2 * k + end
        places = [place_of(name) for name in pmus]
        self.bus = np.array([self._position.get(place.bus or 0, NONE) for place in places])
        self.terminal = np.array([self._terminal(place) for place in places])

    def _terminal(self, place: Place) -> int:
        circuits = self._terminals.get((place.bus, place.far_bus), {})
        if place.circuit and place.circuit.upper() in circuits:
            return circuits[place.circuit.upper()]
        # Parallel circuits that are alike carry the same, so any of them will do.
        branches = [self.grid.case.branches[terminal // 2] for terminal in circuits.values()]
        alike = all(abs(one.x - branches[0].x) <= 0.05 * abs(one.x) for one in branches)
        return next(iter(circuits.values())) if circuits and alike else NONE

    def power_scale(self, data: Excerpt) -> np.ndarray:
        """What turns each PMU's power into the case's per unit.

        Per unit may be on another base, and a current may be counted into the bus. The steady flows
        show both, where they agree with the case's in all else.
        """
        scale = np.where(data.power_units == "MW", 1 / self.grid.case.base_mva, 1.0)
        measured = data.steady_power() * scale
        expected = np.where(self.terminal == NONE, np.nan, self.grid.terminal_power[self.terminal])
        for unit in np.unique(data.power_units):
            own = data.power_units == unit
            ratios = (expected.real / measured.real)[own & (np.abs(expected.real) > 0.1)]
            ratios = ratios[np.isfinite(ratios)]
            ratio = np.median(ratios) if ratios.size else np.nan
            if 0.6 < ratio < 1.6 or (unit and not ratios.size):
                continue
            agreed = len(ratios) >= 3 and np.median(np.abs(ratios / ratio - 1)) < 0.25
            scale[own] *= ratio if agreed else 1 if unit else np.nan
        return scale

    def observed(self, data: Excerpt, pattern: Pattern) -> Observed:
        grid, scale = self.grid, np.ones(pattern.values.shape)
        scale[:, [P, Q]] = self.power_scale(data)[:, None]
        rows, buses = np.full(scale.shape, NONE), grid.bus_outputs.shape[0]
        for part, (voltage, power) in enumerate([(LOG_V, P), (ANGLE, Q)]):
            rows[:, voltage] = np.where(self.bus == NONE, NONE, 2 * self.bus + part)
            rows[:, power] = np.where(self.terminal == NONE, NONE, buses + 2 * self.terminal + part)
        values, noise = pattern.values * scale, pattern.noise * np.abs(scale)
        usable = np.flatnonzero((rows != NONE) & np.isfinite(values) & (values != 0))
        strength = (np.abs(values) / np.fmax.reduce(np.abs(values), axis=0)).ravel()
        # Terminals at one bus repeat its voltage, which is one measurement.
        usable = usable[np.unique(rows.ravel()[usable], return_index=True)[1]]
        kept = usable[np.argsort(-strength[usable], kind="stable")[:MOST_CHANNELS]]
        row = rows.ravel()[kept]
        return Observed(
            pattern.s,
            values.ravel()[kept],
            np.nan_to_num(pattern.ambient * scale[..., None]).reshape(values.size, -1)[kept],
            noise.ravel()[kept],
            sparse.vstack([grid.bus_outputs, grid.terminal_outputs], format="csr")[row],
            np.where(row < buses, NONE, row - buses),
            len(set(self.bus[kept // 4].tolist())),
            self._flow_error(data.steady_power() * scale[:, P]),
        )

    def _flow_error(self, measured: np.ndarray) -> np.ndarray:
        expected = self.grid.terminal_power
        known = (self.terminal != NONE) & np.isfinite(measured)
        terminal = self.terminal[known]
        apart = np.abs(measured[known] - expected[terminal])
        # The measured lines show how far the dispatch is from the case's.
        usual = np.sqrt(np.mean(apart**2)) if known.any() else 0.2 * np.abs(expected).mean()
        error = np.hypot(usual, 0.1 * np.abs(expected[0::2]))
        error[terminal // 2] = apart
        return error
