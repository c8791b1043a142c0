import os
import sys
from pathlib import Path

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
    return Path(os.environ["PHASORGUARD_REFERENCE_DATA"])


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
