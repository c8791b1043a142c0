"""The network of `any-grid`: the paper's encoder, with a token for each PMU."""

import torch
from torch import Tensor, nn

from phasorguard.stability.swing import FEATURES
from phasorguard.stability.transformer import EncoderBlock


class SwingNetwork(nn.Module):
    """The tokens have no positions, so the order of the PMUs does not matter."""

    def __init__(self, width: int, depth: int, heads: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(FEATURES, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.blocks = nn.Sequential(
            *(EncoderBlock(width, heads, 0.0, "layer") for _ in range(depth))
        )
        self.head = nn.Sequential(
            nn.Linear(2 * width, 4 * width), nn.GELU(), nn.Linear(4 * width, 3)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """From (cases, tokens, FEATURES): the logits that the grid holds for the probability's
        horizon and for the verdict's, and the logarithm of the rotors' widest spread in turns."""
        encoded = self.blocks(self.embed(tokens))
        pooled = torch.cat([encoded.mean(dim=1), encoded.amax(dim=1)], dim=1)
        return 3 * self.head(pooled).float()
