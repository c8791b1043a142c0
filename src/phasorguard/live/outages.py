"""Follows each PMU's health in a stream. PMUs that fail together are one outage."""

from dataclasses import dataclass

import numpy as np

from phasorguard.detect.history import SUMMARY_SECONDS, History

HEALTH_S, POOR, RECOVERED = 10, 0.5, 0.9
"""A PMU is out once it fills under half of the last 10 s, and until it fills nine tenths."""
_TOGETHER_S, _FEWEST_SECONDS = 2, 3
CAUSES = {
    "absent": "No usable data",
    "frozen": "Frozen data",
    "zero": "A voltage of exactly zero",
    "unsynchronised": "A clock fault, so no angles or frequency,",
}


@dataclass(eq=False)
class PmuOutage:
    cause: str
    start_s: float
    """On the source's own clock, so that it outlasts a fresh start of the stream."""
    pmus: list[str]
    """Those that are still out. The outage is over once there are none."""


class Outages:
    def __init__(self) -> None:
        self.open: list[PmuOutage] = []
        self.availability: dict[str, float] = {}
        self.causes: dict[str, str] = {}
        """Of the PMUs that are out."""

    def check(self, history: History, origin_s: float, excused: set[str]) -> list[PmuOutage]:
        """The outages that began or changed. PMUs in `excused` have their source's own alarm."""
        clock, stop = history.clock, history.end // history.clock.second
        if stop < _FEWEST_SECONDS:
            return []
        first = max(stop - SUMMARY_SECONDS + 1, 0)
        voltage = history.second_voltage[first:stop]
        zero = (
            (history.zero_frames[first:stop] > 0) & np.isnan(voltage) & (history.level > 0)[:, None]
        )
        absent = ~history.reporting[first:stop]
        frozen = absent & np.isfinite(np.fmax(voltage, history.second_frequency[first:stop]))
        marks = {
            "zero": zero,
            "frozen": frozen,
            "unsynchronised": history.unsynchronised[first:stop],
            "absent": absent,
        }
        bad, span = np.logical_or.reduce([*marks.values()]), clock.seconds(HEALTH_S, 3)
        share = 1 - bad[:, -span:].mean(axis=1)
        self.availability = dict(zip(history.pmus, share.tolist(), strict=True))
        was_out = np.array([name in self.causes for name in history.pmus])
        out = np.flatnonzero((share < np.where(was_out, RECOVERED, POOR)) & (was_out | bad[:, -1]))
        counts = np.array([mark[out, -span:].sum(axis=1) for mark in marks.values()])
        causes = np.array(list(marks))[counts.argmax(axis=0)].tolist()
        self.causes = {history.pmus[k]: cause for k, cause in zip(out, causes, strict=True)}
        changed = []
        for outage in self.open:
            if (still := [name for name in outage.pmus if name in self.causes]) != outage.pmus:
                outage.pmus = still
                changed.append(outage)
        self.open = [one for one in self.open if one.pmus]
        known = excused.union(*(one.pmus for one in self.open))
        for k in out.tolist():
            if (name := history.pmus[k]) not in known:
                began = history.origin + (first + _start_of(bad[k], span)) * clock.second
                outage = self._joined(name, origin_s + began / clock.rate_hz)
                changed += [outage] * (outage not in changed)
        return changed

    def _joined(self, name: str, start_s: float) -> PmuOutage:
        for outage in self.open:
            if outage.cause == self.causes[name] and abs(outage.start_s - start_s) <= _TOGETHER_S:
                outage.pmus = [*outage.pmus, name]
                return outage
        self.open.append(PmuOutage(self.causes[name], start_s, [name]))
        return self.open[-1]


def _start_of(bad: np.ndarray, span: int) -> int:
    """The first bad second since the PMU was last good for half a span."""
    seconds = np.flatnonzero(bad)
    breaks = np.flatnonzero(np.diff(seconds) > span // 2)
    return int(seconds[breaks[-1] + 1 if breaks.size else 0])
