"""How fault cases are drawn. The defaults are the stability paper's."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.grid.case import Case
from phasorguard.simulate.equipment import NONE, Branches
from phasorguard.simulate.scenario import BOLTED_PU
from phasorguard.simulate.stability.faults import (
    SPREADS,
    WIDEST_SPREAD,
    branch_columns,
    fault_table,
    lines_of,
    unit_columns,
)

LOAD_STEP, DURATION_STEP_S = 0.05, 0.1


@dataclass(frozen=True)
class Protocol:
    load: tuple[float, float] = (0.7, 1.4)
    duration_s: tuple[float, float] = (0.1, 0.5)
    continuous: bool = False
    """Draw load and duration from their whole ranges, not in steps of 5 % and 0.1 s."""
    load_spread: float = 0.0
    """Each bus's load varies further, uniformly by up to this share."""
    bus_faults: float = 0.0
    """The share of faults that are at a bus, and not along a line."""
    trips: float = 1.0
    """The share in which the line (for a bus, one of its lines) opens at clearing, unless that
    would island the grid."""
    outages: float = 0.0
    """The share in which another line is open from the start."""
    fault_x_pu: tuple[float, float] = (BOLTED_PU.imag, BOLTED_PU.imag)
    """Drawn log-uniformly."""
    dispatch_spread: float = 0.0
    """Each unit's output varies uniformly by up to this share, and their total stays."""
    inertia_spread: float = 0.0
    """Each unit's inertia varies uniformly by up to this share."""
    units_off: float = 0.0
    """The share in which one unit is out of service, and the others make its power."""

    def __post_init__(self) -> None:
        for name in ("load", "duration_s", "fault_x_pu"):
            low, high = getattr(self, name)
            if not 0 < low <= high < np.inf:
                raise InputError(
                    f"{name} is {low:g} to {high:g}: give values above 0, the lower first"
                )
        for name in ("dispatch_spread", "inertia_spread"):
            if not 0 <= getattr(self, name) <= WIDEST_SPREAD:
                raise InputError(f"{name} is {getattr(self, name):g}: give 0 to {WIDEST_SPREAD}")
        for name in ("load_spread", "bus_faults", "trips", "outages", "units_off"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} is {getattr(self, name):g}: give a share from 0 to 1")

    def draw(
        self, branches: Branches, first: int, count: int, rng: np.random.Generator
    ) -> pl.DataFrame:
        """Rows of a scenario file, numbered from `first`."""
        case = branches.case
        lines = lines_of(case)
        if not lines.size:
            raise InputError(
                f"{case.name} has no lines to fault: give the faults in a scenario file"
            )
        # One row of draws for each case, so that a longer run begins with a shorter one's cases.
        draws = iter(rng.random((count, 11)).T)

        def among(options: np.ndarray) -> np.ndarray:
            return options[(next(draws) * len(options)).astype(int)]

        def within(low: float, high: float, step: float) -> np.ndarray:
            if self.continuous:
                return low + (high - low) * next(draws)
            return among(np.round(np.arange(low, high + 1e-9, step), 9))

        load_scale = within(*self.load, LOAD_STEP)
        duration_s = within(*self.duration_s, DURATION_STEP_S)
        which, position, at_bus = next(draws), next(draws), next(draws) < self.bus_faults
        bus = case.external[(position * len(case.external)).astype(int)]
        line = np.where(at_bus, _line_at(case, bus, which), lines[(which * len(lines)).astype(int)])
        spare = lines[~branches.bridges()[lines]]
        outage = among(spare if spare.size else np.array([NONE]))
        outage = np.where((next(draws) < self.outages) & (outage != line), outage, NONE)
        opens = (next(draws) < self.trips) & ~branches.split(outage, line)
        low, high = self.fault_x_pu
        reactance = low * (high / low) ** next(draws)
        spreads = {name: np.full(count, float(getattr(self, name))) for name in SPREADS}
        seed = next(draws) * 2**31 * any(getattr(self, name) for name in SPREADS)
        off, spare = np.full(count, NONE), np.flatnonzero(~case.slack[case.connection_bus])
        if self.units_off and spare.size and len(case.generators) > 2:
            # From a stream of their own, so that the other draws do not depend on this option.
            draws = iter(rng.spawn(1)[0].random((count, 2)).T)
            off = np.where(next(draws) < self.units_off, among(spare), NONE)
        return fault_table(
            case=first + np.arange(count),
            load_scale=load_scale,
            duration_s=duration_s,
            fault_bus=np.where(at_bus, case.bus_numbers[bus], 0),
            fault_position=np.where(at_bus, 0, position),
            fault_x_pu=reactance,
            load_seed=seed.astype(np.int64),
            **spreads,
            **unit_columns(case, "off_bus", "off_id", off),
            **branch_columns(case, "fault", np.where(at_bus, NONE, line)),
            **branch_columns(case, "trip", np.where(opens, line, NONE)),
            **branch_columns(case, "outage", outage),
        )


def _line_at(case: Case, bus: np.ndarray, which: np.ndarray) -> np.ndarray:
    """One of each bus's lines, picked by `which` from 0 to 1; NONE where it has only
    transformers."""
    lines = lines_of(case)
    ends = case.branch_ends[lines].ravel()
    order = np.argsort(ends, kind="stable")
    first, stop = np.searchsorted(ends[order], [bus, bus + 1])
    picked = np.take(order, first + (which * (stop - first)).astype(int), mode="clip")
    return np.where(stop > first, lines[picked // 2], NONE)
