"""Simulated recordings for calibrating and scoring the detector: ambient data, and events."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.detect.confirmation import SLOW_FREQUENCY
from phasorguard.simulate.events.chance import log_uniform, pick, sign
from phasorguard.simulate.events.grids import random_grid
from phasorguard.simulate.events.scenes import Scene, event_scenes, integrate, quiet_scene, record
from phasorguard.simulate.events.windows import PMU_COUNTS

AMBIENT_S, AMBIENT_SCENES, EVENT_SCENES = 300, 4, 16
_WARM_UP_S = 40
"""Ambient swings build up from rest, which would look like an onset."""


class KnownEvent(NamedTuple):
    kind: str
    """The name of the rule that should find it."""
    onset_s: float


def ambient_recordings(grids: Literal["train", "test"], seed: int, number: int) -> list[Recording]:
    """Five minutes each from a few fleets of PMUs on one random grid, with their bad samples."""
    rng = np.random.default_rng([seed, 77, number])
    grid = random_grid(grids, rng)
    scenes = [
        quiet_scene(grid, pick(rng, PMU_COUNTS), _WARM_UP_S + AMBIENT_S, rng)
        for _ in range(AMBIENT_SCENES)
    ]
    # A scene with ideal PMUs and no event is a constant, which is rightly "not enough data".
    scenes = [scene for scene in scenes if scene.loads.any()]
    ticks = range(int((_WARM_UP_S + AMBIENT_S) * grid.case.nominal_hz))
    disturbances, loads = [one.disturbances for one in scenes], [one.loads for one in scenes]
    results, held = integrate(grid, disturbances, ticks, loads)
    return [
        record(grid, scene, voltage[int(_WARM_UP_S * grid.case.nominal_hz) :], rng)
        for scene, voltage, kept in zip(scenes, results.voltage, held, strict=True)
        if kept
    ]


def event_recordings(
    grids: Literal["train", "test"], seed: int, number: int
) -> list[tuple[Scene, Recording]]:
    rng = np.random.default_rng([seed, 78, number])
    return event_scenes(random_grid(grids, rng), EVENT_SCENES, pick(rng, PMU_COUNTS), rng)


def with_stiff_grid_events(
    ambient: Recording, rng: np.random.Generator
) -> tuple[Recording, list[KnownEvent]]:
    """Events of an interconnection far heavier than the simulated grids, written into ambient data.

    There a lost unit is a smooth fall of a few tens of millihertz, and no swing follows a dip.
    """
    start_s = log_uniform(rng, 12, AMBIENT_S - 70)
    found = ambient.rows(slice(round((start_s + 65) * ambient.rate_hz)))
    found = replace(found, values=found.values.copy())
    since_s = found.time_s[:, None] - start_s

    rise_s, recovered = log_uniform(rng, 2, 8), rng.uniform(0, 0.5)
    shape = np.tanh(since_s.clip(0) / rise_s) * (1 - recovered * ((since_s - 12) / 30).clip(0, 1))
    hertz = sign(rng) * log_uniform(rng, 0.02, 0.12) * shape
    found["f"][:] += hertz * (found["f"] != 0)
    for name in ("va", "ia"):
        found[name][:] += 360 * np.cumsum(hertz, axis=0) / found.rate_hz * (found[name] != 0)

    lasts_s = pick(rng, {np.inf: 0.3, log_uniform(rng, 0.15, 1): 0.7})
    felt = rng.random(len(found.pmus)) ** rng.uniform(0, 3)
    inside = (since_s >= 45) & (since_s < 45 + lasts_s)
    found["vm"][:] *= 1 - log_uniform(rng, 0.003, 0.03) * inside * felt / felt.max()
    trip = [KnownEvent(rule, start_s) for rule in ("frequency", SLOW_FREQUENCY)]
    return found, [*trip, KnownEvent("voltage", start_s + 45)]
