"""The same phasors under many vendors' names, in tables, COMTRADE and streams."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import phasorguard as pg
from phasorguard.io.c37118.decoder import Decoder

FRAMES, START_S = 60, 1_710_504_000
TIME_S = np.arange(FRAMES) / 30
TURNING = np.exp(2j * np.pi * 0.02 * TIME_S)
LAG = np.exp(-2j * np.pi / 3)
VOLTS, AMPS = 132_790 * np.exp(0.5j), 500 * np.exp(0.3j)
MEGAWATTS = 3 * 132_790 * 500 * np.cos(0.2) / 1e6
SHARES = {"a": 1, "b": LAG, "c": LAG**2, "+": 1, "-": 0.004j, "0": -0.002, "2": 0.6}
SHARES |= {"ab": 1 - LAG, "bc": LAG - LAG**2, "ca": LAG**2 - 1, "ll": np.sqrt(3)}


def phasors(listing):
    """From words like IB=ib: a name, and then i or v with a key of SHARES."""
    rng, found = np.random.default_rng(0), {}
    for name, role in (word.rsplit("=", 1) for word in listing.split()):
        size = AMPS if role[0] == "i" else VOLTS
        noise = 1e-4 * (rng.standard_normal(FRAMES) + 1j * rng.standard_normal(FRAMES))
        found[name.replace("~", " ")] = role[0], size * (SHARES[role[1:]] + noise) * TURNING
    return found


def as_table(listing, magnitude="{}_Mag", angle="{}_Ang", **more):
    columns = {"time": TIME_S}
    for name, (kind, values) in phasors(listing).items():
        columns[f"{magnitude.format(name)} [{'A' if kind == 'i' else 'V'}]"] = np.abs(values)
        columns[f"{angle.format(name)} [deg]"] = np.angle(values, deg=True)
    return pl.DataFrame(columns | {name: np.full(FRAMES, value) for name, value in more.items()})


def as_stream(listing, device, hertz=60.02):
    named = phasors(listing)
    source = device({"S": list(named)})
    rows = np.array([values for _, values in named.values()]).T
    frames = [source.data(START_S + t, row, hertz) for t, row in zip(TIME_S, rows, strict=True)]
    return [source.configuration(), *frames]


def as_comtrade(listing, folder):
    """As GPA's writer has it: every phasor is marked P."""
    lines, columns = [], []
    for name, (kind, values) in phasors(listing).items():
        lines += [f"S:{name},Pm,,{'A' if kind == 'i' else 'V'}", f"S:{name},Pa,,Rads"]
        columns += [np.abs(values), np.angle(values)]
    lines, columns = [*lines, "S:Frequency,F,,Hz"], [*columns, np.full(FRAMES, 60.02)]
    channels = [f"{k},{line},1,0,0,-9e9,9e9,1,1,P" for k, line in enumerate(lines, 1)]
    start = "15/03/2024,12:00:00.000000"
    text = ["S,1,2013", f"{len(lines)},{len(lines)}A,0D", *channels, "60", "1", f"30,{FRAMES}"]
    (folder / "a.cfg").write_text("\n".join([*text, start, start, "ASCII", "1"]))
    np.savetxt(folder / "a.dat", np.c_[range(1, FRAMES + 1), TIME_S * 1e6, *columns], "%f", ",")
    return folder / "a.cfg"


def megawatts(values):
    return (
        3e-3 * values[..., 0] * values[..., 2] * np.cos(np.radians(values[..., 1] - values[..., 3]))
    )


def assert_one_pmu(values):
    assert values.shape[1] == 1
    assert values[:, 0, 0] == pytest.approx(132.79, rel=1e-3)
    assert megawatts(values) == pytest.approx(MEGAWATTS, rel=2e-3)


def live(frames):
    decoder = Decoder()
    blocks = [block for whole in frames for block in decoder.feed(whole)]
    parts = [block.layout.terminals.values(block.data)[0] for block in blocks]
    return parts, blocks[0].layout.terminals.wiring


