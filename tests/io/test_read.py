import gzip
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phasorguard as pg
from phasorguard.io.names import from_name
from phasorguard.io.write import write_recording

START = datetime(2024, 3, 31, 23, 59, 58, tzinfo=UTC)
HEADER = [
    "Timestamp",
    "North voltage magnitude [kV]",
    "North voltage angle [deg]",
    "North frequency",
]
VALUES = np.round(np.random.default_rng(0).normal([200.5, -20.25, 59.99], 0.01, (120, 3)), 4)


def text(stamp=lambda t: t.strftime("%Y-%m-%d %H:%M:%S.%f")[:-3], separator=",", header=HEADER):
    rows = [
        [stamp(START + timedelta(seconds=k / 30)), *map(str, row)] for k, row in enumerate(VALUES)
    ]
    return "\n".join(separator.join(row) for row in [header, *rows]) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(contents, name="a.csv"):
        (tmp_path / name).write_bytes(
            contents if isinstance(contents, bytes) else contents.encode()
        )
        return pg.read(tmp_path / name)

    return read


SAVED = {
    "clean": text(),
    "byte-order mark and CRLF": "\ufeff" + text().replace("\n", "\r\n"),
    "tabs": text(separator="\t"),
    "semicolons and decimal commas": text(separator=";").replace(".", ","),
    "spaces after commas": text(separator=", "),
    "upper case": text().upper(),
    "title and empty rows": "Export from the historian\n\n"
    + text().replace("\n2024-04-01 00:00:01.000", "\n,,,\n\n2024-04-01 00:00:01.000")
    + "\n\n",
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in text().splitlines()),
    "newest first": "\n".join([text().splitlines()[0], *text().splitlines()[:0:-1]]),
    "exported twice": text() + text(),
    "American": text(lambda t: t.strftime("%m/%d/%y %I:%M:%S.%f %p")),
    "European": text(lambda t: t.strftime("%d.%m.%Y %H:%M:%S.%f")),
    "month names": text(lambda t: t.strftime("%d-%b-%Y %H:%M:%S.%f")),
    "zone": text(lambda t: (t + timedelta(hours=2)).strftime("%Y-%m-%dT%H:%M:%S.%f+02:00")),
    "whole seconds": text(lambda t: t.strftime("%Y/%m/%d %H:%M:%S")),
    "epoch nanoseconds": text(lambda t: str(int(t.timestamp() * 1e9))),
    "spreadsheet serial": text(lambda t: f"{t.timestamp() / 86400 + 25569:.10f}"),
    "date and time apart": text(
        lambda t: t.strftime("%Y-%m-%d,%H:%M:%S.%f"), header=["Date", "Time", *HEADER[1:]]
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, way):
    recording = read(SAVED[way])
    assert recording.values[:, 0] == pytest.approx(VALUES)
    assert recording.time_s == pytest.approx(np.arange(120) / 30)
    assert (recording.rate_hz, recording.timestamp()) == (30, "2024-03-31T23:59:58.000+00:00")


@pytest.mark.parametrize("quoted", [False, True])
def test_a_dropout_in_the_last_column_is_told_from_a_short_row(read, quoted):
    stamp = '"%b %d, %Y %H:%M:%S.%f"' if quoted else "%Y-%m-%d %H:%M:%S.%f"
    dropout = text(lambda t: t.strftime(stamp)).splitlines()
    dropout[50] = dropout[50].rpartition(",")[0] + ","
    assert np.flatnonzero(np.isnan(read("\n".join(dropout))["f"])).tolist() == [49]
    dropout[110] = dropout[110].rpartition(",")[0]
    for ending in ("\n", ","):
        with pytest.raises(pg.InputError, match="line 111 has 3 cells"):
            read("\n".join(dropout) + ending)


def test_four_header_rows_with_units_status_and_gzip(read):
    rows = "".join(
        f"{k / 25:.3f},{49.9 + k / 1e4},{230000 + k},1.5,0.5,{0x8000 if k == 3 else 0x0141}\n"
        for k in range(50)
    )
    recording = read(
        gzip.compress(
            f"Time,A,A,A,A,A\nT,F,VPM,VPA,IM,S\nsec,Hz,V,RAD,kA,-\n1/1/20,a,a,a,a,a\n{rows}".encode()
        ),
        "a.csv.gz",
    )
    assert (recording.pmus, recording.rate_hz, recording.nominal_hz) == (("A",), 25, 50)
    assert recording.values[0, 0] == pytest.approx([230, np.degrees(1.5), 500, 49.9])
    assert np.flatnonzero(~recording.valid.all(axis=(1, 2))).tolist() == [3]


@pytest.mark.parametrize(
    ("name", "meaning"),
    [
        ("Bus 12 Frequency", ("Bus 12", "f", "")),
        ("VoltageMag", ("", "vm", "")),
        ("SHELBY:V1_Angle", ("SHELBY", "va", "")),
        ("ia1_m", ("", "im", "")),
        ("freq_Oslo_Hz", ("Oslo", "f", "Hz")),
        ("Line 4 MW", ("Line 4", "p", "")),
        ("Bus D frequency", ("Bus D", "f", "")),
        ("Volta frequency", ("Volta", "f", "")),
        ("Elm u in p.u.", ("Elm", "vm", "p.u.")),
        ("Elm Q_MVAr", ("Elm", "q", "")),
        ("3I0 Mag", None),
        ("Dfrequency", None),
        ("Temperature", None),
    ],
)
def test_column_names(name, meaning):
    channel = from_name(name)
    assert (channel and (channel.pmu, channel.quantity, channel.unit)) == meaning


