"""Ways to combine PMUs (axis 1). `alive` is 1 for those that have data."""

import torch
from torch import Tensor

ABSENT = -30.0
"""The logit of a vote that no PMU casts."""


def mean_and_max(features: Tensor, alive: Tensor) -> Tensor:
    """The features are not negative."""
    kept = features * alive
    return torch.cat([kept.sum(dim=1) / alive.sum(dim=1).clamp(min=1), kept.amax(dim=1)], dim=-1)


def ranked(values: Tensor, alive: Tensor, rank: Tensor, absent: float) -> Tensor:
    """The value (windows, n) at a rank from the top (windows, 1), which starts at 0."""
    padded = torch.cat([torch.where(alive > 0, values, -1e9), values[:, :1] * 0 - 1e9], dim=1)
    ordered = padded.sort(dim=1, descending=True).values
    found = ordered.gather(1, rank.long()[:, None].expand_as(values[:, :1]))[:, 0]
    return torch.where(found > -1e8, found, absent)


def median(values: Tensor, alive: Tensor) -> Tensor:
    return ranked(values, alive, alive.sum(dim=1) / 2, 0.0)[:, None]


def corroborated(votes: Tensor, alive: Tensor) -> Tensor:
    """The best vote after setting aside one PMU in ten, and always one.

    Whatever those PMUs say, the result lies between two honest votes.
    """
    liars = torch.floor((alive.sum(dim=1) + 8.5) / 10).clamp(min=1)
    return ranked(votes, alive, liars, ABSENT)
