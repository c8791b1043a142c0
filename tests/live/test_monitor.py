import json
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from queue import Queue
from threading import Event, Thread, Timer
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

import phasorguard as pg
from phasorguard.demonstration import simulated_recording
from phasorguard.io.c37118.configuration import configuration_frames
from phasorguard.io.c37118.data import DataCodec
from phasorguard.io.c37118.decoder import Decoder
from phasorguard.io.c37118.frames import Kind
from phasorguard.io.c37118.outgoing import configuration_of, data_of
from phasorguard.live import client
from phasorguard.live.inject import injected
from phasorguard.live.joiner import Joiner
from phasorguard.live.journal import Journal
from phasorguard.live.watcher import CUT_OFF, Watcher

fetch = build_opener(ProxyHandler({})).open


@pytest.fixture(scope="module")
def story():
    return simulated_recording(0)


@contextmanager
def running(function, *arguments, announce, **options):
    stop, addresses = Event(), Queue()
    thread = Thread(
        target=function, args=arguments, kwargs=options | {"stop": stop, announce: addresses.put}
    )
    thread.start()
    try:
        yield addresses.get(timeout=30)
    finally:
        stop.set()
        thread.join()


def source(recording, port=0, speed=np.inf, **options):
    return running(pg.replay, recording, port, speed=speed, announce="on_ready", **options)


def watched(folder, *urls, **options):
    entries = []
    counts = pg.monitor(
        *urls, log=folder, page=None, once=True, seed=0, on_alarm=entries.append, **options
    )
    return entries, counts


def assert_as_analyze(entries, recording):
    ended = [
        e for e in entries if e["state"] == "ended" and "confidence" in e and not e.get("withdrawn")
    ]
    ended = sorted(
        (e for e in ended if e["kind"] != "tampering"), key=lambda e: (e["start_s"], e["kind"])
    )
    expected = pg.analyze(recording, seed=0)
    assert [(e["kind"], e["subtype"], e["severity"]) for e in ended] == [
        (one.kind, one.subtype, one.severity) for one in expected
    ]
    for entry, finding in zip(ended, expected, strict=True):
        times = {"start_s": finding.start_s, "end_s": finding.end_s}
        assert {name: entry[name] for name in times} == pytest.approx(times, abs=0.1)
        # A stream carries single precision.
        assert {name: entry[name] for name in finding.size} == pytest.approx(
            finding.size, rel=0.01, abs=0.01
        )
    states = Counter((e["id"], e["state"]) for e in entries if e["kind"] != "stability")
    assert all(states[name, "raised"] == states[name, "ended"] == 1 for name, _ in states)


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    "name",
    [
        "recordings/one_pmu_frequency_drop.csv",
        "recordings/isone_ambient.csv",
        "recordings/contest_case2.csv.gz",
        "recordings/uiuc150_fault",
        "recordings/title_row_frequency.csv",
        "recordings/micro_pmu_sag.csv",
        "events/blackout_every_2s.csv",
        "events/sensors_angles_only.csv",
    ],
)
def test_a_replayed_recording_gives_the_findings_of_analyze(reference, name, tmp_path):
    recording = pg.read(reference / name)
    with source(recording) as url:
        assert_as_analyze(watched(tmp_path, url)[0], recording)


def followed(recording, frames=1, decide=False):
    """Every update, as its state, the time and the finding as it then stood."""
    watcher, updates = Watcher(recording, pg.load_model("events"), 0), []

    def note(some):
        updates.extend((one.state, watcher.now_s, one.alarm.finding) for one in some or ())

    for first in range(0, len(recording.time_s), frames):
        note(watcher.feed(recording.rows(slice(first, first + frames))))
        if decide:
            watcher.decide()
        note(watcher.preview())
    note(watcher.finish())
    return updates


def test_the_alarms_are_early_and_the_findings_the_same(story):
    updates = followed(story, 6, decide=True)
    ended = sorted(
        (one for state, _, one in updates if state == "ended"), key=lambda one: one.start_s
    )
    assert ended == list(pg.analyze(story, seed=0))
    delays_s = {one.kind: at - one.start_s for state, at, one in updates[::-1] if state == "raised"}
    assert delays_s["voltage"] < 0.25 and delays_s["frequency"] < 5 and delays_s["oscillation"] < 9


