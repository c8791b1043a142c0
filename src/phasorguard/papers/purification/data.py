"""A simulated stand-in for the paper's data: one grid, 41 fixed PMUs, and logged events.

An event log holds what operators noticed, cut around its onset. So each window has one event of
at least five ambient standard deviations, beginning 3 to 6 s in. That is far easier than the
windows that `simulate events` writes. No two windows come from one scenario.
"""

from itertools import count

import numpy as np

from phasorguard.core.windows import CLASSES, RATE_HZ, WINDOW_FRAMES, Windows, concatenated
from phasorguard.core.workers import ordered_map
from phasorguard.grid.bundled import bundled_case
from phasorguard.papers.purification.paper import PMUS
from phasorguard.prepare.channels import prepare
from phasorguard.simulate.events.grids import random_grid
from phasorguard.simulate.events.scenes import SMALL_SIZE, WARM_UP_S, event_scenes
from phasorguard.simulate.events.windows import labelled_windows
from phasorguard.simulate.pmu import REPORTED, Fleet

_ONSET_S = (3, 6)


def paper_windows(counts: tuple[int, ...], seed: int) -> Windows:
    """So many windows of each class, in random order."""
    case, rng = bundled_case("ieee39"), np.random.default_rng(seed)
    terminals = rng.choice(case.branch_ends.size, PMUS, replace=False)
    noise = {"voltage_noise": 3e-5, "current_noise": 3e-4, "frequency_noise_hz": 2e-4}
    fleet = Fleet(terminals, reports=np.ones((PMUS, len(REPORTED)), bool), **noise)  # type: ignore[arg-type]

    def block(number: int) -> Windows:
        rng, cuts = np.random.default_rng([seed, number]), []
        for k, (scene, recording) in enumerate(
            event_scenes(random_grid(case, rng), 16, fleet, rng)
        ):
            # Scenes without one event worth logging give a normal window, from before the onset.
            logged = len(scene.effects) == 1 and scene.effects[0].size() >= SMALL_SIZE
            start_s = (
                scene.effects[0].cause.onset_s - rng.uniform(*_ONSET_S) if logged else WARM_UP_S
            )
            first = int(start_s * RATE_HZ)
            window = prepare(recording).traces[..., first : first + WINDOW_FRAMES]
            cuts.append((scene, window, first, 16 * number + k))
        windows = labelled_windows(cuts, number)
        of_event = np.array([first > WARM_UP_S * RATE_HZ for _, _, first, _ in cuts])
        return windows[np.where(of_event, windows.size >= SMALL_SIZE, windows.y == 0)]

    parts, wanted = [], np.array(counts)
    for windows in ordered_map(block, count()):
        for label in range(len(CLASSES)):
            parts.append(windows[np.flatnonzero(windows.y == label)[: wanted[label]]])
            wanted[label] -= len(parts[-1])
        if not wanted.any():
            break
    return concatenated(parts)[rng.permutation(sum(counts))]
