"""Moves every measured phasor within a total vector error (TVE), as an attacker may."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from phasorguard.attacks.run import attack
from phasorguard.stability.columns import is_part, only_in_recordings, parse

_FRAME_RATE_HZ = 30


class PhasorError:
    def __init__(self, columns: Sequence[str]) -> None:
        self.magnitude, self.angle, self.rate, self.recorded = (
            torch.from_numpy(chosen)
            for chosen in (
                *(is_part(columns, part) for part in ("vm", "va", "vf")),
                np.array([only_in_recordings(name) for name in columns]),
            )
        )
        where = {parts: k for k, name in enumerate(columns) if (parts := parse(name))}
        other = {"vm": "va", "va": "vm"}
        self.partner = torch.arange(len(columns))
        for (part, moment, bus), k in where.items():
            self.partner[k] = where.get((other.get(part, part), moment, bus), k)
        self.applies = bool(self.angle.any())

    def _squared_length(self, parts: Tensor) -> Tensor:
        """Of the phasor that each column is a part of."""
        squares, partner = parts * parts, self.partner.to(parts.device)
        paired = partner != torch.arange(len(partner), device=parts.device)
        return squares + paired * squares.index_select(1, partner)

    def in_disc(self, change: Tensor) -> Tensor:
        return change * self._squared_length(change).clamp(min=1).rsqrt()

    def along(self, slope: Tensor) -> Tensor:
        return slope * (self._squared_length(slope) + 1e-30).rsqrt()

    def moved(self, x: Tensor, change: Tensor, tve: float | Tensor) -> Tensor:
        return x + self.offset(x, change, tve)

    def offset(self, x: Tensor, change: Tensor, tve: float | Tensor) -> Tensor:
        """`change` has x's shape, and lies in the unit disc for each phasor."""
        magnitude, angle, rate, recorded = (
            part.to(x.device) for part in (self.magnitude, self.angle, self.rate, self.recorded)
        )
        # From a recording, a magnitude is the ratio of two phasors and a rate their difference.
        phasors = 1 + x[:, recorded].isfinite().any(dim=1, keepdim=True)
        unit = magnitude * phasors * x.nan_to_num() + (180 * angle + _FRAME_RATE_HZ * rate) / np.pi
        return change * (tve * unit)

    def worst(
        self, goal: Callable[[Tensor], Tensor], x: np.ndarray, tve: float, steps: int, seed: int
    ) -> np.ndarray:
        """The measurements that APGD finds to make `goal` largest."""

        def model(change: Tensor, measured: Tensor) -> Tensor:
            value = goal(self.moved(measured, self.in_disc(change), tve))
            return torch.stack([torch.zeros_like(value), value], dim=1)

        measured = torch.from_numpy(x)
        found = attack(
            "apgd", model, torch.zeros_like(measured), torch.zeros(len(x)), budget=1.0,
            context=(measured,), batch_size=512, seed=seed, steps=steps, confidence=torch.inf,
        )  # fmt: skip
        return self.moved(measured, self.in_disc(found.x), tve).numpy()