ONE_PMU = [
    "VA=va VB=vb VC=vc IA=ia IB=ib IC=ic",
    "VA=va VB=vc VC=vb IA=ia IB=ic IC=ib",
    "VR=va VY=vb VB=vc IR=ia IY=ib IB=ic",
    "UR=va US=vb UT=vc IR=ia IS=ib IT=ic",
    "UL1=va UL2=vb UL3=vc IL1=ia IL2=ib IL3=ic",
    "U1=va U2=vb U3=vc I1=ia I2=ib I3=ic",
    "L1=va L2=vb L3=vc C1=ia C2=ib C3=ic",
    "VAN=va VBN=vb VCN=vc IA=ia IB=ib IC=ic IN=i0",
    "VAB=vab VBC=vbc VCA=vca IA=ia IB=ib IC=ic",
    "U12=vab U23=vbc U31=vca I1=ia I2=ib I3=ic",
    "VAB=vab IA=ia",
    "V2=v- V1=v+ I2=i- I1=i+",
    "V1=v+ V2=v- I1=i+",
    "V0=v0 V1=v+ V2=v- I0=i0 I1=i+ I2=i-",
    "V-=v- V+=v+ V0=v0 I-=i- I+=i+ I0=i0",
    "VZ=v0 VN=v- VP=v+ IZ=i0 IN=i- IP=i+",
    "Vneg=v- Vpos=v+ Ineg=i- Ipos=i+",
    "VA=va VB=vb VC=vc V1=v+ V2=v- IA=ia IB=ib IC=ic I1=i+ I2=i-",
    "VALPM=va VBLPM=vb VCLPM=vc V1LPM=v+ IAWPM=ia IBWPM=ib ICWPM=ic I1WPM=i+",
    "VA_BUS1=va VB_BUS1=vb VC_BUS1=vc IA_LINE7=ia IB_LINE7=ib IC_LINE7=ic",
    "V~Phase~A=va V~Phase~B=vb V~Phase~C=vc I~Phase~A=ia I~Phase~B=ib I~Phase~C=ic",
    "BUS~A=va BUS~B=vb BUS~C=vc CKT~A=ia CKT~B=ib CKT~C=ic",
]


@pytest.mark.parametrize("listing", ONE_PMU)
def test_one_pmu_under_any_names_in_any_format(listing, device, tmp_path):
    frames = as_stream(listing, device)
    (tmp_path / "a.c37118").write_bytes(b"".join(frames))
    table = as_table(listing, "S:{}_Mag", "S:{}_Ang", **{"S:Frequency": 60.02})
    for source in (table, as_comtrade(listing, tmp_path), tmp_path / "a.c37118"):
        recording = pg.read(source)
        assert recording.pmus == ("S",) and recording["f"] == pytest.approx(60.02)
        assert_one_pmu(recording.values)
    assert_one_pmu(np.concatenate(live(frames)[0]))


@pytest.mark.parametrize(
    ("listing", "magnitude", "angle"),
    [
        ("V1L=v+ I1W=i+", "{}PMM", "{}PMA"),
        ("V1L=v+ I1W=i+", "Austin_{}PM_Magnitude", "Austin_{}PM_Angle"),
        ("M1:ABBV=v+ M2:ABBI=i+", "GPA_SHELBY-P{}", "GPA_SHELBY-P{}H"),
        ("BUS1:ABBV=v+ CORD:ABBI=i+", "TVA_CUMB-{}", "TVA_CUMB-{}H"),
        ("V=v+ I=i+", "{}mag", "{}ang"),
        ("va1=va vb1=vb vc1=vc ia1=ia ib1=ib ic1=ic", "{}_m", "{}_a"),
        ("VA=va VB=vb VC=vc IA=ia IB=ib IC=ic", "{}", "{} angle"),
        ("VA=va VB=vb VC=vc IA=ia IB=ib IC=ic", "Magnitude of {}", "Angle of {}"),
        ("Voltage=v+ Current=i+", "Positive Sequence {} Magnitude", "Positive Sequence {} Angle"),
        (
            "A~Phase~Voltage=va B~Phase~Voltage=vb C~Phase~Voltage=vc "
            "A~Phase~Current=ia B~Phase~Current=ib C~Phase~Current=ic",
            "Elm {} Magnitude",
            "Elm {} Phase Angle",
        ),
    ],
)
def test_other_spellings_of_magnitude_and_angle(listing, magnitude, angle):
    table = as_table(listing, magnitude, angle)
    table.columns = [name.replace("PM", "PA", "H [" in name) for name in table.columns]
    assert_one_pmu(pg.read(table).values)


