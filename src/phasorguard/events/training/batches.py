"""Training windows held in memory, and random batches of them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from phasorguard.core.windows import CLASSES, KINDS, P, Q, Windows

_WINDOWS_PER_BATCH, _PMUS_PER_BATCH = 32, 400


class Batch(NamedTuple):
    traces: Tensor
    """(windows, PMUs, 4, 360) as measured."""
    y: Tensor
    known: Tensor
    """Whether the class is one of CLASSES, so that `onset_s` says which kinds are there."""
    onset_s: Tensor
    peak_pu: Tensor
    peak_hz: Tensor


class TrainingWindows:
    """Kept in half precision about each trace's mean, and grouped by their number of PMUs."""

    def __init__(self, blocks: Iterable[Windows], device: torch.device) -> None:
        self.device = device
        grouped = defaultdict(list)
        for block in blocks:
            traces = torch.from_numpy(block.traces)
            traces[traces.isinf()] = torch.nan
            mean = traces.nanmean(dim=-1, keepdim=True)
            spread = (traces - mean).nan_to_num_().abs_().amax(dim=-1, keepdim=True) + 1e-30
            known = np.isin(block.classes, CLASSES)[block.y]
            labels = (block.y, known, block.onset_s, block.peak_pu, block.peak_hz)
            grouped[block.x.shape[2]].append(
                (((traces - mean) / spread).half(), mean, spread, *map(torch.from_numpy, labels))
            )
        self.groups = [
            tuple(map(torch.cat, zip(*grouped.pop(pmus), strict=True))) for pmus in sorted(grouped)
        ]
        self.counts = np.array([len(group[0]) for group in self.groups])

    def __len__(self) -> int:
        return int(self.counts.sum())

    def draw(self, rng: np.random.Generator, size: int | None = None) -> Batch:
        group = self.groups[rng.choice(len(self.groups), p=self.counts / len(self))]
        count, pmus, channels, _ = group[0].shape
        size = size or int(np.clip(_PMUS_PER_BATCH // pmus, 4, _WINDOWS_PER_BATCH))
        rows = rng.integers(count, size=size)
        shape, mean, spread, y, known, onset_s, *peaks = (
            part[rows].to(self.device) for part in group
        )
        # A line's power can be metered either way round.
        sign = np.ones((size, pmus, channels, 1), np.float32)
        sign[:, :, [P, Q]] = rng.choice([-1, 1], (size, pmus, 1, 1))
        # A grid answers a small disturbance and its opposite alike, but faults only ever dip.
        symmetric = (onset_s[:, KINDS.index("voltage")].isnan() & known).cpu().numpy()
        sign[symmetric & (rng.random(size) < 0.5)] *= -1
        traces = torch.addcmul(mean, shape.float(), spread * torch.from_numpy(sign).to(self.device))
        return Batch(traces, y, known, onset_s, *peaks)
