import re
import shutil
import struct
import subprocess
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phasorguard as pg
from phasorguard.io.c37118.configuration import (
    Analog,
    Configuration,
    Phasor,
    Station,
    configuration_frames,
)
from phasorguard.io.c37118.data import Data, DataCodec
from phasorguard.io.c37118.decoder import Decoder
from phasorguard.io.c37118.frames import Command, Kind, Splitter, checked, command_frame, frame
from phasorguard.io.c37118.outgoing import configuration_of, data_of
from phasorguard.io.c37118.terminals import Terminals

needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
NUMBER = r"(-?[\d.]+|-?nan)"


def tshark(capture, *options):
    return subprocess.run(
        ["tshark", "-r", capture, *options], capture_output=True, check=True
    ).stdout.decode()


def as_tshark_reads(capture):
    text = tshark(capture, "-V", "-O", "synphasor")
    patterns = {
        "phasors": rf"Phasor #\d+: .*?, +{NUMBER}[VA] ∠ *{NUMBER}°",
        "frequency_hz": rf"(?:actual frequency: |Actual frequency value: ){NUMBER}",
        "rocof_hz_per_s": rf"Rate of change of frequency: {NUMBER}",
        "analog": rf'Analog value #\d+: ".*?", {NUMBER}',
    }
    return {
        name: np.array(re.findall(pattern, text), float) for name, pattern in patterns.items()
    }, text


def assert_same(parts, expected):
    def ours(name):
        return np.concatenate([getattr(data, name).ravel() for data in parts])

    magnitude, angle = expected["phasors"].T
    assert ours("magnitude") == pytest.approx(magnitude, rel=1e-6, abs=2e-3)
    assert np.abs((ours("angle_deg") - angle + 180) % 360 - 180).max() < 2e-3
    for name in ("frequency_hz", "rocof_hz_per_s", "analog"):
        assert ours(name) == pytest.approx(expected[name], rel=1e-5, abs=1e-3)


@needs_tshark
@pytest.mark.parametrize(
    ("name", "frames"),
    [
        ("C37.118_1PMU_TCP", 252),
        ("C37.118_4in1PMU_TCP", 1342),
        ("c37_1100_clean_tcp", 422),
        ("C37.118_1PMU_UDP_minimal", 1),
    ],
)
def test_real_devices_decode_as_tshark_reads_them(reference, name, frames):
    capture = reference / f"streams/captures/{name}.pcap"
    sent = "(tcp.srcport == 4712 && !tcp.analysis.retransmission) || udp.srcport == 4713"
    payloads = tshark(capture, "-Y", sent, "-T", "fields", "-e", "tcp.payload", "-e", "udp.payload")
    decoder = Decoder()
    parts = [
        block.data for packet in payloads.split() for block in decoder.feed(bytes.fromhex(packet))
    ]
    expected, text = as_tshark_reads(capture)
    assert sum(len(data.second) for data in parts) == frames and not +decoder.counts
    assert_same(parts, expected)
    lost = sum(np.count_nonzero(data.status & 0x2000) for data in parts)
    assert lost == text.count("Synchronization lost")


def every_format():
    phasors = (
        Phasor("VA", False, 9.15527, component="a"),
        Phasor("I1", True, 0.45776, component="1"),
    )
    stations = (
        Station(
            f"Format {form}",
            form + 1,
            tuple(replace(p, scale=1.0) if form & 2 else p for p in phasors),
            (Analog("A"),),
            form % 3,
            form,
            50.0,
        )
        for form in range(16)
    )
    return Configuration(7, tuple(stations), 25, 16777215)


def random_data(configuration, frames, seed=0):
    rng, stations = np.random.default_rng(seed), len(configuration.stations)
    return Data(
        1_700_000_000 + np.arange(frames) // 25,
        np.arange(frames) % 25 / 25,
        rng.integers(4, size=frames),
        rng.integers(256, size=(frames, stations)),
        rng.integers(2**16, size=(frames, sum(s.digital_words for s in configuration.stations))),
        rng.uniform(8e3, 1.4e4, (frames, 2 * stations)),
        rng.uniform(-179, 179, (frames, 2 * stations)),
        rng.uniform(49, 51, (frames, stations)),
        rng.uniform(-1, 1, (frames, stations)),
        rng.integers(1, 99, (frames, stations)).astype(float),
    )


@needs_tshark
@pytest.mark.parametrize("kind", [Kind.CFG2, Kind.CFG3])
def test_tshark_reads_what_we_write_in_every_format(kind, tmp_path):
    configuration, capture = every_format(), tmp_path / "ours.pcap"
    data = random_data(configuration, 5)
    frames = [command_frame(7, Command.CFG3), frame(Kind.HEADER, 7, b"hello")]
    frames += configuration_frames(configuration, Kind.CFG1) + configuration_frames(
        configuration, kind
    )
    frames += DataCodec(configuration).encode(data)
    with capture.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101))
        for whole in frames:
            packet = struct.pack(
                ">BxH4xBB2x8xHHH2x", 0x45, 28 + len(whole), 64, 17, 4713, 4713, 8 + len(whole)
            )
            file.write(struct.pack("<8xII", *[28 + len(whole)] * 2) + packet + whole)
    expected, text = as_tshark_reads(capture)
    assert text.count("Checksum Status: Good") == len(frames) and "Malformed" not in text
    decoder = Decoder()
    ((_, decoded),) = decoder.feed(b"".join(frames))
    assert_same([decoded], expected)
    assert decoder.header == "hello" and len(decoder.capabilities.stations) == 16
    for ours, sent, step in zip(
        decoded, data, (0, 1e-7, 0, 0, 0, 7, 0.05, 1e-3, 1e-2, 0), strict=True
    ):
        assert np.abs(ours - sent).max() <= step


