"""Small events, what was not judged, and the same findings however the data arrives."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from large_events import background, change, ramp, random_case

import phasorguard as pg
from phasorguard.detect.change_point import onset_of
from phasorguard.detect.confirmation import Rule
from phasorguard.detect.history import Rolling
from phasorguard.detect.pipeline import Detector
from phasorguard.detect.thresholds import Proposal, fit_rule
from phasorguard.events.model import EventModel
from phasorguard.simulate.events.fleets import add_bad_data


@pytest.mark.parametrize("seed", range(200, 216))
def test_pieces_and_previews_change_no_finding(seed):
    (recording, _), rng = random_case(seed), np.random.default_rng(seed)
    recording = replace(recording, pmus=recording.pmus[:6], values=recording.values[:, :6])
    if "f" in recording.quantities:
        add_bad_data(
            {name: recording[name].T for name in recording.quantities}, recording.rate_hz, 3, rng
        )
    expected = pg.analyze(recording, seed=0)
    detector, found = Detector(recording, pg.load_model("events"), 0), []
    edges = np.unique([0, len(recording.time_s), *rng.integers(len(recording.time_s), size=12)])
    for k, (first, stop) in enumerate(pairwise(edges)):
        found += detector.feed(recording.rows(slice(first, stop)))
        if k % 3 == 0:
            detector.preview()
    found = sorted(found + detector.finish(), key=lambda one: (one.start_s, one.kind))
    assert [one for one in found if one.kind != "tampering"] == list(expected)
    assert detector.coverage.to_dict() == expected.coverage.to_dict()


def test_a_thirty_millihertz_trip_stands_out_only_from_a_calm_grid(make_recording):
    def trip(time_s):
        return -0.03 * np.tanh((time_s - 100).clip(0) / 5)

    def lively(time_s):
        return trip(time_s) + 0.02 * np.sin(time_s / 4) + 0.02 * np.sin(time_s / 9)

    for deviation_hz, count in ((trip, 1), (lively, 0)):
        recording = make_recording(160, rate_hz=10, nominal_hz=50, deviation_hz=deviation_hz)
        findings = pg.analyze(
            replace(recording, quantities=("f",), values=recording.values[..., 4:])
        )
        assert [(one.subtype, one.past_limit) for one in findings] == [
            ("generation_loss", False)
        ] * count
        assert [one.start_s for one in findings] == pytest.approx([100] * count, abs=1)
        assert "voltage, which no PMU gives" in findings.coverage.not_judged


@pytest.mark.parametrize(("frames", "pmus", "count"), [(5, 1, 1), (2, 3, 1), (2, 1, 0)])
def test_a_small_dip_needs_witnesses_too(make_recording, frames, pmus, count):
    recording = make_recording(30)
    recording["vm"][450 : 450 + frames, :pmus] *= 0.99
    findings = pg.analyze(recording)
    assert [(one.severity, one.start_s) for one in findings] == [("minor", 15)] * count
    assert [one.size["dip_percent"] for one in findings] == pytest.approx([1] * count, abs=0.03)


def test_a_faint_line_beyond_what_the_classifier_knows(make_recording):
    recording = make_recording(90, rate_hz=60)
    recording["vm"][2400:] *= 1 + 0.002 * np.sin(2 * np.pi * 17 * recording.time_s[2400:, None])
    (found,) = pg.analyze(recording)
    assert (found.severity, found.frequency_hz) == ("minor", pytest.approx(17, abs=0.01))
    assert found.size["amplitude_voltage_percent"] == pytest.approx(0.2, rel=0.05)


def test_terminals_of_one_device_do_not_corroborate(make_recording):
    recording = make_recording()
    recording["vm"][600:610] *= 0.7
    assert pg.analyze(recording)[0].corroborated
    recording["f"][:] = recording["f"][:, :1]
    assert pg.analyze(recording)[0].corroborated is False


def test_a_finding_names_the_pmus_that_were_out(make_recording):
    recording = make_recording()
    recording["vm"][600:610] *= 0.7
    recording.values[450:750, 1] = np.nan
    (found,) = pg.analyze(recording)
    assert found.pmus_out == ("Bus 2",) and "may be nearer" in found.summary


def test_unusable_data_is_never_called_quiet(make_recording):
    recording = make_recording(90)
    recording.values[900:1800] = recording.values[899]
    findings = pg.analyze(recording)
    assert findings.not_enough_data == [(30, 60)]
    assert findings.headline == "No events found, but 33% of the data was unusable"
    recording = make_recording(90)
    recording.values[:, 0] = np.nan
    assert "33% of the data" in repr(pg.analyze(recording)) and "Bus 1 (100.0%)" in repr(
        pg.analyze(recording)
    )
    for still in (recording.values[0], [200, 0, 500, -30, 60]):
        recording.values[:] = still
        with pytest.raises(pg.InputError, match="not enough data"):
            pg.analyze(recording)


def test_a_year_long_gap_costs_nothing(make_recording):
    recording = make_recording(60)
    recording["vm"][1200:1210] *= 0.7
    time_s = recording.time_s + 3e7 * (recording.time_s >= 30)
    findings = pg.analyze(replace(recording, time_s=time_s))
    assert findings.not_enough_data == [(30, 3e7 + 30)]
    assert [one.start_s for one in findings] == [3e7 + 40]


def test_the_seed_is_fresh_recorded_and_repeats_the_run(make_recording):
    recording = make_recording(20)
    first, second = pg.analyze(recording), pg.analyze(recording)
    again = pg.analyze(recording, seed=first.seed)
    first, second, again = (one.overview.chances.low for one in (first, second, again))
    assert np.array_equal(first, again, True) and not np.array_equal(first, second, True)


def test_the_network_runs_sparsely_on_quiet_data(monkeypatch):
    windows, judge = [], EventModel.judge
    monkeypatch.setattr(
        EventModel, "judge", lambda *given: windows.append(len(given[1])) or judge(*given)
    )
    pg.analyze(background(np.random.default_rng(0), 600, 4, 30))
    assert 600 / 20 <= sum(windows) < 600 / 5


def test_thresholds_come_from_the_models_card():
    recording, file = background(np.random.default_rng(0), 60, 4, 30), pg.load_model("events").file
    change(recording, np.ones(4), voltage=-0.01 * ramp(recording, 30, 0.01))
    rules = file.card["findings"]["rules"]
    deaf = {"findings": {"rules": rules | {"voltage": rules["voltage"] | {"threshold": 1e3}}}}
    older = {name: value for name, value in file.card.items() if name != "findings"}
    models = (EventModel(replace(file, card=card)) for card in (file.card | deaf, older))
    assert [len(pg.analyze(recording, model)) for model in models] == [0, 1]


def test_a_calibrated_threshold_gives_the_rate_asked_for():
    rng = np.random.default_rng(0)
    false = [Proposal("voltage", 0, {"logit": x}) for x in rng.exponential(size=4000)]
    real = [Proposal("voltage", 0, {"logit": x}, True) for x in rng.normal(12, 2, 200)]
    rule = fit_rule(Rule(3, {}, 0), false + real, [], false_findings=0.5)
    assert rule.threshold / rule.weights["logit"] == pytest.approx(np.log(4000 / 0.5), rel=0.15)


@pytest.mark.parametrize("shape", [np.sign, np.tanh, lambda since: since / 30])
def test_the_onset_of_a_step_a_curve_and_a_ramp(shape):
    noise = 0.005 * np.random.default_rng(0).standard_normal(100)
    assert onset_of(shape((np.arange(100) - 59.5).clip(0) / 8) + noise) == pytest.approx(60, abs=3)


def test_a_rolling_array_reads_like_the_whole():
    whole, rolling = np.arange(1000, dtype=np.float32), Rolling((), 1, 50, np.nan)
    for first in range(0, 1000, 10):
        rolling.put(first, whole[first : first + 10])
        expected = np.where(
            np.arange(first - 60, first + 20) < max(first - 40, 0),
            np.nan,
            np.arange(first - 60, first + 20),
        )
        expected[70:] = np.nan
        np.testing.assert_array_equal(rolling[first - 60 : first + 20], expected)


def test_calibrating_writes_the_model_with_new_thresholds(tmp_path, command):
    arguments = "--hours", 2, "--false-per-day", 24, "--seed", 3, "--out", tmp_path / "m.pgm"
    assert command("calibrate", "events", *arguments)[0] == 0
    shipped, calibrated = pg.load_model("events"), pg.load_model(tmp_path / "m.pgm")
    assert calibrated.file.graph == shipped.file.graph
    assert calibrated.card["findings"]["rules"] != shipped.card["findings"]["rules"]
    recording = background(np.random.default_rng(0), 60, 4, 30)
    assert not pg.analyze(recording, calibrated)
    change(recording, np.ones(4), voltage=-0.01 * ramp(recording, 30, 0.01))
    assert [one.severity for one in pg.analyze(recording, calibrated)] == ["minor"]


@pytest.mark.parametrize("hertz", [0.06, 0.3])
def test_a_wobble_before_a_trip_is_not_its_onset(make_recording, hertz):
    def deviation(time_s):
        return -0.008 * (time_s - 95).clip(0, 2) / 2 - hertz * np.tanh((time_s - 100).clip(0) / 3)

    (trip,) = pg.analyze(make_recording(160, deviation_hz=deviation), seed=0)
    assert trip.start_s == pytest.approx(100, abs=0.5)
