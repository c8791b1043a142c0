import json
import socket
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace
from queue import Queue
from threading import Event, Thread
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

import phasorguard as pg
from phasorguard import demonstration
from phasorguard.live import alarm_index, page
from phasorguard.live.frame_handler import FrameHandler, MonitorSettings
from phasorguard.live.headline import Health, headline
from phasorguard.live.journal import Journal
from phasorguard.live.monitor import _check_sources
from phasorguard.live.view import View

fetch = build_opener(ProxyHandler({})).open
HOSTILE = "<img src=x onerror=alert(1)>"
MINOR = {"kind": "voltage", "severity": "minor"}
MAJOR = {"kind": "frequency", "severity": "major"}
UNSTABLE = {"kind": "stability", "severity": "critical", "summary": "unstable within 10 s"}


@pytest.mark.parametrize(
    ("health", "raised", "level", "words"),
    [
        (Health("watching", 36), [], "good", "Watching: no event"),
        (Health("watching", 36, 1), [MINOR], "good", "no major event · 1 of 36 PMUs out · 1 minor"),
        (Health("degraded", 36, 35, 2, 1), [MAJOR], "lost", "1 of 2 sources lost, 35 of 36 PMUs"),
        (Health("degraded", 36, 10), [MAJOR], "major", "MAJOR: frequency · DEGRADED"),
        (Health("lost"), [MAJOR, UNSTABLE], "critical", "UNSTABLE within 10 s · STREAM LOST"),
        (Health("watching"), [MINOR | {"kind": "tampering"}], "warning", "Suspected tampering"),
        (Health("watching", unwritten=3), [], "warning", "log cannot be written"),
    ],
)
def test_the_headline_is_the_worst_thing_that_is_true(health, raised, level, words):
    found = headline(health, raised)
    assert found.level == level and words in found.text


def view_of(folder):
    handler = FrameHandler(
        MonitorSettings(pg.load_model("events"), 0), Journal(folder, Counter()), lambda _: None
    )
    source = SimpleNamespace(heard_at=time.monotonic(), patience_s=lambda _: np.inf, counts={})
    return View(handler, [source])


@pytest.fixture(scope="module")
def live(make_recording, open_tab, tmp_path_factory):
    """Two faults, four PMUs in trouble, and then 300 data-quality alarms."""
    made = make_recording(60, 16, origin_s=1_710_504_000, dated=True)
    made["vm"][150:154] *= 0.5
    made["vm"][300:304] *= 0.7
    made.values[900:, 1] = np.nan
    made.values[900:, 2] = made.values[900, 2]
    lost = np.zeros(made.values.shape[:2], bool)
    lost[900:, 3] = True
    made = replace(made, unsynchronised=lost, pmus=(HOSTILE, *made.pmus[1:]))
    view = view_of(tmp_path_factory.mktemp("log"))
    late = SimpleNamespace(troubles=lambda _: {0: "is 1.2 s late"}, pmus_of=lambda _: {"Bus 5"})
    _check_sources(view.handler, [], late, 0, False)
    for first in range(0, 1800, 150):
        view.handler.take([made.rows(slice(first, first + 150))])
    for number in range(300):
        view.handler.condition("flood", f"Trouble {number}")
        view.handler.condition("flood", None)
    with closing(view.handler.journal), page.serving(view, "127.0.0.1", 0) as address:
        tab = open_tab(address)
        yield SimpleNamespace(tab=tab, handler=view.handler, address=address)
        tab.close()


def test_each_pmu_has_its_state_and_the_header_rests(live):
    rows = live.tab.locator("#pmus tr")
    expect(rows).to_have_count(16)
    assert [text.split("\t")[:2] for text in rows.all_inner_texts()[:4]] == [
        ["Bus 2", "absent"],
        ["Bus 3", "frozen"],
        ["Bus 4", "unsynchronised"],
        ["Bus 5", "late"],
    ]
    expect(live.tab.locator("#status")).to_contain_text("2 of 16 PMUs out")
    expect(live.tab.locator("#limits")).to_contain_text("Not judged")
    assert HOSTILE in live.tab.inner_text("#pmus") and not live.tab.locator("img").count()
    live.tab.evaluate("window.text = document.getElementById('status').firstChild; 0")
    for _ in range(2):
        live.tab.wait_for_event("requestfinished", lambda sent: "state" in sent.url)
    assert live.tab.evaluate("text.isConnected") and " ms" not in live.tab.inner_text("header")


