"""The diffusion noise schedule (eqs. 6 to 8 of the purification paper)."""

from dataclasses import dataclass

import numpy as np

from phasorguard.core.errors import InputError

FIRST_BETA, LAST_BETA = 1e-4, 0.02


@dataclass(frozen=True)
class Schedule:
    """The defaults are the paper's: T = 20, T* = 4, S = 3."""

    total_steps: int = 20
    truncated_steps: int = 4
    backward_steps: int = 3
    rescaled: bool = False
    """Multiply beta by 1000 / T, as the first author's later code does. The paper does not."""

    def __post_init__(self) -> None:
        if not 1 <= self.backward_steps <= self.truncated_steps <= self.total_steps:
            raise InputError(f"{self}: it needs 1 <= backward <= truncated <= total steps")

    @property
    def alpha_bar(self) -> np.ndarray:
        """The share of signal power left after 0 to T steps."""
        beta = np.linspace(FIRST_BETA, LAST_BETA, self.total_steps)
        if self.rescaled:
            beta = np.minimum(beta * 1000 / self.total_steps, 0.999)
        return np.concatenate([[1.0], np.cumprod(1 - beta)])

    @property
    def visited(self) -> list[int]:
        """The steps that the backward process lands on, from T* to 0."""
        return (
            np.rint(np.linspace(self.truncated_steps, 0, self.backward_steps + 1))
            .astype(int)
            .tolist()
        )

    @property
    def noise_to_signal(self) -> float:
        return float(np.sqrt(1 / self.alpha_bar[self.truncated_steps] - 1))