@pytest.mark.parametrize(
    "spelling",
    ["{k}1_re {k}1_im", "{k}_real {k}_imag", "{k}r {k}i", "Real~{w} Imag.~{w}", "{w}Real {w}Imag"],
)
def test_real_and_imaginary_parts(spelling):
    columns = {"time": TIME_S}
    for kind, word, unit, size in (("V", "Voltage", "V", VOLTS), ("I", "Current", "A", AMPS)):
        names = (
            f"{one.replace('~', ' ')} [{unit}]" for one in spelling.format(k=kind, w=word).split()
        )
        columns |= zip(names, ((size * TURNING).real, (size * TURNING).imag), strict=True)
    assert_one_pmu(pg.read(pl.DataFrame(columns)).values)


@pytest.mark.parametrize(
    "names",
    [
        "VA,VB,VC",
        "Va [kV],Vb [kV],Vc [kV]",
        "VR,VY,VB",
        "Voltage L1,Voltage L2,Voltage L3",
        "UL1,UL2,UL3",
    ],
)
def test_three_magnitudes_without_angles_are_averaged(names):
    columns = {name: np.full(FRAMES, 10.0 + k) for k, name in enumerate(names.split(","))}
    recording = pg.read(pl.DataFrame({"time": TIME_S} | columns))
    assert recording.values.shape == (FRAMES, 1, 1) and recording["vm"] == pytest.approx(11)


@pytest.mark.parametrize(
    ("listing", "shares"),
    [
        ("V1=v+ I1=i+ I2=i2", [1, 0.6]),
        ("V1=v+ V2=v2 I1=i+ I2=i+", [1, 0.6]),
        ("V1=v+ V2=v- I1=i+ I2=i+", [1, 1]),
        ("V1=v+ I1=i+ I2=i2 I3=i2", [1, 0.6, 0.6]),
        ("V1LPM=v+ I1WPM=i+ I1XPM=i2", [1, 0.6]),
        ("V1_N=v+ V1_S2=v2 I1_S2=i+ I1_N=i+", [0.6, 1]),
    ],
)
def test_circuits_are_pmus_that_share_their_devices_frequency(listing, shares, device, tmp_path):
    (tmp_path / "a.c37118").write_bytes(b"".join(as_stream(listing, device)))
    table = as_table(listing, "S:{}_Mag", "S:{}_Ang", **{"S:Frequency": 60.02})
    for source in (table, as_comtrade(listing, tmp_path), tmp_path / "a.c37118"):
        recording = pg.read(source)
        found = sorted(megawatts(recording.values)[0] / MEGAWATTS)
        assert found == pytest.approx(sorted(shares), rel=2e-3)
        assert recording["f"] == pytest.approx(60.02)


def test_a_part_without_its_partner():
    table = pl.DataFrame({"time": TIME_S, "Camino Real voltage": 1 + TIME_S, "Unit II": TIME_S})
    recording = pg.read(table)
    assert (recording.pmus, recording.unused_columns) == (("Camino Real",), ["Unit II"])
    for name in ("Real Voltage", "Elm V_re"):
        with pytest.raises(pg.InputError, match="one part of a phasor"):
            pg.read(table.rename({"Camino Real voltage": name}))


def test_a_simulated_run_that_slips_poles_is_in_degrees():
    fault = pg.Scenario((pg.BusFault(7, 0.1, 0.7),))
    table = pg.simulate_run(pg.load_case("wscc9"), fault, seconds=2).to_frame()
    recording = pg.read(table)
    assert len(recording.pmus) == 9 and recording.units["7", "vm"] == "pu"
    np.testing.assert_array_equal(recording["va"][:, recording.pmus.index("7")], table["va_7"])


def test_a_bus_that_dies_is_no_negative_sequence():
    table = as_table("V1=v+ V2=v+")
    dead = pl.when(pl.col("time") < 0.2).then(pl.col("V2_Mag [V]")).otherwise(0)
    assert (pg.read(table.with_columns(dead))["vm"][-1] == 0).tolist() == [False, True]


