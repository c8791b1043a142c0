"""A gradient-free attack after Square (Andriushchenko et al., 2020): random search over blocks.

Each try sets a run along one axis, in some of the rows, to the edge of the budget.
"""

import torch
from torch import Tensor

from phasorguard.attacks.problem import CONFIDENCE, Problem


@torch.no_grad()
def square(
    problem: Problem, steps: int = 1000, confidence: float = CONFIDENCE, axis: int = 1
) -> Tensor:
    budget, change = problem.budget, torch.zeros_like(problem.x)
    length, lead = change.shape[axis], problem.lead(change)
    for step in range(steps):
        if not (going := (lead < confidence).nonzero()[:, 0]).numel():
            break
        tried, run = change[going], max(round(length / 2 ** (2 + 4 * step / steps)), 1)
        block = tried.narrow(axis, int(torch.randint(length - run + 1, ())), run)
        draw = 2 * torch.rand_like(block.narrow(axis, 0, 1)) - 1
        block.copy_(torch.where(draw.abs() > 0.5, budget.size * draw.sign(), block))
        tried = budget.project(tried)
        now = problem[going].lead(tried)
        better = now > lead[going]
        change[going[better]], lead[going[better]] = tried[better], now[better]
    return change
