"""The default event classifier, for any number of PMUs in any order.

One small encoder reads each PMU, in time and in frequency. The mean and the maximum over PMUs go
to a convolutional trunk, which says which kinds of event the window holds and when each began.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from phasorguard.core.windows import CHANNELS, KINDS, WINDOW_FRAMES
from phasorguard.events.model import PATCH_FRAMES

SPECTRUM_BINS = 72
"""At 1/12 Hz apart, up to 6 Hz."""
_DILATIONS = (1, 2, 4, 8)


def _with_neighbours(tokens: Tensor, reach: int) -> Tensor:
    padded = pad(tokens, (0, 0, reach, reach))
    return torch.cat([padded[..., : -2 * reach, :], tokens, padded[..., 2 * reach :, :]], dim=-1)


def _mean_and_max(features: Tensor, alive: Tensor) -> Tensor:
    """Over the PMUs (axis 1) that have data. The features are not negative."""
    kept = features * alive
    return torch.cat([kept.sum(dim=1) / alive.sum(dim=1).clamp(min=1), kept.amax(dim=1)], dim=-1)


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
        tokens = self.shape(_patches(shape)) + self.change(
            _patches(_compressed(change / roughness))
        )
        tokens = torch.relu(
            (tokens + self.physical(_in_physical_units(shape, change, mask, scale))) * (1 + gain)
            + first_bias
        )
        tokens = tokens + torch.relu(self.near(_with_neighbours(tokens, 1)) + second_bias)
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


class EventClassifier(nn.Module):
    def __init__(self, width: int = 56, summary_width: int = 96, trunk_width: int = 96) -> None:
        super().__init__()
        self.encoder = PmuEncoder(width, summary_width)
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

    def forward(self, shape: Tensor, mask: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        """Logits that each kind is present (windows, kinds), and of its onset (windows, kinds,
        1 + patches), where the first place stands for "before the window"."""
        features, summary = self.encoder(shape, mask, scale)
        alive = mask.amax(dim=(2, 3))[..., None]
        crowd = 0.5 * torch.log(alive.sum(dim=1).clamp(min=1, max=64)) - 1
        overall = self.from_summary(torch.cat([_mean_and_max(summary, alive), crowd], dim=-1))
        tokens = self.from_tokens(_mean_and_max(features, alive[..., None])) + overall[:, None]
        tokens = self.trunk(tokens + self.position.view(tokens.shape[1:]))
        pooled = torch.cat([tokens.mean(dim=1), tokens.amax(dim=1)], dim=-1)
        present, ongoing = self.verdict(pooled).chunk(2, dim=-1)
        return present, torch.cat(
            [ongoing[..., None], self.began_here(tokens).transpose(1, 2)], dim=-1
        )
