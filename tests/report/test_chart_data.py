import numpy as np
from hypothesis import given
from hypothesis import strategies as st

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
    error = max(np.nanmax(lines) - np.nanmin(lines), 1e-4) / 100
    for packed, own in zip(panel["lines"], lines[:2], strict=True):
        values = np.cumsum([step for step in packed if step is not None]) / 10 ** panel["digits"]
        assert abs(values.min() - np.nanmin(own)) <= error >= abs(values.max() - np.nanmax(own))
    low, high = chart.panels[0].band
    assert (np.nanmin(low), np.nanmax(high)) == (np.nanmin(lines), np.nanmax(lines))
