"""Splits measured traces into their shape and their physical scale."""

import torch
from torch import Tensor

from phasorguard.core.windows import WINDOW_FRAMES, P, Q, V

LEAST_FRAMES = WINDOW_FRAMES // 4
"""A trace with fewer counts as absent."""
_RESOLUTION = (2e-5, 2e-5, 4e-6, 5e-5)
"""Of P and Q relative to the flow, V relative to its level, and F in Hz."""
_TINY = 1e-20


def standardise(traces: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From (..., PMUs, 4, frames) with NaN where missing, in any unit of power and voltage.

    Returns each trace with mean 0 and deviation 1 (0 where missing), a mask that is 1 where it is
    not missing, and the logarithm of its deviation in units of a good PMU's resolution.
    """
    finite = torch.isfinite(traces)
    mask = finite.to(traces.dtype)
    count = mask.sum(dim=-1, keepdim=True)
    enough = (count >= LEAST_FRAMES).to(traces.dtype)
    mask, count = mask * enough, count.clamp(min=1)
    values = torch.where(finite, traces, 0.0)
    mean = values.sum(dim=-1, keepdim=True) * enough / count
    centred = (values - mean) * mask
    # Single precision leaves the mean of 60 Hz further off than a quiet grid moves.
    centred = (centred - centred.sum(dim=-1, keepdim=True) / count) * mask
    variance = (centred * centred).sum(dim=-1, keepdim=True) / count
    power = mean * mean + variance
    flow = power[..., P, :] + power[..., Q, :]
    level = torch.stack([flow, flow, power[..., V, :], torch.ones_like(flow)], dim=-2)
    resolution = (level * traces.new_tensor(_RESOLUTION)[:, None] ** 2).clamp(min=_TINY)
    scale = 0.5 * torch.log(1 + variance / resolution)
    return centred / torch.sqrt(variance + resolution), mask, scale[..., 0]
