"""The default event classifier, for any number of PMUs in any order.

One small encoder reads each PMU, in time and in frequency. The mean and the maximum over PMUs go
to a convolutional trunk, which says which kinds of event the window holds and when each began.
Each PMU also votes alone, which a few liars cannot overturn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad, softplus

from phasorguard.core.windows import (
    CHANNELS,
    CLASSES,
    KINDS,
    PATCH_FRAMES,
    PRECEDENCE,
    WINDOW_FRAMES,
)
from phasorguard.events.pooling import corroborated, mean_and_max

SPECTRUM_BINS = 72
"""At 1/12 Hz apart, up to 6 Hz."""
CORROBORATING_VOTE = 0.5
"""The logit from which a PMU counts as seeing an event."""
_DILATIONS = (1, 2, 4, 8)


def _with_neighbours(tokens: Tensor, reach: int) -> Tensor:
    padded = pad(tokens, (0, 0, reach, reach))
    return torch.cat([padded[..., : -2 * reach, :], tokens, padded[..., 2 * reach :, :]], dim=-1)


def _compressed(value: Tensor) -> Tensor:
    """Linear near zero and a square root far from it."""
    return value / torch.sqrt(1 + value.abs())


class PmuEncoder(nn.Module):
    def __init__(self, width: int, summary_width: int) -> None:
        super().__init__()
        channels = len(CHANNELS)
        turns = (
            torch.arange(WINDOW_FRAMES)[:, None]
            * torch.arange(1, SPECTRUM_BINS + 1)
            / WINDOW_FRAMES
        )
        taper = torch.hann_window(WINDOW_FRAMES).sqrt()[:, None] * (8 / WINDOW_FRAMES)
        waves = torch.cat([torch.cos(2 * torch.pi * turns), torch.sin(2 * torch.pi * turns)], dim=1)
        self.waves: Tensor
        self.register_buffer("waves", taper * waves, persistent=False)
        self.summary = nn.Sequential(
            nn.Linear(channels * (SPECTRUM_BINS + 5), summary_width),
            nn.ReLU(),
            nn.Linear(summary_width, summary_width),
            nn.ReLU(),
        )
        self.shape, self.change = (nn.Linear(channels * PATCH_FRAMES, width) for _ in range(2))
        self.physical = nn.Linear(5 * channels, width, bias=False)
        self.conditioning = nn.Linear(summary_width, 3 * width)
        self.near, self.far = nn.Linear(3 * width, width), nn.Linear(3 * width, width)

    def forward(self, shape: Tensor, mask: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        """Features (windows, PMUs, patches, width), and a summary (windows, PMUs, summary
        width)."""
        change = pad((shape[..., 1:] - shape[..., :-1]) * (mask[..., 1:] * mask[..., :-1]), (1, 0))
        roughness = change.abs().mean(dim=-1, keepdim=True) + 0.01
        real, imaginary = (shape @ self.waves).chunk(2, dim=-1)
        spectrum = 0.25 * torch.log(real * real + imaginary * imaginary + 0.003) + 0.6
        facts = [
            spectrum,
            spectrum.amax(dim=-1, keepdim=True),
            0.5 * torch.log(roughness) + 1,
            0.3 * scale[..., None] - 1,
            torch.tanh(scale[..., None] - 4),
            mask.mean(dim=-1, keepdim=True),
        ]
        summary = self.summary(torch.cat(facts, dim=-1).flatten(2))
        gain, first_bias, second_bias = self.conditioning(summary)[:, :, None].chunk(3, dim=-1)
        # Biases are summed for each PMU first, which spares a pass over every patch.
        first_bias = first_bias + (self.shape.bias + self.change.bias) * (1 + gain)
        tokens = linear(_patches(shape), self.shape.weight)
        tokens = tokens + linear(_patches(_compressed(change / roughness)), self.change.weight)
        tokens = tokens + self.physical(_in_physical_units(shape, change, mask, scale))
        tokens = torch.relu(tokens * (1 + gain) + first_bias)
        near = linear(_with_neighbours(tokens, 1), self.near.weight)
        tokens = tokens + torch.relu(near + (second_bias + self.near.bias))
        return torch.relu(self.far(_with_neighbours(tokens, 2)) + tokens), summary


def _in_physical_units(shape: Tensor, change: Tensor, mask: Tensor, scale: Tensor) -> Tensor:
    """For each patch: how far each trace has moved, by sizes that do not depend on the window."""
    level, there, sharpest = (
        trace.unflatten(-1, (-1, PATCH_FRAMES)) for trace in (shape, mask, change.abs())
    )
    there, deviation = there.mean(dim=-1), torch.exp(scale)[..., None]
    level = level.sum(dim=-1) * deviation / (PATCH_FRAMES * there).clamp(min=1)
    step = pad((level[..., 1:] - level[..., :-1]) * there[..., 1:] * there[..., :-1], (1, 0))
    moves = [level / 60, step / 15, sharpest.amax(dim=-1) * deviation / 15]
    facts = [0.7 * move.sign() * torch.log(1 + move.abs()) for move in moves]
    return torch.cat([*facts, torch.tanh(level / 200), 1 - there], dim=2).transpose(2, 3)


def _patches(traces: Tensor) -> Tensor:
    return traces.unflatten(-1, (-1, PATCH_FRAMES)).transpose(2, 3).flatten(3)


class TrunkBlock(nn.Module):
    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.reach, self.norm = reach, nn.LayerNorm(width)
        self.local, self.overall = nn.Linear(3 * width, width), nn.Linear(2 * width, width)
        self.out = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        normal = self.norm(tokens)
        overall = self.overall(torch.cat([normal.mean(dim=1), normal.amax(dim=1)], dim=-1))
        hidden = self.local(_with_neighbours(normal, self.reach)) + overall[:, None]
        return tokens + self.out(torch.relu(hidden))


class Evidence(NamedTuple):
    classes: Tensor
    """(windows, classes) log probabilities."""
    present: Tensor
    """(windows, kinds) logits: `pooled`, unless the votes say more."""
    onset: Tensor
    """(windows, kinds, 1 + patches) logits. The first place stands for "before the window"."""
    backed: Tensor
    """(windows, kinds): above 0 where more PMUs vote for it than may be lying."""
    pooled: Tensor
    votes: Tensor
    """(windows, PMUs, kinds), each from that PMU's data alone."""
    alive: Tensor


