import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import check_estimator

import phasorguard as pg
from phasorguard.stability.rough_set import RoughSet


def neighbours(x, attributes, radius):
    part = x[:, list(attributes)]
    return ((part[:, None] - part[None]) ** 2).sum(axis=2) <= radius**2


def dependency(x, y, attributes, radius):
    return np.mean([len(set(y[near])) == 1 for near in neighbours(x, attributes, radius)])


def problem(seed):
    """On a grid of sixteenths, so that distances are exact and some fall on the radius itself."""
    rng = np.random.default_rng(seed)
    x = rng.integers(17, size=(rng.integers(20, 260), 6)) / 16
    return (
        x,
        np.digitize(x[:, 1] + x[:, 4] + rng.normal(0, 0.1, len(x)), [0.7, 1.3]),
        rng.choice([0, 1, 2, 4]) / 16,
    )


@given(st.integers(0, 1000), st.sets(st.integers(0, 5)))
def test_definitions_match_brute_force(seed, attributes):
    x, y, radius = problem(seed)
    rough, attributes = RoughSet(x, y, radius), sorted(attributes)
    near = neighbours(x, attributes, radius)
    regions = rough.regions(1, attributes)
    assert rough.neighbourhood(3, attributes).tolist() == near[3].tolist()
    assert regions.positive.tolist() == [(y[own] == 1).all() for own in near]
    assert regions.negative.tolist() == [(y[own] != 1).all() for own in near]
    assert regions.boundary.tolist() == [
        (y[own] == 1).any() and (y[own] != 1).any() for own in near
    ]
    assert rough.dependency(attributes) == dependency(x, y, attributes, radius)
    gain = dependency(x, y, {*attributes, 2}, radius) - dependency(
        x, y, set(attributes) - {2}, radius
    )
    assert rough.significance(2, attributes) == pytest.approx(gain)


@given(st.integers(0, 1000))
def test_each_forward_choice_is_the_best_and_backward_leaves_nothing_spare(seed):
    x, y, radius = problem(seed)
    rough = RoughSet(x, y, radius)
    chosen = rough.forward()
    for k, attribute in enumerate(chosen):
        reached = [dependency(x, y, {*chosen[:k], other}, radius) for other in range(6)]
        assert max(reached) == 0 or attribute == np.argmax(reached)
    assert max(dependency(x, y, {*chosen, other}, radius) for other in range(6)) == dependency(
        x, y, chosen, radius
    )
    reduct, whole = rough.backward(), dependency(x, y, range(6), radius)
    assert dependency(x, y, reduct, radius) == whole
    assert all(dependency(x, y, set(reduct) - {attribute}, radius) < whole for attribute in reduct)


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_the_selector_finds_an_exclusive_or(direction):
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(400, 2))
    x = np.column_stack([bits + rng.normal(0, 0.02, (400, 2)), rng.random((400, 3))])
    selector = pg.RoughSetSelector((0.05, 0.2), direction).fit(1000 * x, bits[:, 0] ^ bits[:, 1])
    assert selector.get_support(indices=True).tolist() == [0, 1] and selector.dependency_ == 1


@pytest.mark.filterwarnings("ignore")
def test_the_selector_keeps_scikit_learns_contract():
    results = check_estimator(pg.RoughSetSelector(0.1), on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []
