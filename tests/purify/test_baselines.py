import numpy as np
import pytest
import torch
from scipy.ndimage import uniform_filter1d
from sklearn.decomposition import TruncatedSVD

import phasorguard as pg
from phasorguard.detect.purified import METHODS
from phasorguard.io.write import write_recording
from phasorguard.purify import baselines

WINDOWS = torch.randn(1, 30, 4, 360, dtype=torch.float64, generator=torch.manual_seed(0))
PRESENT = torch.ones(1, 30, 4)


def test_squeezing_is_the_nearest_of_eight_levels_then_an_average():
    levels = np.linspace(-5, 5, 8)
    nearest = levels[np.abs(3 * WINDOWS.numpy()[..., None] - levels).argmin(axis=-1)]
    np.testing.assert_allclose(
        baselines.squeeze(3 * WINDOWS, PRESENT),
        uniform_filter1d(nearest, 5, mode="nearest"),
        atol=1e-12,
    )


@pytest.mark.parametrize("hertz", [2, 10, 11])
def test_the_filter_has_butterworths_gain_twice(hertz):
    wave = torch.sin(2 * torch.pi * hertz * torch.arange(360.0) / 30)
    gain = 1 / (1 + (np.tan(np.pi * hertz / 30) / np.tan(np.pi / 3)) ** 20)
    np.testing.assert_allclose(
        baselines.lowpass(wave, PRESENT)[100:260], gain * wave[100:260], atol=1e-3
    )


def test_svd_matches_scikit_learn():
    peer = TruncatedSVD(6, algorithm="arpack", random_state=0)
    expected = peer.inverse_transform(peer.fit_transform(WINDOWS[0, :, 2].numpy()))
    np.testing.assert_allclose(baselines.svd(WINDOWS, PRESENT)[0, :, 2], expected, atol=1e-8)


def test_participation_keeps_what_one_pmu_alone_sees_and_drops_noise():
    frames = torch.arange(360.0)
    clean = WINDOWS[..., :1] * torch.sin(frames / 20) * 3
    clean[0, 7] += (frames > 100) * (frames < 200)
    purified = baselines.participation(
        clean + 0.05 * WINDOWS.flip(-1), PRESENT, shared=1, local=1, rest=0
    )
    assert (purified - clean)[0, 7].std() < 0.07 and (purified - clean).std() < 0.025


@pytest.mark.parametrize("method", METHODS)
def test_a_purified_recording_keeps_its_units_gaps_and_events(
    tmp_path, make_recording, command, method
):
    recording = make_recording(25, pmus=8)
    recording["vm"][300:] *= 0.98
    recording.values[600:660, 2] = np.nan
    write_recording(recording, tmp_path / "in.csv")
    assert (
        command(
            "purify",
            tmp_path / "in.csv",
            "--method",
            method,
            "--out",
            tmp_path / "out.csv",
            "--plot",
            tmp_path / "p.png",
        )[0]
        == 0
    )
    purified = pg.read(tmp_path / "out.csv")
    assert purified["vm"][[100, 500]].mean(axis=1) == pytest.approx([200, 196], abs=0.9)
    assert np.nanmean(purified["p"][:250]) == pytest.approx(260, abs=1.5)
    assert np.isnan(purified["f"]).sum(axis=0).tolist() == [0, 0, 60, 0, 0, 0, 0, 0]
