"""Wall time and peak memory of the commands, start-up included, and of analysis from Python.

python benchmarks/commands.py
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import phasorguard as pg
from phasorguard.io.write import write_recording
from phasorguard.simulate.events.grids import random_grid
from phasorguard.simulate.events.scenes import integrate, quiet_scene, record

HOURS = 4


def run(line, seconds_of_data=0, **variables):
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "phasorguard", *line.split()],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | variables,
    )
    # Sampled, because the kernel's own figure for a child includes its parent's peak.
    peak_kb = 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak_kb = max(
            [peak_kb, *(int(row.split()[1]) for row in status.splitlines() if "VmHWM" in row)]
        )
        time.sleep(0.02)
    wall_s = time.perf_counter() - began
    assert process.returncode == 0, line
    pace = f", {seconds_of_data / wall_s:.0f} times real time" if seconds_of_data else ""
    print(f"| `{line}` | {wall_s:.2f} s{pace} | {peak_kb / 1024:.0f} MB |", flush=True)


def fastest(function):
    times = []
    for _ in range(2):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return min(times)


def hour_of_41_pmus():
    rng = np.random.default_rng(1)
    grid = random_grid(pg.load_case("ieee39"), rng)
    scene = quiet_scene(grid, 41, 3600, rng)
    scene.fleet = replace(scene.fleet, cycles_per_frame=2, reports=True)
    results, _ = integrate(grid, [scene.disturbances], range(3600 * 60), [scene.loads])
    recording = record(grid, scene, results.voltage[0], rng)
    return replace(recording, values=recording.values.round(6))


def main():
    hour = hour_of_41_pmus()
    for minutes in (6, 60):
        part = replace(
            hour, time_s=hour.time_s[: 1800 * minutes], values=hour.values[: 1800 * minutes]
        )
        write_recording(part, f"{minutes}min.csv")
        run(f"analyze {minutes}min.csv", 60 * minutes)
    for k in range(HOURS):
        write_recording(replace(hour, origin_s=3600.0 * k), f"hours/{k}.parquet")
    run("analyze hours/0.parquet", 3600)
    run("analyze hours", 3600 * HOURS)
    run("convert 60min.csv --out 60min.parquet")
    run("analyze 6min.csv --report page.html")
    run("info 60min.csv")
    six = pg.read("6min.csv")
    print(f"pg.analyze: {360 / fastest(lambda: pg.analyze(six)):.0f} times real time")
    print(
        f"pg.read {fastest(lambda: pg.read('60min.csv')):.2f} s, pandas.read_csv "
        f"{fastest(lambda: pd.read_csv('60min.csv')):.2f} s"
    )
    run("--help")
    run("demo --out first", NUMBA_CACHE_DIR="empty")
    run("demo --out again", NUMBA_CACHE_DIR="empty")
    run("simulate run kundur --fault 8,1,1.1 --out run.parquet")
    run("screen ieee39")
    for cases in (16035, 1_000_000):
        run(f"simulate stability ieee39 --cases {cases} --out {cases}.parquet")
    run("assess 16035.parquet --out verdicts.csv")
    run("simulate events --windows 640 --pmus 41 --out windows.zarr")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
