from dataclasses import replace

import numpy as np
import pytest

import phasorguard as pg
from phasorguard.detect.abrupt import measure_frequency, measure_voltage
from phasorguard.detect.detect import Detection
from phasorguard.detect.history import History
from phasorguard.detect.oscillation import measure_oscillation
from phasorguard.prepare.stretches import frame_count, stretch


def history_of(recording):
    history = History(recording)
    history.put(0, stretch(recording, range(frame_count(recording))).traces)
    return history


SEEDS = (0, 1, 2)


def of_kind(findings, kind):
    return [finding for finding in findings if finding.kind == kind]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_field_frequency_drop(reference, seed):
    findings = pg.analyze(pg.read(reference / "recordings/one_pmu_frequency_drop.csv"), seed=seed)
    drop = of_kind(findings, "frequency")[0]
    assert drop.start_s == pytest.approx(120.5, abs=2) and drop.size[
        "deviation_mhz"
    ] == pytest.approx(-47, abs=5)
    assert findings[0].start_s >= 110 and len(findings) <= 4
    assert any(start < 95 < end for start, end in findings.not_enough_data)


@pytest.mark.parametrize("seed", SEEDS)
def test_field_ambient_data_with_dropouts_and_spikes(reference, seed):
    recording, rng = (
        pg.read(reference / "recordings/isone_ambient.csv"),
        np.random.default_rng(seed),
    )
    assert list(pg.analyze(recording, seed=seed)) == []
    recording.values[
        rng.integers(1350, size=40), rng.integers(35, size=40), rng.integers(5, size=40)
    ] *= 1.008
    recording["vm"][400] *= 0.5
    recording.values[800:830] = 0
    assert list(pg.analyze(recording, seed=seed)) == []


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("case", "key_hz"), [(1, 0.82), (2, 1.19), (6, 1.27)])
def test_the_contest_oscillations(reference, case, key_hz, seed):
    findings = pg.analyze(pg.read(reference / f"recordings/contest_case{case}.csv.gz"), seed=seed)
    (oscillation,) = of_kind(findings, "oscillation")
    assert 26 <= oscillation.start_s <= 36 and oscillation.frequency_hz == pytest.approx(
        key_hz, abs=0.03
    )
    assert not of_kind(findings, "frequency") and findings[0].start_s >= 22
    if case == 2:
        assert of_kind(findings, "voltage")[0].start_s == pytest.approx(28, abs=0.2)


def test_order_units_and_workers_change_no_finding(reference):
    recording = pg.read(reference / "recordings/contest_case6.csv.gz")
    other = replace(
        recording, pmus=recording.pmus[::-1], values=recording.values[:, ::-1] * [1000, 1, 1e-3, 1]
    )
    first, second = pg.analyze(recording, seed=4), pg.analyze(other, seed=4, workers=1)
    assert [(one.kind, one.pmus) for one in first] == [(one.kind, one.pmus) for one in second] != []
    assert [one.start_s for one in first] == pytest.approx(
        [one.start_s for one in second], abs=0.002
    )


def test_a_frequency_only_sensor_at_fifty_hertz(make_recording):
    def loss(time_s):
        return -0.12 * (1 - np.exp(-np.maximum(time_s - 30, 0) / 4))

    recording = make_recording(70, pmus=1, rate_hz=10, nominal_hz=50, deviation_hz=loss)
    (finding,) = pg.analyze(
        replace(recording, quantities=("f",), values=recording.values[..., 4:]), seed=0
    )
    assert (finding.kind, finding.start_s) == ("frequency", pytest.approx(30, abs=1))


@pytest.mark.parametrize(("pmus", "left", "frames"), [(1, 0.6, 12), (3, 0.1, 30), (1, 0.99, 5)])
def test_a_sag_on_a_grid_too_stiff_to_swing(make_recording, pmus, left, frames):
    recording = make_recording(30, pmus)
    recording["vm"][450 : 450 + frames] *= left
    (finding,) = pg.analyze(recording, seed=0)
    assert (finding.kind, finding.start_s) == ("voltage", pytest.approx(15, abs=0.05))