def test_the_keyboard_opens_old_findings_and_no_waveform_outstays_its_alarm(live):
    tab, lowest = live.tab, "Math.min(...plot.data.filter(t => t.yaxis == 'y').at(-1).y)"
    first, second = (tab.locator("#alarms tr", has_text=f"dip {n}") for n in (50, 30))
    first.get_by_role("button").press("Enter")
    expect(tab.locator("#facts h3")).to_contain_text("(fault) at 2024-03-15 12:00:05.00")
    expect(tab.locator("#waveform")).to_be_in_viewport()
    plot = "const plot = document.querySelector('#waveform .plot')"
    tab.wait_for_function(f"() => {{ {plot}; return Math.abs({lowest} + 50) < 0.5 }}")
    tab.route("**/waveform/*", lambda route: route.abort())
    second.click()
    expect(tab.locator("#no-waveform")).to_contain_text("could not be fetched")
    expect(tab.locator("#waveform")).to_be_hidden()
    tab.unroute("**/waveform/*")


def test_the_whole_log_is_there_and_an_ended_alarm_keeps_its_onset(live):
    live.tab.get_by_label("Kind").select_option("data_quality")
    expect(live.tab.locator("#alarms tr")).to_have_count(50)
    live.tab.get_by_role("button", name="Older").click()
    expect(live.tab.locator("#alarms")).to_contain_text("Trouble 240")
    entry = {"id": "old", "kind": "data_quality", "summary": "Süd was late"}
    with live.handler.lock:
        for state, hour in (("raised", "01"), ("ended", "02")):
            logged = {"state": state, "logged_utc": f"2024-03-15T{hour}:00:00.000+00:00"}
            live.handler.journal.append(entry | logged)
    live.tab.get_by_label("Search").fill("SÜD")
    expect(live.tab.locator("#alarms td").first).to_have_text("2024-03-15 01:00:00.00 UTC")


def test_acknowledging_is_logged_and_only_this_page_can(live):
    live.tab.get_by_role("button", name="2 to acknowledge").click()
    expect(live.tab.locator("#alarms tr")).to_have_count(2)
    with pytest.raises(HTTPError, match="403"):
        fetch(Request(f"{live.address}acknowledge?id=old", method="POST"))
    live.tab.locator("#alarms tr").first.click()
    live.tab.get_by_role("button", name="Acknowledge", exact=True).click()
    expect(live.tab.locator("#waiting")).to_have_text("1 to acknowledge")
    expect(live.tab.locator("#facts")).to_contain_text("Acknowledged at")
    last = json.loads(live.handler.journal.path.read_text().splitlines()[-1])
    assert (last["state"], last["kind"]) == ("acknowledged", "voltage")


def test_the_header_shows_lost_pmus_and_then_an_unstable_grid(make_recording, open_tab, tmp_path):
    made, view = make_recording(30, 8), view_of(tmp_path)
    made.values[300:, 1:] = np.nan
    for first in range(0, 900, 150):
        view.handler.take([made.rows(slice(first, first + 150))])
    with closing(view.handler.journal), page.serving(view, "127.0.0.1", 0) as address:
        tab = open_tab(address)
        expect(tab.locator("#status")).to_contain_text("7 of 8 PMUs")
        expect(tab.locator("#status")).to_contain_text("DEGRADED")
        view.handler.condition("verdict", **UNSTABLE)
        expect(tab.locator("#status")).to_contain_text("UNSTABLE within 10 s")
        tab.close()


def test_a_phone_in_the_dark(live):
    tab = live.tab
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.get_by_role("button", name="Light or dark").click()
    expect(tab.locator("body")).to_have_css("background-color", "rgb(13, 20, 32)")
    tab.wait_for_function("() => document.querySelector('#waveform .plot').layout.width == 358")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390
    assert tab.locator("#alarms tr").first.bounding_box()["height"] < 130


