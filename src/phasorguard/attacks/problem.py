"""What every attack works on: a model, examples, and the room that it has to move them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from phasorguard.core.errors import InputError

Model = Callable[[Tensor], Tensor]
"""From a batch of examples of any shape to logits (examples, classes)."""
NORMS = {"linf": torch.inf, "l2": 2}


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


def gradient_of(value: Tensor, wrt: Tensor, keep_graph: bool = False) -> Tensor:
    """Of the sum, with respect to the input alone, which spares the weights' gradients."""
    gradient = None
    if value.requires_grad:
        (gradient,) = torch.autograd.grad(
            value.sum(), wrt, retain_graph=keep_graph, allow_unused=True
        )
    if gradient is None or not gradient.isfinite().all():
        raise InputError(
            "the model gives no finite gradient for its input: remove detach, no_grad or NumPy "
            "steps from it"
        )
    return gradient
