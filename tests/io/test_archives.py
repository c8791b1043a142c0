import re
import shutil
import time
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from distributed import LocalCluster

import phasorguard as pg
from phasorguard.demonstration import simulated_recording
from phasorguard.io import archive, text
from phasorguard.io.event_log import read_event_log
from phasorguard.simulate.stability.scenario_file import read_scenarios


def assert_same(found, expected, tolerance=1e-9):
    assert (found.pmus, found.quantities) == (expected.pmus, expected.quantities)
    assert found.units.items() >= expected.units.items()
    assert (found.rate_hz, found.timestamp()) == (expected.rate_hz, expected.timestamp())
    np.testing.assert_allclose(found.time_s, expected.time_s, atol=1e-9)
    np.testing.assert_allclose(found.values, expected.values, atol=tolerance)
    np.testing.assert_array_equal(found.status, expected.status)


def part_of(recording, rows):
    part = recording.rows(rows)
    return replace(
        part, time_s=part.time_s - part.time_s[0], origin_s=part.origin_s + part.time_s[0]
    )


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("ending", [".csv", ".parquet", ".cfg"])
def test_each_format_round_trips(make_recording, tmp_path, ending, dated):
    recording = make_recording(
        4, origin_s=1.7e9 * dated + 0.1, dated=dated, flagged=np.eye(120, 3, dtype=bool)
    )
    recording = replace(recording, time_s=recording.time_s + 7 * (recording.time_s >= 2))
    recording = replace(recording, unsynchronised=np.eye(120, 3, -1, dtype=bool))
    recording.values[50:60, 1] = np.nan
    pg.write_recording(recording, tmp_path / f"a{ending}")
    assert_same(pg.read(tmp_path / f"a{ending}"), recording, 2e-5 if ending == ".cfg" else 1e-9)


