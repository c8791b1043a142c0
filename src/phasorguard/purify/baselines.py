"""The purifiers that the paper compares with, at its first author's settings.

Like the diffusion purifier, each takes standardised windows (windows, PMUs, channels, frames) and
the mask of the traces that exist, and returns windows of the same shape. Gradients pass straight
through their discrete steps: rounding, and the choice of a subspace.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from scipy.signal import butter, sosfiltfilt
from torch import Tensor
from torch.nn.functional import pad

from phasorguard.core.windows import RATE_HZ

_SPARSE_ITERATIONS = 20


def squeeze(
    windows: Tensor, present: Tensor, bits: int = 3, limit: float = 5.0, smoothing: int = 5
) -> Tensor:
    """Round to few levels between -limit and limit, then take a moving average."""
    step = 2 * limit / (2**bits - 1)
    clipped = windows.clamp(-limit, limit)
    rounded = clipped + (torch.round((clipped + limit) / step) * step - limit - clipped).detach()
    edges = (smoothing // 2, (smoothing - 1) // 2, 0, 0)
    return pad(rounded, edges, "replicate").unfold(-1, smoothing, 1).mean(dim=-1)


@cache
def _filter_matrix(frames: int, order: int, cutoff_hz: float) -> np.ndarray:
    return sosfiltfilt(butter(order, cutoff_hz, fs=RATE_HZ, output="sos"), np.eye(frames)).copy()


def lowpass(windows: Tensor, present: Tensor, order: int = 10, cutoff_hz: float = 10.0) -> Tensor:
    """A Butterworth filter run both ways, so that it delays nothing. As a matrix, it has a
    gradient."""
    return windows @ torch.from_numpy(_filter_matrix(windows.shape[-1], order, cutoff_hz)).to(
        windows
    )


def _low_rank(matrices: Tensor, rank: int) -> Tensor:
    left = torch.linalg.svd(matrices.detach(), full_matrices=False).U[..., :rank]
    return left @ (left.mT @ matrices)


def svd(windows: Tensor, present: Tensor, rank: int = 6) -> Tensor:
    """Each channel's matrix of PMUs by frames, cut to its largest singular values."""
    return _low_rank(windows.transpose(1, 2), rank).transpose(1, 2)


def participation(
    windows: Tensor,
    present: Tensor,
    shared: int = 5,
    local: int = 5,
    rest: int = 10,
    sparsity: float = 0.5,
) -> Tensor:
    """Event-participation decomposition: signatures that all PMUs share, signatures in which few
    take part, and a low-rank remainder. PMUs under `sparsity` of the largest part take none."""
    matrices = windows.transpose(1, 2)
    residual = matrices - _low_rank(matrices, shared)
    for _ in range(local):
        part = residual.detach().norm(dim=-1, keepdim=True)
        for _ in range(_SPARSE_ITERATIONS):
            part = part * (part.abs() >= sparsity * part.abs().amax(dim=-2, keepdim=True))
            part = part / part.norm(dim=-2, keepdim=True).clamp(min=1e-20)
            signature = part.mT @ residual
            component, part = part @ signature, (residual @ signature.mT).detach()
        residual = residual - component
    return (matrices - residual + _low_rank(residual, rest)).transpose(1, 2)


BASELINES: dict[str, Callable[..., Tensor]] = {
    "squeeze": squeeze,
    "lowpass": lowpass,
    "svd": svd,
    "participation": participation,
}
