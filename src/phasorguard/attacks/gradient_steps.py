"""FGSM, BIM and PGD (section III-A of the purification paper). Each returns the change."""

import torch
from torch import Tensor

from phasorguard.attacks.problem import CONFIDENCE, Problem


def fgsm(problem: Problem) -> Tensor:
    return bim(problem, steps=1, step_share=1.0, confidence=torch.inf)


def bim(
    problem: Problem,
    steps: int = 100,
    step_share: float = 0.1,
    confidence: float = CONFIDENCE,
    start: Tensor | None = None,
) -> Tensor:
    """Each step is `step_share` of the budget: the paper's 0.005 of 0.05. An example leaves the
    batch once a wrong class leads by `confidence`; with infinity, every step is taken."""
    budget, result = problem.budget, torch.zeros_like(problem.x) if start is None else start.clone()
    active, change = torch.arange(len(result), device=result.device), result.clone()
    for _ in range(steps):
        lead, gradient = problem.slope(change, confidence)
        if not (going := lead < confidence).all():
            result[active] = change
            if not going.any():
                break
            active, problem = active[going], problem[going]
            change, gradient = change[going], gradient[going]
        change = budget.project(change + step_share * budget.size * budget.steepest(gradient))
    result[active] = change
    return result


def pgd(
    problem: Problem, steps: int = 100, step_share: float = 0.1, confidence: float = CONFIDENCE
) -> Tensor:
    """BIM from a Gaussian start, as the paper has it."""
    return bim(problem, steps, step_share, confidence, problem.random_start())