def test_a_raised_alarm_has_its_size_and_follows_a_collapse(make_recording):
    recording = make_recording(30)
    recording["vm"][150:153] *= 0.15
    recording["vm"][450:] *= np.linspace(1, 0.4, 450)[:, None]
    updates = followed(recording)
    state, at_s, fault = updates[0]
    assert (state, fault.size["dip_percent"]) == (
        "raised",
        pytest.approx(85, abs=0.1),
    ) and at_s <= 5.25
    for _, at_s, one in (update for update in updates if update[2].start_s > 10):
        assert one.size["dip_percent"] == pytest.approx(4 * (at_s - 15), abs=1)
    state, _, collapse = updates[-1]
    assert (state, collapse.severity) == ("ended", "critical") and CUT_OFF in collapse.notes
    assert [state for state, *_ in updates].count("raised") == 2


def test_two_lossy_sources_over_tcp_and_udp_are_joined(story, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "SILENCE_S", 2.0)
    story = story.rows(slice(45 * 30))
    a, b = (replace(story, pmus=story.pmus[k::2], values=story.values[:, k::2]) for k in (0, 1))
    options = {"speed": 15, "loss": 0.01, "delay_s": 0.1, "seed": 0}
    with source(a, **options) as first, source(b, udp=True, **options) as second:
        entries, counts = watched(tmp_path, first, second, wait_s=0.5)
    (dip,) = (e for e in entries if e["kind"] == "voltage" and e["state"] == "ended")
    assert dip["start_s"] == pytest.approx(30, abs=0.2) and counts["out_of_order_frames"] > 0
    assert len(pg.read(tmp_path / "waveforms" / f"{dip['id']}.parquet").pmus) == 10


def frames_of(recording, first=0):
    configuration = configuration_of(recording)
    data = data_of(recording, np.arange(len(recording.time_s)), first)
    return configuration_frames(configuration, Kind.CFG3), DataCodec(configuration).encode(data)


