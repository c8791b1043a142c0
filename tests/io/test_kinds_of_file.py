"""Encodings, foreign files, sizes, and folders of separate records."""

import gzip
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import phasorguard as pg
from phasorguard.io import archive, formats, text
from phasorguard.io.formats import read_table

ROWS = "time,Süd frequency,Söd frequency\n" + "".join(
    f"{k / 10},60.0{k},59.9{k}\n" for k in range(200)
)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_text_is_decoded_strictly_and_as_told(tmp_path, command, encoding, name):
    contents = ROWS.encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(contents) if name.endswith("gz") else contents)
    status, _, errors = command("info", tmp_path / name)
    assert status == 2 and "not UTF-8" in errors and "--encoding" in errors
    assert pg.read(tmp_path / name, encoding=encoding).pmus == ("Süd", "Söd")
    assert "not an encoding" in command("info", tmp_path / name, "--encoding", "zip")[2]


def test_a_bad_byte_far_down_a_large_file_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "SAMPLE_BYTES", 2000)
    rows = "".join(f"{k / 10},{'Süd' if k > 900 else 'Sud'},60.0{k}\n" for k in range(999))
    (tmp_path / "a.csv").write_text(f"time,station,frequency\n{rows}", "cp1252")
    with pytest.raises(pg.InputError, match="not UTF-8"):
        pg.read(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "contents", "called"),
    [
        ("a.mat", b"MATLAB 5.0 MAT-file" + bytes(200), "a MATLAB file"),
        ("a.mat", bytes(200), "a MATLAB file"),
        ("a.pcap", b"\xd4\xc3\xb2\xa1" + bytes(20), "a packet capture"),
        ("a.csv", b"\x0a\x0d\x0d\x0a" + bytes(20), "a packet capture"),
        ("a.bin", b"\xaa\x31" + bytes(20), r"C37.118 frames.*\.c37118"),
        ("a.xls", b"\xd0\xcf\x11\xe0" + bytes(20), "not a whole workbook"),
    ],
)
def test_a_binary_file_is_named(tmp_path, name, contents, called):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(pg.InputError, match=called):
        pg.read(tmp_path / name)


def test_an_old_workbook(tmp_path):
    xlwt = pytest.importorskip("xlwt")
    book = xlwt.Workbook()
    sheet, dated = book.add_sheet("PMU"), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm:ss.000")
    sheet.write(0, 0, "Time")
    sheet.write(0, 1, "Süd frequency")
    for k in range(50):
        sheet.write(k + 1, 0, 45_366.5 + k / 25 / 86_400, dated)
        sheet.write(k + 1, 1, 50 + k / 1000)
    book.save(tmp_path / "a.xls")
    found = pg.read(tmp_path)
    assert (found.pmus, found.rate_hz, found.origin_s) == (("Süd",), 25, 1_710_504_000)
    assert found["f"][:, 0] == pytest.approx(50 + np.arange(50) / 1000)


def test_limits_count_unpacked_bytes(tmp_path, monkeypatch):
    rows = "time,frequency\n" + "".join(f"{k},{'60.0':0<500}\n" for k in range(2000))
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(rows.encode()))
    flat = {f"{k} frequency": np.full(2000, 60.0) for k in range(60)}
    pl.DataFrame({"time": np.arange(2000)} | flat).write_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(archive, "WHOLE_BYTES", 500_000)
    monkeypatch.setattr(text, "PACKED_BYTES", 500_000)
    monkeypatch.setattr(formats, "_PARQUET_BYTES", 500_000)
    monkeypatch.setattr(formats, "_PARQUET_EXPANSION", 10)
    for file in tmp_path.iterdir():
        source = pg.Archive(file)
        assert file.stat().st_size < 100_000 and pg.info(source)["frames"] == 2000
        assert source.streamed
        with pytest.raises(pg.InputError, match="too much to read at once"):
            pg.read(file)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ("20240314100007001 007 1.10 1e3 NA", None),
        ("20240314100007001 20240314100007002 -3", int),
    ],
)
def test_case_ids_are_kept_as_written(tmp_path, ids, expected):
    (tmp_path / "a.csv").write_text("case,x,y\n" + "".join(f"{one},1,2\n" for one in ids.split()))
    found = read_table(tmp_path / "a.csv").identifiers(0).to_list()
    assert found == list(map(expected or str, ids.split()))


def test_status_words_in_hexadecimal_without_a_letter(tmp_path):
    rows = "".join(
        f"{k},60.0{k},{word}\n" for k, word in enumerate(["0000", "8000", "2000", "0000"])
    )
    (tmp_path / "a.csv").write_text(f"time,frequency,STAT\n{rows}")
    assert pg.read(tmp_path).status[:, 0].tolist() == [0, 0xC000, 0x2000, 0]


def records_in(folder, **recordings):
    for name, recording in recordings.items():
        pg.write_recording(recording, folder / f"{name}.csv")
    found = pg.Archive(folder).records()
    return found and [(len(one.pmus), len(one.quantities), one.duration_s) for one in found]


def only(recording, quantities):
    values = np.stack([recording[name] for name in quantities], axis=2)
    return replace(recording, quantities=quantities, values=values)


@pytest.mark.parametrize("streamed", [False, True])
def test_separate_records_of_every_kind(make_recording, tmp_path, monkeypatch, streamed):
    split = make_recording(2, origin_s=1.7e9, dated=True)
    other = replace(make_recording(2, 1, origin_s=1.7e9, dated=True), pmus=("Elm",), units={})
    monkeypatch.setattr(archive, "WHOLE_BYTES", 0 if streamed else 1 << 30)
    (tmp_path / "bad.csv").write_text("nothing")
    found = records_in(
        tmp_path,
        a=make_recording(0.5, 1, rate_hz=120),
        b=make_recording(3, 2, seed=1),
        c=make_recording(3, 2, seed=2),
        d1=only(split, ("vm", "va")),
        d2=only(split, ("f",)),
        d3=other,
        e=make_recording(1, origin_s=1.7e9 + 30, dated=True),
    )
    assert found == [(1, 5, 0.5), (2, 5, 3), (2, 5, 3), (4, 5, 2), (3, 5, 1)]
    source = pg.Archive(tmp_path)
    assert len(list(source.records())) == 5 and ["bad.csv" in one for one in source.skipped] == [
        True
    ]


@pytest.mark.parametrize("split", ["time", "undated time", "quantity", "device", "long"])
def test_the_parts_of_one_recording_are_no_records(make_recording, tmp_path, split):
    whole, dated = make_recording(2), {"dated": split != "undated time"}
    start_s = 1.7e9 * dated["dated"]
    a, b = {
        "quantity": (only(whole, ("vm",)), only(whole, ("f",))),
        "device": (make_recording(20, 1), make_recording(20, 1, seed=1)),
        "long": (make_recording(70, 1, origin_s=start_s + k, **dated) for k in (0, 999)),
    }.get(split, (make_recording(2, origin_s=start_s + k, **dated) for k in (0, 2)))
    assert records_in(tmp_path, a=a, b=b) is None
