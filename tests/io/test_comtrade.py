"""Phasor COMTRADE as other programs write it."""

import numpy as np
import pytest

import phasorguard as pg

SAMPLES = 90
STAMPS = np.rint(np.arange(SAMPLES) * 1e6 / 30)
KINDS = {"BINARY": "<i2", "BINARY32": "<i4", "FLOAT32": "<f4"}
VOLTAGE = {
    "Elm:V1,Pm,,V,10,0,0,-32767,32767,1,1,P": 13279,
    "Elm:V1,Pa,,Rads,1e-4,0,0,-4,4,1,1,P": 5000,
}


@pytest.fixture
def record(tmp_path):
    def write(
        channels=VOLTAGE, form="FLOAT32", stamps=STAMPS, status=(), bits=0, tail="0,0", **more
    ):
        lines = [f"{k},{line}" for group in (channels, status) for k, line in enumerate(group, 1)]
        counts = f"{len(lines)},{len(channels)}A,{len(status)}D"
        start = [more.get("start", "15/03/2024,12:00:00.000000")] * 2
        rates = more.get("rates", ["1", f"30,{SAMPLES}"])
        lines = ["Elm,1,2013", counts, *lines, "50", *rates, *start, form, "1", tail, "0,0"]
        values = np.column_stack([np.broadcast_to(own, SAMPLES) for own in channels.values()])
        numbers, bits = more.get("numbers", np.arange(SAMPLES) + 1), np.broadcast_to(bits, SAMPLES)
        if form == "ASCII":
            flags = [bits >> k & 1 for k in range(len(status))]
            rows = np.column_stack([numbers, stamps, values, *flags])
            data = "\r\n".join(",".join(f"{one:.0f}" for one in row) for row in rows)
            data = data.replace("nan", "").encode() + b"\r\n\x1a"
        else:
            words = ("<u2", (-(-len(status) // 16),))
            rows = np.zeros(
                SAMPLES,
                [("n", "<u4"), ("t", "<u4"), ("x", KINDS[form], values.shape[1:]), ("s", *words)],
            )
            rows["n"], rows["t"], rows["x"] = numbers, stamps, values
            rows["s"] = bits[:, None] >> 16 * np.arange(*words[1]) & 0xFFFF
            data = rows.tobytes()
        text = "\r\n".join(lines).encode(more.get("encoding", "utf-8"))
        (tmp_path / "a.cfg").write_bytes(text)
        (tmp_path / "a.dat").write_bytes(data)
        head = f"\r\n--- file type: DAT {form}: {len(data)} ---\r\n".encode()
        (tmp_path / "a.cff").write_bytes(b"--- file type: CFG ---\r\n" + text + head + data)
        return tmp_path / "a.cfg"

    return write


@pytest.mark.parametrize(
    ("form", "missing"),
    [
        ("ASCII", np.nan),
        ("ASCII", 99999),
        ("BINARY", -(2**15)),
        ("BINARY32", -(2**31)),
        ("FLOAT32", np.nan),
        ("FLOAT32", -3.4028235e38),
    ],
)
def test_every_data_format_with_a_missing_value_and_status_bits(record, form, missing):
    counts = np.where(np.arange(SAMPLES) == 7, missing, 13279)
    status = [f"TQ{k},T{k + 1},,0" for k in range(16)] + [f"Elm:B{k},S{k:X},,0" for k in range(16)]
    bits = np.full(SAMPLES, 0x0141_FFFF)
    bits[10:12] |= 0x8000_0000
    bits[20] |= 0x4000_0000
    bits[30:33] |= 0x2000_0000
    path = record(VOLTAGE | {next(iter(VOLTAGE)): counts}, form, status=status, bits=bits)
    for found in (pg.read(path), pg.read(path.with_suffix(".cff"))):
        assert (found.pmus, found.nominal_hz) == (("Elm",), 50)
        assert found.values[0, 0] == pytest.approx([132.79, np.degrees(0.5)])
        assert np.flatnonzero(np.isnan(found["vm"])).tolist() == [7]
        assert np.flatnonzero(found.flagged).tolist() == [10, 11, 20]
        assert np.flatnonzero(found.unsynchronised).tolist() == [30, 31, 32]


def test_rectangular_parts_on_the_secondary_side(record):
    channels = {
        f"Elm:Bus,P{part},,V,1,0,0,0,0,2000,1,S": volts for part, volts in (("r", 30), ("i", -40))
    }
    channels |= {"Elm:Line,Pm,,A,1,0,0,0,0,2000,5,s": 2, "Elm:Line,Pa,,deg,1,0,0,0,0,2000,5,s": 9}
    channels |= {"Elm:Hz,F,,Hz,0.001,50,0,0,0,2000,1,S": -20}
    assert pg.read(record(channels)).values[0] == pytest.approx(
        np.array([[100, -53.1301, 800, 9, 49.98]])
    )


@pytest.mark.parametrize("phases", ["ABC", "RST", "123"])
def test_the_phase_field_under_one_name(record, phases):
    channels = {}
    for unit, size in (("kV", 100), ("A", 400)):
        for k, phase in enumerate(phases):
            channels[f"Elm:Bay,{phase}m,,{unit},1,0,0,0,0,1,1,P"] = size + k
            channels[f"Elm:Bay,{phase}a,,deg,1,0,0,0,{size},1,1,P"] = size / 10 - 120 * k
    assert pg.read(record(channels)).values[0] == pytest.approx(np.array([[101, 10, 401, 40]]))


LATE = 300 * (np.arange(SAMPLES) >= 40)


@pytest.mark.parametrize(
    ("options", "duration_s"),
    [
        ({"stamps": STAMPS + LATE * 1e6 / 30}, 13),
        ({"stamps": (STAMPS + 2**32 - 1e6) % 2**32}, 3),
        ({"stamps": 0 * STAMPS, "numbers": np.arange(SAMPLES) + 1 + LATE}, 13),
        ({"stamps": 0 * STAMPS + 0xFFFFFFFF}, 3),
        ({"stamps": np.arange(SAMPLES)}, 3),
        ({"stamps": STAMPS + LATE * 1e6 / 30, "rates": ["0", f"0,{SAMPLES}"]}, 13),
    ],
)
def test_stamps_or_sample_numbers_show_a_gap(record, options, duration_s):
    found = pg.read(record(**options))
    assert (found.rate_hz, found.duration_s) == (30, pytest.approx(duration_s))


@pytest.mark.parametrize(
    ("options", "zone", "expected"),
    [
        ({"tail": "-5h30,x"}, "Europe/Oslo", "17:30"),
        ({"tail": ""}, "Europe/Oslo", "11:00"),
        ({"tail": "", "start": "15/03/24,12:00:00.000000"}, "", "12:00"),
    ],
)
def test_the_time_code_counts_for_more_than_a_given_zone(record, options, zone, expected):
    assert (
        pg.read(record(**options), timezone=zone).timestamp().startswith(f"2024-03-15T{expected}")
    )


def test_a_configuration_in_another_encoding(record):
    path = record(
        {line.replace("Elm", "Süd"): one for line, one in VOLTAGE.items()}, encoding="cp1252"
    )
    with pytest.raises(pg.InputError, match=r"not UTF-8 text.*--encoding"):
        pg.read(path)
    assert pg.read(path, encoding="cp1252").pmus == ("Süd",)


@pytest.mark.parametrize("form", ["ASCII", "BINARY"])
def test_a_damaged_record_is_read_or_refused(record, form):
    path, rng, refused = record(form=form, status=["Elm:SYNC,SD,,0"]), np.random.default_rng(0), 0
    files = {one: one.read_bytes() for one in (path, path.with_suffix(".dat"))}
    for k in range(200):
        for file, whole in files.items():
            at = rng.integers(len(whole))
            junk = rng.choice([b"", b",", b"\n", b"-", b"0", b"9e99", b"x", b"nan"])
            file.write_bytes(
                whole
                if (k % 4 > 0) != (file == path)
                else whole[:at] + junk + whole[at + rng.integers(3) :]
            )
        try:
            assert pg.read(path).values.ndim == 3
        except pg.InputError:
            refused += 1
    assert 0 < refused < 200