def test_comtrade_that_is_cut_short_or_holds_waveforms(make_recording, tmp_path, reference):
    pg.write_recording(make_recording(4), tmp_path / "a.cfg")
    whole = (tmp_path / "a.dat").read_bytes()
    for size in (len(whole) // 2, len(whole) - 5, 0):
        (tmp_path / "a.dat").write_bytes(whole[:size])
        with pytest.raises(pg.InputError, match="truncated"):
            pg.read(tmp_path / "a.dat")
    for name in ("sample_ascii.cfg", "sample_bin.cfg", "sample_ascii.cff"):
        with pytest.raises(pg.InputError, match="waveform"):
            pg.read(reference / "comtrade" / name)


def test_comtrade_in_the_phasor_schema(tmp_path):
    channels = ["Elm:V1,Pm,,kV,0.01", "Elm:V1,Pa,,Rad,0.001", "Elm:Frequency,F,,Hz,0.001"]
    lines = [
        "Elm,1,1999",
        "3,3A,0D",
        *(f"{k},{c},0,0,0,99998,1,1,P" for k, c in enumerate(channels, 1)),
    ]
    lines += ["50", "1", "25,50", *["31/03/2024,10:00:00.000000"] * 2, "ASCII", "1"]
    (tmp_path / "a.cfg").write_text("\n".join(lines))
    (tmp_path / "a.dat").write_text("".join(f"{n + 1},0,23000,1000,50010\n" for n in range(50)))
    found = pg.read(tmp_path)
    assert (found.pmus, found.rate_hz, found.timestamp()) == (
        ("Elm",),
        25,
        "2024-03-31T10:00:00.000+00:00",
    )
    assert found.values[-1, 0] == pytest.approx([230, np.degrees(1), 50.01])


def as_workbook(table, path):
    with xlsxwriter.Workbook(
        path, {"remove_timezone": True, "default_date_format": "dd/mm/yy hh:mm"}
    ) as book:
        book.add_worksheet().write("A1", "Notes")
        sheet = book.add_worksheet()
        sheet.write("B1", "An export")
        for number, row in enumerate([table.columns, *table.rows()], 2):
            sheet.write_row(number, 1, row)
    return path


def test_a_workbook_reads_as_its_csv(make_recording, tmp_path):
    recording = make_recording(3, origin_s=19_800 * 86_400 - 1, dated=True)
    pg.write_recording(recording, tmp_path / "a.parquet")
    assert_same(
        pg.read(as_workbook(pl.read_parquet(tmp_path / "a.parquet"), tmp_path / "a.xlsx")),
        recording,
    )


def test_every_reference_recording_opens(reference):
    for path in (reference / "recordings").iterdir():
        recording = pg.read(path)
        assert recording.rate_hz in (30, 120) and recording.valid.mean() > 0.2, path


def test_bare_bus_numbers_through_a_drafted_map(reference, tmp_path, command):
    folder, draft = reference / "recordings/uiuc150_fault", tmp_path / "map.toml"
    (tmp_path / "in").mkdir()
    shutil.copy(folder / "vmag.csv", tmp_path / "in/export [1].csv")
    assert "--draft-map" in command("info", tmp_path / "in")[2]
    assert command("info", tmp_path / "in", "--draft-map", draft)[0] == 0
    assert "exists" in command("info", tmp_path / "in", "--draft-map", draft)[2]
    draft.write_text(
        draft.read_text().replace('quantity = ""\nunit = ""', 'quantity = "vm"\nunit = "pu"')
    )
    found = pg.read(tmp_path / "in", channel_map=draft)
    assert found.units["72", "vm"] == "pu"
    np.testing.assert_array_equal(found["vm"], pg.read(folder / "vmag.csv")["vm"])
    draft.write_text('angles = "grad"')
    assert "one of deg, rad" in command("info", folder, "--map", draft)[2]


def test_days_that_could_be_months_are_never_guessed(tmp_path):
    for day in (3, 5):
        rows = "".join(f"0{day}/04/2024 10:00:00.{k},60.0{k}\n" for k in range(10))
        (tmp_path / f"{day}.csv").write_text(f"time,frequency\n{rows}")
    with pytest.raises(pg.InputError, match="day first or month first"):
        pg.read(tmp_path / "*.csv")
    (tmp_path / "map.toml").write_text('dates = "day first"')
    found = pg.read(tmp_path, channel_map=tmp_path / "map.toml")
    assert found.timestamp().startswith("2024-04-03") and found.duration_s == 2 * 86_400 + 1


@pytest.mark.parametrize(
    "contents",
    [
        "time,type\n2024-03-31 10:00:05.5,line trip\n2024-03-31 11:00:00,voltage\n",
        "\ufeffEvent log\r\n\r\nDATE;TIME;Event "
        "Type;Site;Note\r\n31.03.2024;11:00:00;Voltage;a;b\r\n;;;;\r\n"
        "31.03.2024;10:00:05,5;Line  Trip;c;d\r\n",
        "Site\tType\tNote\tStart time\nElm\tline trip\t\t3/31/2024 10:00:05.5 "
        "AM\nOak\tvoltage\tx\t3/31/2024 11:00:00 AM\n",
    ],
)
def test_event_logs_as_people_save_them(contents, tmp_path):
    (tmp_path / "log.csv").write_text(contents, "utf-8", newline="")
    log = read_event_log(tmp_path / "log.csv")
    assert (log.seconds - 1711879200).tolist() == [5.5, 3600] and log.types == [
        "line trip",
        "voltage",
    ]


@pytest.mark.parametrize(
    ("time", "cause"),
    [
        ("2024-03-31 10:00", "seconds"),
        ("03/04/2024 10:00:00", "day first"),
        ("45366.54", "spreadsheet"),
    ],
)
def test_an_ambiguous_log_is_refused(time, cause, tmp_path):
    (tmp_path / "log.csv").write_text(f"time,type\n{time},fault\n")
    with pytest.raises(pg.InputError, match=cause):
        read_event_log(tmp_path / "log.csv")


@pytest.fixture(scope="module")
def story():
    recording = replace(simulated_recording(0), origin_s=1.7e9 + 17, dated=True)
    return recording, pg.analyze(recording, seed=1).to_dict() | {"source": ""}


@pytest.fixture
def in_small_parts(monkeypatch):
    for name, size in (("WHOLE_BYTES", 0), ("PART_BYTES", 300_000), ("_HEAD_BYTES", 100_000)):
        monkeypatch.setattr(archive, name, size)


@pytest.mark.usefixtures("in_small_parts")
@pytest.mark.parametrize("split", ["csv", "parquet", "time", "pmu"])
def test_streaming_an_archive_equals_analysing_it_whole(story, split, tmp_path):
    recording, expected = story
    if split == "time":
        for name, rows in zip(
            "cab", (slice(1000), slice(990, 3001), slice(3001, None)), strict=True
        ):
            pg.write_recording(part_of(recording, rows), tmp_path / f"{name}.parquet")
    elif split == "pmu":
        for name, own in (("a.csv", slice(4)), ("b.parquet", slice(4, None))):
            some = replace(recording, pmus=recording.pmus[own], values=recording.values[:, own])
            pg.write_recording(some, tmp_path / name)
    else:
        pg.write_recording(recording, tmp_path / f"a.{split}")
    assert pg.analyze(tmp_path, seed=1).to_dict() | {"source": ""} == expected
    assert len(expected["findings"]) >= 3
    pg.write_recording(tmp_path, tmp_path / "whole.parquet")
    assert_same(pg.read(tmp_path / "whole.parquet"), recording)


@pytest.mark.usefixtures("in_small_parts")
def test_a_killed_run_resumes_on_dask_and_a_bad_file_costs_only_itself(story, tmp_path, command):
    recording, expected = story
    folder, out = tmp_path / "in", tmp_path / "findings.csv"
    pg.write_recording(recording, folder / "a.parquet")
    (folder / "b.csv").write_text("not a recording")

    def killed(*_):
        if list(tmp_path.glob("*.partial/*.npz")):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pg.analyze(folder, seed=1, resume_beside=out, progress=lambda *_: killed(time.sleep(0.1)))
    with LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None) as cluster:
        status, _, errors = command(
            "analyze", folder, "--out", out, "--scheduler", cluster.scheduler_address
        )
    assert status == 2 and "b.csv" in errors and not list(tmp_path.glob("*.partial"))
    saved = pl.read_csv(out)
    assert saved["confidence"].drop_nulls().to_list() == [
        one["confidence"] for one in expected["findings"]
    ]
    assert re.fullmatch(r"2023-11-14T22:14:07\.\d{3}\+00:00", saved["start_utc"][0])


