"""Events past the limits, written in closed form. Each must be found, once, at its size."""

from dataclasses import replace

import numpy as np
import pytest
from large_events import EVENTS, background, change, outcome, ramp, random_case

import phasorguard as pg
from phasorguard.detect.confirmation import Judge


def quiet(seconds=60, pmus=6, rate_hz=30):
    return background(np.random.default_rng(5), seconds, pmus, rate_hz)


def pulse(recording, start_s, length_s=np.inf):
    return 1.0 * ((recording.time_s >= start_s) & (recording.time_s < start_s + length_s))


def wave(recording, hertz, start_s, end_s=np.inf):
    since_s = recording.time_s - start_s
    return np.sin(2 * np.pi * hertz * since_s) * pulse(recording, start_s, end_s - start_s)


def described(findings):
    return [(one.kind, one.subtype, one.severity, round(one.start_s)) for one in findings]


EVERY, SPREAD = np.ones(6), np.linspace(1, 0.3, 6)


@pytest.mark.parametrize("seed", range(8 * len(EVENTS)))
def test_a_random_event_in_a_random_background(seed):
    recording, truth = random_case(seed)
    assert outcome(pg.analyze(recording, seed=seed, workers=1), truth) == "right"


def test_no_model_can_veto_a_limit(monkeypatch):
    monkeypatch.setattr(Judge, "logit", lambda *_: -1e9)
    for seed in range(len(EVENTS)):
        recording, truth = random_case(seed)
        assert outcome(pg.analyze(recording, workers=1), truth) == "right"


def test_two_faults_a_second_apart_are_two():
    recording = quiet()
    for start_s, depth in ((20, 0.6), (21, 0.2)):
        change(recording, SPREAD, voltage=-depth * pulse(recording, start_s, 0.1))
    findings = pg.analyze(recording)
    assert described(findings) == [("voltage", "fault", "major", at) for at in (20, 21)]
    assert [one.size["dip_percent"] for one in findings] == pytest.approx([60, 20], abs=0.3)


def test_an_excursion_is_one_finding_however_long_and_hides_no_other():
    recording = quiet(1500, rate_hz=10)
    change(recording, SPREAD, voltage=-0.2 * pulse(recording, 30, 1400))
    change(recording, SPREAD, voltage=-0.5 * pulse(recording, 900, 0.5))
    lasting, fault = findings = pg.analyze(recording)
    assert described(findings) == [
        ("voltage", "step", "critical", 30),
        ("voltage", "fault", "major", 900),
    ]
    assert (lasting.end_s, lasting.size["dip_percent"]) == pytest.approx((1430, 20), abs=1)
    assert fault.size["dip_percent"] == pytest.approx(50, abs=0.3)


def test_a_frequency_event_and_its_late_recovery_are_one():
    recording = quiet(500, rate_hz=10)
    change(recording, EVERY, hertz=0.6 * (ramp(recording, 400, 20) - ramp(recording, 40, 8)))
    (found,) = findings = pg.analyze(recording)
    assert described(findings) == [("frequency", "generation_loss", "critical", 40)]
    assert found.size["settled_hz"] - found.size["before_hz"] == pytest.approx(-0.6, abs=0.015)
    assert found.end_s == pytest.approx(413, abs=3)


@pytest.mark.parametrize("stuck_hz", [-1, 1])
def test_one_pmu_that_is_always_off_nominal_hides_no_event(stuck_hz):
    recording = quiet(200, rate_hz=10)
    recording["f"][:, 0] += stuck_hz
    change(recording, EVERY, hertz=-0.18 * ramp(recording, 100, 5))
    stuck, trip = pg.analyze(recording)
    assert (stuck.start_s, stuck.end_s, stuck.pmus) == (0, 200, ("Site 0",))
    assert (trip.start_s, trip.size["deviation_mhz"]) == pytest.approx((100, -180), rel=0.08)


