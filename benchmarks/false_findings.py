"""Findings in simulated ambient data, with noise and bad data but no event.

python benchmarks/false_findings.py [MODEL] [--hours H] [--grids train|test] [--seed S]

The thresholds were set on the training grids. The figure in the docs is from the test grids.
"""

import argparse
from collections import Counter

import numpy as np

import phasorguard as pg
from phasorguard.core.workers import ordered_map
from phasorguard.simulate.events.chance import pick
from phasorguard.simulate.events.grids import random_grid
from phasorguard.simulate.events.scenes import integrate, quiet_scene, record
from phasorguard.simulate.events.windows import PMU_COUNTS

SECONDS, SCENES_PER_GRID = 300, 4


def ambient_recordings(grids, seed, number):
    rng = np.random.default_rng([seed, 77, number])
    grid = random_grid(grids, rng)
    scenes = [
        quiet_scene(grid, pick(rng, PMU_COUNTS), SECONDS, rng) for _ in range(SCENES_PER_GRID)
    ]
    # A scene with ideal PMUs and no event is a constant, which is rightly "not enough data".
    scenes = [scene for scene in scenes if scene.loads.any()]
    ticks = range(int(SECONDS * grid.case.nominal_hz))
    results, held = integrate(
        grid, [scene.disturbances for scene in scenes], ticks, [scene.loads for scene in scenes]
    )
    return [
        record(grid, scene, voltage, rng)
        for scene, voltage, kept in zip(scenes, results.voltage, held, strict=True)
        if kept
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="events")
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--grids", default="test", choices=("train", "test"))
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    model, hours, kinds = pg.load_model(options.model), 0, Counter()

    def analysed(number):
        return [
            pg.analyze(one, model, seed=number, workers=1)
            for one in ambient_recordings(options.grids, options.seed, number)
        ]

    for results in ordered_map(analysed, range(10**6)):
        for findings in results:
            hours += findings.recording.duration_s / 3600
            kinds.update(finding.kind for finding in findings)
            for finding in findings:
                print(
                    findings.recording,
                    finding.kind,
                    finding.confidence,
                    finding.summary,
                    flush=True,
                )
        if hours >= options.hours:
            break
    print(f"{kinds.total()} findings in {hours:.1f} hours: {dict(kinds)}")


if __name__ == "__main__":
    main()