def test_an_export_keeps_names_as_text_and_never_replaces_an_input(story, tmp_path, command):
    recording, _ = story
    pg.write_recording(
        replace(recording, pmus=tuple(f"={k}+1" for k in range(10))), tmp_path / "a.parquet"
    )
    for name in ("analyze", "convert"):
        assert "also an input" in command(name, tmp_path, "--out", tmp_path / "a.parquet")[2]
    assert command("analyze", tmp_path / "a.parquet", "--out", tmp_path / "f.csv")[0] == 0
    assert (
        pl.read_csv(tmp_path / "f.csv").drop_nulls("severity")["pmus"].str.starts_with("'=").all()
    )


def test_a_large_file_with_a_title_reads_as_a_small_one(make_recording, tmp_path, monkeypatch):
    recording, path = make_recording(), tmp_path / "a [1].csv"
    pg.write_recording(recording, path)
    monkeypatch.setattr(text, "SAMPLE_BYTES", 100_000)
    for ending in ("\n", "\r\n", "\r"):
        titled = tmp_path / "titled [1].csv"
        titled.write_text(f'A "title\n\n{path.read_text()}', newline=ending)
        assert_same(pg.read(titled), recording)


def test_wide_tables_and_scenario_files_in_other_forms(tmp_path):
    case = pg.load_case("ieee39")
    table = pg.simulate_stability(case, 12, seed=0).collect()
    (tmp_path / "spaced.csv").write_text(table.write_csv().replace(",", ", "))
    for path in (tmp_path / "spaced.csv", as_workbook(table, tmp_path / "table.xlsx")):
        assert pg.assess(path)["verdict"].equals(pg.assess(table)["verdict"])
    faults = {"load_scale": [1.0, 0.9], "fault_bus": [16, 4], "duration_s": [0.1, 0.35]}
    pl.DataFrame(faults).write_csv(tmp_path / "faults.csv")
    as_workbook(pl.DataFrame(faults), tmp_path / "faults.xlsx")
    clean, saved = (read_scenarios(tmp_path / f"faults.{end}", case) for end in ("csv", "xlsx"))
    assert clean.equals(saved)


def test_an_unedited_draft_map_changes_nothing(reference, tmp_path):
    for name in (
        "isone_ambient.csv",
        "micro_pmu_sag.csv",
        "one_pmu_frequency_drop.csv",
        "uiuc150_fault",
    ):
        path, draft = reference / "recordings" / name, tmp_path / f"{name}.toml"
        pg.draft_map([path], draft)
        assert_same(pg.read(path, channel_map=draft), pg.read(path))


def test_one_pmu_with_absurd_values_hides_nothing(story):
    recording, expected = story
    recording = replace(recording, values=recording.values.copy())
    recording["vm"][:, 0] *= 1e30
    assert [one.kind for one in pg.analyze(recording)] == [
        one["kind"] for one in expected["findings"]
    ]
