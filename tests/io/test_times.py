from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import phasorguard as pg
from phasorguard.io import archive

NOON_S = 1_710_504_000
CHICAGO = ZoneInfo("America/Chicago")


@pytest.fixture
def read(tmp_path):
    def read(header, stamps, **options):
        rows = [f"{stamp},{60 + k % 97 / 1e4:.4f}" for k, stamp in enumerate(stamps)]
        (tmp_path / "a.csv").write_text("\n".join([f"{header},frequency", *rows]))
        return pg.read(tmp_path / "a.csv", **options)

    return read


def tenths(form):
    return [form.format(k) for k in range(10)]


@pytest.mark.parametrize(
    ("header", "suffix", "zone", "hour"),
    [
        ("time", " CDT", "", "17:00"),
        ("time", " CEST", "America/Chicago", "10:00"),
        ("time", " CST", "Asia/Shanghai", "04:00"),
        ("time", " IST", "Asia/Kolkata", "06:30"),
        ("time", " UTC+2", "", "10:00"),
        ("time", " -0500 CDT", "", "17:00"),
        ("time", " America/Denver", "", "18:00"),
        ("time", "Z", "Europe/Oslo", "12:00"),
        ("time", "", "America/Chicago", "17:00"),
        ("time", "", "UTC+5:30", "06:30"),
        ("Time (EST)", "", "", "17:00"),
        ("Time (EST)", "", "America/New_York", "16:00"),
        ("Time (UTC-06:00)", "", "", "18:00"),
        ("timestamp_cet", "", "", "11:00"),
        ("Time [Europe/Oslo]", "", "", "11:00"),
        ("Time (UTC)", "", "Europe/Oslo", "12:00"),
        ("Local time", "", "Europe/Oslo", "11:00"),
        ("Time zone: PDT\ntime", "", "", "19:00"),
        ("time,Time zone", ",MDT", "", "18:00"),
    ],
)
def test_a_zone_is_honoured(read, header, suffix, zone, hour):
    found = read(header, tenths("2024-03-15 12:00:00.{}" + suffix), timezone=zone)
    assert found.timestamp() == f"2024-03-15T{hour}:00.000+00:00"


@pytest.mark.parametrize(
    ("header", "suffix"),
    [
        ("time", " CST"),
        ("time", " XYZT"),
        ("Time (IST)", ""),
        ("Local time", ""),
        ("Time (Eastern)", ""),
        ("Time (WIT)", ""),
    ],
)
def test_a_zone_with_several_meanings_is_asked_about(read, header, suffix):
    with pytest.raises(pg.InputError, match="--timezone"):
        read(header, tenths("2024-03-15 12:00:00.{}" + suffix))


def test_a_zone_applies_to_split_columns_and_naive_frames_but_not_to_an_epoch(read):
    split = read("Date,Time", tenths("2024-03-15,12:00:00.{}"), timezone="Europe/Oslo")
    times = [datetime(2024, 3, 15, 12) + timedelta(seconds=k) for k in range(9)]
    naive = pg.read(pl.DataFrame({"time": times, "frequency": [60.0] * 9}), timezone="Europe/Oslo")
    epoch = read("time", tenths(f"{NOON_S - 3600}.{{}}"), timezone="Europe/Oslo")
    assert {one.origin_s for one in (split, naive, epoch)} == {NOON_S - 3600}


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M:%S %Z"])
@pytest.mark.parametrize("start", [datetime(2024, 11, 3, 5, 30), datetime(2024, 3, 10, 7)])
def test_daylight_saving_leaves_no_gap_or_overlap(read, form, start, tmp_path, monkeypatch):
    start = start.replace(tzinfo=UTC)
    stamps = [
        (start + timedelta(seconds=2 * k)).astimezone(CHICAGO).strftime(form) for k in range(5400)
    ]
    found = [read("time", rows, timezone="America/Chicago") for rows in (stamps[::-1], stamps)]
    for name, size in (("WHOLE_BYTES", 0), ("PART_BYTES", 20_000), ("_HEAD_BYTES", 20_000)):
        monkeypatch.setattr(archive, name, size)
    pieces = pg.Archive(tmp_path, timezone="America/Chicago").pieces()
    for one in (*found, pg.Recording.joined(list(pieces))):
        assert one.origin_s == start.timestamp()
        np.testing.assert_array_equal(one.time_s, 2 * np.arange(5400))


@pytest.mark.parametrize(("day", "cause"), [("11-03 01", "twice"), ("03-10 02", "skipped")])
def test_a_local_time_that_is_not_one_moment_is_refused(read, day, cause):
    with pytest.raises(pg.InputError, match=cause):
        read("time", tenths(f"2024-{day}:30:00.{{}}"), timezone="America/Chicago")


