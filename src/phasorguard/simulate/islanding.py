"""What is left of a grid as branches open and generators trip.

An island runs on by itself if it has a synchronous machine and some load. Otherwise it goes dead,
and its generators trip, as their protection would make them. The largest part of an island that
splits needs no load.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from phasorguard.grid.topology import islands
from phasorguard.simulate.system import System


@dataclass(frozen=True)
class Separation:
    """The grid just after a moment at which it lost equipment. Arrays hold positions."""

    time_s: float
    dead: np.ndarray
    """The buses that have just gone dead,"""
    lost: np.ndarray
    """and the generators that trip with them."""
    island: np.ndarray
    """For each bus, the number of its island from 1, or 0 where it is dead."""
    splits: bool
    """Whether parts that were joined now run apart."""


def separations(
    system: System, opened_s: Mapping[int, float], tripped_s: Mapping[int, float]
) -> Iterator[Separation]:
    """From the times at which branches open and generators trip, both by position.

    What is out of service from the start has a negative time.
    """
    case, before = system.case, system.island + 1
    loaded = case.index([load.bus for load in case.loads if not load.netted])
    online = np.ones(len(case.generators), bool)
    for time_s in sorted({t for t in (*opened_s.values(), *tripped_s.values()) if t >= 0}):
        online[[unit for unit, t in tripped_s.items() if t <= time_s]] = False
        part = islands(case, [branch for branch, t in opened_s.items() if t <= time_s])
        formed = np.unique(part[case.generator_bus[system.machines[online[system.machines]]]])
        # Of two parts of one size, the one with the slack bus is the grid.
        size = np.bincount(part, 1 + 0.5 * case.slack)
        origin = np.zeros(len(size), int)
        origin[part] = system.island
        largest = {origin[one]: one for one in formed[np.argsort(size[formed])]}
        live = formed[np.isin(formed, [*part[loaded], *largest.values()])]
        island = np.where(np.isin(part, live), 1 + np.searchsorted(live, part), 0)
        lost = np.flatnonzero(online & (island[case.generator_bus] == 0))
        online[lost] = False
        splits = len(live) > len(np.unique(before[island > 0]))
        yield Separation(time_s, np.flatnonzero((island == 0) & (before > 0)), lost, island, splits)
        before = island