def test_a_small_event_does_not_turn_a_large_one_into_its_recovery():
    recording = quiet(300, rate_hz=10)
    change(recording, EVERY, hertz=0.17 * ramp(recording, 200, 5) - 0.06 * ramp(recording, 80, 2))
    assert described(pg.analyze(recording)) == [
        ("frequency", "generation_loss", "major", 80),
        ("frequency", "load_loss", "major", 200),
    ]


@pytest.mark.parametrize(("length_s", "count"), [(9, 0), (11, 1)])
def test_zeros_are_missing_data_for_ten_seconds(length_s, count):
    recording = quiet()
    recording.values[600 : 600 + 30 * length_s, :2] = 0
    findings = pg.analyze(recording)
    assert described(findings) == [("voltage", "interruption", "critical", 20)] * count
    assert all("dead device" in one.summary and len(one.members) == 2 for one in findings)
    assert [(one.start_s, one.end_s) for one in findings.coverage.outages] == [
        (20, 20 + length_s)
    ] * 2


def test_nothing_is_measured_on_a_bus_that_is_dead_from_the_start():
    recording, rng = quiet(), np.random.default_rng(0)
    recording["vm"][:, 0] = 0.01 * rng.rayleigh(size=1800)
    recording["f"][:, 0] += rng.standard_normal(1800)
    assert not pg.analyze(recording)


def test_an_island_needs_its_angles_to_match():
    recording = quiet()
    recording["f"][:, :2] += 0.08 * ramp(recording, 20, 2)[:, None]
    assert not pg.analyze(recording)
    recording = quiet()
    change(recording, np.arange(6) < 2, hertz=0.08 * ramp(recording, 20, 2))
    (island,) = pg.analyze(recording)
    assert (island.subtype, island.members) == ("island", ("Site 0", "Site 1"))


def test_a_lost_clock_gives_no_finding_and_is_reported():
    recording = quiet()
    lost = np.outer(pulse(recording, 20, 15), np.arange(6) == 0) > 0
    change(recording, np.arange(6) == 0, hertz=0.3 * pulse(recording, 20, 15))
    findings = pg.analyze(replace(recording, unsynchronised=lost))
    assert not findings and findings.to_dict()["clock_faults"] == [
        {"pmu": "Site 0", "start_s": 20, "end_s": 35}
    ]


def test_two_oscillations_are_two_and_harmonics_are_one():
    recording = quiet(90)
    square = np.sign(wave(recording, 0.5, 20)) * np.pi / 4
    change(recording, SPREAD, hertz=0.1 * square, voltage=0.012 * wave(recording, 1.85, 30))
    first, second = pg.analyze(recording)
    assert [first.frequency_hz, second.frequency_hz] == pytest.approx([0.5, 1.85], abs=0.005)
    assert first.size["amplitude_mhz"] == pytest.approx(100, rel=0.05)
    assert second.size["amplitude_voltage_percent"] == pytest.approx(1.2, rel=0.05)


def test_a_long_oscillation_is_one_finding_with_its_growth_and_decay():
    recording = quiet(700, rate_hz=10)
    time_s, omega = recording.time_s, 2 * np.pi * 0.8
    envelope = np.exp(
        0.01 * omega * (time_s - 100).clip(max=0) - 0.02 * omega * (time_s - 600).clip(0)
    )
    change(recording, SPREAD, hertz=0.05 * envelope * wave(recording, 0.8, 0))
    (found,) = pg.analyze(recording)
    assert found.size["amplitude_mhz"] == pytest.approx(50, rel=0.03)
    assert 30 < found.start_s < 90 and 603 < found.end_s < 620
    assert found.size["decay_damping_percent"] == pytest.approx(2, rel=0.15)
    assert found.size["growth_damping_percent"] == pytest.approx(-1, rel=0.15)


