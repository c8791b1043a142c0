"""Sources that do not use our codec, with their transports and their clocks."""

import socket
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from queue import Queue
from threading import Event, Thread

import numpy as np
import pytest

import phasorguard as pg
from phasorguard.io.c37118.decoder import Decoder
from phasorguard.live.address import Address
from phasorguard.live.client import Client
from phasorguard.live.joiner import Joiner

START_S, FRAMES = 1_710_504_000, 450
VOLTS = 1e5 + np.arange(FRAMES)


def stream(device, name, offsets_s=0.0, delay_s=0.0, start_s=START_S, stations=1, **options):
    """When each frame arrives. Its voltage tells which frame it is."""
    source = device({f"{name}{k or ''}": ["V1"] for k in range(stations)})
    own_s = np.arange(FRAMES) / 30
    frames = zip(own_s + delay_s, start_s + own_s + offsets_s, VOLTS, strict=True)
    data = [(at, source.data(stamp, [volts], **options)) for at, stamp, volts in frames]
    return [(-1, source.configuration()), *data]


def joined(*streams):
    joiner, decoders = Joiner(len(streams), 0.1, Counter()), [Decoder() for _ in streams]
    pieces, troubles = [], {}
    arrivals = ((at, k, whole) for k, own in enumerate(streams) for at, whole in own)
    for at, number, whole in sorted(arrivals, key=lambda one: one[:2]):
        for block in decoders[number].feed(whole):
            joiner.add(number, block, at)
        pieces += joiner.release(at)
        troubles = joiner.troubles(at) | troubles
    pieces += joiner.release(np.inf)
    assert len({(one.origin_s, one.pmus) for one in pieces}) == 1
    return pg.Recording.joined(pieces), troubles


def arrived(recording, pmu):
    """Each frame's number, and its time in frames from START_S."""
    volts = 1e3 * recording["vm"][:, recording.pmus.index(pmu)]
    time_s = (recording.origin_s - START_S + recording.time_s)[np.isfinite(volts)]
    return np.rint(volts[np.isfinite(volts)] - 1e5), np.rint(30 * time_s)


def assert_whole(recording, pmu, but=()):
    expected = np.delete(np.arange(FRAMES), list(but))
    np.testing.assert_array_equal(arrived(recording, pmu), [expected, expected])


@pytest.mark.parametrize("offset_s", [0.3, 1, 4, 6, 3600, -1, -3600])
@pytest.mark.parametrize("strays", [[200], [200, 210, 220]])
def test_stray_stamps_cost_only_their_own_frames(device, offset_s, strays):
    offsets_s = offset_s * np.isin(np.arange(FRAMES), strays)
    recording, _ = joined(stream(device, "A", offsets_s))
    assert_whole(recording, "A", but=strays)
    recording, troubles = joined(stream(device, "A", offsets_s), stream(device, "B"))
    assert_whole(recording, "B")
    assert not troubles


@pytest.mark.parametrize("offset_s", [3, 3600, -3600])
def test_a_stray_first_stamp_does_not_set_the_time(device, offset_s):
    recording, _ = joined(stream(device, "A", offset_s * (np.arange(FRAMES) == 0)))
    assert_whole(recording, "A", but=[0])


@pytest.mark.parametrize("offset_s", [1, -1, 4, 20, -20, 3600, -3600])
@pytest.mark.parametrize("from_frame", [0, 150])
@pytest.mark.parametrize("bad", [0, 1])
def test_a_wrong_clock_costs_the_good_source_nothing(device, offset_s, from_frame, bad):
    streams = [stream(device, "Good", delay_s=0.02, stations=2)]
    streams.insert(bad, stream(device, "Bad", offset_s * (np.arange(FRAMES) >= from_frame)))
    recording, troubles = joined(*streams)
    assert_whole(recording, "Good")
    assert not recording.status[:, recording.pmus.index("Good")].any()
    assert len(arrived(recording, "Bad")[0]) > FRAMES - 40
    # Of two sources, one that is a little ahead looks the same as the other being late.
    assert list(troubles) == [1 - bad if 0 < offset_s < 5 else bad]