@pytest.mark.parametrize(
    ("listing", "problem", "remedy"),
    [
        ("VA=va VB=va VC=va", "not 120 degrees apart", '{ quantity = "ignore" }'),
        ("V0=v0 V1=v- V2=v+", "too large to be a negative", '{ quantity = "ignore" }'),
        ("VP=v+ VN=v+", "too large to be a negative", '{ quantity = "ignore" }'),
    ],
)
def test_names_that_the_numbers_deny_need_a_map(listing, problem, remedy, device, tmp_path):
    frames = as_stream(listing, device)
    (tmp_path / "a.c37118").write_bytes(b"".join(frames))
    for source in (as_table(listing), tmp_path / "a.c37118"):
        with pytest.raises(pg.InputError, match=f"{problem}.*channel map"):
            pg.read(source)
    wiring = live(frames)[1]
    assert problem in wiring.doubts[0] and wiring.quantities == ("f",)
    *others, last = phasors(listing)
    lines = [f'"S:{name}" = {remedy}' for name in others] + [f'"S:{last}" = {{ phase = "+" }}']
    (tmp_path / "map.toml").write_text("\n".join(['[files."*".columns]', *lines]))
    recording = pg.read(tmp_path / "a.c37118", channel_map=tmp_path / "map.toml")
    assert recording["vm"] == pytest.approx(132.79, rel=1e-3)


def test_a_magnitude_is_not_negative_but_may_mark_dropouts():
    table = pl.DataFrame({"time": TIME_S, "voltage": -100 - TIME_S})
    with pytest.raises(pg.InputError, match="is negative"):
        pg.read(table)
    marked = table.with_columns(voltage=np.where(TIME_S < 1, -9999, 100 + TIME_S))
    assert pg.read(marked)["vm"][-1] > 100


def test_a_map_says_that_voltages_are_from_line_to_line(device, tmp_path):
    listing, stated = "V1=vll I1=i+", tmp_path / "map.toml"
    stated.write_text('voltages = "line to line"')
    (tmp_path / "a.c37118").write_bytes(b"".join(as_stream(listing, device)))
    for source in (as_table(listing), tmp_path / "a.c37118"):
        assert "assume voltages from phase to neutral" in pg.read(source).power_basis
        recording = pg.read(source, channel_map=stated)
        assert_one_pmu(recording.values)
        assert "assume" not in recording.power_basis


def test_a_drafted_map_of_a_stream_changes_nothing(device, tmp_path):
    (tmp_path / "a.c37118").write_bytes(b"".join(as_stream(ONE_PMU[-5], device)))
    pg.draft_map([tmp_path / "a.c37118"], tmp_path / "map.toml")
    assert '"S:VB"' in (tmp_path / "map.toml").read_text()
    assert_one_pmu(pg.read(tmp_path / "a.c37118", channel_map=tmp_path / "map.toml").values)


def test_a_station_that_starts_absent_is_wired_when_it_reports(device):
    described, *frames = as_stream("V1=v+ V2=v- I1=i+ I2=i-", device, hertz=-0.02)
    absent = device({"S": "1234"}).data(START_S - 1, np.zeros(4), 0, 0x8000)
    parts, _ = live([described, *[absent] * 40, *frames])
    assert_one_pmu(np.concatenate(parts[40:]))
    assert np.concatenate(parts[40:])[..., 4] == pytest.approx(59.98)


@pytest.mark.parametrize("ending", [".csv", ".parquet"])
def test_names_round_trip_as_written(make_recording, tmp_path, ending):
    names = (
        "007",
        "Süd",
        "a\nb",
        'The "V1" MW',
        "=1+1",
        "Delta  (df/dt), east",
        "x",
        "X",
        "Phase A",
    )
    recording = replace(make_recording(1, pmus=len(names)), pmus=names, units={})
    pg.write_recording(recording, tmp_path / f"a{ending}")
    again = pg.read(tmp_path / f"a{ending}")
    assert again.pmus == names
    np.testing.assert_array_equal(again.values, recording.values)


def test_rows_name_their_pmus_as_written(tmp_path):
    rows = [f"{k / 10},{name},60.0{k}" for k in range(9) for name in ("1.1", "1.10", "007", "7")]
    (tmp_path / "a.csv").write_text("\n".join(["time,PMU ID,frequency", *rows]))
    assert pg.read(tmp_path / "a.csv").pmus == ("1.1", "1.10", "007", "7")


@pytest.mark.parametrize(
    ("name", "pmus", "quantities"),
    [
        ("blackout_every_2s.csv", 1, "vm f"),
        ("brake_ringdown.csv", 7, "vm va f"),
        ("one_pmu_rectangular.csv", 1, "vm va im ia f p"),
        ("sensors_angles_only.csv", 95, "va"),
    ],
)
def test_field_exports_as_saved(reference, name, pmus, quantities):
    recording = pg.read(reference / "events" / name)
    assert (len(recording.pmus), " ".join(recording.quantities)) == (pmus, quantities)
