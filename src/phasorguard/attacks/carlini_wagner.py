"""Carlini and Wagner's L2 attack, without the change of variables that keeps images in range."""

import torch
from torch import Tensor

from phasorguard.attacks.problem import Problem, gradient_of


def carlini_wagner(
    problem: Problem,
    steps: int = 50,
    learning_rate: float = 0.01,
    searches: int = 5,
    weight: float = 1.0,
    confidence: float = 1e-3,
) -> Tensor:
    """The smallest change that fools the model, over `searches` bisections of the loss's weight."""
    x, true = problem.x, problem.y[:, None]
    best, best_size = torch.zeros_like(x), x.new_full((len(x),), torch.inf)
    weights, too_low, enough = x.new_full((len(x),), weight), x.new_zeros(len(x)), best_size.clone()
    for _ in range(searches):
        change = torch.zeros_like(x, requires_grad=True)
        optimiser, worked = (
            torch.optim.Adam([change], learning_rate),
            torch.zeros_like(best_size, dtype=torch.bool),
        )
        for _ in range(steps):
            logits, size = problem.model(x + change), change.reshape(len(x), -1).square().sum(dim=1)
            lead = (
                logits.gather(1, true)[:, 0]
                - logits.scatter(1, true, -torch.inf).amax(dim=1)
                + confidence
            )
            better = (lead < 0) & (size < best_size)
            best[better], best_size[better] = change.detach()[better], size.detach()[better]
            worked |= lead < 0
            change.grad = 2 * change.detach() + gradient_of(weights * lead.clamp(min=0), change)
            optimiser.step()
        enough, too_low = (
            torch.where(worked, weights, enough),
            torch.where(worked, too_low, weights),
        )
        weights = torch.where(enough.isfinite(), (too_low + enough) / 2, 10 * weights)
    return best