@pytest.mark.parametrize("offset_s", [3600, -3600])
def test_of_two_equal_sources_an_hour_apart_both_are_kept(device, offset_s):
    recording, troubles = joined(stream(device, "A", offset_s), stream(device, "B"))
    assert np.isfinite(recording["vm"]).all() and "3,600 s" in troubles[1]
    now_s = round(time.time())
    streams = stream(device, "A", offset_s, start_s=now_s), stream(device, "B", start_s=now_s)
    recording, troubles = joined(*streams)
    assert recording.origin_s == now_s and list(troubles) == [0]
    assert recording.unsynchronised.all(axis=0).tolist() == [True, False]


def test_a_clock_that_is_ahead_of_two_others_is_named(device):
    _, troubles = joined(stream(device, "A"), stream(device, "B", 1), stream(device, "C"))
    assert list(troubles) == [1] and "1.0 s ahead" in troubles[1]


def test_a_late_source_is_waited_for_and_named(device):
    recording, troubles = joined(stream(device, "A"), stream(device, "B", delay_s=0.8))
    assert_whole(recording, "A")
    assert_whole(recording, "B")
    assert list(troubles) == [1] and "0.8 s late" in troubles[1]


def test_a_source_that_dies_holds_up_no_other(device):
    joiner, decoders, waits_s = Joiner(2, 0.1, Counter()), [Decoder(), Decoder()], []
    streams = stream(device, "A"), stream(device, "B")[:100]
    for k, (at, _) in enumerate(streams[0]):
        for number, own in enumerate(streams):
            for block in decoders[number].feed(own[k][1] if k < len(own) else b""):
                joiner.add(number, block, at)
        waits_s += [at - piece.time_s[-1] for piece in joiner.release(at)]
    assert len(waits_s) > 400 and max(waits_s) < 0.15


def test_a_lost_clock_and_a_float_deviation_reach_the_recording(device):
    recording, _ = joined(stream(device, "A", hertz=-0.02, status=0x2000))
    assert recording["f"] == pytest.approx(59.98) and recording.unsynchronised.all()
    assert recording.flagged is None


def followed(url, stop=None):
    """The recording that the monitor would be given."""
    joiner = Joiner(1, 0.1, Counter())
    Client(Address.parse(url), lambda block: joiner.add(0, block, 0), stop or Event()).run(
        once=True
    )
    return pg.Recording.joined(joiner.release(np.inf))


def test_commands_over_tcp_and_data_over_udp(device):
    (_, described), *frames = stream(device, "A")[:101]
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        target = probe.getsockname()

    def serve():
        with door.accept()[0] as link, socket.socket(type=socket.SOCK_DGRAM) as out:
            while (asked := link.recv(18)[14:16]) not in (b"\0\2", b""):
                link.sendall(described * (asked == b"\0\5"))
            for _, whole in frames:
                out.sendto(whole, target)

    with socket.create_server(("127.0.0.1", 0)) as door:
        Thread(target=serve, daemon=True).start()
        recording = followed(f"tcp://127.0.0.1:{door.getsockname()[1]}?udp={target[1]}")
    assert_whole(recording, "A", but=range(100, FRAMES))


class StandIn:
    """In place of a socket, so that no group is really joined."""

    def __init__(self, *_):
        self.options, self.bound = {}, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def setsockopt(self, level, name, value):
        self.options[level, name] = value

    def bind(self, place):
        self.bound = place

    def getsockname(self):
        return "127.0.0.1", 1


@pytest.mark.parametrize(
    ("url", "interface"),
    [
        ("udp://239.1.2.3:4800", [0, 0, 0, 0]),
        ("udp://239.1.2.3:4800?interface=127.0.0.1", [127, 0, 0, 1]),
        ("tcp://127.0.0.1?group=239.1.2.3&udp=4800", [0, 0, 0, 0]),
    ],
)
def test_a_multicast_group_is_joined_and_sent_nothing(monkeypatch, url, interface):
    monkeypatch.setattr(socket, "socket", StandIn)
    monkeypatch.setattr(socket, "create_connection", StandIn)
    address = Address.parse(url)
    link = address.open(ExitStack())[-1]
    membership = link.options[socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP]
    assert list(membership) == [239, 1, 2, 3, *interface] and link.bound[1] == 4800
    assert address.spontaneous == url.startswith("udp")


@pytest.mark.parametrize("options", ["udp=x", "udp=70000", "group=127.0.0.1", "interface=eth0"])
def test_a_bad_data_address(options):
    with pytest.raises(pg.InputError, match="udp=PORT"):
        Address.parse(f"tcp://127.0.0.1?{options}")