def test_the_standards_example(reference):
    folder = reference / "streams/example_frames"
    ((layout, data),) = Decoder().feed(
        (folder / "cfg.bin").read_bytes() + (folder / "data.bin").read_bytes()
    )
    assert data.magnitude[0, 0] == pytest.approx(14635 * 9.15527) and data.frequency_hz == 62.5
    values, _ = layout.terminals.values(data)
    assert values[0, 0, :2] == pytest.approx([133.98, 0], abs=0.02)


def test_a_raw_dump_is_a_recording(reference):
    recording = pg.read(reference / "streams/four_pmus.c37118")
    assert (len(recording.time_s), recording.rate_hz, recording.nominal_hz) == (1342, 50, 50)
    assert {pmu.split()[0] for pmu in recording.pmus} == {"PMU1", "PMU2", "PMU3", "PMU4"}


def test_absent_values_are_nan_in_every_format():
    codec, data = DataCodec(every_format()), random_data(every_format(), 2)
    for values in data[5:]:
        values[0] = np.nan
    found = codec.decode(b"".join(codec.encode(data)))
    assert all(np.isnan(values[0]).all() and np.isfinite(values[1]).all() for values in found[5:])


def test_a_thousand_pmus_round_trip_through_fragments(make_recording):
    recording = make_recording(1, pmus=1000)
    configuration = configuration_of(recording)
    fragments = configuration_frames(configuration, Kind.CFG3)
    frames = DataCodec(configuration).encode(data_of(recording, np.arange(30), 0))
    ((layout, data),) = Decoder().feed(b"".join(fragments + frames))
    assert len(fragments) > 1 and tuple(layout.terminals.pmus) == recording.pmus
    assert layout.terminals.wiring.units.items() >= recording.units.items()
    np.testing.assert_allclose(layout.terminals.values(data)[0], recording.values, 2e-7, 2e-5)


@pytest.mark.parametrize(
    ("names", "pmus"),
    [
        ("V1LPM VALPM VBLPM VCLPM", ["S"]),
        ("IA IB IC IN IP VA VB VC VN VP", ["S"]),
        ("V1 I1 I2", ["S I1", "S I2"]),
        ("V0 V1 V2 I0 I1 I2", ["S"]),
    ],
)
def test_phases_and_sequences_make_one_pmu_and_lines_make_several(names, pmus):
    station = Station("S", 1, tuple(Phasor(name, name[0] == "I") for name in names.split()))
    assert Terminals(Configuration(1, (station,), 30)).pmus == pmus


SMALL = replace(every_format(), stations=every_format().stations[:2])
FRAMES = configuration_frames(SMALL, Kind.CFG2) + DataCodec(SMALL).encode(random_data(SMALL, 8))


@given(
    st.lists(st.binary(max_size=9) | st.just(b"\xaa\x01\xff\xff"), min_size=9, max_size=9),
    st.lists(st.integers(0, 900), max_size=30),
)
def test_no_garbage_or_cut_loses_a_frame(garbage, cuts):
    data = b"".join(junk + whole for junk, whole in zip(garbage, FRAMES, strict=True))
    counts, edges = Counter(), sorted([0, *cuts, len(data)])
    splitter = Splitter(counts)
    assert [f for a, b in pairwise(edges) for f in splitter.feed(data[a:b])] == FRAMES
    assert counts["garbage_bytes"] == sum(map(len, garbage))


def test_a_damaged_frame_is_counted_and_a_flood_is_dropped():
    decoder, damaged = Decoder(), FRAMES[2][:20] + b"?" + FRAMES[2][21:]
    blocks = decoder.feed(b"".join([*FRAMES[:2], damaged, *FRAMES[3:]]))
    assert (
        sum(len(data.second) for _, data in blocks) == 7 and decoder.counts["bad_check_words"] == 1
    )
    assert not decoder.feed(b"\xaa\x01\xff\xff" * 500_000) and decoder.feed(FRAMES[1])


@pytest.mark.parametrize("kind", [Kind.CFG2, Kind.CFG3])
def test_fuzzed_frames_with_right_check_words_never_raise(kind):
    rng, decoded = np.random.default_rng(kind), 0
    for _ in range(400):
        decoder = Decoder()
        for whole in (*configuration_frames(SMALL, kind), FRAMES[1]):
            contents = np.frombuffer(whole[:-2], np.uint8).copy()
            contents[rng.integers(6, len(contents), 3)] = rng.choice([0, 1, 127, 128, 255], 3)
            for layout, data in decoder.feed(checked(contents.tobytes())):
                decoded += len(layout.terminals.values(data)[0])
    assert 0 < decoded < 400
