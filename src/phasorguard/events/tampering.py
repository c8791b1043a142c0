"""Judges whether each PMU's data was tampered with."""

import torch
from torch import Tensor, nn

from phasorguard.core.windows import CHANNELS, KINDS, PATCH_FRAMES, F
from phasorguard.events.pooling import ABSENT, median

_FEATURES = 6 * len(CHANNELS) + 2 * len(KINDS) + 4


class TamperDetector(nn.Module):
    """It sees what the purifier removed, and how the PMU differs from the others."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.judge = nn.Sequential(
            nn.Linear(_FEATURES, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, 1),
        )

    def forward(
        self, shape: Tensor, purified: Tensor, mask: Tensor, scale: Tensor, votes: Tensor
    ) -> Tensor:
        """A logit (windows, PMUs)."""
        removed, there = shape - purified, mask.mean(dim=-1)
        exists = (there > 0).to(shape.dtype)
        alive = exists.amax(dim=-1, keepdim=True)
        # Over whole patches, on the scale's own footing: 20 of these make a millihertz.
        whole = mask[:, :, F].unflatten(-1, (-1, PATCH_FRAMES)).amin(dim=-1)
        level = shape[:, :, F].unflatten(-1, (-1, PATCH_FRAMES)).mean(dim=-1)
        level, reports = level * torch.exp(scale[:, :, F, None]), exists[:, :, F, None]
        apart = (level - median(level, reports)) * whole
        offset = apart.sum(dim=-1, keepdim=True) / whole.sum(dim=-1, keepdim=True).clamp(min=1)
        # Swings between areas are real; a lasting difference in frequency is not.
        slow = ((apart - offset) * whole).unflatten(-1, (5, -1)).mean(dim=-1)
        sizes = [part.abs().mean(dim=-1, keepdim=True) for part in (slow, apart)]
        disagreement = torch.log(torch.cat(sizes, dim=-1) + 1)
        usual = (scale * exists).sum(dim=1, keepdim=True) / exists.sum(1, keepdim=True).clamp(min=1)
        features = [
            0.5 * torch.log((removed * removed).mean(dim=-1) + 1e-5) + 3,
            torch.tanh(100 * (removed * shape).mean(dim=-1)),
            torch.log((purified * purified).mean(dim=-1) + 0.1),
            0.5 * scale - 2,
            (scale - usual) * exists,
            there,
            0.3 * votes,
            0.3 * (votes - median(votes, alive)),
            0.5 * disagreement,
            (disagreement - median(disagreement, reports)) * reports,
        ]
        return torch.where(alive > 0, self.judge(torch.cat(features, dim=-1)), ABSENT)[..., 0]
