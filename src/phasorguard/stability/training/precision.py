"""Trains in bfloat16 where the processor has it, which is several times faster."""

import torch
from torch import nn

from phasorguard.learn.loop import best_device


def mixed_precision() -> torch.autocast:
    device = best_device().type
    native = device == "cuda" or torch.cpu._is_avx512_bf16_supported()
    # The weights change at every step, so their converted copies must not be kept.
    return torch.autocast(device, torch.bfloat16, native, cache_enabled=False)


def full_precision() -> torch.autocast:
    return torch.autocast(best_device().type, enabled=False)


@torch.no_grad()
def round_matrices(module: nn.Module) -> None:
    """To bfloat16, as training used them. It halves the model file."""
    for weight in module.parameters():
        if weight.ndim > 1:
            weight.copy_(weight.bfloat16())
