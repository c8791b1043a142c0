"""The encoder-only Transformer of the stability paper (its sections 2.2 and 3.2)."""

import torch
from torch import Tensor, nn

_FEW_TOKENS = 4
"""Up to this many, broadcasting beats batched matrix products."""


def sinusoidal_positions(tokens: int, width: int) -> Tensor:
    """Eqs. 10 and 11."""
    angle = torch.arange(tokens)[:, None] / 10000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)


class _BatchNorm(nn.BatchNorm1d):
    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens.flatten(0, 1)).view_as(tokens)


NORMALISATIONS = {"layer": nn.LayerNorm, "batch": _BatchNorm, "none": nn.Identity}


class SelfAttention(nn.Module):
    """Eqs. 12 to 17."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.project, self.out = (
            heads,
            nn.Linear(width, 3 * width),
            nn.Linear(width, width),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.project(tokens).unflatten(-1, (3, self.heads, -1)).unbind(2)
        if tokens.shape[1] > _FEW_TOKENS:
            # PyTorch's fused attention is several times slower to train on a processor.
            scores = query.transpose(1, 2) @ key.permute(0, 2, 3, 1) * key.shape[-1] ** -0.5
            mixed = scores.softmax(dim=-1) @ value.transpose(1, 2)
            return self.out(mixed.transpose(1, 2).flatten(2))
        scores = (query[:, :, None] * key[:, None]).sum(dim=-1, keepdim=True) * key.shape[
            -1
        ] ** -0.5
        return self.out((scores.softmax(dim=2) * value[:, None]).sum(dim=2).flatten(2))


class EncoderBlock(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, normalisation: str) -> None:
        super().__init__()
        self.attention, self.dropout = SelfAttention(width, heads), nn.Dropout(dropout)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.first_norm, self.second_norm = (NORMALISATIONS[normalisation](width) for _ in range(2))

    def attend(self, tokens: Tensor) -> Tensor:
        return self.first_norm(tokens + self.dropout(self.attention(tokens)))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.attend(tokens)
        return self.second_norm(tokens + self.dropout(self.feed_forward(tokens)))


class Transformer(nn.Module):
    def __init__(
        self,
        tokens: int,
        features: int,
        outputs: int,
        width: int = 64,
        depth: int = 2,
        dropout: float = 0.0,
        heads: int = 4,
        normalisation: str = "layer",
    ) -> None:
        super().__init__()
        self.embed = nn.Linear(features, width)
        self.positions: Tensor
        self.register_buffer("positions", sinusoidal_positions(tokens, width), persistent=False)
        self.blocks = nn.Sequential(
            *(EncoderBlock(width, heads, dropout, normalisation) for _ in range(depth))
        )
        self.head = nn.Linear(tokens * width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        """(cases, tokens, features) to (cases, outputs)."""
        return self.head(self.blocks(self.embed(x) + self.positions).flatten(1))

    def stages(self, x: Tensor) -> list[Tensor]:
        """The four views of Figure 5: input, before and after the first attention, and the end."""
        embedded, first = self.embed(x) + self.positions, self.blocks[0]
        assert isinstance(first, EncoderBlock)
        return [
            view.flatten(1) for view in (x, embedded, first.attend(embedded), self.blocks(embedded))
        ]