def class_logits(present: Tensor) -> Tensor:
    """Log probabilities of the four classes: each kind counts where none ahead of it is present."""
    none_ahead, logits = torch.zeros_like(present[:, 0]), {}
    for kind in PRECEDENCE:
        own = present[:, KINDS.index(kind)]
        logits[kind] = none_ahead - softplus(-own)
        none_ahead = none_ahead - softplus(own)
    return torch.stack([logits.get(name, none_ahead) for name in CLASSES], dim=1)


class EventClassifier(nn.Module):
    def __init__(
        self,
        classes: Sequence[str] = CLASSES,
        width: int = 56,
        summary_width: int = 96,
        trunk_width: int = 96,
    ) -> None:
        super().__init__()
        self.encoder = PmuEncoder(width, summary_width)
        self.vote = nn.Sequential(
            nn.Linear(2 * width + summary_width, trunk_width),
            nn.ReLU(),
            nn.Linear(trunk_width, len(KINDS)),
        )
        self.from_tokens = nn.Linear(2 * width, trunk_width)
        self.from_summary = nn.Linear(2 * summary_width + 1, trunk_width)
        self.position = nn.Parameter(torch.zeros(WINDOW_FRAMES // PATCH_FRAMES * trunk_width))
        self.trunk = nn.Sequential(
            *(TrunkBlock(trunk_width, reach) for reach in _DILATIONS), nn.LayerNorm(trunk_width)
        )
        self.began_here = nn.Linear(trunk_width, len(KINDS))
        self.verdict = nn.Sequential(
            nn.Linear(2 * trunk_width, trunk_width),
            nn.ReLU(),
            nn.Linear(trunk_width, 2 * len(KINDS)),
        )
        self.own_classes = None
        if tuple(classes) != CLASSES:
            self.own_classes = nn.Sequential(
                nn.Linear(2 * trunk_width, trunk_width),
                nn.ReLU(),
                nn.Linear(trunk_width, len(classes)),
            )

    def forward(self, shape: Tensor, mask: Tensor, scale: Tensor) -> Tensor:
        return self.read(shape, mask, scale).classes

    def read(self, shape: Tensor, mask: Tensor, scale: Tensor) -> Evidence:
        features, summary = self.encoder(shape, mask, scale)
        alive = mask.amax(dim=(2, 3))[..., None]
        votes = self.vote(torch.cat([features.mean(dim=2), features.amax(dim=2), summary], dim=-1))
        crowd = 0.5 * torch.log(alive.sum(dim=1).clamp(min=1, max=64)) - 1
        overall = self.from_summary(torch.cat([mean_and_max(summary, alive), crowd], dim=-1))
        tokens = self.from_tokens(mean_and_max(features, alive[..., None])) + overall[:, None]
        tokens = self.trunk(tokens + self.position.view(tokens.shape[1:]))
        whole = torch.cat([tokens.mean(dim=1), tokens.amax(dim=1)], dim=-1)
        pooled, ongoing = self.verdict(whole).chunk(2, dim=-1)
        onset = torch.cat([ongoing[..., None], self.began_here(tokens).transpose(1, 2)], dim=-1)
        backed = corroborated(votes, alive)
        # Liars can steer the trunk, but cannot outvote the PMUs that see an event.
        present = torch.maximum(pooled, backed - CORROBORATING_VOTE)
        if self.own_classes is None:
            classes = class_logits(present)
        else:
            classes = self.own_classes(whole).log_softmax(dim=1)
        return Evidence(classes, present, onset, backed - CORROBORATING_VOTE, pooled, votes, alive)
