"""What was not judged: which PMUs, when, and why."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.detect.clock import SLOWEST_MODEL_HZ, Clock
from phasorguard.detect.frequency_slopes import FEWEST_AFTER_S
from phasorguard.detect.segments import Segment
from phasorguard.detect.spectral_lines import HIGHEST_SHARE, LOWEST_HZ
from phasorguard.detect.voltage_steps import FEWEST_AMBIENT_S
from phasorguard.prepare.clean import runs
from phasorguard.prepare.voltage_changes import REASONS

MOST_LISTED = 10_000
"""Of each kind of entry. Any more are only counted."""
_DEAD_SHARE = 0.1


@dataclass(frozen=True)
class Outage:
    pmu: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class RejectedExcursion:
    """A voltage that passed the limit, but that the witness rule took for bad data."""

    time_s: float
    pmus: tuple[str, ...]
    change_percent: float
    frames: int
    reason: str


class _Spells:
    """The stretches in which each row of a mask is true, joined from one segment to the next."""

    def __init__(self) -> None:
        self.found: list[list[float]] = []
        self._latest: dict[int, list[float]] = {}

    def add(self, row: int, start_s: float, end_s: float) -> None:
        if (latest := self._latest.get(row)) and start_s - latest[2] < 1e-6:
            latest[2] = end_s
        elif len(self.found) < MOST_LISTED:
            self._latest[row] = [row, start_s, end_s]
            self.found.append(self._latest[row])

    def add_mask(self, mask: np.ndarray, edges_s: np.ndarray) -> None:
        for row, start, stop in zip(*(part.tolist() for part in runs(mask)), strict=True):
            self.add(row, float(edges_s[start]), float(edges_s[stop]))


class Coverage:
    def __init__(self, recording: Recording) -> None:
        self.pmus, self.clock = recording.pmus, Clock(recording.rate_hz)
        self.start_s = self.end_s = np.nan
        self.usable_s = np.zeros(len(self.pmus))
        self.problems: dict[str, Any] = Counter()
        self.rejected: list[RejectedExcursion] = []
        self.rejected_count = 0
        self._unseen = {"voltage", "frequency"}
        self._highest = np.zeros(len(self.pmus))
        self._blind, self._out, self._unsynchronised = _Spells(), _Spells(), _Spells()

    def add(self, segment: Segment) -> None:
        usable, rate_hz = segment.arrays["usable"], self.clock.rate_hz
        edges = np.minimum(
            segment.frames.start + self.clock.second * np.arange(usable.shape[1] + 1),
            segment.frames.stop,
        )
        edges_s = np.round((segment.origin + edges) / rate_hz, 3)
        if edges_s[0] > self.end_s:
            self._blind.add(0, self.end_s, float(edges_s[0]))
        self.start_s, self.end_s = np.fmin(self.start_s, edges_s[0]), float(edges_s[-1])
        self._unseen = {k for k in self._unseen if np.isnan(segment.arrays[f"second_{k}"]).all()}
        anyone = usable.sum(axis=0, keepdims=True) > 0
        usable = segment.arrays["reporting"] & anyone
        self.usable_s += usable @ np.diff(edges_s)
        self._blind.add_mask(~anyone, edges_s)
        self._out.add_mask(~usable, edges_s)
        self._unsynchronised.add_mask(segment.arrays["unsynchronised"], edges_s)
        for name, counts in segment.problems.items():
            self.problems[name] += counts
        voltage, changes = segment.arrays["second_voltage"], segment.changes
        self._highest = np.fmax(self._highest, np.fmax.reduce(voltage, axis=1))
        # The noise on a dead bus is no excursion.
        dead = changes.level < _DEAD_SHARE * self._highest[changes.pmu]
        rejected = changes[(changes.rejected > 0) & ~dead]
        for frame in np.unique(rejected.frame).tolist():
            self.rejected_count += 1
            if len(self.rejected) < MOST_LISTED:
                same = rejected[rejected.frame == frame]
                worst = np.abs(same.size).argmax()
                self.rejected.append(
                    RejectedExcursion(
                        round((segment.origin + frame) / rate_hz, 3),
                        tuple(sorted(self.pmus[k] for k in same.pmu)[:5]),
                        round(100 * float(same.size[worst]), 1),
                        int(same.frames[worst]),
                        REASONS[same.rejected[worst]],
                    )
                )

    @property
    def usable_share(self) -> float:
        """Of all PMUs' time."""
        return float(self.usable_s.mean() / (self.end_s - self.start_s))

    @property
    def not_enough_data(self) -> list[tuple[float, float]]:
        """The stretches in which no PMU could be used."""
        return [(start_s, end_s) for _, start_s, end_s in self._blind.found]

    @property
    def outages(self) -> list[Outage]:
        return self._listed(self._out)

    @property
    def clock_faults(self) -> list[Outage]:
        return self._listed(self._unsynchronised)

    def _listed(self, spells: _Spells) -> list[Outage]:
        found = (
            Outage(self.pmus[int(row)], start_s, end_s) for row, start_s, end_s in spells.found
        )
        return sorted(found, key=lambda one: (one.start_s, one.pmu))

    @property
    def not_judged(self) -> list[str]:
        """What this length, this rate and these channels leave unjudged."""
        length_s, rate_hz = self.end_s - self.start_s, self.clock.rate_hz
        lowest_hz, highest_hz = max(LOWEST_HZ, 5 / length_s), HIGHEST_SHARE * rate_hz
        items = []
        if not self.clock.has_model:
            items.append(f"events under the limits, which need {SLOWEST_MODEL_HZ} frames/s")
            items.append(f"anything between two rows, which are {1 / rate_hz:.3g} s apart")
        elif length_s < FEWEST_AMBIENT_S + FEWEST_AFTER_S:
            items.append("events under the limits, for lack of ambient data to compare with")
        else:
            items.append(
                f"events under the limits in the first {FEWEST_AMBIENT_S} s and the last "
                f"{FEWEST_AFTER_S} s"
            )
        if length_s < 5:
            items.append("islands and oscillations, which take 5 s")
        elif lowest_hz > highest_hz:
            items.append("oscillations, which need faster data")
        else:
            items.append(f"oscillations under {lowest_hz:.2g} Hz or over {highest_hz:.3g} Hz")
        return items + [f"{name}, which no PMU gives" for name in sorted(self._unseen)]

    @property
    def notices(self) -> list[str]:
        notices = []
        if blind := self.not_enough_data:
            notices.append(
                f"Not enough data: {_some([f'{a:.0f} to {b:.0f} s' for a, b in blind], 50)}"
            )
        share = self.usable_s / (self.end_s - self.start_s)
        if (
            poor := np.flatnonzero(
                self.usable_s < (self.end_s - self.start_s - sum(b - a for a, b in blind)) - 0.5
            )
        ).size:
            worst = sorted((share[k], self.pmus[k]) for k in poor)
            named = _some([f"{name} ({1 - own:.1%})" for own, name in worst], 5)
            notices.append(
                f"No usable data at times from {len(poor)} of {len(share)} PMUs: {named}"
            )
        if faults := self.clock_faults:
            listed = _some(
                [f"{one.pmu} from {one.start_s:.0f} to {one.end_s:.0f} s" for one in faults], 5
            )
            notices.append(f"Clock fault, so that angles and frequency were not judged: {listed}")
        if self.rejected:
            listed = _some(
                [f"{one.change_percent:+.0f} % at {one.time_s:.2f} s" for one in self.rejected],
                5,
                self.rejected_count,
            )
            notices.append(f"Voltage excursions taken for bad data: {listed}")
        return [*notices, f"Not judged: {'; '.join(self.not_judged)}"]

    def to_dict(self) -> dict[str, Any]:
        return {
            "not_enough_data": [{"start_s": a, "end_s": b} for a, b in self.not_enough_data],
            "usable_share": round(self.usable_share, 4),
            "not_judged": self.not_judged,
            "outages": [asdict(one) for one in self.outages],
            "clock_faults": [asdict(one) for one in self.clock_faults],
            "rejected_excursions": [
                asdict(one) | {"pmus": list(one.pmus)} for one in self.rejected
            ],
        }


def _some(items: list[str], most: int, count: int = 0) -> str:
    more = max(count, len(items)) - most
    return ", ".join(items[:most]) + f" and {more} more" * (more > 0)
