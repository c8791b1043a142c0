"""The present, as the live page shows it: the last half minute, and each PMU's state."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.traces import median
from phasorguard.detect.history import History
from phasorguard.detect.panels import chart_of
from phasorguard.live.alarm_index import Entry, severity_of
from phasorguard.live.frame_handler import FrameHandler
from phasorguard.live.outages import RECOVERED
from phasorguard.live.watcher import Watcher
from phasorguard.prepare.stretches import Stretch
from phasorguard.report.chart_data import chart_json

SHOWN_S = 30
_POINTS, _LINES, _LEVEL_S = 900, 6, 2


class PmuState(NamedTuple):
    name: str
    state: str
    """One of STATES."""
    usable_percent: int
    """Of the last 10 s."""


STATES = ("absent", "zero", "frozen", "unsynchronised", "late", "suspect", "patchy", "good")


def pmu_states(handler: FrameHandler, watcher: Watcher) -> list[PmuState]:
    """Worst first."""
    suspected = watcher.latest.suspicion.max(axis=0, initial=0) > 0
    states = []
    for name, suspect in zip(watcher.outline.pmus, suspected.tolist(), strict=True):
        share, state = handler.outages.availability.get(name, 1.0), handler.outages.causes.get(name)
        if name in handler.lost_pmus:
            state = "absent"
        elif name in handler.late_pmus and state in (None, "absent"):
            state = "late"
        state = state or ("suspect" if suspect else "patchy" if share < RECOVERED else "good")
        states.append(PmuState(name, state, round(100 * share)))
    return sorted(states, key=lambda one: (STATES.index(one.state), one.usable_percent))


def recent_traces(history: History, onsets_s: list[float]) -> tuple[Stretch, np.ndarray]:
    """Copies of the last SHOWN_S, and of the seconds that its changes are measured from.

    Those come before the earliest onset, so that a lasting change does not fade from the chart.
    """
    clock, span = history.clock, history.clock.frames(_LEVEL_S, 3)
    first = max(history.end - clock.frames(SHOWN_S, 30), 0)
    onsets = (round((at_s - 0.1) * clock.rate_hz) - history.origin for at_s in onsets_s)
    stop = min(onsets, default=first + span)
    time_s = (history.origin + np.arange(first, history.end)) / clock.rate_hz
    part = Stretch(history.traces[first : history.end].copy(), time_s, {})
    return part, history.traces[stop - span : stop].copy()


def recent_chart(
    outline: Recording, part: Stretch, before: np.ndarray, findings: list[Entry], shift_s: float
) -> dict[str, Any]:
    """`findings` are the raised ones, whose times are `shift_s` ahead of the outline's."""
    level = median(before)
    if (unknown := np.isnan(level)).any():
        level[unknown] = median(part.traces[unknown][:, :: max(len(part.time_s) // 30, 1)])
    findings = sorted(findings, key=severity_of, reverse=True)
    leading = [pmu for one in findings for pmu in one["pmus"][:2]]
    chart = chart_of(outline, part.traces, level, part.time_s[0], 1 / outline.rate_hz, leading)
    back_s = shift_s * outline.dated
    chart = replace(chart.thinned(_POINTS, _LINES), start_s=chart.start_s + shift_s - back_s)
    onsets = [{"at_s": one["start_s"] - back_s, "text": one["kind"]} for one in findings]
    basis = "before the earliest raised finding" if findings else "at the left edge"
    return chart_json(chart, outline) | {
        "onsets": [onset for onset in onsets if onset["at_s"] >= chart.start_s],
        "caption": f"The PMUs that move most. Changes are from the level {basis}.",
    }