def test_a_spontaneous_udp_source(make_recording, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.bind(("127.0.0.1", 0))
        address = link.getsockname()
    url, (described, frames) = (
        f"udp://127.0.0.1:{address[1]}?spontaneous",
        frames_of(make_recording(200)),
    )
    frames = iter(frames)
    with (
        running(pg.monitor, url, log=tmp_path, page=("127.0.0.1", 0), announce="on_page") as page,
        socket.socket(type=socket.SOCK_DGRAM) as link,
    ):

        def is_watching():
            for whole in [*described, *islice(frames, 60)]:
                link.sendto(whole, address)
            return json.load(fetch(f"{page}state"))["status"] == "watching"

        eventually(is_watching)


def joined(*streams, wait_s=0.1):
    counts, pieces, decoder = Counter(), [], Decoder()
    joiner = Joiner(1, wait_s, counts)
    for tick, whole in enumerate(whole for stream in streams for whole in stream):
        for block in decoder.feed(whole):
            joiner.add(0, block, tick / 30)
        pieces += joiner.release(tick / 30)
    return pieces + joiner.release(np.inf), +counts


def test_late_repeated_and_swapped_frames_and_a_wild_stamp(make_recording):
    recording = make_recording(3)
    described, frames = frames_of(recording)
    order = [*range(10), 11, 10, 12, 12, *range(14, 30), 13, *range(30, 90)]
    stream = [frames[k] for k in order]
    stream.insert(50, frames_of(recording, 10**7)[1][0])
    pieces, counts = joined(described, stream)
    whole = pg.Recording.joined(pieces)
    np.testing.assert_allclose(whole["f"], np.delete(recording["f"], 13, axis=0), atol=1e-5)
    assert counts == {
        "out_of_order_frames": 2,
        "duplicate_frames": 1,
        "late_frames": 1,
        "clock_jumps": 1,
    }


def test_clock_jumps_and_a_new_configuration_lose_no_frame(make_recording):
    three, four = make_recording(1), make_recording(1, pmus=4)
    ahead, behind = frames_of(three, 30_000)[1], frames_of(three, 300)[1]
    pieces, counts = joined(*frames_of(three, 3000), ahead, behind, *frames_of(four, 330))
    assert sum(len(piece.time_s) for piece in pieces) == 120 and counts["clock_jumps"] == 2
    assert list(dict.fromkeys((p.origin_s, len(p.pmus)) for p in pieces)) == [
        (100, 3),
        (10, 3),
        (11, 4),
    ]
    assert max(piece.duration_s for piece in pieces) == pytest.approx(901)


def logged(folder):
    return [json.loads(line) for line in (folder / "findings.jsonl").read_text().splitlines()]


def test_killing_the_source_or_the_monitor_loses_no_finding(story, tmp_path):
    def start():
        arguments = [
            sys.executable,
            "-m",
            "phasorguard",
            "monitor",
            url,
            "--json",
            "--no-page",
            "--log",
            tmp_path,
        ]
        process = subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True)
        watchdog = Timer(60, process.kill)
        watchdog.daemon = True
        watchdog.start()
        return process

    short = story.rows(slice(42 * 30))
    with source(short, speed=20) as url, start() as monitor:
        raised = json.loads(monitor.stdout.readline())
        monitor.kill()
    with (tmp_path / "findings.jsonl").open("a") as log:
        log.write('{"id": "torn')
    with start() as monitor:
        for _ in range(2):
            with source(short, int(url.rsplit(":", 1)[1]), speed=20):
                while json.loads(monitor.stdout.readline())["state"] != "raised":
                    pass
        monitor.terminate()
        monitor.communicate()
    dips = [
        entry
        for entry in logged(tmp_path)
        if entry["kind"] == "voltage" and entry["state"] != "updated"
    ]
    assert dips[0] == raised and dips[1]["interrupted"]
    if sys.platform != "win32":
        assert monitor.returncode == 0 and [e["state"] for e in dips] == ["raised", "ended"] * 3


def test_a_full_disk_is_counted_and_the_log_catches_up(tmp_path):
    resource = pytest.importorskip("resource")
    journal, limits = Journal(tmp_path, Counter()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    try:
        for name in "abcdefgh":
            journal.append({"id": name})
        assert len(logged(tmp_path)) == 4
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    journal.close()
    assert [e["id"] for e in logged(tmp_path)] == list("abcdefgh") and journal.counts[
        "failed_writes"
    ] == 4


@pytest.mark.parametrize(("duration_s", "verdict"), [(0.05, "stable"), (0.35, "unstable")])
def test_a_stability_verdict_follows_a_fault(duration_s, verdict, tmp_path, command):
    run = tmp_path / "run.parquet"
    command(
        "simulate",
        "run",
        "ieee39",
        "--fault",
        f"16,1.01,{1.01 + duration_s}",
        "--seconds",
        3,
        "--out",
        run,
    )
    with source(pg.read(run), speed=5) as url:
        entries, _ = watched(tmp_path, url)
    own = [entry for entry in entries if entry["kind"] == "stability"]
    assert {e["verdict"] for e in own} == {verdict} and len({e["id"] for e in own}) == 1
    assert [own[0]["state"], own[-1]["state"]] == [
        "raised" if verdict == "unstable" else "ended",
        "ended",
    ]


def test_an_event_forged_on_one_pmu_is_uncorroborated(story):
    findings = pg.analyze(injected(story, "frequency", 162), seed=0)
    assert [one.corroborated for one in findings if one.start_s < 160] == [True] * 3
    assert not any(one.corroborated for one in findings if one.start_s > 160)
    assert [one.pmus for one in findings.tampering] == [story.pmus[:1]]


@pytest.mark.parametrize(
    "url", ["localhost:4712", "tcp://", "tcp://127.0.0.1:99999", "tcp://127.0.0.1?id=x"]
)
def test_a_bad_address(url, command):
    status, _, errors = command("monitor", url)
    assert status == 2 and "tcp://HOST:PORT" in errors
