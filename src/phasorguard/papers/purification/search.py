"""Every purifier's settings, and one search that treats them all alike."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

Settings = dict[str, Any]
_KEPT_SHARE, _GROWTH = 0.2, 4
_TIE = 0.004


def _grid(**values: Any) -> list[Settings]:
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]


GRIDS = {
    "squeeze": _grid(bits=(3, 4, 5, 6, 8), smoothing=(1, 3, 5, 9, 15)),
    "lowpass": _grid(cutoff_hz=(1.0, 2.0, 3.0, 5.0, 7.0, 10.0, 13.0), order=(2, 10)),
    "svd": _grid(rank=(1, 2, 3, 4, 6, 8, 12, 20)),
    "participation": _grid(local=(0, 2, 5), shared=(1, 3, 5), rest=(0, 3, 10)),
    "diffusion": [
        {
            "total_steps": total,
            "truncated_steps": total * tenths // 10,
            "backward_steps": backward,
            "rescaled": rescaled,
        }
        for backward, rescaled, total, tenths in product(
            (1, 2, 3), (False, True), (20, 50, 100, 200), range(1, 10)
        )
        if backward <= total * tenths // 10
    ],
}
"""The cheaper settings come first."""


def halving_search(
    grid: list[Settings], correct: Callable[[Settings, slice], np.ndarray], examples: int
) -> dict[str, Any]:
    """Score every setting on a few examples, and the better ones on ever more.

    `correct` says which of those examples a setting gets right. Ties go to the earlier setting.
    """
    hits, seen = np.zeros(len(grid)), np.zeros(len(grid), int)
    alive, done, upto = np.arange(len(grid)), 0, -(-examples // _GROWTH**2)
    while True:
        for k in alive:
            hits[k], seen[k] = hits[k] + correct(grid[k], slice(done, upto)).sum(), upto
        if upto == examples:
            break
        ranking = alive[np.argsort(-hits[alive], kind="stable")]
        alive = np.sort(ranking[: max(round(_KEPT_SHARE * len(alive)), 4)])
        done, upto = upto, min(_GROWTH * upto, examples)
    best = alive[(hits[alive] >= hits[alive].max() - _TIE * examples).argmax()]
    tried = zip(grid, (hits / seen).tolist(), seen.tolist(), strict=True)
    return {
        "best": grid[best],
        "tried": [one | {"accuracy": share, "examples": n} for one, share, n in tried],
    }
