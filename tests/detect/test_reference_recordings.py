"""Other people's recordings. Their right results are those that come with them."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import phasorguard as pg


def findings_of(path):
    """The same for another seed, which is part of what is tested."""
    recording = pg.read(path)
    first, second = (pg.analyze(recording, seed=seed) for seed in (1, 2))
    assert list(first) == list(second) and not first.tampering
    return first


def of_kind(findings, kind):
    return [finding for finding in findings if finding.kind == kind]


@pytest.mark.parametrize(
    "name", ["recordings/one_pmu_frequency_drop.csv", "events/one_pmu_rectangular.csv"]
)
def test_a_trip_seen_by_one_pmu(reference, name):
    findings = findings_of(reference / name)
    drop = of_kind(findings, "frequency")[0]
    assert (drop.subtype, drop.start_s) == ("generation_loss", pytest.approx(120.5, abs=1))
    assert drop.size["deviation_mhz"] == pytest.approx(-41, abs=7)
    assert findings[0].start_s >= 110 and len(findings) <= 4
    assert any(start < 95 < end for start, end in findings.not_enough_data)


@pytest.mark.parametrize("pmus", [95, 3])
def test_a_small_trip_of_a_large_interconnection(reference, pmus):
    recording = pg.read(reference / "events/sensors_angles_only.csv")
    (trip,) = pg.analyze(
        replace(recording, pmus=recording.pmus[:pmus], values=recording.values[:, :pmus])
    )
    assert (trip.subtype, trip.severity) == ("generation_loss", "major")
    assert (trip.start_s, trip.size["deviation_mhz"]) == pytest.approx((17, -27), abs=2)


def test_ambient_data_with_dropouts_and_spikes(reference):
    recording, rng = pg.read(reference / "recordings/isone_ambient.csv"), np.random.default_rng(0)
    assert not findings_of(reference / "recordings/isone_ambient.csv")
    cells = rng.integers(1350, size=40), rng.integers(35, size=40), rng.integers(5, size=40)
    recording.values[cells] *= 1.008
    recording["vm"][400] *= 0.5
    recording.values[800:830] = 0
    findings = pg.analyze(recording)
    assert not findings
    assert [(one.time_s, one.change_percent) for one in findings.coverage.rejected] == [
        (13.333, -50)
    ]


@pytest.mark.parametrize(
    ("name", "key_hz", "fault"),
    [
        ("recordings/contest_case1", 0.82, False),
        ("recordings/contest_case2", 1.19, True),
        ("events/contest_case3", 0.379, True),
        ("recordings/contest_case6", 1.27, False),
    ],
)
def test_a_forced_oscillation(reference, name, key_hz, fault):
    findings = findings_of(reference / f"{name}.csv.gz")
    (oscillation,) = of_kind(findings, "oscillation")
    assert 26 <= oscillation.start_s <= 36
    assert oscillation.frequency_hz == pytest.approx(key_hz, abs=0.01)
    assert not of_kind(findings, "frequency") and findings[0].start_s >= 22
    assert [round(one.start_s) for one in findings if one.subtype == "fault"] == [28] * fault
    if key_hz == 1.19:
        assert 0.7 < oscillation.size["amplitude_pu"] <= 0.77


def test_a_forced_oscillation_that_changes_its_frequency(reference):
    found = of_kind(findings_of(reference / "events/contest_case5.csv.gz"), "oscillation")
    lasting = [one for one in found if one.end_s - one.start_s > 10]
    assert [one.frequency_hz for one in lasting] == pytest.approx([0.68, 0.76], abs=0.02)


def test_a_fault_that_sheds_load(reference):
    fault, rise = sorted(
        findings_of(reference / "recordings/uiuc150_fault"), key=lambda one: one.kind
    )[::-1]
    assert (fault.start_s, fault.size["dip_percent"]) == pytest.approx((10, 85.4), abs=0.1)
    (alone,) = findings_of(reference / "recordings/title_row_frequency.csv")
    assert [(one.subtype, round(one.start_s)) for one in (rise, alone)] == [("load_loss", 10)] * 2


def test_a_blackout_in_rows_two_seconds_apart(reference):
    findings = findings_of(reference / "events/blackout_every_2s.csv")
    fall, blackout = (one for one in findings if one.severity == "critical")
    assert fall.size["extreme_hz"] == pytest.approx(47.5, abs=0.05)
    assert (blackout.subtype, blackout.start_utc[11:19], blackout.end_s) == (
        "interruption",
        "12:33:24",
        7200,
    )
    assert not findings.coverage.rejected


def test_steps_of_an_exciter_and_a_brake(reference):
    steps = findings_of(reference / "events/hydro_steps.csv")
    assert [one.start_s for one in steps] == pytest.approx([117.8, 126.7], abs=0.15)
    assert [abs(one.size["step_percent"]) for one in steps] == pytest.approx([5, 5], abs=0.6)
    brake = findings_of(reference / "events/brake_ringdown.csv")
    assert [one.start_s for one in brake] == pytest.approx([1.13] * len(brake), abs=0.3)
    (ringdown,) = of_kind(brake, "oscillation")
    assert ringdown.subtype == "ringdown" and 0.2 < ringdown.frequency_hz < 0.8


def test_a_folder_of_triggered_records(reference, tmp_path):
    findings, key = (
        pg.analyze(reference / "events/sags"),
        pl.read_csv(reference / "events/sags.csv"),
    )
    assert [one.record for one in findings] == key["file"].to_list()
    assert [one.start_s for one in findings] == pytest.approx(key["onset_s"].to_list(), abs=0.03)
    depths = key["positive_sequence_dip_percent"].to_list()
    assert [one.size["dip_percent"] for one in findings] == pytest.approx(depths, abs=0.1)
    pg.write_report(findings, tmp_path / "a.html")
    findings.save(tmp_path / "a.csv")
    assert pl.read_csv(tmp_path / "a.csv")["kind"].to_list().count("not judged") == 10


def test_hours_of_a_lively_grid_give_nothing_to_wake_for(reference):
    findings = [one for path in (reference / "quiet").iterdir() for one in pg.analyze(path)]
    assert {(one.kind, one.severity) for one in findings} == {("voltage", "minor")}


def test_order_units_and_workers_change_no_finding(reference):
    recording = pg.read(reference / "recordings/contest_case2.csv.gz")
    values = recording.values[:, ::-1] * [1000, 1, 1e-3, 1]
    other = replace(recording, pmus=recording.pmus[::-1], values=values)
    first, second = pg.analyze(recording, seed=4), pg.analyze(other, seed=4, workers=1)
    assert [(one.kind, one.pmus) for one in first] == [(one.kind, one.pmus) for one in second] != []
    assert [one.start_s for one in first] == pytest.approx(
        [one.start_s for one in second], abs=0.002
    )
