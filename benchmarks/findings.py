"""What `analyze` finds in simulated ambient data, and which simulated events it finds.

python benchmarks/findings.py [MODEL] [--hours H] [--grids train|test] [--seed S]

The thresholds were set on the training grids. The figure in the docs is from the test grids.
"""

import argparse
from collections import Counter, defaultdict

import numpy as np

import phasorguard as pg
from phasorguard.core.windows import KINDS, V
from phasorguard.core.workers import ordered_map
from phasorguard.detect.calibration_scenes import ambient_recordings, event_recordings
from phasorguard.events.training.score import SIZE_EDGES

EVENT_GRIDS, LARGE = 60, 5
PHYSICAL_EDGES = {
    "voltage": ("%", (0, 0.1, 0.3, 1, 3)),
    "frequency": ("mHz", (0, 20, 30, 60, 150)),
    "oscillation": ("% of voltage", (0, 0.03, 0.1, 0.3, 1)),
}


def physical_size(effect):
    """At the PMU that it moves most. A frequency event's is the system's."""
    if effect.cause.kind == "frequency":
        return 1000 * effect.size() * effect.ambient_hz
    return 100 * effect._peaks(effect.everywhere, -np.inf, np.inf)[:, V].max()


def can_show(recording, cause):
    """Whether a channel of the event's kind had data at its onset, at a rate that can carry it."""
    near = np.abs(recording.time_s - cause.onset_s) <= 0.5
    names = {"voltage": ["vm"], "frequency": ["f", "va"]}.get(cause.kind)
    if not names:
        return cause.frequency_hz <= 0.4 * recording.rate_hz
    values = np.concatenate([recording[name][near] for name in names], axis=1)
    return bool(((values != 0).all(axis=0) & (np.ptp(values, axis=0) > 0)).any())


def outcomes(model, grids, seed, number):
    """An event is found if a finding of its kind starts within 2 s of it, or overlaps an
    oscillation."""
    rows = []
    for scene, recording in event_recordings(grids, seed, number):
        try:
            findings = pg.analyze(recording, model, seed=number, workers=1)
        except pg.InputError:
            findings = []
        for effect in scene.effects:
            cause = effect.cause
            slack_s = 30 if cause.kind == "oscillation" else 2
            near = [one for one in findings if abs(one.start_s - cause.onset_s) <= slack_s]
            found = any(one.kind == cause.kind for one in near)
            sizes = effect.size(), physical_size(effect)
            rows.append((cause.kind, *sizes, can_show(recording, cause), found))
    return rows


def counted(hits):
    return f"{sum(hits)} of {len(hits)}"


def report_events(model, grids, seed):
    parts = ordered_map(lambda number: outcomes(model, grids, seed, number), range(EVENT_GRIDS))
    by_ambient, by_physical, totals = (defaultdict(list) for _ in range(3))
    for kind, size, physical, shown, found in (row for rows in parts for row in rows):
        by_ambient[SIZE_EDGES[np.digitize(size, SIZE_EDGES) - 1], kind].append(found)
        totals["large" if size >= LARGE else "small"].append(found)
        if shown and size >= LARGE:
            totals["large, and the channels can show it"].append(found)
        if shown and physical > 0:
            by_physical[np.digitize(physical, PHYSICAL_EDGES[kind][1]) - 1, kind].append(found)
    for low in SIZE_EDGES[:-1]:
        print(f"| from {low} | " + " | ".join(counted(by_ambient[low, k]) for k in KINDS) + " |")
    for band in range(5):
        cells = (
            f"from {edges[band]} {unit}: {counted(by_physical[band, kind])}"
            for kind, (unit, edges) in PHYSICAL_EDGES.items()
        )
        print("| " + " | ".join(cells) + " |")
    print({name: counted(hits) for name, hits in totals.items()})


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
            for one in (*findings, *findings.tampering):
                kinds[one.kind + " past a limit" * one.past_limit] += 1
                print(findings.recording, one.start_s, one.title, one.summary, flush=True)
        if hours >= options.hours:
            break
    print(f"{kinds.total()} findings in {hours:.1f} hours: {dict(kinds)}")
    report_events(model, options.grids, options.seed)


if __name__ == "__main__":
    main()
