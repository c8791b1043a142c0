"""What `analyze` finds in simulated ambient data, and which simulated events it finds.

python benchmarks/findings.py [MODEL] [--hours H] [--grids train|test] [--seed S]

The thresholds were set on the training grids. The figure in the docs is from the test grids.
"""

import argparse
from collections import Counter

import numpy as np

import phasorguard as pg
from phasorguard.core.windows import KINDS
from phasorguard.core.workers import ordered_map
from phasorguard.events.training.score import SIZE_EDGES
from phasorguard.simulate.events.chance import pick
from phasorguard.simulate.events.grids import random_grid
from phasorguard.simulate.events.scenes import event_scenes, integrate, quiet_scene, record
from phasorguard.simulate.events.windows import PMU_COUNTS

SECONDS, SCENES_PER_GRID = 300, 4
WARM_UP_S = 40
"""Ambient swings build up from rest, which would look like an onset."""
EVENT_GRIDS = 60


def ambient_recordings(grids, seed, number):
    rng = np.random.default_rng([seed, 77, number])
    grid = random_grid(grids, rng)
    scenes = [
        quiet_scene(grid, pick(rng, PMU_COUNTS), WARM_UP_S + SECONDS, rng)
        for _ in range(SCENES_PER_GRID)
    ]
    # A scene with ideal PMUs and no event is a constant, which is rightly "not enough data".
    scenes = [scene for scene in scenes if scene.loads.any()]
    ticks = range(int((WARM_UP_S + SECONDS) * grid.case.nominal_hz))
    results, held = integrate(
        grid, [scene.disturbances for scene in scenes], ticks, [scene.loads for scene in scenes]
    )
    return [
        record(grid, scene, voltage[int(WARM_UP_S * grid.case.nominal_hz) :], rng)
        for scene, voltage, kept in zip(scenes, results.voltage, held, strict=True)
        if kept
    ]


def event_recordings(grids, seed, number):
    rng = np.random.default_rng([seed, 78, number])
    return event_scenes(random_grid(grids, rng), 16, pick(rng, PMU_COUNTS), rng)


def report_events(model, grids, seed):
    """An event is found if a finding of its kind starts within 2 s of it, or overlaps an
    oscillation."""

    def outcomes(number):
        rows = []
        for scene, recording in event_recordings(grids, seed, number):
            try:
                findings = pg.analyze(recording, model, seed=number, workers=1)
            except pg.InputError:
                findings = []
            for effect in scene.effects:
                cause = effect.cause
                slack_s = 30 if cause.kind == "oscillation" else 2
                found = any(
                    one.kind == cause.kind and abs(one.start_s - cause.onset_s) <= slack_s
                    for one in findings
                )
                rows.append((cause.kind, np.digitize(effect.size(), SIZE_EDGES), found))
        return rows

    rows = [row for rows in ordered_map(outcomes, range(EVENT_GRIDS)) for row in rows]
    for band, low in enumerate(SIZE_EDGES[:-1], 1):
        found = [[hit for own, size, hit in rows if (own, size) == (kind, band)] for kind in KINDS]
        print(
            f"| from {low} | " + " | ".join(f"{sum(hits)} of {len(hits)}" for hits in found) + " |"
        )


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
            kinds.update(finding.kind for finding in (*findings, *findings.tampering))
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
    report_events(model, options.grids, options.seed)


if __name__ == "__main__":
    main()
