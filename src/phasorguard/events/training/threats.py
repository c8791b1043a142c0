"""How far an attacker may move measured traces (..., PMUs, 4, frames): a limit for each trace."""

import torch
from torch import Tensor

from phasorguard.core.windows import P, Q, V

PAPER_BUDGET = 0.05
PHYSICAL_TVE = (0.001, 0.01)
FREQUENCY_ERROR_HZ = 0.005
FINDABLE = 3
"""An event is expected to survive a physical budget that it exceeds this many times."""


def deviation(traces: Tensor) -> Tensor:
    """Each trace's standard deviation; 0 where it is missing."""
    centred = traces - traces.nanmean(dim=-1, keepdim=True)
    centred = centred - centred.nanmean(dim=-1, keepdim=True)
    return centred.square().nanmean(dim=-1, keepdim=True).sqrt().nan_to_num()


def physical(traces: Tensor, tve: Tensor | float, hertz: float = FREQUENCY_ERROR_HZ) -> Tensor:
    """What a total vector error on both phasors allows: that share of the voltage, and twice that
    share of the apparent power on each of P and Q."""
    level = traces.nanmean(dim=-1).nan_to_num().abs()
    power = 2 * tve * torch.hypot(level[..., P], level[..., Q])
    limits = [power, power, tve * level[..., V], torch.full_like(power, hertz)]
    return torch.stack(limits, dim=-1)[..., None] * (level > 0)[..., None]


def findable(peak_pu: Tensor, peak_hz: Tensor, tve: Tensor | float) -> Tensor:
    return (peak_pu > FINDABLE * tve) | (peak_hz > FINDABLE * FREQUENCY_ERROR_HZ)
