from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import median_filter

import phasorguard as pg
from phasorguard.core.windows import F, P, Q, V
from phasorguard.prepare import clean
from phasorguard.prepare.channels import prepare
from phasorguard.prepare.stretches import chunks, stretch


def test_power_from_phasors(make_recording):
    traces = prepare(make_recording()).traces
    assert traces[:, [P, Q]].mean(axis=(0, 2)) == pytest.approx(
        [300 * np.cos(np.pi / 6), 150], rel=1e-4
    )


@pytest.mark.parametrize(
    ("rate_hz", "nominal_hz"), [(10, 60), (25, 50), (30, 60), (50, 50), (120, 60)]
)
def test_frequency_from_wrapping_angles_at_any_rate(make_recording, rate_hz, nominal_hz):
    recording = make_recording(
        rate_hz=rate_hz, nominal_hz=nominal_hz, deviation_hz=0.1, origin_s=1.7e9
    )
    traces = prepare(
        replace(recording, quantities=recording.quantities[:4], values=recording.values[..., :4])
    ).traces
    expected = nominal_hz + 0.111 + 0.002 * np.sin(0.3 * np.arange(1200) / 30)
    assert traces.shape == (3, 4, 1200)
    assert traces[:, F, 5:].mean(axis=0) == pytest.approx(expected[5:], abs=1e-3)


def test_bad_samples_are_repaired_or_masked_and_counted(make_recording):
    recording = make_recording(flagged=np.zeros((1200, 3), bool))
    expected = prepare(recording).traces
    recording["f"][100, 0] += 0.5
    recording["vm"][150, 0] *= 0.5
    recording.values[200:205, 1] = 0
    recording.values[300:360, 1] = np.nan
    recording.values[500:560, 2] = recording.values[499, 2]
    recording.flagged[700:703, 0], recording["vm"][700:703, 0] = True, 17
    traces = prepare(recording).traces
    assert np.isnan(traces).sum(axis=2).tolist() == [[0] * 4, [60] * 4, [60] * 4]
    assert np.nanmax(np.abs(traces - expected)[:, [V, F]], axis=(0, 2)) == pytest.approx(
        [0, 0], abs=0.06
    )
    counts = [
        [pmu[name] for name in ("missing", "flagged", "frozen", "spikes")]
        for pmu in pg.info(recording)["quality"]
    ]
    assert counts == [[0, 3, 0, 2], [65, 0, 0, 0], [0, 0, 60, 0]]


def test_a_short_fault_is_no_spike(make_recording):
    recording = make_recording()
    recording["vm"][600:603] *= np.array([[0.8], [0.4], [0.9]])
    assert prepare(recording).traces[:, V, 601] == pytest.approx(80, rel=1e-3)


def test_a_simulation_at_rest_is_not_frozen():
    run = pg.simulate_run(pg.load_case("wscc9"), pg.Scenario((pg.BusFault(5, 10, 10.1),)), 14)
    values = np.round(np.stack([run.vm_pu, run.va_deg], axis=2), 4)
    recording = pg.Recording(run.time_s, tuple("abcdefghi"), ("vm", "va"), values, 30, 60)
    assert np.isfinite(prepare(recording).traces[:, V]).all()


@pytest.mark.parametrize("rate_hz", [25, 30, 60])
def test_chunks_equal_the_whole(make_recording, rate_hz):
    recording, rng = (
        make_recording(300, rate_hz=rate_hz, origin_s=1_700_000_077.0),
        np.random.default_rng(1),
    )
    recording.values[rng.random(recording.values.shape) < 0.003] *= 1.3
    recording.values[rng.random(recording.values.shape[:2]) < 0.02] = np.nan
    pieces = [stretch(one.recording, one.frames).traces for one in chunks([recording])]
    assert len(pieces) > 2
    np.testing.assert_array_equal(np.concatenate(pieces, axis=-1), prepare(recording).traces)


@given(st.integers(0, 1000))
def test_gap_filling_and_spike_finding_match_numpy_and_scipy(seed):
    rng = np.random.default_rng(seed)
    trace = rng.standard_cauchy((1, 80))
    expected = np.abs(trace - median_filter(trace, (1, 5))) > 2
    assert (
        clean.short_spikes(trace, np.full_like(trace, 2))[:, 2:-2].tolist()
        == expected[:, 2:-2].tolist()
    )
    trace[0, 1:-1][rng.random(78) < 0.4] = np.nan
    known = np.flatnonzero(np.isfinite(trace[0]))
    expected = np.interp(np.arange(80), known, trace[0, known])
    clean.fill_gaps(trace, 80)
    assert trace[0] == pytest.approx(expected)