@pytest.mark.parametrize(
    ("header", "date", "expected"),
    [
        ("time", "24-03-15", None),
        ("time", "24/03/15", None),
        ("time", "15/03/24", None),
        ("time", "240315", None),
        ("time", "03/15/24", "2024-03-15"),
        ("time", "15.03.24", "2024-03-15"),
        ("time", "15-Mar-24", "2024-03-15"),
        ("time (yy-mm-dd)", "24-03-15", "2024-03-15"),
        ("time (dd/mm/yy)", "15/03/24", "2024-03-15"),
        ("time (yyyy-mm-dd)", "2024-03-04", "2024-03-04"),
    ],
)
def test_a_two_digit_year_is_not_guessed(read, header, date, expected):
    found = read(header, tenths(date + " 12:00:00.{}")).timestamp()
    assert (found and found[:10]) == expected


@pytest.mark.parametrize("base", [10**6, 2**24 - 1, 1000, 720_720, 30, 1])
@pytest.mark.parametrize("lost", [0, 0.2])
def test_soc_with_fracsec_on_any_time_base(read, base, lost):
    frames = np.arange(10, 200)
    frames = frames[(np.random.default_rng(0).random(190) >= lost) | (frames == 10)]
    counts = frames % 30 / 30 if base == 1 else np.rint(frames % 30 * base / 30).astype(int)
    found = read(
        "SOC,FRACSEC", [f"{NOON_S + k // 30},{n}" for k, n in zip(frames, counts, strict=True)]
    )
    assert (found.rate_hz, found.timestamp()) == (30, "2024-03-15T12:00:00.333+00:00")
    np.testing.assert_allclose(found.time_s * 30, frames - 10)


def test_milliseconds_in_a_column_of_their_own(read):
    found = read("time,ms", [f"2024-03-15 12:00:0{k // 25},{k % 25 * 40}" for k in range(5, 60)])
    assert (found.rate_hz, found.timestamp()) == (25, "2024-03-15T12:00:00.200+00:00")


@pytest.mark.parametrize(
    "origin_s", [NOON_S + 2_082_844_800, NOON_S + 2_208_988_800, NOON_S - 946_684_800]
)
def test_another_epoch_is_left_undated(read, origin_s):
    found = read("time", tenths(f"{origin_s}.{{}}"))
    assert (found.timestamp(), found.rate_hz) == (None, 10)


@pytest.mark.parametrize(
    "stamps", [tenths("13354977600{}000000"), [739_326.5 + k / 864e3 for k in range(9)]]
)
def test_numbers_that_cannot_be_seconds_are_refused(read, stamps):
    with pytest.raises(pg.InputError, match="as seconds"):
        read("time", stamps)


@pytest.mark.parametrize("first", ["sample", "", "voltage"])
def test_a_rate_serves_a_file_without_times(read, first, command, tmp_path, monkeypatch):
    with pytest.raises(pg.InputError, match="--rate"):
        read(first, range(3000))
    assert read(first, range(3000), rate_hz=25).duration_s == 120
    for name, size in (("WHOLE_BYTES", 0), ("PART_BYTES", 8000), ("_HEAD_BYTES", 8000)):
        monkeypatch.setattr(archive, name, size)
    assert "120.0 s at 25 frames/s" in command("info", tmp_path, "--rate", 25)[1]
    with pytest.raises(pg.InputError, match="has times at 10 frames/s"):
        read("time", tenths("0.{}"), rate_hz=25)


@pytest.mark.parametrize("rounding", [np.floor, np.rint])
@pytest.mark.parametrize(
    ("rate", "tick_s"),
    [
        (25, 0.1),
        (30, 0.1),
        (50, 0.1),
        (60, 0.1),
        (12, 0.1),
        (15, 0.1),
        (120, 0.01),
        (60, 0.01),
        (30, 1),
        (25, 1),
    ],
)
def test_coarse_stamps_still_give_the_rate_and_the_gaps(read, rate, tick_s, rounding):
    frames = np.r_[3 : 10 * rate + 1, 14 * rate + 2 : 24 * rate]
    stamps = rounding(frames / rate / tick_s + 1e-6) * tick_s
    found = read("time", [f"{NOON_S + one:.2f}" for one in stamps])
    steps = np.rint(np.diff(found.time_s) * rate)
    assert found.rate_hz == rate and np.flatnonzero(steps != 1).tolist() == [10 * rate - 3]
    assert found.duration_s == pytest.approx(24 - 3 / rate, abs=max(tick_s, 1 / rate))


@pytest.mark.parametrize("interval_s", [1, 2, 3, 10])
def test_slow_rows_with_jitter(read, interval_s):
    stamps = interval_s * np.arange(50) + np.random.default_rng(0).uniform(0, 0.1, 50)
    assert read("time", NOON_S + stamps).rate_hz == 1 / interval_s
    assert read("time", 45_366.5 + stamps / 86_400).rate_hz == 1 / interval_s
