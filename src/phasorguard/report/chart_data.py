"""Charts as the JSON that static/charts.js draws."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.recording import Recording
from phasorguard.detect.panels import FREQUENCY, Chart, Panel


def chart_json(chart: Chart, recording: Recording | None = None) -> dict[str, Any]:
    """With a dated recording, the time axis shows the clock."""
    return {
        "start_s": chart.start_s,
        "step_s": chart.step_s,
        "origin_s": recording.origin_s if recording and recording.dated else None,
        "axis": "UTC" if recording and recording.dated else "Seconds from the first sample",
        "names": chart.names,
        "panels": [_panel(panel, chart.levels) for panel in chart.panels],
    }


def finding_json(chart: Chart, finding: Finding) -> dict[str, Any]:
    """Time counts from the onset, and the panel of the finding's own quantity comes first."""
    data = chart_json(chart)
    for panel in data["panels"]:
        if panel["label"] == FREQUENCY:
            panel["marks"] = list(_frequency_marks(finding))
    if finding.kind == "frequency":
        data["panels"].sort(key=lambda panel: panel["label"] != FREQUENCY)
    remarks = {
        "Changes are from the level before the onset.": True,
        "Thinned: each stretch keeps its lowest and highest value.": chart.is_thinned,
        "Only its start is drawn.": finding.end_s > chart.end_s + 1,
        "Scaled to the oscillation: double-click to see everything.": any(
            panel.view for panel in chart.panels
        ),
    }
    return data | {
        "start_s": chart.start_s - finding.start_s,
        "axis": "Seconds from the onset",
        "onsets": [{"at_s": 0, "text": "onset"}],
        "caption": " ".join(remark for remark, holds in remarks.items() if holds),
    }


def _frequency_marks(finding: Finding) -> Iterator[dict[str, Any]]:
    """The levels of NERC's BAL-003, each over the seconds that it was measured in."""
    extreme_s = finding.size.get("extreme_s", finding.start_s) - finding.start_s
    spans = {"before": (-16, 0), "extreme": (extreme_s, extreme_s), "settled": (20, 52)}
    for name, span in spans.items():
        if hertz := finding.size.get(f"{name}_hz"):
            yield {"span_s": span, "value": hertz, "text": f"{name} {hertz:.3f}"}


def _panel(panel: Panel, levels: int) -> dict[str, Any]:
    values = panel.lines if panel.band is None else np.vstack([panel.lines, panel.band])
    known = values[np.isfinite(values)]
    low, high = panel.view or (known.min(initial=np.inf), known.max(initial=-np.inf))
    least = levels / max(float(high) - float(low), 1e-4)
    power = 10.0 ** int(np.floor(np.log10(least)))
    scale = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return {
        "label": panel.label,
        "scale": scale,
        "lines": _steps(panel.lines, scale),
        "band": None if panel.band is None else _steps(panel.band, scale),
        "view": panel.view,
    }


def _steps(lines: np.ndarray, scale: float) -> list[list[int | None]]:
    """Each value's step from the last known one, times `scale`. Whole steps compress well."""
    encoded = []
    for line in np.rint(lines.astype(float) * scale):
        known, steps = np.isfinite(line), np.full(len(line), None)
        steps[known] = np.diff(line[known], prepend=0).astype(np.int64)
        encoded.append(steps.tolist())
    return encoded
