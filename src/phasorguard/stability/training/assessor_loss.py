"""What training a stability model minimises."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, smooth_l1_loss

from phasorguard.stability.assessor import Assessor
from phasorguard.stability.damage import value_range
from phasorguard.stability.table import Cases, joined
from phasorguard.stability.training.corruption import CLEAN, DAMAGED, FOREIGN, Corruption
from phasorguard.stability.training.precision import full_precision

LARGE = 50_000
"""From this many cases, one large network does better than several small ones."""


class AssessorLoss:
    """Stability, its margin, the input's quality, and the repair of damaged measurements."""

    def __init__(self, assessor: Assessor, sets: Sequence[Cases], batch: int) -> None:
        self.assessor, self.sets, self.corrupt = assessor, sets, Corruption(sets[0].columns)
        self.small = sum(map(len, sets)) < LARGE
        self.limits = [value_range(cases.x[:12_000]) for cases in sets]
        self.counts = [max(round(batch * len(cases) / sum(map(len, sets))), 1) for cases in sets]

    def __call__(self, rng: np.random.Generator, _step: int) -> Tensor:
        return torch.stack(
            [self._member_loss(member, rng) for member in self.assessor.members]
        ).mean()

    def _member_loss(self, member: torch.nn.Module, rng: np.random.Generator) -> Tensor:
        parts = [
            cases[rng.integers(len(cases), size=n)]
            for cases, n in zip(self.sets, self.counts, strict=True)
        ]
        qualities = [
            rng.choice([CLEAN, DAMAGED, FOREIGN], len(part), p=self._quality_shares(part))
            for part in parts
        ]
        seen = [
            self.corrupt(p.x, limits, q, rng)
            for p, limits, q in zip(parts, self.limits, qualities, strict=True)
        ]
        batch, encoding = joined(parts), self.assessor.encoding
        true_x, x, stable, margin, quality = (
            torch.from_numpy(values).to(encoding.centre.device)
            for values in (
                batch.x,
                np.concatenate(seen),
                batch.stable,
                batch.margin,
                np.concatenate(qualities),
            )
        )
        with full_precision():
            z, present, anchor = encoding(x)
            true_z, exists, _ = encoding(true_x, anchor)
        output = member(z, present, encoding.moves(anchor))
        real = quality != FOREIGN
        verdict = binary_cross_entropy_with_logits(output.logit, stable.float(), reduction="none")
        nearness = (
            smooth_l1_loss(output.margin, margin.nan_to_num(), reduction="none", beta=0.05)
            * margin.isfinite()
        )
        repair = (
            smooth_l1_loss(output.repaired, true_z, reduction="none", beta=0.1) * exists
        ).mean(dim=1)
        return ((verdict + nearness + repair) * real).mean() + 0.1 * cross_entropy(
            output.quality, quality
        )

    def _quality_shares(self, cases: Cases) -> tuple[float, float, float]:
        # Damage hides which side of the limit a case is on, so it is spent on ordinary cases.
        near_boundary = np.isfinite(cases.margin).all() and not cases.stable.all()
        # A small table has too few cases to spend half of them that way.
        return (0.88, 0.11, 0.01) if near_boundary or self.small else (0.48, 0.5, 0.02)