@pytest.mark.parametrize("rate_hz", [6, 10, 25, 30])
def test_one_devices_glitch_does_not_stand_out_at_any_rate(make_recording, rate_hz):
    recording = make_recording(30, rate_hz=rate_hz)
    standing = []
    for pmu in range(2):
        recording["vm"][15 * rate_hz : 15 * rate_hz + 3 + pmu, : 1 + pmu] *= 0.8
        found = measure_voltage(history_of(recording), Detection("voltage", 15, 14, 3))
        standing.append(found.standing)
    assert standing[0] < 7 < standing[1]


def test_a_dip_is_timed_and_sized(make_recording):
    recording = make_recording()
    recording["vm"][600:606] *= [0.7, 0.9, 0.99]
    recording["vm"][606:] *= 0.99
    found = measure_voltage(history_of(recording), Detection("voltage", 20.3, 19, 9))
    assert (found.start_s, found.end_s) == pytest.approx((20, 20.2))
    assert found.size == pytest.approx({"dip_percent": 30, "step_percent": -1}, abs=0.03)
    assert found.pmus == ("Bus 1", "Bus 2")


def test_a_frequency_slide_is_sized(make_recording):
    recording = make_recording(
        deviation_hz=lambda t: -0.05 * np.clip(t - 15, 0, 4) + 0.01 * np.maximum(t - 19, 0)
    )
    found = measure_frequency(history_of(recording), Detection("frequency", 15, 18, 9), np.inf)
    assert found.size == pytest.approx({"deviation_mhz": -200, "rocof_mhz_per_s": -50}, abs=4)
    assert found.end_s == pytest.approx(19, abs=0.3)


@pytest.mark.parametrize(("frequency_hz", "damping"), [(0.23, 0.01), (1.37, 0), (4.6, -0.001)])
def test_an_oscillation_is_measured_over_its_length(make_recording, frequency_hz, damping):
    omega = 2 * np.pi * frequency_hz
    recording = make_recording(
        60, deviation_hz=lambda t: 0.02 * np.exp(-damping * omega * t) * np.sin(omega * t)
    )
    size = measure_oscillation(history_of(recording), 0, 48).size
    assert size["frequency_hz"] == pytest.approx(frequency_hz, abs=0.002)
    assert size["damping_percent"] == pytest.approx(100 * damping, abs=0.05)
    assert size["amplitude_mhz"] == pytest.approx(
        20 * np.exp(-damping * omega * (6 if damping > 0 else 54)), rel=0.12
    )


def test_unusable_data_is_never_called_quiet(make_recording):
    recording = make_recording(90)
    recording.values[900:1800] = recording.values[899]
    findings = pg.analyze(recording)
    assert list(findings) == [] and findings.not_enough_data == [(30, 60)]
    recording.values[:] = recording.values[0]
    with pytest.raises(pg.InputError, match="not enough data"):
        pg.analyze(recording)
    with pytest.raises(pg.InputError, match="too short"):
        pg.analyze(make_recording(11))


def test_a_year_long_gap_costs_nothing(make_recording):
    recording = make_recording(60)
    findings = pg.analyze(
        replace(recording, time_s=recording.time_s + 3e7 * (recording.time_s >= 30))
    )
    assert findings.not_enough_data == [(30, 3e7 + 30)]


def test_the_seed_is_fresh_recorded_and_repeats_the_run(make_recording):
    recording = make_recording(20)
    first, second = pg.analyze(recording), pg.analyze(recording)
    again = pg.analyze(recording, seed=first.seed)
    first, second, again = (one.overview.chances.low for one in (first, second, again))
    assert np.array_equal(first, again, True) and not np.array_equal(first, second, True)
