"""What the report of a recording holds."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from phasorguard.core.explanation import as_json
from phasorguard.core.finding import SEVERITIES, Finding
from phasorguard.core.traces import median
from phasorguard.core.windows import KINDS
from phasorguard.detect.findings import Findings
from phasorguard.detect.importance import importance, relative_size
from phasorguard.detect.panels import Chart, Panel, chart_of
from phasorguard.report.assets import packed_json
from phasorguard.report.chart_data import chart_json, finding_json
from phasorguard.report.coverage_strips import BINS, strips

_OVERVIEW_POINTS, _OVERVIEW_LINES = 1600, 4


class Row(NamedTuple):
    number: int
    """Counted from 1, in order of onset."""
    finding: Finding
    chart: Chart | None

    @property
    def size(self) -> float:
        return round(relative_size(self.finding), 5)


def contents(findings: Findings, describe: Callable[[Row], str]) -> dict[str, Any]:
    """The values of findings.html. `describe` gives the HTML of an opened finding."""
    parts = findings.records or (findings,)
    charted = ((one, part.overview.chart_of(one)) for part in parts for one in part)
    rows = [Row(number, *pair) for number, pair in enumerate(charted, 1)]
    rows.sort(key=lambda row: importance(row.finding), reverse=True)
    counts = Counter(one.severity for one in findings)
    return {
        "findings": findings,
        "parts": parts,
        "rows": rows,
        "severities": [f"{counts[name]:,} {name}" for name in SEVERITIES[::-1] if counts[name]],
        "details": {row.number: _detail(row, describe(row)) for row in rows},
        "overview": None if findings.records else packed_json(_overview(findings, rows)),
        "strips": strips(findings),
        "bins": BINS,
    }


def _detail(row: Row, html: str) -> str:
    """Each is packed by itself, so that the page unpacks only those that are opened."""
    chart = row.chart and finding_json(row.chart, row.finding)
    modes = [as_json(mode) for mode in row.finding.modes]
    return packed_json({"html": html, "chart": chart, "modes": modes})


def _overview(findings: Findings, rows: list[Row]) -> dict[str, Any]:
    recording, overview = findings.recording, findings.overview
    step_s, traces = overview.traces.lines()
    leading = [pmu for row in rows[:_OVERVIEW_LINES] for pmu in row.finding.pmus[:1]]
    chart = chart_of(recording, traces, median(traces), 0, step_s, leading)
    chart = chart.thinned(_OVERVIEW_POINTS, _OVERVIEW_LINES)
    caption = (
        "Changes are from each PMU's median. A line breaks where its PMU read zero or had no "
        "usable data. Click a mark to open its finding."
    )
    marks = [
        {
            "number": number,
            "at_s": one.start_s,
            "rank": one.rank,
            "kind": one.kind,
            "text": f"{number}. {one.severity} {one.title}",
        }
        for number, one, _ in rows
    ]
    data = {
        "traces": chart_json(chart, recording)
        | {"findings": marks, "blind": findings.not_enough_data, "caption": caption}
    }
    if overview.chances.used:
        step_s, chances = overview.chances.lines()
        panel = Panel("Probability of each kind", chances.astype(np.float32))
        windows = Chart(0, step_s, tuple(KINDS), (panel,)).thinned(_OVERVIEW_POINTS)
        data["chances"] = chart_json(windows, recording)
    return data