def test_three_phases_become_positive_sequence_and_radians_are_recognised(read):
    rows = ""
    for k in range(90):
        angle = 2 * np.pi * 0.05 * k / 30
        rows += (
            f"{k / 30},60.05,103,{angle},100,{angle - 2 * np.pi / 3},97,{angle + 2 * np.pi / 3}\n"
        )
    recording = read("ts,f,va1_m,va1_a,vb1_m,vb1_a,vc1_m,vc1_a\n" + rows)
    assert recording.values[30, :] == pytest.approx(np.array([[100, 18, 60.05]]))


def test_rows_that_name_their_pmu(read):
    recording = read(
        "time,station,frequency\n"
        + "".join(
            f"{k / 10},{name},{hz}\n"
            for k in range(30)
            for name, hz in (("X", 50.01), ("Y", 49.98))
        )
    )
    assert recording.pmus == ("X", "Y") and recording["f"][7].tolist() == [50.01, 49.98]


def test_files_split_by_time_and_by_device(tmp_path):
    lines = text().splitlines(keepends=True)
    parts = {
        "late.csv": lines[0] + "".join(lines[50:]),
        "early.csv": "".join(lines[:60]),
        "other.csv": text().replace(",59.9", ",59.8"),
    }
    for name, contents in parts.items():
        (tmp_path / name).write_text(contents)
    assert pg.read(tmp_path / "late.csv", tmp_path / "early.csv").values[:, 0] == pytest.approx(
        VALUES
    )
    assert pg.read(tmp_path / "early.csv", tmp_path / "other.csv").pmus == (
        "early North",
        "other North",
    )


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_written_recording_reads_back(tmp_path, make_recording, name):
    original = make_recording(2, origin_s=1.7e9, dated=True, flagged=np.eye(60, 3, dtype=bool))
    write_recording(original, tmp_path / name)
    again = pg.read(tmp_path / name)
    assert (again.pmus, again.timestamp(1)) == (original.pmus, original.timestamp(1))
    np.testing.assert_array_equal(again.values, original.values)
    np.testing.assert_array_equal(again.valid, original.valid)


def test_a_date_that_could_be_read_two_ways_is_not_guessed(read):
    recording = read(
        text(lambda t: (t + timedelta(days=2, hours=1)).strftime("%d/%m/%Y %H:%M:%S.%f"))
    )
    assert recording.timestamp() is None and recording.duration_s == pytest.approx(4)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "is empty"),
        (",".join(HEADER), "no rows of numbers"),
        (text()[:-14], "line 121 has 3 cells.*truncated"),
        ("name,age\n1,2\n3,4\n", "no time column"),
        ("time,price\n1,2\n3,4\n", "not a PMU recording"),
        (text().replace("[kV]", "[furlong]"), "column 2.*'furlong' is not a unit"),
        (text().replace(str(VALUES[110, 0]), "oops"), "line 112, column 2.*'oops' is not a number"),
        ("time,vm,va\n0,1,0.1\n0.1,1,0.2\n0.2,1,0.3\n", "degrees or radians"),
        ("time,A mag,A angle\n0,1,100\n0.1,1,101\n", "voltage or a current"),
        (text().replace("2024-04-01 00:00:01.000", "soon"), "line 92.*'soon' is not a time"),
        (text().encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_input_names_the_place_and_the_cause(read, contents, message):
    with pytest.raises(pg.InputError, match=message):
        read(contents)


@given(
    st.lists(
        st.tuples(
            st.integers(0, 5000),
            st.integers(0, 40),
            st.text('0123456789,;.:"\n\r -eE/Ta', max_size=5),
        ),
        max_size=4,
    )
)
def test_a_mangled_file_reads_or_is_refused(tmp_path_factory, edits):
    contents, path = text(), tmp_path_factory.getbasetemp() / "mangled.csv"
    for at, removed, inserted in edits:
        contents = contents[:at] + inserted + contents[at + removed :]
    path.write_text(contents)
    try:
        assert pg.read(path).values.ndim == 3
    except pg.InputError as error:
        assert "mangled.csv" in str(error)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("one_pmu_frequency_drop.csv", (1, 11173, 30)),
        ("isone_ambient.csv", (35, 1350, 30)),
        ("micro_pmu_sag.csv", (1, 197, 120)),
        ("title_row_frequency.csv", (150, 696, 30)),
        ("contest_case1_as_published/*", (147, 450, 30)),
    ],
)
def test_reference_recordings(reference, files, expected):
    facts = pg.info(pg.read(*sorted((reference / "recordings").glob(files))))
    assert (facts["pmus"], facts["frames"], facts["rate_hz"]) == expected
