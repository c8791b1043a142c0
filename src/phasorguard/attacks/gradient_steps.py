"""FGSM, BIM and PGD (section III-A of the purification paper). Each returns the change."""

import torch
from torch import Tensor

from phasorguard.attacks.problem import Problem, gradient_of


def fgsm(problem: Problem) -> Tensor:
    return bim(problem, steps=1, step_share=1.0)


def bim(
    problem: Problem, steps: int = 100, step_share: float = 0.1, start: Tensor | None = None
) -> Tensor:
    """Each step is `step_share` of the budget: the paper's 0.005 of 0.05."""
    budget, change = problem.budget, torch.zeros_like(problem.x) if start is None else start
    for _ in range(steps):
        moved = (problem.x + change).requires_grad_()
        logits, true = problem.model(moved), problem.y[:, None]
        # The log-odds against the true class. Its gradient points the way that cross-entropy's
        # does, and does not round to zero where the model is very sure.
        against = (
            logits.scatter(1, true, -torch.inf).logsumexp(dim=1) - logits.gather(1, true)[:, 0]
        )
        change = budget.project(
            change + step_share * budget.size * budget.steepest(gradient_of(against, moved))
        )
    return change


def pgd(problem: Problem, steps: int = 100, step_share: float = 0.1) -> Tensor:
    """BIM from a Gaussian start, as the paper has it."""
    start = problem.budget.project(0.5 * problem.budget.size * torch.randn_like(problem.x))
    return bim(problem, steps, step_share, start)
