"""Training windows held in memory, and random batches of them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phasorguard.core.windows import KINDS, P, Q, Windows
from phasorguard.events.scaling import standardise

_WINDOWS_PER_BATCH, _PMUS_PER_BATCH = 32, 400


@dataclass(frozen=True)
class Batch:
    shape: Tensor
    mask: Tensor
    scale: Tensor
    onset_s: Tensor


class TrainingWindows:
    """Standardised once and kept in half precision, grouped by their number of PMUs."""

    def __init__(self, blocks: Iterable[Windows], device: torch.device) -> None:
        self.device = device
        grouped = defaultdict(list)
        for block in blocks:
            shape, mask, scale = standardise(
                torch.from_numpy(block.x).permute(0, 2, 3, 1).contiguous()
            )
            packed = shape.masked_fill(mask == 0, torch.nan).half()
            grouped[block.x.shape[2]].append((packed, scale, torch.from_numpy(block.onset_s)))
        self.groups = [
            tuple(map(torch.cat, zip(*grouped.pop(pmus), strict=True))) for pmus in sorted(grouped)
        ]
        self.counts = np.array([len(packed) for packed, _, _ in self.groups])

    def __len__(self) -> int:
        return int(self.counts.sum())

    def draw(self, rng: np.random.Generator) -> Batch:
        group = self.groups[rng.choice(len(self.groups), p=self.counts / len(self))]
        count, pmus = group[0].shape[:2]
        rows = rng.integers(
            count, size=int(np.clip(_PMUS_PER_BATCH // pmus, 4, _WINDOWS_PER_BATCH))
        )
        packed, scale, onset_s = (part[rows].to(self.device).float() for part in group)
        # A line's power can be metered either way round.
        sign = np.ones((len(rows), pmus, packed.shape[2], 1), np.float32)
        sign[:, :, [P, Q]] = rng.choice([-1, 1], (len(rows), pmus, 1, 1))
        # A grid answers a small disturbance and its opposite alike, but faults only ever dip.
        mirrored = onset_s[:, KINDS.index("voltage")].isnan().cpu().numpy() & (
            rng.random(len(rows)) < 0.5
        )
        sign[mirrored] *= -1
        shape = packed.nan_to_num() * torch.from_numpy(sign).to(self.device)
        return Batch(shape, 1 - packed.isnan().float(), scale, onset_s)
