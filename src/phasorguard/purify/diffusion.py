"""Diffusion purification (Algorithm 1 of the purification paper), differentiable throughout.

Windows are standardised, with shape (windows, PMUs, channels, frames). `present` has shape
(windows, PMUs, channels) and is 0 for traces that do not exist.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import torch
from torch import Tensor, nn

from phasorguard.purify.schedule import Schedule

Estimator = Callable[[Tensor, Tensor, Tensor], Tensor]
"""(noisy windows, alpha_bar of each, present) to the noise in them."""

TRAINED_NOISE_TO_SIGNAL = (0.008, 300.0)


def add_noise(clean: Tensor, noise: Tensor, alpha_bar: Tensor | float) -> Tensor:
    """Eq. 8."""
    return alpha_bar**0.5 * clean + (1 - alpha_bar) ** 0.5 * noise


def ddim_step(noisy: Tensor, noise: Tensor, alpha_bar: float, earlier_alpha_bar: float) -> Tensor:
    """Eq. 11 with sigma = 0, and with the factor on the clean sample that the paper omits."""
    gain = (earlier_alpha_bar / alpha_bar) ** 0.5
    return gain * noisy + ((1 - earlier_alpha_bar) ** 0.5 - gain * (1 - alpha_bar) ** 0.5) * noise


class DiffusionPurifier(nn.Module):
    def __init__(self, estimator: Estimator, schedule: Schedule) -> None:
        super().__init__()
        self.estimator, self.schedule = estimator, schedule
        self.levels: list[float] = schedule.alpha_bar[schedule.visited].tolist()

    def forward(self, windows: Tensor, present: Tensor, noise: Tensor | None = None) -> Tensor:
        *_, purified = self.steps(windows, present, noise)
        return purified

    def steps(self, windows: Tensor, present: Tensor, noise: Tensor | None) -> Iterator[Tensor]:
        """The windows after the forward step, and after each backward one."""
        noise = torch.randn_like(windows) if noise is None else noise
        yield (x := add_noise(windows, noise, self.levels[0]))
        for alpha_bar, earlier in pairwise(self.levels):
            estimate = self.estimator(x, x.new_full((1,), alpha_bar), present)
            yield (x := ddim_step(x, estimate, alpha_bar, earlier))


def estimator_loss(estimator: Estimator, clean: Tensor, present: Tensor) -> Tensor:
    """Eq. 10, squared, at noise levels that span every schedule."""
    low, high = TRAINED_NOISE_TO_SIGNAL
    # Squared, so that most of the effort goes to the small levels that purifying uses.
    ratio = low * (high / low) ** torch.rand(len(clean), device=clean.device) ** 2
    alpha_bar, noise = 1 / (1 + ratio**2), torch.randn_like(clean)
    noisy = add_noise(clean, noise, alpha_bar[:, None, None, None])
    error = (estimator(noisy, alpha_bar, present) - noise).square().mean(dim=-1)
    return (error * present).sum() / present.sum()
