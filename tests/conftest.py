import binascii
import os
import shutil
import struct
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from hypothesis import settings

import phasorguard as pg
from phasorguard.cli import main

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference():
    if "PHASORGUARD_REFERENCE_DATA" not in os.environ:
        pytest.skip("PHASORGUARD_REFERENCE_DATA is not set")
    folder = Path(os.environ["PHASORGUARD_REFERENCE_DATA"])
    assert (folder / "recordings").is_dir(), f"the reference data is missing from {folder}"
    return folder


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command in this process; return its exit status, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["phasorguard", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def make_recording():
    """Closed-form PMUs: a wandering frequency, the angles that it implies, and a little noise."""

    def make(seconds=40, pmus=3, rate_hz=30, nominal_hz=60, deviation_hz=0.0, seed=0, **more):
        rng = np.random.default_rng(seed)
        time_s = np.arange(round(seconds * rate_hz)) / rate_hz
        offset = (
            0.011
            + 0.002 * np.sin(0.3 * time_s)
            + (deviation_hz(time_s) if callable(deviation_hz) else deviation_hz)
        )

        def noise(level):
            return level * rng.standard_normal((len(time_s), pmus))

        angle = 360 * np.cumsum(offset)[:, None] / rate_hz + 10 * np.arange(pmus)
        channels = {
            "vm": 200 * (1 + noise(5e-5)),
            "va": (angle + noise(0.002) + 180) % 360 - 180,
            "im": 500 * (1 + noise(5e-4)),
            "ia": (angle - 30 + noise(0.02) + 180) % 360 - 180,
            "f": nominal_hz + offset[:, None] + noise(2e-4),
        }
        names = tuple(f"Bus {k + 1}" for k in range(pmus))
        units = {(name, part): unit for name in names for part, unit in (("vm", "kV"), ("im", "A"))}
        values = np.stack(list(channels.values()), axis=2)
        return pg.Recording(
            time_s, names, tuple(channels), values, rate_hz, nominal_hz, units, **more
        )

    return make


@pytest.fixture(scope="session")
def device():
    return Device


class Device:
    """A C37.118-2005 source that is written with `struct` alone, and shares nothing with our codec.

    `stations` gives each station's phasor names. Those that start with I or C are currents.
    """

    def __init__(self, stations, rate=30, stream=1):
        self.stations, self.rate, self.stream = stations, rate, stream

    def _frame(self, kind, body, time_s=0.0):
        second, fraction = divmod(round(time_s * 1e6), 10**6)
        head = struct.pack(">BBHHII", 0xAA, kind, len(body) + 16, self.stream, second, fraction)
        return head + body + struct.pack(">H", binascii.crc_hqx(head + body, 0xFFFF))

    def configuration(self):
        body = struct.pack(">IH", 10**6, len(self.stations))
        for number, (station, names) in enumerate(self.stations.items(), 1):
            body += station.encode().ljust(16) + struct.pack(">5H", number, 15, len(names), 0, 0)
            body += b"".join(name.encode().ljust(16) for name in names)
            body += b"".join(struct.pack(">I", (name[0] in "IC") << 24) for name in names)
            body += struct.pack(">HH", 0, 0)
        return self._frame(0x31, body + struct.pack(">h", self.rate))

    def data(self, time_s, phasors, hertz=60.01, status=0):
        """Every station sends these complex phasors."""
        body = struct.pack(">H", status)
        body += b"".join(struct.pack(">ff", abs(one), np.angle(one)) for one in phasors)
        return self._frame(0x01, (body + struct.pack(">ff", hertz, 0)) * len(self.stations), time_s)


@pytest.fixture(scope="session")
def connect_browser(tmp_path_factory):
    """One Chromium serves every test. Playwright is connected only while it is needed, because
    its event loop would disturb other libraries'."""
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    flags = ["--headless", "--disable-gpu", "--hide-scrollbars", "--remote-debugging-port=0"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += [f"--user-data-dir={tmp_path_factory.mktemp('chromium')}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    with subprocess.Popen([program, *flags], stderr=subprocess.PIPE, text=True) as process:
        address = next(line.split()[-1] for line in process.stderr if "ws://" in line)
        Thread(target=process.stderr.read, daemon=True).start()

        @contextmanager
        def connect():
            with sync_playwright() as playwright:
                yield playwright.chromium.connect_over_cdp(address)

        yield connect
        process.terminate()


@pytest.fixture(scope="module")
def open_tab(connect_browser):
    """Opens an address. No script may fail there, and nothing may be loaded from elsewhere."""
    faults = []

    def opened(address, **options):
        tab = browser.new_page(**{"viewport": {"width": 1400, "height": 900}} | options)
        tab.on("pageerror", lambda error: faults.append(error.stack))
        own = (address, "data:", "blob:")
        tab.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        tab.goto(address)
        return tab

    with connect_browser() as browser:
        yield opened
    assert not faults


@pytest.fixture
def page_text(request):
    """The text of a page without scripts, which must fit A4, a phone and a desktop."""

    def read(path):
        with request.getfixturevalue("connect_browser")() as browser:
            tab = browser.new_page()
            tab.goto(path.as_uri())
            for media, width in (("print", 688), ("screen", 390)):
                tab.emulate_media(media=media)
                tab.set_viewport_size({"width": width, "height": 900})
                assert tab.evaluate("document.documentElement.scrollWidth") <= width
            tab.set_viewport_size({"width": 1400, "height": 900})
            widths = "tables => tables.map(one => one.offsetWidth - one.parentNode.clientWidth)"
            assert max(tab.locator("table").evaluate_all(widths)) <= 1
            return tab.inner_text("body")

    return read


def pytest_configure():
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        # Numba's cache is not safe for two writers, and idle threads would spin on a busy core.
        cache = Path(__file__).parent / "__pycache__" / worker
        os.environ |= {"NUMBA_CACHE_DIR": str(cache), "OMP_NUM_THREADS": "1"}
