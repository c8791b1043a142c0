"""Scales measurements so that no choice of angle reference, and no wrapping, changes them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from phasorguard.stability.columns import is_part

_REWEIGHTINGS = 2
_QUANTILES = 32


def _wrapped(angle_deg: Tensor) -> Tensor:
    return angle_deg - 360 * torch.round(angle_deg / 360)


class Encoding(nn.Module):
    """Each moment's angles are taken from their own robust centre; the centres' moves are
    extras."""

    def __init__(self, columns: Sequence[str]) -> None:
        super().__init__()
        member = np.array([is_part(columns, "va", moment) for moment in (1, 2, 3)], np.float32)
        self.member: Tensor
        self.centre: Tensor
        self.spread: Tensor
        self.register_buffer(
            "member", torch.from_numpy(member[member.any(axis=1)]), persistent=False
        )
        self.register_buffer("centre", torch.zeros(len(columns)))
        self.register_buffer("spread", torch.ones(len(columns)))
        # Columns of unknown meaning are often heavy-tailed, and are learned best by their ranks.
        self.knots: Tensor | None
        self.register_buffer(
            "knots", None if member.any() else torch.zeros(_QUANTILES + 1, len(columns))
        )
        self.extras = 2 * max(len(self.member) - 1, 0)

    @torch.no_grad()
    def fit(self, x: Tensor) -> None:
        self.centre.zero_()
        self.spread.fill_(90)
        for _ in range(3):
            offset, present, _ = self._offsets(x)
            offset = offset.masked_fill(present == 0, torch.nan)
            middle = offset.nanmedian(dim=0).values.nan_to_num()
            self.centre += middle
            spread = (offset - middle).square().nanmean(dim=0).sqrt().nan_to_num()
            # A column that never moves, such as a regulated voltage, must not magnify noise.
            self.spread.copy_(torch.maximum(spread, 0.005 * self.centre.abs()).clamp(min=1e-9))
        if self.knots is not None:
            shares = torch.linspace(0, 1, _QUANTILES + 1)
            self.knots.copy_(
                ((x[:20_000] - self.centre) / self.spread).nanquantile(shares, dim=0).nan_to_num()
            )

    def forward(self, x: Tensor, anchor: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Values near unit scale (0 where missing), a mask of those present, and the extras.

        With `anchor`, angles are taken from those centres, such as another input's.
        """
        offset, present, anchor = self._offsets(x, anchor)
        z = offset / self.spread
        compressed = z / torch.sqrt(torch.sqrt(1 + z * z / 9))
        if self.knots is None:
            return compressed, present, anchor
        widths = (self.knots[1:] - self.knots[:-1]).clamp(min=1e-6)
        rank = ((z[:, None] - self.knots[:-1]) / widths).clamp(0, 1).mean(dim=1)
        # A little of the plain value remains, so that one far outside the training range shows.
        return (3 * rank - 1.5 + 0.2 * compressed) * present, present, anchor

    def nudged(
        self, z: Tensor, present: Tensor, anchor: Tensor, change: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Roughly the values and the angles' centres after a small change in the measurements."""
        turned = (change * present) @ self.member.T / (present @ self.member.T).clamp(min=1)
        return z + (change - turned @ self.member) * (present / self.spread), anchor + turned

    def moves(self, anchor: Tensor) -> Tensor:
        turned = torch.deg2rad(anchor[:, 1:] - anchor[:, :1])
        return 2 * torch.cat([turned.sin(), turned.cos() - 1], dim=1)

    def _offsets(self, x: Tensor, anchor: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        present = torch.isfinite(x).to(x.dtype)
        offset = torch.where(present > 0, x - self.centre, 0.0)
        if not len(self.member):
            return offset, present, offset[:, :0]
        if anchor is None:
            radians = torch.deg2rad(_wrapped(offset))
            sine, cosine, weight = radians.sin(), radians.cos(), present
            for _ in range(1 + _REWEIGHTINGS):
                anchor = torch.rad2deg(
                    torch.atan2(
                        (weight * sine) @ self.member.T, (weight * cosine) @ self.member.T + 1e-6
                    )
                )
                weight = present / (
                    1 + (_wrapped(offset - anchor @ self.member) / self.spread) ** 2
                )
        assert anchor is not None
        is_angle = self.member.sum(dim=0) > 0
        return (
            torch.where(is_angle, _wrapped(offset - anchor @ self.member), offset) * present,
            present,
            anchor,
        )