@pytest.mark.parametrize("fault", [True, False])
def test_a_ringdown_belongs_to_its_cause_if_there_is_one(fault):
    recording = quiet(80)
    ringing = np.exp(-0.03 * 2 * np.pi * 0.7 * (recording.time_s - 30).clip(0))
    change(recording, np.linspace(1, -1, 6), hertz=0.1 * ringing * wave(recording, 0.7, 30))
    change(recording, SPREAD, voltage=-0.3 * fault * pulse(recording, 29.8, 0.2))
    (found,) = pg.analyze(recording)
    assert found.subtype == ("fault" if fault else "ringdown")
    hertz, damping = (
        ("ringdown_hz", "ringdown_damping_percent")
        if fault
        else ("frequency_hz", "decay_damping_percent")
    )
    assert (found.size[hertz], found.size[damping]) == pytest.approx((0.7, 3), rel=0.1)


def test_half_a_second_is_enough_for_a_dip():
    recording = quiet(0.5, rate_hz=120)
    change(recording, SPREAD, voltage=-0.25 * pulse(recording, 0.15, 0.1))
    (found,) = findings = pg.analyze(recording)
    assert found.size == {"dip_percent": pytest.approx(25, abs=0.2)}
    assert "islands and oscillations, which take 5 s" in findings.coverage.not_judged
    with pytest.raises(pg.InputError, match="too short"):
        pg.analyze(recording.rows(slice(30)))


@pytest.mark.parametrize("row_s", [1, 4, 10])
def test_slow_data(row_s):
    recording = quiet(3000, rate_hz=1)
    change(recording, EVERY, hertz=-0.4 * (ramp(recording, 600, 20) - ramp(recording, 700, 100)))
    change(recording, SPREAD, voltage=-0.3 * ramp(recording, 2000, 100))
    findings = pg.analyze(replace(recording.rows(slice(None, None, row_s)), rate_hz=1 / row_s))
    frequency, voltage = findings
    assert [frequency.start_s, voltage.start_s] == pytest.approx([600, 2000], abs=row_s + 2)
    assert frequency.size["deviation_mhz"] == pytest.approx(-400, rel=0.05)
    assert voltage.size["dip_percent"] == pytest.approx(30, rel=0.02)
    assert "events under the limits, which need 5 frames/s" in findings.notices[-1]


def test_a_limits_file_and_the_least_severity(tmp_path, command):
    recording = quiet()
    change(recording, SPREAD, voltage=-0.02 * pulse(recording, 20, 0.3))
    pg.write_recording(recording, tmp_path / "a.parquet")
    (tmp_path / "f.toml").write_text("Voltage_Step_Percent = 1.5\n")
    arguments = "analyze", tmp_path / "a.parquet", "--least", "major"
    assert "No events found at that severity" in command(*arguments)[1]
    assert "major" in command(*arguments, "--limits", tmp_path / "f.toml")[1]
    for text, cause in (
        ("step = 1", "no limit is called"),
        ("island_s = 'x'", "give a number"),
        ("= 3", "line 1"),
    ):
        (tmp_path / "f.toml").write_text(text)
        status, _, errors = command(*arguments, "--limits", tmp_path / "f.toml")
        assert status == 2 and cause in errors


def test_regular_faults_are_no_oscillation(make_recording):
    recording = make_recording(240)
    for at_s in range(20, 220, 10):
        recording["vm"][30 * at_s : 30 * at_s + 4] *= 0.6
    assert [one.subtype for one in pg.analyze(recording, seed=0)] == ["fault"] * 20


@pytest.mark.parametrize("at_s", range(100, 136, 5))
def test_a_fault_does_not_add_to_the_size_of_an_oscillation(make_recording, at_s):
    recording = make_recording(170)
    time_s, since_s = recording.time_s[:, None], recording.time_s[:, None] - at_s
    ringdown = 0.02 * np.exp(-0.5 * since_s.clip(0)) * np.sin(2 * np.pi * 0.75 * since_s.clip(0))
    recording["vm"][:] *= 1 + 0.004 * np.sin(2 * np.pi * 0.8 * time_s) * (time_s > 50) + ringdown
    recording["vm"][30 * at_s : 30 * at_s + 4] *= 0.6
    oscillation, fault = pg.analyze(recording, seed=0)
    assert oscillation.size["amplitude_voltage_percent"] == pytest.approx(0.4, rel=0.1)
    assert (oscillation.severity, fault.subtype) == ("minor", "fault")
