"""An event model's scores on labelled windows."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from phasorguard.core.windows import CLASSES, KINDS, Windows
from phasorguard.core.workers import ordered_map
from phasorguard.events.model import EventModel
from phasorguard.learn.scores import confusion_matrix, f1_scores, macro_f1_interval

SIZE_EDGES = (0, 3, 5, 20, 100, np.inf)
"""In ambient standard deviations."""


def score(model: EventModel, blocks: Iterable[Windows], seed: int = 0) -> dict[str, Any]:
    def judged(numbered: tuple[int, Windows]) -> tuple[np.ndarray, ...]:
        k, block = numbered
        return block.y, model.predict(block.x, seed + k).argmax(axis=1), block.size, block.grid

    columns = zip(*ordered_map(judged, enumerate(blocks)), strict=True)
    truth, predicted, size, grid = map(np.concatenate, columns)

    def confusion(chosen: np.ndarray) -> np.ndarray:
        return confusion_matrix(truth[chosen], predicted[chosen], len(CLASSES))

    by_grid = np.array([confusion(grid == number) for number in np.unique(grid)])
    f1 = f1_scores(by_grid.sum(axis=0))
    by_size = []
    for low, high in pairwise(SIZE_EDGES):
        counts = confusion((truth > 0) & (size >= low) & (size < high))[1:, 1:].diagonal()
        totals = [
            int(np.sum((truth == k + 1) & (size >= low) & (size < high))) for k in range(len(KINDS))
        ]
        recall = {
            kind: hit / n for kind, hit, n in zip(KINDS, counts.tolist(), totals, strict=True) if n
        }
        by_size.append({"size_from": low, "windows": sum(totals), "recall": recall})
    return {
        "windows": len(truth),
        "grids": len(by_grid),
        "macro_f1": float(np.nanmean(f1)),
        "macro_f1_interval": macro_f1_interval(by_grid),
        "f1": {name: float(value) for name, value in zip(CLASSES, f1, strict=True) if value >= 0},
        "confusion": by_grid.sum(axis=0).tolist(),
        "by_size": by_size,
    }
