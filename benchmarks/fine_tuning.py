"""Fine-tunes on 50 logged events of an unseen grid, one class of them new, and tests on 100 more.

python benchmarks/fine_tuning.py

The grid is synthetic, with 200 buses at 50 Hz and 8 PMUs at 25 frames/s; training grids have at
most 90 buses. The new class is a tap changer's staircase. As in a real log, the other events are
those of at least five ambient standard deviations.
"""

import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import phasorguard as pg
from phasorguard.core.windows import KINDS
from phasorguard.grid.synthetic import synthetic_case
from phasorguard.simulate.events.grids import random_grid
from phasorguard.simulate.events.scenes import (
    LENGTH_S,
    SMALL_SIZE,
    event_scenes,
    integrate,
    quiet_scene,
    record,
)
from phasorguard.simulate.pmu import Fleet


def staircase(grid, fleet, rng):
    scene, onset_s = quiet_scene(grid, fleet, LENGTH_S, rng), rng.uniform(17, 19)
    bus = rng.choice(fleet.buses(grid.case))
    step = 1j * rng.choice([-1, 1]) * rng.uniform(0.004, 0.01) * grid.short_circuit_power(bus)
    times_s = onset_s + rng.uniform(0.8, 1.3) * np.arange(rng.integers(3, 6))
    scene.disturbances += [
        pg.LoadStep(grid.case.buses[bus].number, time_s, step) for time_s in times_s
    ]
    results, _ = integrate(grid, [scene.disturbances], range(LENGTH_S * 50), [scene.loads])
    return "tap changer", onset_s, record(grid, scene, results.voltage[0], rng)


def logged_events(grid, fleet, count, rng):
    events = [staircase(grid, fleet, rng) for _ in range(count // 4)]
    wanted = {
        kind: len(part)
        for kind, part in zip(KINDS, np.array_split(range(count - count // 4), 3), strict=True)
    }
    while any(wanted.values()):
        for scene, recording in event_scenes(grid, 16, fleet, rng):
            if len(scene.effects) == 1 and scene.effects[0].size() >= SMALL_SIZE:
                cause = scene.effects[0].cause
                if wanted[cause.kind]:
                    wanted[cause.kind] -= 1
                    events.append((cause.kind, cause.onset_s, recording))
    return events


def main():
    rng = np.random.default_rng(0)
    grid = random_grid(synthetic_case(200, 1, 50.0), rng)
    noise = {"voltage_noise": 3e-5, "current_noise": 3e-4, "frequency_noise_hz": 2e-4}
    fleet = Fleet(rng.choice(grid.case.branch_ends.size, 8), reports=np.ones((8, 5), bool), **noise)
    for name, count in (("own", 50), ("test", 100)):
        events = logged_events(grid, fleet, count, rng)
        parts = [replace(one, time_s=one.time_s + 600 * k) for k, (*_, one) in enumerate(events)]
        rows = [f"{600 * k + onset_s},{kind}" for k, (kind, onset_s, _) in enumerate(events)]
        Path("log.csv").write_text("\n".join(["time,type", *rows]))
        print(pg.dataset_from_log(pg.Recording.joined(parts), "log.csv", f"{name}.zarr"))
    began, used = time.perf_counter(), time.process_time()
    model = pg.train_events("own.zarr", "own.pgm", start_from="events", test="test.zarr", seed=0)
    print(
        f"{time.perf_counter() - began:.0f} s, of processor time {time.process_time() - used:.0f} s"
    )
    for name, scores in model.card["scores"].items():
        print(
            name, scores["windows"], scores["macro_f1"], scores["macro_f1_interval"], scores["f1"]
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
