"""DeepFool: steps to the nearest linearised boundary until the class changes."""

import torch
from torch import Tensor

from phasorguard.attacks.problem import Problem, gradient_of, per_example


def deepfool(problem: Problem, steps: int = 50, overshoot: float = 0.02, rivals: int = 9) -> Tensor:
    """Tries the `rivals` likeliest wrong classes. Examples that are fooled leave the batch."""
    budget, change = problem.budget, torch.zeros_like(problem.x)
    active = torch.arange(len(change), device=change.device)
    for _ in range(steps):
        moved = ((1 + overshoot) * change[active]).requires_grad_()
        logits, true = problem[active].logits(moved), problem.y[active, None]
        holds = logits.argmax(dim=1) == true[:, 0]
        if not holds.any():
            break
        wrong = logits.scatter(1, true, -torch.inf).topk(min(rivals, logits.shape[1] - 1)).values
        gaps = wrong - logits.gather(1, true)
        slopes = torch.stack([gradient_of(gap, moved, keep_graph=True) for gap in gaps.T])
        directions = torch.stack([budget.steepest(slope) for slope in slopes])
        gains = (slopes * directions).reshape(*slopes.shape[:2], -1).sum(dim=2)
        distance, nearest = (gaps.detach().abs().T / gains.clamp(min=1e-30)).min(dim=0)
        step = per_example(distance + 1e-4, moved) * directions[nearest, torch.arange(len(active))]
        active = active[holds]
        change[active] += step[holds]
    return (1 + overshoot) * change
