"""The monitor's word on its own data must be true."""

import time
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

import phasorguard as pg
from phasorguard.live.frame_handler import FrameHandler, MonitorSettings
from phasorguard.live.journal import Journal
from phasorguard.live.monitor import _check_sources
from phasorguard.live.view import View


def source(silent_s=0.0):
    return SimpleNamespace(
        address=SimpleNamespace(url="tcp://source"),
        heard_at=time.monotonic() - silent_s,
        patience_s=lambda limit_s: limit_s,
        problem="",
        ended=False,
    )


def handled(recording, folder):
    """The log, and the status at each second."""
    entries, statuses = [], []
    handler = FrameHandler(
        MonitorSettings(pg.load_model("events"), 0), Journal(folder, Counter()), entries.append
    )
    for first in range(0, len(recording.time_s), 30):
        handler.take([recording.rows(slice(first, first + 30))])
        statuses.append(View(handler, [source()]).status())
    return entries, statuses, handler


def outages(entries):
    own = (entry for entry in entries if entry["kind"] == "data_quality")
    return [(e["state"], e["cause"], e["start_s"], e["pmus"]) for e in own]


def test_each_outage_is_one_alarm_that_follows_its_pmus(make_recording, tmp_path):
    recording = make_recording(90, pmus=8)
    recording.values[15 * 30 :, 0] = np.nan
    recording.values[30 * 30 : 45 * 30, 1] = recording.values[30 * 30 - 1, 1]
    recording.values[30 * 30 : 60 * 30, 2] = recording.values[30 * 30 - 1, 2]
    entries, statuses, _ = handled(recording, tmp_path)
    assert outages(entries) == [
        ("raised", "absent", 15, ["Bus 1"]),
        ("raised", "frozen", 30, ["Bus 2", "Bus 3"]),
        ("updated", "frozen", 30, ["Bus 3"]),
        ("ended", "frozen", 30, ["Bus 3"]),
    ]
    assert [statuses[k] for k in (5, 25, 40, 60, 80)] == [
        "starting",
        "watching",
        "degraded",
        "degraded",
        "watching",
    ]


def test_an_alarm_lasts_while_the_voltage_is_zero(make_recording, tmp_path):
    recording = make_recording(70)
    recording["vm"][600:, 0] = 0
    entries, statuses, _ = handled(recording, tmp_path)
    assert outages(entries) == [("raised", "zero", 20, ["Bus 1"])] and statuses[-1] == "degraded"


def test_a_lost_clock_is_a_clock_fault(make_recording, tmp_path):
    lost = np.zeros((900, 3), bool)
    lost[300:, 1] = True
    entries, *_ = handled(replace(make_recording(30), unsynchronised=lost), tmp_path)
    assert outages(entries) == [("raised", "unsynchronised", 10, ["Bus 2"])]


def test_a_dead_source_is_one_alarm_and_degrades_the_monitor(make_recording, tmp_path):
    entries, _, handler = handled(make_recording(15), tmp_path)
    joiner = SimpleNamespace(troubles=lambda _: {}, pmus_of=lambda _: {"Bus 1"})
    for backlog in (False, True, False):
        _check_sources(handler, [source(5)], joiner, 0, backlog)
    assert View(handler, [source(), source(5)]).status() == "degraded"
    _check_sources(handler, [source()], joiner, 0, False)
    assert [entry["state"] for entry in entries] == ["raised", "ended"]
    assert entries[0]["start_utc"] < entries[0]["logged_utc"]


def test_a_finding_that_the_streams_end_cuts_off_says_so(make_recording, tmp_path):
    recording = make_recording(30)
    recording["vm"][150:160] *= 0.5
    recording["vm"][600:] *= 0.5
    entries, _, handler = handled(recording, tmp_path)
    handler.finish()
    ended = [e for e in entries if (e["state"], e["kind"]) == ("ended", "voltage")]
    ended = sorted((e["start_s"], e.get("cut_off")) for e in ended)
    assert ended == [(5, None), (20, True)]


def test_a_voltage_that_fell_while_the_stream_was_lost_is_found(make_recording, tmp_path):
    recording = make_recording(60)
    recording["vm"][900:] *= 0.6
    entries, _, handler = handled(recording.rows(slice(600)), tmp_path)
    handler.finish()
    handler.take([recording.rows(slice(1200, None))])
    (raised,) = (e for e in entries if e["kind"] == "voltage")
    assert raised["severity"] == "critical" and 39 < raised["dip_percent"] < 41
