"""How fast the pages are: a day's report, what its waveforms cost `analyze`, and the live page.

Needs Chromium and Playwright. python benchmarks/pages.py report collecting live
"""

import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from playwright.sync_api import sync_playwright

import phasorguard as pg
from phasorguard.detect.overview import Overview
from phasorguard.live.frame_handler import FrameHandler, MonitorSettings
from phasorguard.live.journal import Journal
from phasorguard.live.page import serving
from phasorguard.live.view import View

RATE_HZ, APART_S = 30, 86


def eventful(seconds, pmus, first_s=40):
    """An event every 86 s: of each ten, eight faults, a loss of generation and an oscillation."""
    rng, time_s = np.random.default_rng(0), np.arange(seconds * RATE_HZ) / RATE_HZ
    values = rng.standard_normal((3, pmus, len(time_s)), np.float32)
    voltage, hertz, power = values
    for trace, level, noise in ((voltage, 1, 1e-4), (hertz, 60, 3e-4), (power, 300, 0.2)):
        trace *= noise
        trace += level
    for number, onset_s in enumerate(range(first_s, seconds - 15, APART_S)):
        own = slice(onset_s * RATE_HZ, (onset_s + 40) * RATE_HZ)
        since_s, reach = time_s[own] - onset_s, rng.uniform(0.3, 1, (pmus, 1))
        if number % 10 == 4:
            hertz[:, own] -= 0.08 * since_s * np.exp(-since_s / 5)
        elif number % 10 == 9:
            swing = reach * np.sin(4 * since_s)
            for trace, size in ((voltage, 0.004), (hertz, 0.01), (power, 20)):
                trace[:, own] += size * swing
        else:
            voltage[:, own] -= rng.uniform(0.15, 0.7) * reach * (since_s < 0.12)
            power[:, own] += 30 * reach * np.exp(-since_s) * np.sin(7 * since_s)
    names = tuple(f"Substation {k} line 1" for k in range(pmus))
    return pg.Recording(
        time_s, names, ("vm", "f", "p"), values.T, RATE_HZ, 60, origin_s=1.7e9, dated=True
    )


@contextmanager
def chromium():
    """Yields the browser, and a function for the processor time of all its processes."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        session = browser.new_browser_cdp_session()

        def spent_s():
            return sum(
                one["cpuTime"] for one in session.send("SystemInfo.getProcessInfo")["processInfo"]
            )

        yield browser, spent_s
        browser.close()


def opening(path):
    with chromium() as (browser, spent_s):
        for _ in range(3):
            tab = browser.new_page(viewport={"width": 1400, "height": 900})
            meter = tab.context.new_cdp_session(tab)
            meter.send("Performance.enable", {"timeDomain": "threadTicks"})
            time.sleep(2)
            began_s = spent_s()
            tab.goto(path.as_uri())
            tab.wait_for_selector("body[data-ready]", timeout=120_000)
            tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            whole_s = spent_s() - began_s
            own = {
                one["name"]: one["value"] for one in meter.send("Performance.getMetrics")["metrics"]
            }
            clock_s = float(tab.get_attribute("body", "data-ready")) / 1000
            print(
                f"opens in {own['TaskDuration']:.2f} s of the page's thread, {whole_s:.2f} s of "
                f"all Chromium's processes, {clock_s:.1f} s on the clock"
            )
            tab.close()


def report(folder):
    findings, path = pg.analyze(eventful(86_400, 10), seed=0, workers=1), folder / "day.html"
    began_s = time.process_time()
    pg.write_report(findings, path)
    print(
        f"{Counter(one.kind for one in findings)}: written in "
        f"{time.process_time() - began_s:.1f} s, {path.stat().st_size / 1e6:.1f} MB"
    )
    opening(path)


def collecting(_):
    recording, keep, spent_s = eventful(3600, 41), Overview.keep, []

    def timed(*arguments):
        began_s = time.thread_time()
        keep(*arguments)
        spent_s.append(time.thread_time() - began_s)

    began_s = time.process_time()
    with patch.object(Overview, "keep", timed):
        count = len(pg.analyze(recording, seed=0, workers=1))
    print(f"{count} findings: {sum(spent_s):.3f} s of {time.process_time() - began_s:.2f} s")


def live(folder, seconds=40):
    """Each second of the stream is fed once the page has drawn the last."""
    recording = eventful(seconds, 1000, 20)
    settings = MonitorSettings(pg.load_model("events"), 0, decisions_per_s=1)
    handler = FrameHandler(settings, Journal(folder, Counter()), lambda _: None)
    source = SimpleNamespace(heard_at=time.monotonic(), patience_s=lambda _: np.inf, counts={})
    view = View(handler, [source])
    with serving(view, "127.0.0.1", 0) as address, chromium() as (browser, spent_s):
        tab, monitor_s, page_s = browser.new_page(), 0, 0
        tab.goto(address)
        browser_s = spent_s()
        for first in range(0, seconds * RATE_HZ, RATE_HZ):
            began_s = time.thread_time()
            with handler.lock:
                handler.take([recording.rows(slice(first, first + RATE_HZ))])
            monitor_s += time.thread_time() - began_s
            began_s = time.process_time() - time.thread_time()
            time.sleep(1)
            drawn = "version => versions.traces_version == version"
            tab.wait_for_function(drawn, arg=view.traces_version(), polling=200)
            page_s += time.process_time() - time.thread_time() - began_s
        shares = 100 * np.array([monitor_s, page_s, spent_s() - browser_s]) / seconds
    print("% of a core: monitor {:.1f}, serving the page {:.1f}, browser {:.1f}".format(*shares))


if __name__ == "__main__":
    for part in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            {"report": report, "collecting": collecting, "live": live}[part](Path(scratch))
