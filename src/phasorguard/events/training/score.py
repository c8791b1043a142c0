"""An event model's scores on labelled windows."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from phasorguard.core.windows import Windows, concatenated
from phasorguard.core.workers import ordered_map
from phasorguard.events.model import EventModel
from phasorguard.learn.scores import (
    conformal_threshold,
    confusion_matrix,
    f1_scores,
    macro_f1_interval,
)

SIZE_EDGES = (0, 3, 5, 20, 100, np.inf)
"""In ambient standard deviations."""
FALSE_TAMPERING = 0.01
"""For one window. A spell of tampering needs seven."""


def score(model: EventModel, blocks: Iterable[Windows], seed: int = 0) -> dict[str, Any]:
    """Classes are matched by name. The model's that the data lacks come last in the matrix."""

    def judged(numbered: tuple[int, Windows]) -> tuple[Windows, np.ndarray]:
        k, block = numbered
        return replace(block, x=block.y), model.predict(block.x, seed + k).argmax(axis=1)

    labels, choices = zip(*ordered_map(judged, enumerate(blocks)), strict=True)
    whole = concatenated(list(labels))
    truth, size, grid, own = whole.y, whole.size, whole.grid, whole.classes
    names = list(dict.fromkeys(own + model.classes))
    predicted = np.array([names.index(name) for name in model.classes])[np.concatenate(choices)]

    def confusion(chosen: np.ndarray) -> np.ndarray:
        return confusion_matrix(truth[chosen], predicted[chosen], len(names))

    by_grid = np.array([confusion(grid == number) for number in np.unique(grid)])
    f1 = f1_scores(by_grid.sum(axis=0))[: len(own)]
    by_size = []
    for low, high in pairwise(SIZE_EDGES):
        counts = confusion((size >= low) & (size < high))
        recall = {
            name: float(row[k] / row.sum())
            for k, (name, row) in enumerate(zip(names, counts, strict=True))
            if row.any()
        }
        by_size.append({"size_from": low, "windows": int(counts.sum()), "recall": recall})
    return {
        "windows": len(truth),
        "groups": len(by_grid),
        "macro_f1": float(np.nanmean(f1)),
        "macro_f1_interval": macro_f1_interval(by_grid, len(own)),
        "f1": {name: float(value) for name, value in zip(own, f1, strict=True) if value >= 0},
        "classes": names,
        "confusion": by_grid.sum(axis=0).tolist(),
        "by_size": by_size,
    }


def tamper_threshold(model: EventModel, blocks: Iterable[Windows]) -> dict[str, float]:
    """The suspicion that some PMU of an untouched window exceeds with the chance returned."""
    rng, highest = np.random.default_rng(0), []
    for block in blocks:
        traces = block.traces
        noise = rng.standard_normal(traces.shape, np.float32)
        highest.append(model.judge(traces, noise).suspicion.max(axis=1))
    threshold, chance = conformal_threshold(np.concatenate(highest), FALSE_TAMPERING)
    return {"threshold": threshold, "false_alarms_per_window": chance}
