"""The attacks that training makes on its own windows."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from phasorguard.core.windows import WINDOW_FRAMES
from phasorguard.events.guard import Guard
from phasorguard.events.training.threats import PAPER_BUDGET, PHYSICAL_TVE, deviation, physical

Loss = Callable[[Tensor], Tensor]
_FURTHER_STEPS = (0.9, 0.6, 0.45, 0.3)
_SLOW_SHARE, _SLOW_FRAMES = 0.35, 15


def _slope(traces: Tensor, limit: Tensor, change: Tensor, loss: Loss) -> Tensor:
    moved = torch.addcmul(traces, limit, change).requires_grad_()
    return torch.autograd.grad(loss(moved).sum(), moved)[0]


def one_step(traces: Tensor, limit: Tensor, loss: Loss) -> Tensor:
    """The change, in units of `limit`, of one signed gradient step from a random start."""
    start = (2 * torch.rand_like(traces) - 1) * torch.rand_like(traces[:, :1, :1, :1])
    return (start + 1.25 * _slope(traces, limit, start, loss).sign()).clamp(-1, 1)


def more_steps(traces: Tensor, limit: Tensor, change: Tensor, loss: Loss) -> Tensor:
    """A physical budget is too wide for one step to find its worst. Some changes are kept slow."""
    slow = torch.rand_like(traces[:, :1, :1, :1]) < _SLOW_SHARE

    def slowed(values: Tensor) -> Tensor:
        smooth = avg_pool1d(values.flatten(0, 1), _SLOW_FRAMES, 1, _SLOW_FRAMES // 2)
        return torch.where(slow, smooth.view_as(values), values)

    change = slowed(change)
    for size in _FURTHER_STEPS:
        step = slowed(slowed(_slope(traces, limit, change, loss)).sign())
        change = (change + size * step).clamp(-1, 1)
    return change


def random_tve(traces: Tensor) -> Tensor:
    low, high = 0.7 * min(PHYSICAL_TVE), 1.3 * max(PHYSICAL_TVE)
    return low * (high / low) ** torch.rand(len(traces), device=traces.device)


def tampered(guard: Guard, traces: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The windows after one way of tampering, and which PMUs (windows, PMUs) it touched."""
    count, pmus = traces.shape[:2]
    way, draw = rng.integers(4), torch.rand(count, pmus, device=traces.device)
    few = draw <= draw.kthvalue(int(rng.integers(1 + pmus // 5)) + 1, dim=1, keepdim=True).values
    touched = torch.ones_like(few) if way < 2 and rng.random() < 0.6 else few & (pmus > 2)
    touched = touched & (torch.rand_like(draw[:, :1]) < 0.5)
    mean, spread = traces.nanmean(dim=-1, keepdim=True), deviation(traces)
    if way < 2:
        limit = physical(traces, random_tve(traces)[:, None]) if way else PAPER_BUDGET * spread

        def doubt(moved: Tensor) -> Tensor:
            return -guard.classifier.read(*guard.inputs(moved)).pooled.abs()

        forged = traces + limit * one_step(traces, limit, doubt)
    elif way == 2:
        # Another moment's data, which hides an event or plays one back.
        forged = mean + (traces - mean).roll(1, dims=0).nan_to_num() + 0 * traces
    else:
        time = torch.linspace(0, 1, WINDOW_FRAMES, device=traces.device)
        onset, pace = torch.rand((2, count, 1, 1, 1), device=traces.device)
        since = (time - onset).clamp(min=0)
        wave = torch.sin(400 * pace**2 * since) if rng.random() < 0.4 else (since / pace**4).tanh()
        size = physical(traces, 0.02, 0.1) * torch.randn_like(spread) * torch.rand_like(onset)
        forged = traces + size * wave
    return torch.where(touched[..., None, None], forged, traces), touched
