import numpy as np
import pytest
from scipy.signal import lfilter

from phasorguard.explain.excerpt import Excerpt
from phasorguard.explain.forcing import origin_of

HERTZ, TIME_S = 0.8, np.arange(3600) / 30
SINCE_S, WAVE = (TIME_S - 20).clip(0), np.sin(2 * np.pi * HERTZ * (TIME_S - 20))
ON = TIME_S > 20


def through_a_mode(drive, hertz, damping):
    factor = np.exp(2 * np.pi * hertz * (1j - damping) / 30)
    swing = lfilter([1], [1, -factor], drive).real
    return swing / np.abs(swing).max()


def origin(power, end_s=120):
    noise = 0.01 * np.random.default_rng(0).standard_normal((2, len(power)))
    traces = np.full((2, 4, len(power)), np.nan)
    traces[:, 0] = np.outer([1, -0.6], power) + noise
    data = Excerpt(("A", "B"), np.array(["MW"] * 2), 30, 60, 0, traces, traces[:, 3])
    with np.errstate(invalid="ignore", divide="ignore"):
        return origin_of(data, HERTZ, 20, end_s)


@pytest.mark.parametrize(
    ("power", "end_s", "expected"),
    [
        (WAVE * ON, 120, "forced"),
        (through_a_mode(WAVE * ON * (TIME_S < 80), HERTZ, 0.03), 83, "forced"),
        (np.sign(WAVE) * ON * (1 + 0.6 * np.sin(0.2 * TIME_S)), 120, "forced"),
        (WAVE * ON * np.exp(0.04 * (SINCE_S - 100)), 120, "natural"),
        (WAVE / np.sqrt(1 + 1e4 * np.exp(-0.3 * SINCE_S)), 120, "natural"),
        (WAVE * ON * np.exp(-0.015 * SINCE_S), 120, "natural"),
        (np.where(TIME_S < 60, WAVE * ON, np.sin(2.3 * np.pi * HERTZ * TIME_S)), 120, "forced"),
        (WAVE * ON * (TIME_S < 27), 27, "unknown"),
    ],
    ids=["steady", "resonant", "square", "growing", "limit cycle", "fading", "hopping", "brief"],
)
def test_the_envelope_and_harmonics_tell_the_origin(power, end_s, expected):
    assert origin(power, end_s) == expected


def test_a_mode_that_noise_stirs_is_never_called_forced():
    kicks = np.random.default_rng(1).standard_normal((20, len(TIME_S)))
    found = [origin(through_a_mode(own, HERTZ, 0.01)) for own in kicks]
    assert "forced" not in found and found.count("natural") >= 12
