"""A certified L2 radius by denoised smoothing (Cohen et al., 2019; Salman et al., 2020)."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.stats import beta, norm
from torch import Tensor

ABSTAIN = -1
_CHOOSING_DRAWS, _DRAWS_PER_CALL = 16, 32


@torch.no_grad()
def certify(
    classify: Callable[[Tensor], Tensor],
    x: Tensor,
    sigma: Sequence[float] | Tensor,
    draws: int = 200,
    risk: float = 0.001,
) -> tuple[np.ndarray, np.ndarray]:
    """The smoothed class of each example, or ABSTAIN, and the radius within which it cannot change.

    Noise of `sigma`, which broadcasts over an example, is added to the measurements themselves,
    so every branch of `classify` sees it. It must not depend on the example. A radius bounds the
    L2 norm of a change divided by `sigma`, and is wrong with a chance of at most `risk`.
    """
    scale = torch.as_tensor(sigma, dtype=x.dtype)

    def votes(example: Tensor, count: int) -> Tensor:
        sizes = (len(part) for part in torch.arange(count).split(_DRAWS_PER_CALL))
        noisy = (example + scale * torch.randn(size, *example.shape) for size in sizes)
        return torch.cat([classify(some).argmax(dim=1) for some in noisy])

    classes = np.array([int(votes(example, _CHOOSING_DRAWS).mode().values) for example in x])
    agreeing = np.array(
        [int((votes(one, draws) == k).sum()) for one, k in zip(x, classes, strict=True)]
    )
    least = np.nan_to_num(beta.ppf(risk, agreeing, draws - agreeing + 1))
    return np.where(least > 0.5, classes, ABSTAIN), norm.ppf(np.maximum(least, 0.5))
