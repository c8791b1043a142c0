"""Runs an attack, holds it to its budget, and checks whether it worked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from phasorguard.attacks.apgd import apgd
from phasorguard.attacks.carlini_wagner import carlini_wagner
from phasorguard.attacks.deepfool import deepfool
from phasorguard.attacks.gradient_steps import bim, fgsm, pgd
from phasorguard.attacks.problem import Budget, Model, Problem, per_example
from phasorguard.attacks.square import square
from phasorguard.core.errors import InputError
from phasorguard.core.seeds import choose_seed

_PAPER_BUDGET, _UNLIMITED = Budget(0.05, "linf"), Budget(torch.inf, "l2")
ATTACKS: dict[str, tuple[Callable[..., Tensor], Budget]] = {
    "fgsm": (fgsm, _PAPER_BUDGET),
    "bim": (bim, _PAPER_BUDGET),
    "pgd": (pgd, _PAPER_BUDGET),
    "deepfool": (deepfool, _UNLIMITED),
    "cw": (carlini_wagner, _UNLIMITED),
    "apgd": (apgd, _PAPER_BUDGET),
    "square": (square, _PAPER_BUDGET),
}


@dataclass(frozen=True)
class Attacked:
    x: Tensor
    fooled: Tensor
    """Whether the model gives each returned example a class other than its label."""
    size: Tensor
    """Of each change, in the budget's norm."""


def attack(
    name: str,
    model: Model,
    x: Tensor,
    y: Tensor,
    *,
    budget: float | None = None,
    norm: str | None = None,
    context: tuple[Tensor, ...] = (),
    batch_size: int = 64,
    seed: int | None = None,
    **settings: Any,
) -> Attacked:
    """Attack examples of any shape, with no clamping to a range. The defaults are the paper's.

    The model must treat examples independently, so put a module in evaluation mode first. It is
    called as `model(x, *context)`.
    """
    if name not in ATTACKS:
        raise InputError(f"no attack {name!r}: give one of {', '.join(ATTACKS)}")
    method, usual = ATTACKS[name]
    allowed = Budget(usual.size if budget is None else budget, norm or usual.norm)
    if allowed.size == torch.inf != usual.size:
        raise InputError(f"{name} needs a finite budget")
    if not (len(x) == len(y) > 0 and x.is_floating_point() and x.isfinite().all() and y.min() >= 0):
        raise InputError(
            "give floating-point examples without NaN or infinity, and a label for each"
        )
    parts = []
    with torch.random.fork_rng(), torch.enable_grad():
        torch.manual_seed(choose_seed(seed))
        whole = Problem(model, x.detach(), y.long(), allowed, context)
        _fooled(whole[whole.y.argmax()[None]])
        for rows in torch.arange(len(x), device=x.device).split(batch_size):
            problem = whole[rows]
            moved = _within(allowed, problem.x, method(problem, **settings))
            fooled = _fooled(replace(problem, x=moved))
            parts.append((moved, fooled, allowed.measure(moved - problem.x)))
    return Attacked(*map(torch.cat, zip(*parts, strict=True)))


@torch.no_grad()
def _fooled(problem: Problem) -> Tensor:
    logits, y = problem.model(problem.x, *problem.context), problem.y
    if logits.ndim != 2 or logits.shape[1] < 2 or not 0 <= y.min() <= y.max() < logits.shape[1]:
        raise InputError(
            f"the model returns {tuple(logits.shape)}: it must give logits for two or more "
            "classes, including every label"
        )
    return logits.argmax(dim=1) != y


def _within(budget: Budget, x: Tensor, change: Tensor) -> Tensor:
    """The changed examples. Adding can round a change past its budget, so that is taken back."""
    moved = x + (1 - 1e-6) * budget.project(change.detach())
    while (over := budget.measure(moved - x) > budget.size).any():
        moved = torch.where(per_example(over, x), torch.nextafter(moved, x), moved)
    return moved