def test_acknowledgements_outlast_a_restart_but_not_a_worsening(tmp_path, monkeypatch):
    monkeypatch.setattr(alarm_index, "MOST_RECALLED", 20)
    with closing(Journal(tmp_path, Counter())) as journal:
        journal.append(*({"id": name, "state": "raised"} | MAJOR for name in "abc"))
        journal.acknowledge(["a", "b", "unknown"])
        journal.append({"id": "b", "state": "updated"} | MAJOR | {"severity": "critical"})
        journal.append(*({"id": str(k), "state": "ended", "kind": "x"} for k in range(50)))
    with closing(Journal(tmp_path, Counter())) as journal:
        assert journal.index.unacknowledged == {"b", "c"} and "a" in journal.index.alarms
        assert len(journal.index.alarms) <= 20 and not journal.index.is_whole


def test_a_restart_keeps_the_address_when_the_usual_port_is_busy(tmp_path, monkeypatch, open_tab):
    view, addresses = view_of(tmp_path), set()
    with closing(view.handler.journal), socket.create_server(("127.0.0.1", 0)) as busy:
        monkeypatch.setattr(page, "USUAL_PORT", busy.getsockname()[1])
        for _ in range(2):
            with page.serving(view, "127.0.0.1", None) as address:
                addresses.add(address)
                with open_tab(next(iter(addresses))) as tab:
                    expect(tab.locator("#status")).not_to_be_empty()
    assert len(addresses) == 1


def started(stack, function, *arguments, announce, **options):
    stop, addresses = Event(), Queue()
    options |= {"stop": stop, announce: addresses.put}
    thread = Thread(target=function, args=arguments, kwargs=options)
    thread.start()
    stack.callback(thread.join)
    stack.callback(stop.set)
    return addresses.get(timeout=60)


def test_from_a_stream_to_its_loss_and_the_monitors(make_recording, open_tab, tmp_path):
    recording = make_recording(20)
    recording["vm"][300:304] *= 0.5
    with ExitStack() as monitor:
        with ExitStack() as source:
            url = started(source, pg.replay, recording, 0, speed=10, loop=True, announce="on_ready")
            options = {"log": tmp_path, "page": ("127.0.0.1", 0), "decisions_per_s": 1}
            address = started(monitor, pg.monitor, url, announce="on_page", **options)
            tab = open_tab(address)
            expect(tab.locator("#status")).to_contain_text("MAJOR: voltage (fault)")
            expect(tab.locator("#waveform .plot .annotation").first).to_be_visible()
            expect(tab.locator("#traces .key button")).to_have_count(3)
            assert json.load(fetch(f"{address}healthz")) == {"status": "watching"}
            metrics = text_string_to_metric_families(fetch(f"{address}metrics").read().decode())
            values = {one.name: one.samples[0].value for one in metrics if one.samples}
            assert values["phasorguard_frames"] > 300
        expect(tab.locator("#status")).to_contain_text("STREAM LOST")
        expect(tab.locator("#pmu-counts")).to_have_text("3 unknown")
        refused = {
            503: Request(f"{address}healthz"),
            400: Request(address, headers={"Host": "example.org"}),
            404: Request(f"{address}waveform/findings"),
        }
        for status, request in refused.items():
            with pytest.raises(HTTPError, match=str(status)):
                fetch(request)
    expect(tab.locator("#status")).to_contain_text("UNREACHABLE")
    tab.close()


def test_the_demo_says_what_comes_and_that_it_is_over(
    make_recording, open_tab, tmp_path, monkeypatch
):
    monkeypatch.setattr(demonstration, "simulated_recording", lambda _: make_recording(6))
    monkeypatch.setattr(demonstration, "FORGED_AT_S", 3)
    monkeypatch.setattr(page, "USUAL_PORT", 0)
    with ExitStack() as stack:
        address = started(stack, demonstration.live_demo, tmp_path, 0, 2, announce="on_page")
        assert "forges a falling frequency" in json.load(fetch(f"{address}state"))["notice"]
        tab = open_tab(address)
        expect(tab.locator("#notice")).to_contain_text("The demonstration is over")
        tab.close()
