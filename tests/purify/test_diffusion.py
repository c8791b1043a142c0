import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler
from scipy.stats import kstest

import phasorguard as pg
from phasorguard.purify.diffusion import DiffusionPurifier, ddim_step
from phasorguard.purify.noise import keyed_noise
from phasorguard.purify.schedule import Schedule


def test_the_schedule_under_both_readings():
    assert Schedule().visited == [4, 3, 1, 0]
    assert Schedule().noise_to_signal == pytest.approx(0.082, abs=1e-3)
    assert Schedule(rescaled=True).noise_to_signal == pytest.approx(0.655, abs=1e-3)


@pytest.mark.parametrize("schedule", [Schedule(), Schedule(50, 30, 2, rescaled=True)])
def test_an_oracle_estimator_gives_back_the_clean_window(schedule):
    clean = torch.randn(2, 3, 4, 360, dtype=torch.float64, generator=torch.manual_seed(0))

    def oracle(noisy, alpha_bar, _present):
        return (noisy - alpha_bar.sqrt() * clean) / (1 - alpha_bar).sqrt()

    assert torch.allclose(
        DiffusionPurifier(oracle, schedule)(clean, torch.ones(2, 3, 4)), clean, atol=1e-6
    )


def test_the_shipped_purifier_shrinks_a_perturbation():
    """Theorems 1 and 2 compare two windows under the same noise."""
    torch.manual_seed(0)
    clean = 2**0.5 * torch.sin(torch.arange(360) / 25 + 6 * torch.rand(4, 5, 4, 1))
    change, noise = 0.05 * torch.randn_like(clean).sign(), torch.randn_like(clean)
    purifier, present = pg.load_model("events").module().purifier, torch.ones(4, 5, 4)
    left = purifier(clean + change, present, noise) - purifier(clean, present, noise)
    assert left.norm() < 0.7 * change.norm()


def test_the_backward_step_matches_diffusers():
    peer, alpha_bar = DDIMScheduler(num_train_timesteps=20, clip_sample=False), Schedule().alpha_bar
    peer.set_timesteps(10)
    noisy, noise = torch.randn(2, 5, 7, generator=torch.manual_seed(0))
    # Its step t is the paper's t + 1.
    assert torch.allclose(
        ddim_step(noisy, noise, alpha_bar[5], alpha_bar[3]),
        peer.step(noise, 4, noisy).prev_sample,
        atol=1e-5,
    )


def test_noise_depends_only_on_seed_pmu_and_time():
    whole = keyed_noise(7, ["a", "b"], 5_000_000_000, 3000)
    np.testing.assert_array_equal(
        keyed_noise(7, ["b"], 5_000_001_001, 900)[0], whole[1, :, 1001:1901]
    )
    assert (
        abs(
            np.corrcoef(whole.ravel(), keyed_noise(8, ["a", "b"], 5_000_000_000, 3000).ravel())[
                0, 1
            ]
        )
        < 0.03
    )
    assert kstest(whole.ravel(), "norm").pvalue > 0.001
