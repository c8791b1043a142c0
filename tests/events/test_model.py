import numpy as np
import pytest
import torch

import phasorguard as pg
from phasorguard.events.training.score import score
from phasorguard.io.dataset import read_blocks


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("events") / "windows.zarr"
    pg.simulate_events(path, 384, pmus=4, seed=11)
    return path


@pytest.fixture(scope="module")
def model():
    return pg.load_model("events")


def test_onnx_and_pytorch_agree_with_channels_missing(model, data):
    x = pg.load_dataset(data).x[::8].copy()
    x[:10, :, :, :3], x[10:20, :, :, :2], x[20:24, :, 1:] = np.nan, np.nan, np.nan
    noise = np.random.default_rng(0).standard_normal(x.shape, np.float32)
    expected = model.module()(torch.from_numpy(x), torch.from_numpy(noise)).exp().detach().numpy()
    found = np.exp(model.judge(x.transpose(0, 2, 3, 1), noise.transpose(0, 2, 3, 1)).class_logits)
    assert found == pytest.approx(expected, abs=5e-3)
    assert found.sum(axis=1) == pytest.approx(1, abs=1e-4)


def test_order_padding_units_and_nominal_frequency_change_nothing(model, data):
    guard, x = model.module().double(), torch.from_numpy(pg.load_dataset(data).x[:16]).double()
    noise = torch.randn(x.shape, dtype=x.dtype, generator=torch.manual_seed(0))
    order = [2, 0, 3, 1, 0]
    other = (x * torch.tensor([300, 300, 2e5, 1]) - torch.tensor([0, 0, 0, 10]))[:, :, order]
    other[:, :, -1] = torch.nan
    assert torch.allclose(guard(other, noise[:, :, order]), guard(x, noise), atol=1e-5)


def test_gradients_through_scaling_and_purifier_match_finite_differences(model, data):
    guard, x = model.module().double(), torch.from_numpy(pg.load_dataset(data).x[:4]).double()
    noise, step = torch.randn((2, *x.shape), dtype=x.dtype, generator=torch.manual_seed(0))
    step = (
        step
        * 1e-7
        * (x - x.nanmean(dim=1, keepdim=True)).abs().nanmean(dim=1, keepdim=True).nan_to_num()
    )
    (gradient,) = torch.autograd.grad(guard(x.requires_grad_(), noise)[:, 1].sum(), x)
    change = (guard(x + step, noise) - guard(x - step, noise))[:, 1].sum().item() / 2
    assert (gradient * step).sum().item() == pytest.approx(change, rel=0.02)


def test_an_empty_window_is_not_called_normal(model):
    assert np.isnan(model.predict(np.full((1, 360, 2, 4), np.nan, np.float32))).all()
    with pytest.raises(pg.InputError, match="360"):
        model.predict(np.zeros((1, 100, 2, 4)))


def test_the_shipped_model_still_fits_the_simulator(model, data):
    assert score(model, read_blocks(data))["macro_f1"] > 0.7


def test_training_writes_a_model_that_beats_chance(data, tmp_path, command):
    status, out, _ = command(
        "train",
        "events",
        data,
        "--out",
        tmp_path / "m.pgm",
        "--epochs",
        8,
        "--seed",
        0,
        "--test",
        data,
    )
    card = pg.load_model(tmp_path / "m.pgm").card
    assert status == 0 and "validation" in out and card["trained_by"]["seed"] == 0
    assert card["scores"]["test"]["macro_f1"] > 0.35
    assert [path.name for path in tmp_path.iterdir()] == ["m.pgm"]
