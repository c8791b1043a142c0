import numpy as np
import pytest
import torch

import phasorguard as pg
from phasorguard.stability.calibration import Calibration
from phasorguard.stability.damage import damaged
from phasorguard.stability.training.learners import LEARNERS, fit_learner
from phasorguard.stability.transformer import EncoderBlock, sinusoidal_positions


@pytest.fixture(scope="module")
def splits():
    return pg.read_cases(pg.simulate_stability(pg.load_case("ieee39"), 1500, seed=0)).split(
        [0.3], 0
    )


def test_the_encoder_block_matches_pytorchs():
    torch.manual_seed(0)
    ours, theirs = (
        EncoderBlock(16, 4, 0.0, "layer"),
        torch.nn.TransformerEncoderLayer(16, 4, 32, 0.0, batch_first=True),
    )
    theirs.self_attn.in_proj_weight, theirs.self_attn.in_proj_bias = (
        ours.attention.project.parameters()
    )
    theirs.self_attn.out_proj, theirs.linear1, theirs.linear2 = (
        ours.attention.out,
        *ours.feed_forward[::2],
    )
    tokens = torch.randn(5, 3, 16)
    assert torch.allclose(ours(tokens), theirs(tokens), atol=1e-5)
    assert sinusoidal_positions(3, 4)[2].tolist() == pytest.approx(
        [np.sin(2), np.cos(2), np.sin(0.02), np.cos(0.02)]
    )


@pytest.mark.parametrize("name", LEARNERS)
def test_every_model_learns(name, splits):
    settings = {"svm": {"C": 30, "gamma": 0.3}, "lightgbm": {}}.get(
        name, {"learning_rate": 5e-3, "width": 32}
    )
    fitted = fit_learner(name, settings, *splits, seed=0, epochs=6)
    assert (fitted.predict(splits[1].x) == splits[1].stable).mean() > 0.92


def test_a_search_resumes_from_its_journal(splits, tmp_path):
    done = []
    options = {
        "journal": tmp_path / "search.log",
        "epochs": 1,
        "progress": lambda count, _: done.append(count),
    }
    _, early = pg.tune("dnn", *splits, trials=2, **options)
    _, late = pg.tune("dnn", *splits, trials=6, **options)
    assert done == [1, 2, 3, 4, 5, 6] and late >= early > 0.7


def test_damage_follows_its_definition():
    x = np.full((20_000, 1), 12, np.float32)
    limits, rng = (np.array([10.0]), np.array([20.0])), np.random.default_rng(0)
    assert damaged(x, limits, 0.02, 0, rng).std() == pytest.approx(0.4, rel=0.03)
    wrong = damaged(x, limits, 0, 0.2, rng)
    wrong = wrong[wrong != 12]
    assert (len(wrong), wrong.mean(), wrong.std()) == pytest.approx((4000, 20, 20 / 6), rel=0.05)


def test_calibration_recovers_the_scale_and_keeps_its_bound():
    rng, missed = np.random.default_rng(0), []

    def draw(count):
        logit = rng.normal(0, 8, count)
        return logit, rng.random(count) < 1 / (1 + np.exp(-0.5 * logit))

    assert Calibration.fit(*draw(50_000)).scale == pytest.approx(0.5, rel=0.06)
    for _ in range(200):
        calibration, (logit, stable) = Calibration.fit(*draw(200)), draw(1000)
        missed.append(
            (calibration.verdict(logit[~stable]) == 2).mean() / calibration.missed_instability
        )
    assert 0.7 < np.mean(missed) < 1.2
