import json

import numpy as np
import pytest
import torch
from scipy.stats import binomtest
from sklearn.metrics import f1_score
from torch import nn

import phasorguard as pg
from phasorguard.auditing.attacker import Attacker, insiders
from phasorguard.auditing.subject import OwnModel, UserModel
from phasorguard.auditing.trials import Effort
from phasorguard.events.pooling import corroborated
from phasorguard.events.training.threats import deviation
from phasorguard.learn.scores import share
from phasorguard.purify.baselines import BASELINES
from phasorguard.stability.phasor_error import PhasorError

TINY = Effort(16, 3, 2, 6, 3, 1, 16, 2)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("audit") / "windows.zarr"
    pg.simulate_events(path, 64, pmus=12, seed=3)
    return path


@pytest.fixture(scope="module")
def batch(data):
    windows = pg.load_dataset(data)[:4]
    return torch.from_numpy(windows.traces), torch.from_numpy(windows.y)


@pytest.mark.parametrize("pmus", [2, 11, 12, 41, 64])
def test_liars_cannot_move_the_corroborated_vote_past_honest_ones(pmus):
    votes, liars = torch.randn(1, pmus, 3, generator=torch.manual_seed(0)), -(-(pmus - 1) // 10)
    honest = votes[0, liars:]
    for lie in (-99.0, 99.0):
        votes[0, :liars] = lie
        found = corroborated(votes, torch.ones(1, pmus, 1))[0]
        assert (found <= honest.amax(dim=0)).all() and (
            pmus == 2 or (found >= honest.amin(dim=0)).all()
        )
    votes[0, : liars + 1] = 99.0
    assert (corroborated(votes, torch.ones(1, pmus, 1)) == 99).all()


def test_a_vote_depends_on_its_own_pmu_alone(batch):
    guard, (traces, _) = pg.load_model("events").module(), batch
    noise, changed = torch.randn_like(traces), traces.clone()
    changed[:, 0] = traces[:, 0].flip(-1) * 3
    before, after = (
        guard.classifier.read(*guard.inputs(x, noise)).votes for x in (traces, changed)
    )
    assert torch.allclose(before[:, 1:], after[:, 1:], atol=1e-5) and not torch.allclose(
        before, after
    )


@pytest.mark.parametrize("purifier", [None, *BASELINES])
def test_the_attacked_path_is_the_deployed_one_and_has_a_gradient(batch, purifier):
    subject, (traces, y) = OwnModel(pg.load_model("events"), purifier), batch
    moved = traces.clone().requires_grad_()
    torch.manual_seed(0)
    logits = subject.answers(moved, y).logits
    torch.manual_seed(0)
    assert torch.allclose(logits.exp(), subject.deployed(traces, y).logits.exp(), atol=5e-3)
    (gradient,) = torch.autograd.grad(logits[:, 0].sum(), moved)
    assert gradient.isfinite().all() and gradient.any()


def test_every_attacker_keeps_to_its_limit(batch):
    subject, (traces, y) = OwnModel(pg.load_model("events"), None), batch
    attacker = Attacker(subject, traces, y, 0.05 * deviation(traces))
    for moved in (
        attacker.through("apgd", 3, 2, slow=True),
        attacker.through("square", 3, 1),
        attacker.blind("cw", subject.bare, 3),
    ):
        rounding = 2e-7 * traces.nan_to_num().abs()
        assert ((moved - traces).nan_to_num().abs() <= attacker.limit + rounding).all()
        assert torch.equal(moved.isnan(), traces.isnan())
    moved = insiders(subject, traces, 0 * y, 2)[1].through("apgd", 2, 1)
    assert (moved - traces).nan_to_num().any(dim=(2, 3)).sum(dim=1).tolist() == [2] * 4


def test_the_certified_radius_of_a_threshold_is_just_under_its_distance():
    torch.manual_seed(0)
    x = torch.tensor([[0.0], [1.0], [-3.0]])
    classes, radius = pg.certify(lambda some: torch.cat([-some, some], dim=1), x, [2.0], 4000)
    assert classes.tolist() == [-1, 1, 0] and (radius <= [0, 0.5, 1.5]).all()
    assert radius == pytest.approx([0, 0.5, 1.5], abs=0.2)


def test_intervals_are_wilsons():
    found, expected = share(np.arange(40) < 7), binomtest(7, 40).proportion_ci(method="wilson")
    assert (found["low"], found["high"]) == pytest.approx(expected, abs=1e-4)


class Masked(nn.Module):
    """Right about nothing but the first class, with a gradient that says nothing."""

    def forward(self, windows):
        slope = 1e-9 * windows.nan_to_num().mean(dim=(1, 2, 3))
        return slope[:, None] * torch.arange(4) + torch.tensor([1.0, 0, 0, 0])


def test_a_floor_under_a_users_classifier_fails_the_audits_check(data, batch):
    def purifier(windows):
        return windows.numpy().round(4)

    assert not UserModel(Masked(), purifier, batch[0]).exact
    results = pg.audit(data, Masked(), purifier, effort=Effort(32, 2, 1, 32, 2, 1, 4, 2), seed=0)
    assert not results["checks"][0]["passed"] and "straight through" in results["gradient"]
    with pytest.raises(pg.InputError, match="nan_to_num"):
        UserModel(lambda x: x[:, 0, 0] * torch.nan, None, batch[0])


def test_a_users_module_is_audited_on_arrays_and_left_as_it_was(data):
    windows = pg.load_dataset(data)[:16]
    windows.x[:, :, 0] = np.nan

    class Spread(nn.Sequential):
        def forward(self, windows):
            centred = (windows - windows.nanmean(dim=1, keepdim=True)).nan_to_num()
            return super().forward(centred.std(dim=1).flatten(1))

    torch.manual_seed(0)
    network = Spread(nn.BatchNorm1d(48), nn.Linear(48, 4))
    results = pg.audit((windows.x, windows.y), network, effort=TINY, seed=0)
    assert network.training and not network[0].running_mean.any()
    predicted = network.eval()(torch.from_numpy(windows.x)).argmax(dim=1)
    scores = dict(results.to_frame().select("score", "value").rows())
    assert scores["clean"] == pytest.approx(f1_score(windows.y, predicted, average="macro"))
    with pytest.raises(pg.InputError, match=r"fails on float32 windows of shape .*360, 12, 4"):
        pg.audit(windows, nn.Linear(7, 4))
    with pytest.raises(pg.InputError, match="give the data first"):
        pg.audit(network, windows)


def test_the_audit_of_the_shipped_model(data, tmp_path, page_text):
    results = pg.audit(data, effort=TINY, seed=0)
    accuracy = [row["accuracy"]["value"] for row in results["curve"]]
    assert accuracy == sorted(accuracy, reverse=True) and accuracy[0] >= 0.5 > accuracy[-1]
    assert results["insider"]["held"] == 1 and json.dumps(results, allow_nan=False)
    pg.write_report(results, tmp_path / "audit.html")
    text = page_text(tmp_path / "audit.html")
    assert f"to {100 * results['worst_case']['value']:.1f} %" in text
    for words in ("data is simulated", "corroborated forgeries only", "Total vector error"):
        assert words in text


def test_phasors_move_by_the_total_vector_error_and_no_more():
    error, x = PhasorError(["vm_t1_1", "va_t1_1"]), torch.tensor([[1.04, 30.0]] * 500).double()
    moved = error.moved(x, error.in_disc(torch.randn_like(x)), 0.01)
    before, after = (torch.polar(one[:, 0], one[:, 1].deg2rad()) for one in (x, moved))
    assert (after / before - 1).abs().max() == pytest.approx(0.01, rel=0.005)


def test_the_stability_model_holds_within_one_percent(tmp_path, command, page_text):
    command(
        "simulate",
        "stability",
        "ieee39",
        "--cases",
        500,
        "--seed",
        0,
        "--out",
        tmp_path / "t.parquet",
    )
    options = "--quick", "--json", "--seed", 0, "--report", tmp_path / "audit.html"
    status, out, _ = command("audit", tmp_path / "t.parquet", *options)
    text = page_text(tmp_path / "audit.html")
    assert all(words in text for words in ("lower bound", "data is simulated", "An attacker with"))
    missed = {
        row["tve"]: row["strict"]["unstable_called_stable"]["value"]
        for row in json.loads(out)["curve"]
    }
    assert status == 0 and missed[0.01] < 0.01 and missed[0.03] < 0.01
    assert json.loads(out)["curve"][-1]["strict"]["unstable_uncertain"]["value"] > 0.5
