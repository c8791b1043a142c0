import foolbox
import pytest
import torch
from torch import nn

import phasorguard as pg
from phasorguard.attacks.run import ATTACKS


def problem(classes=4, shape=(6, 3), linear=False):
    torch.manual_seed(0)
    x, size = 3 * torch.randn(40, *shape), torch.Size(shape).numel()
    hidden = [] if linear else [nn.Linear(size, size), nn.Tanh()]
    model = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(size, classes)).eval()
    return model, x, model(x).argmax(dim=1)


@pytest.mark.parametrize("name", ATTACKS)
@pytest.mark.parametrize(("norm", "classes", "shape"), [("linf", 2, (7,)), ("l2", 4, (5, 2, 4))])
def test_every_attack_keeps_its_budget_and_reports_truly(name, norm, classes, shape):
    model, x, y = problem(classes, shape)
    found = pg.attack(
        name,
        lambda moved: model(moved - 60),
        x + 60,
        y,
        budget=0.3,
        norm=norm,
        batch_size=16,
        seed=0,
    )
    change = (found.x - (x + 60)).flatten(1)
    assert change.norm(p=2 if norm == "l2" else torch.inf, dim=1).max() <= 0.3
    assert torch.equal(found.fooled, model(found.x - 60).argmax(dim=1) != y)
    assert 0 < found.fooled.sum() < len(x)


@pytest.mark.parametrize(
    ("name", "peer", "budget"),
    [
        ("fgsm", foolbox.attacks.FGSM(), 0.05),
        ("bim", foolbox.attacks.LinfBasicIterativeAttack(abs_stepsize=0.005, steps=100), 0.05),
        ("deepfool", foolbox.attacks.L2DeepFoolAttack(), None),
    ],
)
def test_the_same_examples_as_foolbox(name, peer, budget):
    model, x, y = problem()
    _, expected, _ = peer(foolbox.PyTorchModel(model, (-100, 100)), x, y, epsilons=budget)
    found = pg.attack(name, model, x, y, **{"confidence": torch.inf} if name == "bim" else {})
    assert torch.isclose(found.x, expected, atol=0.011).float().mean() > 0.99


def test_pgd_is_as_strong_as_foolboxs():
    model, x, y = problem()
    _, _, fooled = foolbox.attacks.LinfPGD(abs_stepsize=0.03, steps=100)(
        foolbox.PyTorchModel(model, (-100, 100)), x, y, epsilons=0.3
    )
    assert pg.attack("pgd", model, x, y, budget=0.3, seed=0).fooled.sum() >= fooled.sum() > 5


@pytest.mark.parametrize(
    ("name", "settings"), [("deepfool", {}), ("cw", {"steps": 200, "learning_rate": 0.03})]
)
def test_minimal_attacks_find_the_distance_to_a_linear_boundary(name, settings):
    model, x, y = problem(2, linear=True)
    normal = model[1].weight[0] - model[1].weight[1]
    distance = (model(x).diff().abs()[:, 0] / normal.norm()).detach()
    found = pg.attack(name, model, x, y, **settings)
    assert found.fooled.all() and torch.allclose(found.size, distance, rtol=0.03, atol=0.03)


@pytest.mark.parametrize("name", ["bim", "pgd", "apgd"])
def test_budgeted_attacks_fool_exactly_those_that_a_linear_model_allows(name):
    model, x, y = problem(2, linear=True)
    reach = 0.3 * (model[1].weight[0] - model[1].weight[1]).abs().sum()
    found = pg.attack(name, model, x, y, budget=0.3, seed=0)
    assert torch.equal(found.fooled, model(x).diff().abs()[:, 0] < reach)


@pytest.mark.parametrize("name", ATTACKS)
def test_examples_that_are_wrong_already(name):
    model, x, y = problem()
    assert pg.attack(name, model, x, (y + 1) % 4, seed=0).fooled.float().mean() > 0.9


def test_carlini_wagner_finds_changes_as_small_as_foolboxs():
    model, x, y = problem()
    peer = foolbox.attacks.L2CarliniWagnerAttack(4, 100, 0.001, initial_const=1.0)
    _, theirs, fooled = peer(foolbox.PyTorchModel(model, (-30, 30)), x, y, epsilons=None)
    found = pg.attack("cw", model, x, y, steps=100, learning_rate=0.03, bisect=True)
    assert found.fooled.sum() >= fooled.sum() > 30
    assert found.size[fooled].mean() <= 1.03 * (theirs - x)[fooled].flatten(1).norm(dim=1).mean()


@pytest.mark.parametrize("name", ATTACKS)
def test_bad_input(name):
    model, x, y = problem()
    if name != "square":
        with pytest.raises(pg.InputError, match="no finite gradient"):
            pg.attack(name, lambda moved: model(moved.detach()), x, y)
    with pytest.raises(pg.InputError, match="NaN"):
        pg.attack(name, model, x * torch.nan, y)
    with pytest.raises(pg.InputError, match="above 0"):
        pg.attack(name, model, x, y, budget=0)