@pytest.mark.parametrize(
    ("rate_hz", "seconds"), [(0.1, 600), (0.5, 60), (1, 60), (120, 0.5), (18.46, 5)]
)
def test_slow_short_and_odd_recordings_are_replayed(make_recording, rate_hz, seconds):
    recording = make_recording(seconds, rate_hz=rate_hz, origin_s=START_S + 1, dated=True)
    recording.values[-9:, 0] = 0
    recording = replace(recording, unsynchronised=np.tri(len(recording.time_s), 3, -9, bool))
    urls = Queue()
    options = {"speed": np.inf, "on_ready": urls.put}
    Thread(target=pg.replay, args=(recording, 0), kwargs=options, daemon=True).start()
    found = followed(urls.get(timeout=30))
    assert found.timestamp() == recording.timestamp() and not found.values[-5:, 0].any()
    if found.rate_hz == rate_hz:
        np.testing.assert_allclose(found.time_s, recording.time_s)
        np.testing.assert_allclose(found.values, recording.values, atol=1e-4)
        np.testing.assert_array_equal(found.unsynchronised, recording.unsynchronised)
    else:
        expected = np.interp(found.time_s, recording.time_s, recording["f"][:, 1])
        assert (found.rate_hz, len(expected)) == (19, 94)
        np.testing.assert_allclose(found["f"][:, 1], expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_no_stamps_break_the_joiner(device, seed):
    """Time advances within each start, and a sound source beside a wild one loses nothing."""
    rng = np.random.default_rng(seed)
    steps_s = rng.choice([0, 0.1, -0.1, 2, -2, 4.9, -4.9, 7, -7, 3600, -3600], FRAMES)
    offsets_s = np.repeat(steps_s, rng.geometric(0.5 / 3**seed, FRAMES))[:FRAMES]
    offsets_s[:30] = 0
    recording, _ = joined(stream(device, "Wild", offsets_s), stream(device, "Good"))
    assert_whole(recording, "Good")


def test_a_gap_that_all_sources_share_is_no_clock_fault(device):
    gap_s = 16 * (np.arange(FRAMES) >= 200)
    recording, troubles = joined(stream(device, "A", gap_s), stream(device, "B", gap_s, 0.05))
    assert np.isfinite(recording["vm"]).all() and recording.duration_s == pytest.approx(31)
    assert recording.unsynchronised is None and not troubles


@pytest.mark.parametrize("offset_s", [1, -3600])
def test_the_monitor_finds_a_fault_beside_a_wrong_clock_and_a_stray_stamp(
    device, offset_s, tmp_path
):
    rng, time_s = np.random.default_rng(0), np.arange(900) / 30
    dip = 0.3 * ((time_s >= 20) & (time_s < 20.2))

    def serve(door, source, stamps, dip):
        with door.accept()[0] as link:
            link.sendall(source.configuration())
            for stamp, own_s, depth in zip(stamps, time_s, dip, strict=True):
                phasors = np.array([1e5 * (1 - depth), 500 * (1 + 5 * depth)])
                phasors = phasors * (1 + 1e-4 * rng.standard_normal(2)) * np.exp(0.06j * own_s)
                link.sendall(source.data(stamp, phasors, 0.01 + 1e-4 * rng.standard_normal()))
            link.shutdown(socket.SHUT_WR)
            while link.recv(999):
                pass

    good = (
        device({"A": ["V1", "I1"], "B": ["V1", "I1"]}),
        START_S + time_s + 4 * (time_s == 19),
        dip,
    )
    bad = device({"C": ["V1", "I1"]}), START_S + time_s + offset_s, 0 * dip
    with ExitStack() as stack:
        doors = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        for door, source in zip(doors, (bad, good), strict=True):
            Thread(target=serve, args=(door, *source), daemon=True).start()
        urls, entries = [f"tcp://127.0.0.1:{door.getsockname()[1]}" for door in doors], []
        options = {"page": None, "once": True, "seed": 0, "wait_s": 2}
        pg.monitor(*urls, log=tmp_path, on_alarm=entries.append, **options)
    found = [one for one in entries if one["kind"] in ("voltage", "frequency", "oscillation")]
    (ended,) = (one for one in found if one["state"] == "ended")
    assert ended["kind"] == "voltage" and ended["start_utc"][:21] in (
        "2024-03-15T12:00:19.9",
        "2024-03-15T12:00:20.0",
    )
