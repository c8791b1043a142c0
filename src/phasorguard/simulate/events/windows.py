"""Labelled windows, in blocks that each come from one grid."""

from dataclasses import dataclass

import numpy as np

from phasorguard.core.windows import (
    KINDS,
    RATE_HZ,
    WINDOW_FRAMES,
    WINDOW_S,
    Windows,
    window_class,
)
from phasorguard.grid.case import Case
from phasorguard.io.dataset import BLOCK_WINDOWS
from phasorguard.prepare.channels import prepare
from phasorguard.prepare.usable import usable
from phasorguard.simulate.events.chance import pick
from phasorguard.simulate.events.grids import Split, random_grid
from phasorguard.simulate.events.scenes import LENGTH_S, WARM_UP_S, Scene, event_scenes

SCENES_PER_BLOCK = 16
PMU_COUNTS = {1: 20, 2: 10, 3: 10, 4: 10, 6: 12, 8: 11, 12: 10, 16: 7, 24: 5, 41: 4, 64: 2.5}
_AFTER_ONSET_SHARE = {"voltage": 0.18, "frequency": 0.22, "oscillation": 0.55}
"""The windows that start after the onset; in the others it falls anywhere."""


@dataclass(frozen=True)
class EventPlan:
    """All that decides a data set's contents."""

    source: Case | Split
    pmus: int | None
    seed: int

    def block(self, number: int) -> Windows:
        rng = np.random.default_rng([self.seed, self.source == "train", number])
        pmus = self.pmus or pick(rng, PMU_COUNTS)
        scenes: list[tuple[Scene, np.ndarray]] = []
        while not scenes:
            recorded = event_scenes(random_grid(self.source, rng), SCENES_PER_BLOCK, pmus, rng)
            scenes = [(scene, prepare(recording).traces) for scene, recording in recorded]
        x: list[np.ndarray] = []
        onset_s, size, scenario = [], [], []
        turn = 0
        while len(x) < BLOCK_WINDOWS:
            scene, traces = scenes[turn % len(scenes)]
            first = _first_frame(scene, rng)
            window = traces[..., first : first + WINDOW_FRAMES]
            if usable(window):
                x.append(window.transpose(2, 0, 1))
                onsets, sizes = _label(scene, first / RATE_HZ)
                onset_s.append(onsets)
                size.append(sizes)
                scenario.append(number * SCENES_PER_BLOCK + turn % len(scenes))
            turn += 1
        y = window_class(np.isfinite(onset_s))
        return Windows(
            np.array(x),
            y,
            np.array(onset_s, np.float32),
            np.array(size, np.float32)[np.arange(len(y)), y - 1],
            np.array(scenario),
            np.full(len(y), number),
        )


def _first_frame(scene: Scene, rng: np.random.Generator) -> int:
    earliest_s, latest_s = float(WARM_UP_S), LENGTH_S - WINDOW_S - 0.5
    if scene.effects:
        cause = scene.effects[rng.integers(len(scene.effects))].cause
        if rng.random() < _AFTER_ONSET_SHARE[cause.kind] and cause.onset_s < latest_s:
            earliest_s = cause.onset_s
        else:
            earliest_s, latest_s = cause.onset_s - WINDOW_S, min(cause.onset_s, latest_s)
    return int(RATE_HZ * rng.uniform(earliest_s, latest_s))


def _label(scene: Scene, start_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Each kind's onset and size in the window, NaN where it is absent."""
    onset_s, size = np.full((2, len(KINDS)), np.nan)
    for effect in scene.effects:
        kind = KINDS.index(effect.cause.kind)
        if effect.is_in(start_s) and not effect.size(start_s, start_s + WINDOW_S) < size[kind]:
            onset_s[kind] = effect.cause.onset_s - start_s
            size[kind] = effect.size(start_s, start_s + WINDOW_S)
    return onset_s, size
