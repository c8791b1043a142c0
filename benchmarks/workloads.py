"""The inputs of commands.py, from seeds that nothing else uses, and the plain cost of its work."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from commands import CASES, MINUTES, TABLES, WINDOWS

import phasorguard as pg
from phasorguard.core.workers import ordered_map
from phasorguard.simulate.events.grids import random_grid
from phasorguard.simulate.events.scenes import integrate, quiet_scene, record

SEED, FAULT_EVERY_S = 314, 120


def faulted_recording(seconds):
    """41 PMUs of five channels with bad data, and a fault every two minutes."""
    rng = np.random.default_rng(SEED)
    grid = random_grid(pg.load_case("ieee39"), rng)
    scene = quiet_scene(grid, 41, seconds, rng)
    scene.fleet, scene.bad_data_per_minute = (
        replace(scene.fleet, cycles_per_frame=2, reports=True),
        1,
    )
    onsets_s = np.arange(40.0, seconds, FAULT_EVERY_S)
    scene.disturbances += [pg.BusFault(rng.integers(1, 30), t, t + 0.08, 0.1j) for t in onsets_s]
    results, _ = integrate(grid, [scene.disturbances], range(seconds * 60), [scene.loads])
    recording = record(grid, scene, results.voltage[0], rng)
    return replace(recording, values=recording.values.round(6)), onsets_s


def write_inputs():
    whole, onsets_s = faulted_recording(60 * max(MINUTES[0]))
    for minutes in MINUTES[0]:
        for ending in ("csv", "parquet"):
            pg.write_recording(whole.rows(slice(1800 * minutes)), f"{minutes}.{ending}")
        log = pd.DataFrame({"time": onsets_s[onsets_s < 60 * minutes], "type": "voltage"})
        log.to_csv(f"{minutes}.log.csv", index=False)
    for cases in {*CASES[0], *TABLES[0]}:
        pg.simulate_stability(
            pg.load_case("ieee39"), cases, out=f"{cases}.cases.parquet", seed=SEED
        )
    for windows in WINDOWS[0]:
        pg.simulate_events(f"{windows}.zarr", windows, pmus=8, seed=SEED)
    Path("ready").touch()


def pandas_quality(path):
    table = pd.read_csv(path)
    return table.isna().sum(), (table.diff() == 0).sum()


def stability_network(cases):
    model = pg.load_model("ieee39")
    x = np.random.default_rng(0).random((256, len(model.columns)), "f")
    list(ordered_map(lambda _: model.file.run(x=x), range(-(-cases // 256))))


if __name__ == "__main__" and not Path("ready").exists():
    write_inputs()
