"""Trains and calibrates the second opinion: that the grid holds, whatever small error is added."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from phasorguard.learn.scores import conformal_threshold
from phasorguard.stability.assessor import Assessor
from phasorguard.stability.calibration import DEFAULT, GUARDED_TVES, STRICT, Calibration
from phasorguard.stability.damage import value_range
from phasorguard.stability.phasor_error import PhasorError
from phasorguard.stability.table import Cases, joined
from phasorguard.stability.training.corruption import DAMAGED, Corruption
from phasorguard.stability.training.precision import full_precision

MISSED_UNDER_ATTACK = 5e-4
_BATCH, _STEP_SIZES = 512, (1.5, 1.0)
_TVE_SHARES = (0.1, 0.7, 0.2)
_UNSTABLE_WEIGHT = 4.0
"""The threshold lies far out among the unstable cases, so the network must be sharpest there."""
_ATTACKED_SHARE, _FEWEST_ATTACKED = 0.06, 500
"""Of unstable calibration cases, those nearest to stable. The others are far out of reach."""


class GuardLoss:
    """Both classes are attacked: otherwise the network learns to spot this attack, not to resist
    it."""

    def __init__(self, assessor: Assessor, sets: Sequence[Cases]) -> None:
        self.assessor, self.sets, columns = assessor, sets, sets[0].columns
        self.error, self.corrupt = PhasorError(columns), Corruption(columns)
        self.limits = [value_range(cases.x[:12_000]) for cases in sets]
        # The limit is met from the stable side, so sets that lie far beyond it teach little.
        weights = np.array([len(cases) * (0.05 + cases.holds.mean()) ** 2 for cases in sets])
        self.counts = np.maximum(_BATCH * weights // weights.sum(), 1).astype(int)

    def _draw(self, cases: Cases, limits: tuple, size: int, rng: np.random.Generator) -> Cases:
        part = cases[rng.integers(len(cases), size=size)]
        quality = DAMAGED * (rng.random(size) < 0.1)
        return replace(part, x=self.corrupt(part.x, limits, quality, rng))

    def __call__(self, rng: np.random.Generator, _step: int) -> Tensor:
        each = zip(self.sets, self.limits, self.counts, strict=True)
        batch, encoding = joined([self._draw(*own, rng) for own in each]), self.assessor.encoding
        level = rng.choice(len(GUARDED_TVES), (len(batch), 1), p=_TVE_SHARES)
        x, holds, opinion, tve = (
            torch.from_numpy(part).to(encoding.centre.device)
            for part in (batch.x, batch.holds, level, np.array(GUARDED_TVES, np.float32)[level])
        )

        def logit(z: Tensor, anchor: Tensor) -> Tensor:
            logits = self.assessor.second_opinion(z, present, encoding.moves(anchor))
            return logits.gather(1, opinion)[:, 0]

        with full_precision():
            z, present, anchor = encoding(x)
        # With one step, a long training learns to mislead that step and resists nothing else.
        change, towards = torch.rand_like(x) - 0.5, 1 - 2 * holds[:, None].float()
        for size in _STEP_SIZES:
            with full_precision():
                offset = self.error.offset(x, change.requires_grad_(), tve)
                nudged = encoding.nudged(z, present, anchor, offset)
            (slope,) = torch.autograd.grad(logit(*nudged).sum(), change)
            change = self.error.in_disc(change.detach() + size * towards * self.error.along(slope))
        # Short of the full error, the attack says less about the class than the case itself does.
        reach = (torch.where(holds[:, None], 1.2, 3) * torch.rand_like(towards)).clamp(max=1)
        with full_precision():
            z, _, anchor = encoding(self.error.moved(x, reach * change, tve))
        weight = torch.where(holds, 1, _UNSTABLE_WEIGHT)
        return binary_cross_entropy_with_logits(logit(z, anchor), holds.float(), weight)


@torch.no_grad()
def _opinions(assessor: Assessor, level: int, x: np.ndarray) -> np.ndarray:
    parts = torch.from_numpy(x).to(assessor.encoding.centre.device).split(2048)
    return torch.cat([assessor.guarded(part)[:, level] for part in parts]).cpu().numpy()


def guard_thresholds(assessor: Assessor, cases: Cases, calibration: Calibration) -> Calibration:
    """Adds what the second opinion must exceed for "stable", by default and when strict."""
    if cases.holds.all() or not cases.holds.any():
        return calibration
    unstable = cases.x[~cases.holds]

    def opinion(level: int, x: Tensor) -> Tensor:
        return assessor.guarded(x)[:, level]

    def threshold(level: int) -> tuple[float, float]:
        scores = _opinions(assessor, level, unstable)
        near = np.argsort(-scores)[: max(int(_ATTACKED_SHARE * len(scores)), _FEWEST_ATTACKED)]
        moved = PhasorError(cases.columns).worst(
            partial(opinion, level), unstable[near], GUARDED_TVES[level], 30, 0
        )
        scores[near] = np.maximum(scores[near], _opinions(assessor, level, moved))
        return conformal_threshold(scores, MISSED_UNDER_ATTACK)

    above, missed = threshold(DEFAULT)
    return replace(
        calibration,
        guarded_above=above,
        strictly_above=threshold(STRICT)[0],
        missed_under_attack=missed,
    )
