import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phasorguard as pg
from phasorguard.detect import overview
from phasorguard.detect.panels import Chart, Panel
from phasorguard.report.chart_data import chart_json


@given(st.integers(0, 999), st.integers(1, 900), st.integers(-3, 9))
def test_thinning_and_packing_keep_every_extreme(seed, points, power):
    rng = np.random.default_rng(seed)
    lines = (rng.standard_cauchy((4, points)) * 10.0**power).astype(np.float32)
    lines[:, 1:][rng.random((4, points - 1)) < 0.3] = np.nan
    chart = Chart(5, 0.1, tuple("abcd"), (Panel("x", lines),)).thinned(50, 2)
    assert chart.points <= 50 and 0 <= chart.end_s - (5 + 0.1 * points) + 1e-9 < 2 * chart.step_s
    (panel,) = chart_json(chart)["panels"]
    error = max(np.nanmax(lines) - np.nanmin(lines), 1e-4) / 400
    for packed, own in zip(panel["lines"], lines[:2], strict=True):
        values = np.cumsum([step for step in packed if step is not None]) / panel["scale"]
        assert abs(values.min() - np.nanmin(own)) <= error >= abs(values.max() - np.nanmax(own))
    low, high = chart.panels[0].band
    assert (np.nanmin(low), np.nanmax(high)) == (np.nanmin(lines), np.nanmax(lines))


def test_with_too_many_findings_the_least_are_thinned_and_then_dropped(make_recording, monkeypatch):
    monkeypatch.setattr(overview, "_VALUES_IN_FULL", 3000)
    monkeypatch.setattr(overview, "MOST_CHARTS", 2)
    recording = make_recording(40, 5)
    for at_s, depth in ((7, 0.3), (18, 0.6), (31, 0.2)):
        recording["vm"][30 * at_s : 30 * at_s + 4] *= 1 - depth
    findings = pg.analyze(recording, seed=0)
    brief, full, dropped = map(findings.overview.chart_of, findings)
    assert (len(brief.names), len(full.names), dropped) == (3, 5, None)
    assert brief.panels[0].lines.min() == pytest.approx(-30, abs=0.1)
