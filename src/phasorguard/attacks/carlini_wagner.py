"""Carlini and Wagner's L2 attack, without the change of variables that keeps images in range."""

import torch
from torch import Tensor

from phasorguard.attacks.problem import CONFIDENCE, Problem, gradient_of, lead_of

_BETAS = (0.9, 0.999)


def carlini_wagner(
    problem: Problem,
    steps: int = 50,
    learning_rate: float = 0.01,
    weight: float = 1.0,
    searches: int = 4,
    bisect: bool = False,
    confidence: float = CONFIDENCE,
) -> Tensor:
    """The smallest change found that fools the model. Examples that hold are tried again at ten
    times the loss's weight, up to `searches` times. `bisect` also retries the fooled ones lower."""
    x = problem.x
    best, best_size = torch.zeros_like(x), x.new_full((len(x),), torch.inf)
    weights, too_low, enough = x.new_full((len(x),), weight), x.new_zeros(len(x)), best_size.clone()
    for _ in range(searches):
        if not (rows := (best_size.isinf() | bisect).nonzero()[:, 0]).numel():
            break
        change, size = _descend(problem[rows], weights[rows], steps, learning_rate, confidence)
        better = size < best_size[rows]
        best[rows[better]], best_size[rows[better]] = change[better], size[better]
        worked, failed = rows[size.isfinite()], rows[size.isinf()]
        enough[worked], too_low[failed] = weights[worked], weights[failed]
        weights = torch.where(enough.isfinite(), (too_low + enough) / 2, 10 * weights)
    return best


def _descend(
    problem: Problem, weights: Tensor, steps: int, rate: float, confidence: float
) -> tuple[Tensor, Tensor]:
    """Adam, written out so that examples can leave it: as in the authors' code, one stops when
    its loss has not fallen over a fifth of the steps."""
    best, change, first, second = (torch.zeros_like(problem.x) for _ in range(4))
    best_size, earlier = weights.new_full((2, len(weights)), torch.inf)
    active = torch.arange(len(best), device=best.device)
    for step in range(1, steps + 1):
        lead = lead_of(problem.logits(change.requires_grad_()), problem.y)
        missing = weights * (confidence - lead).clamp(min=0)
        gradient, change = gradient_of(missing, change), change.detach()
        size = change.reshape(len(change), -1).square().sum(dim=1)
        better = (lead > confidence) & (size < best_size[active])
        best[active[better]], best_size[active[better]] = change[better], size[better]
        gradient.add_(change, alpha=2)
        first.lerp_(gradient, 1 - _BETAS[0])
        second.lerp_(gradient.square_(), 1 - _BETAS[1])
        spread = (second / (1 - _BETAS[1] ** step)).sqrt_().add_(1e-8)
        change = change.addcdiv(first, spread, value=-rate / (1 - _BETAS[0] ** step))
        if step % max(steps // 5, 1) == 0:
            loss = size + missing.detach()
            if not (going := loss < 0.9999 * earlier).any():
                break
            problem, active, earlier = problem[going], active[going], loss[going]
            weights, change, first, second = (t[going] for t in (weights, change, first, second))
    return best, best_size
