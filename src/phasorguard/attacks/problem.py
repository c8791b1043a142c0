"""What every attack works on: a model, examples, and the room that it has to move them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from phasorguard.core.errors import InputError

Model = Callable[..., Tensor]
"""From a batch of examples of any shape to logits (examples, classes)."""
NORMS = {"linf": torch.inf, "l2": 2}
CONFIDENCE = 1e-3
"""The lead of a wrong class at which an example counts as fooled, clear of rounding."""


def per_example(values: Tensor, like: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (like.ndim - 1))


@dataclass(frozen=True)
class Budget:
    size: float
    norm: str = "linf"

    def __post_init__(self) -> None:
        if not self.size > 0 or self.norm not in NORMS:
            raise InputError(
                f"the budget is {self.size} in {self.norm}: give a size above 0, in linf or l2"
            )

    def measure(self, change: Tensor) -> Tensor:
        return torch.linalg.vector_norm(change.reshape(len(change), -1), NORMS[self.norm], dim=1)

    def project(self, change: Tensor) -> Tensor:
        if self.norm == "linf":
            return change.clamp(-self.size, self.size)
        return change * per_example((self.size / self.measure(change)).clamp(max=1), change)

    def steepest(self, gradient: Tensor) -> Tensor:
        """The step of size 1 that gains most."""
        if self.norm == "linf":
            return gradient.sign()
        return gradient / per_example(self.measure(gradient).clamp(min=1e-30), gradient)


@dataclass(frozen=True)
class Problem:
    model: Model
    x: Tensor
    y: Tensor
    budget: Budget
    context: tuple[Tensor, ...] = ()
    """Further inputs of the model, a row for each example, which the attack may not change."""

    def __getitem__(self, rows: Tensor) -> "Problem":
        context = tuple(part[rows] for part in self.context)
        return replace(self, x=self.x[rows], y=self.y[rows], context=context)

    def logits(self, change: Tensor) -> Tensor:
        return self.model(self.x + change, *self.context)

    def lead(self, change: Tensor) -> Tensor:
        return lead_of(self.logits(change), self.y)

    def slope(self, change: Tensor, confidence: float) -> tuple[Tensor, Tensor]:
        """Each example's lead, and the gradient of the log-odds against its class.

        That points the way cross-entropy's does, and does not round to zero where the model is
        sure.
        """
        change = change.detach().requires_grad_()
        logits = self.logits(change)
        lead = lead_of(logits.detach(), self.y)
        if (lead >= confidence).all():
            return lead, torch.zeros_like(change)
        return lead, gradient_of(lead_of(logits, self.y, torch.logsumexp), change)

    def random_start(self) -> Tensor:
        return self.budget.project(0.5 * self.budget.size * torch.randn_like(self.x))


def lead_of(logits: Tensor, y: Tensor, over: Callable[..., Tensor] = torch.amax) -> Tensor:
    """By how much the wrong classes lead the true one."""
    true = y[:, None]
    return over(logits.scatter(1, true, -torch.inf), dim=1) - logits.gather(1, true)[:, 0]


def gradient_of(value: Tensor, wrt: Tensor, keep_graph: bool = False) -> Tensor:
    """Of the sum, with respect to the input alone, which spares the weights' gradients."""
    gradient = None
    if value.requires_grad:
        (gradient,) = torch.autograd.grad(
            value.sum(), wrt, retain_graph=keep_graph, allow_unused=True
        )
    if gradient is None or not gradient.sum().isfinite():
        raise InputError(
            "the model gives no finite gradient for its input: remove detach, no_grad or NumPy "
            "steps from it"
        )
    return gradient
