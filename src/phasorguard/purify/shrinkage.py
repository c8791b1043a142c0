"""The fast noise estimator: learned shrinkage of short patches.

Each 0.4 s patch of a trace becomes cosine coefficients. A small network, which sees their energy
here, over the whole window and at the other PMUs, decides what share of each is noise. Its cost
is linear in the number of PMUs.
"""

import torch
from torch import Tensor, nn

from phasorguard.core.windows import CHANNELS

PATCH_FRAMES = 12


class ShrinkageEstimator(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        size = len(CHANNELS) * PATCH_FRAMES
        frames = torch.arange(PATCH_FRAMES)
        basis = torch.cos(torch.pi / PATCH_FRAMES * frames[:, None] * (frames + 0.5))
        self.basis: Tensor
        self.register_buffer("basis", basis / basis.norm(dim=1, keepdim=True), persistent=False)
        self.here = nn.Linear(size, width)
        self.window = nn.Sequential(nn.Linear(2 * size + 1, 2 * size), nn.ReLU())
        self.window_to_hidden, self.window_to_gate = (
            nn.Linear(2 * size, width),
            nn.Linear(2 * size, size),
        )
        self.window_to_common = nn.Linear(2 * size, size)
        self.gate = nn.Linear(width, size)
        for layer in (self.gate, self.window_to_gate, self.window_to_common):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, noisy: Tensor, alpha_bar: Tensor, present: Tensor) -> Tensor:
        level = (1 - alpha_bar).sqrt()[:, None, None, None]
        patches = noisy.unflatten(-1, (-1, PATCH_FRAMES)).transpose(2, 3)
        # (windows, PMUs, patches, channels * frames), in units of the noise.
        own = (patches @ self.basis.T).flatten(3) / level
        exists = present[:, :, None, :, None].expand(-1, -1, 1, -1, PATCH_FRAMES).flatten(3)
        common = (own * exists).sum(dim=1, keepdim=True) / exists.sum(dim=1, keepdim=True).clamp(
            min=1
        )
        own = own * exists
        apart = own - common * exists
        energy = torch.log(own * own + 1)
        overall = energy.mean(dim=2, keepdim=True)
        disagreement = torch.log((apart * apart).mean(dim=2, keepdim=True) + 1)
        depth = torch.log(level).expand_as(overall[..., :1])
        window = self.window(0.3 * torch.cat([overall, disagreement, depth], dim=-1))
        hidden = torch.relu(self.here(0.3 * energy) + self.window_to_hidden(window))
        # Large coefficients are signal: the prior keeps the estimate bounded however large they
        # are.
        share = torch.sigmoid(self.gate(hidden) + (self.window_to_gate(window) + 2) - energy)
        borrowed = self.window_to_common(window) * torch.exp(-0.5 * disagreement)
        noise = share * own + (1 - share) * borrowed * apart
        return (noise.unflatten(-1, (-1, PATCH_FRAMES)) @ self.basis).transpose(2, 3).flatten(3)
