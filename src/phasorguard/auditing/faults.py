"""Bad data that no attacker chose. Each takes and returns traces (windows, PMUs, 4, 360)."""

import torch
from torch import Tensor

from phasorguard.core.windows import RATE_HZ, WINDOW_FRAMES
from phasorguard.events.training.threats import deviation

_SHARE = 0.3


def _some_pmus(traces: Tensor) -> Tensor:
    """About three in ten, and never all."""
    draw = torch.rand(*traces.shape[:2], 1, 1)
    return (draw < _SHARE) & (draw < draw.amax(dim=1, keepdim=True))


def _reindexed(traces: Tensor, frames: Tensor) -> Tensor:
    moved = traces.gather(-1, frames.clamp(0, WINDOW_FRAMES - 1).expand_as(traces))
    return torch.where(_some_pmus(traces), moved, traces)


def noisy(traces: Tensor) -> Tensor:
    return traces + 0.2 * deviation(traces) * torch.randn_like(traces)


def lost(traces: Tensor) -> Tensor:
    return traces.masked_fill(_some_pmus(traces), torch.nan)


def frozen(traces: Tensor) -> Tensor:
    frames, first = (
        torch.arange(WINDOW_FRAMES),
        torch.randint(WINDOW_FRAMES, (*traces.shape[:2], 1, 1)),
    )
    return _reindexed(
        traces, torch.where(frames < first + 3 * RATE_HZ, frames.minimum(first), frames)
    )


def skewed(traces: Tensor) -> Tensor:
    return _reindexed(
        traces, torch.arange(WINDOW_FRAMES) + torch.randint(-3, 4, (*traces.shape[:2], 1, 1))
    )


FAULTS = {
    "Noise of 0.2 standard deviations": noisy,
    "30 % of PMUs lost": lost,
    "30 % of PMUs frozen for 3 s": frozen,
    "30 % of PMUs up to 100 ms out of step": skewed,
}
