"""The paper's kind of noise estimator: a 2-D U-Net over time and PMUs.

At width 64 it has the layout of the first author's: levels of 1, 2, 4 and 8 widths, two residual
blocks a level, group normalisation, linear attention and a sinusoidal embedding of the noise level.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad, silu

from phasorguard.core.windows import CHANNELS

AUTHORS_WIDTH = 64
_MULTIPLES = (1, 1, 2, 4, 8)
_HEADS = 4


def _normalised_convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(4, outputs))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, embedding: int) -> None:
        super().__init__()
        self.first = _normalised_convolution(inputs, outputs)
        self.second = _normalised_convolution(outputs, outputs)
        self.level = nn.Linear(embedding, 2 * outputs)
        self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor, level: Tensor) -> Tensor:
        gain, bias = self.level(level)[..., None, None].chunk(2, dim=1)
        return silu(self.second(silu(self.first(x) * (1 + gain) + bias))) + self.skip(x)


class _LinearAttention(nn.Module):
    def __init__(self, channels: int, inner: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.GroupNorm(1, channels), nn.Conv2d(channels, 3 * inner, 1))
        self.out = nn.Conv2d(inner, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(x).flatten(2).unflatten(1, (3, _HEADS, -1)).unbind(1)
        mixed = (value @ key.softmax(dim=-1).mT) @ query.softmax(dim=-2)
        return x + self.out(mixed.flatten(1, 2).unflatten(2, x.shape[2:]))


class _Level(nn.Module):
    def __init__(self, channels: int, skipped: int, width: int) -> None:
        super().__init__()
        self.first = _Residual(channels + skipped, channels, 4 * width)
        self.second = _Residual(channels, channels, 4 * width)
        self.attend = _LinearAttention(channels, 2 * width)

    def forward(self, x: Tensor, level: Tensor) -> Tensor:
        return self.attend(self.second(self.first(x, level), level))


class UNetEstimator(nn.Module):
    def __init__(self, width: int = 16) -> None:
        super().__init__()
        sizes = list(pairwise(width * multiple for multiple in _MULTIPLES))
        self.pace: Tensor
        self.register_buffer("pace", torch.logspace(-1, 0.7, width // 2), persistent=False)
        self.embed = nn.Sequential(
            nn.Linear(width, 4 * width), nn.SiLU(), nn.Linear(4 * width, 4 * width), nn.SiLU()
        )
        self.stem = nn.Conv2d(len(CHANNELS), width, 7, padding=3)
        self.down = nn.ModuleList(_Level(fine, 0, width) for fine, _ in sizes)
        self.shrink = nn.ModuleList(
            nn.Conv2d(fine, coarse, 3, 1 if coarse == sizes[-1][1] else 2, 1)
            for fine, coarse in sizes
        )
        self.middle = _Level(sizes[-1][1], 0, width)
        self.up = nn.ModuleList(_Level(coarse, fine, width) for fine, coarse in sizes[::-1])
        self.grow = nn.ModuleList(nn.Conv2d(coarse, fine, 3, 1, 1) for fine, coarse in sizes[::-1])
        self.last = _Residual(2 * width, width, 4 * width)
        self.out = nn.Conv2d(width, len(CHANNELS), 1)

    def forward(self, noisy: Tensor, alpha_bar: Tensor, present: Tensor) -> Tensor:
        turns = torch.logit(alpha_bar)[:, None] / 2 * self.pace
        level = self.embed(torch.cat([turns.sin(), turns.cos()], dim=1))
        image = (noisy * present[..., None]).transpose(1, 2)
        x = first = self.stem(pad(image, (0, 0, 0, -image.shape[2] % 8)))
        skips = []
        for block, shrink in zip(self.down, self.shrink, strict=True):
            skips.append(block(x, level))
            x = shrink(skips[-1])
        x = self.middle(x, level)
        for block, grow in zip(self.up, self.grow, strict=True):
            x = block(torch.cat([x, skips.pop()], dim=1), level)
            x = grow(interpolate(x, scale_factor=2) if skips else x)
        noise = self.out(self.last(torch.cat([x, first], dim=1), level))
        return noise[:, :, : image.shape[2]].transpose(1, 2)
