"""The fast noise estimator: learned shrinkage of short patches.

Each 0.4 s patch of a trace becomes cosine coefficients. A small network, which sees their energy
here and over the whole window, decides what share of each is noise. It reads one PMU at a time,
so its cost is linear in their number, and a lying PMU cannot reach another's data through it.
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
        basis = basis / basis.norm(dim=1, keepdim=True)
        self.basis: Tensor
        self.register_buffer("basis", torch.block_diag(*[basis] * len(CHANNELS)), persistent=False)
        self.here, self.gate = nn.Linear(size, width, bias=False), nn.Linear(width, size, False)
        self.window = nn.Sequential(nn.Linear(size + 1, 2 * size), nn.ReLU())
        self.window_to_hidden = nn.Linear(2 * size, width)
        self.window_to_gate = nn.Linear(2 * size, size)
        for weight in (self.gate.weight, *self.window_to_gate.parameters()):
            nn.init.zeros_(weight)

    def forward(self, noisy: Tensor, alpha_bar: Tensor, present: Tensor) -> Tensor:
        level = (1 - alpha_bar).sqrt()[:, None, None, None]
        patches = (noisy * (present[..., None] / level)).unflatten(-1, (-1, PATCH_FRAMES))
        # (windows, PMUs, patches, channels * frames), in units of the noise.
        own = patches.transpose(2, 3).flatten(3) @ self.basis.T
        energy = torch.log(own * own + 1)
        overall = energy.mean(dim=2, keepdim=True)
        depth = torch.log(level).expand_as(overall[..., :1])
        window = self.window(0.3 * torch.cat([overall, depth], dim=-1))
        hidden = torch.relu(0.3 * self.here(energy) + self.window_to_hidden(window))
        # Large coefficients are signal: this keeps the estimate bounded however large they are.
        share = torch.sigmoid(self.gate(hidden) + (self.window_to_gate(window) + 2) - energy)
        noise = (share * own) @ self.basis
        return noise.unflatten(-1, (-1, PATCH_FRAMES)).transpose(2, 3).flatten(3)
