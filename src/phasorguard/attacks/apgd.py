"""Auto-PGD (Croce and Hein, 2020): PGD with momentum, whose step halves when progress stalls.

Its loss is the log-odds against the true class, which works for two classes as for many.
"""

from itertools import pairwise

import torch
from torch import Tensor

from phasorguard.attacks.problem import CONFIDENCE, Problem, per_example

_MOMENTUM, _ENOUGH_GAINS = 0.25, 0.75


def _checkpoints(steps: int) -> dict[int, int]:
    """The steps at which progress is judged, and how many passed since the last."""
    marks, share, gap = [0], 0.0, 0.22
    while (share := share + gap) < 1:
        marks.append(round(share * steps))
        gap = max(gap - 0.03, 0.06)
    return {mark: mark - before for before, mark in pairwise(marks) if mark}


def apgd(
    problem: Problem, steps: int = 100, confidence: float = CONFIDENCE, start: Tensor | None = None
) -> Tensor:
    budget, checkpoints = problem.budget, _checkpoints(steps)
    change = problem.random_start() if start is None else start.clone()
    previous, best, best_gradient = change.clone(), change.clone(), torch.zeros_like(change)
    gradient, size = torch.zeros_like(change), change.new_full((len(change),), 2 * budget.size)
    lead, best_lead, best_before = change.new_full((3, len(change)), -torch.inf)
    gains, just_halved = torch.zeros_like(size), torch.zeros_like(size, dtype=torch.bool)
    for step in range(steps):
        if not (going := best_lead < confidence).any():
            break
        now, gradient[going] = problem[going].slope(change[going], confidence)
        gains[going] += now > lead[going]
        lead[going] = now
        better = lead > best_lead
        best[better], best_gradient[better] = change[better], gradient[better]
        best_lead[better] = lead[better]
        if step in checkpoints:
            stuck = ~just_halved & (best_lead <= best_before)
            just_halved = stuck | (gains < _ENOUGH_GAINS * checkpoints[step])
            size[just_halved] /= 2
            change[just_halved] = previous[just_halved] = best[just_halved]
            gradient[just_halved] = best_gradient[just_halved]
            gains, best_before = torch.zeros_like(gains), best_lead.clone()
        aim = budget.project(change + per_example(size, change) * budget.steepest(gradient))
        carried = _MOMENTUM * bool(step)
        previous, change = change, budget.project(aim + carried * (2 * change - aim - previous))
    return best
