"""Grows tree ensembles on a table, and weighs them against the network on validation cases."""

from typing import Any, NamedTuple

import numpy as np
import torch
from lightgbm import LGBMClassifier
from scipy.optimize import minimize
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from torch import Tensor

from phasorguard.stability.assessor import Assessor
from phasorguard.stability.table import Cases, joined
from phasorguard.stability.training.simulated import Corpus
from phasorguard.stability.trees import Trees

LEARNER_NAMES = ("network", "LightGBM", "random forest", "extra trees")
_DEEPEST, _MOST_LEAVES, _MOST_CASES_PER_TREE = 16, 400, 20_000
_PULL_TO_EQUAL = 2.0
"""A few hundred validation cases cannot rank good learners, so weights lean toward equal shares."""


class _Tree(NamedTuple):
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    """(nodes, 2): at or below the threshold, and above it; -1 at a leaf."""
    value: np.ndarray


def _boosted_tree(root: dict[str, Any]) -> _Tree:
    nodes, rows = [root], []
    for node in nodes:
        if "leaf_value" in node:
            rows.append((0, 0.0, (-1, -1), node["leaf_value"]))
        else:
            rows.append((node["split_feature"], node["threshold"], (len(nodes), len(nodes) + 1), 0))
            nodes += [node["left_child"], node["right_child"]]
    return _Tree(*map(np.array, zip(*rows, strict=True)))


def _voting_tree(tree: Any) -> _Tree:
    child = np.column_stack([tree.children_left, tree.children_right])
    return _Tree(tree.feature.clip(0), tree.threshold, child, tree.value[:, 0, 1])


def grown(z: np.ndarray, stable: np.ndarray, seed: int) -> list[Any]:
    """The fitted ensembles, in the order of LEARNER_NAMES."""
    shared: dict[str, Any] = {"max_depth": _DEEPEST, "random_state": seed % 2**31}
    boosted = LGBMClassifier(
        n_estimators=500, learning_rate=0.05, num_leaves=24, colsample_bytree=0.3, subsample=0.8,
        subsample_freq=1, min_child_samples=min(20, len(z) // 20 + 1), verbose=-1, **shared,
    )  # fmt: skip
    shared |= {"n_estimators": 150, "max_leaf_nodes": _MOST_LEAVES, "criterion": "entropy"}
    tried = min(max(z.shape[1] // 5, 2), z.shape[1], 30)
    forests = (
        RandomForestClassifier(max_features=tried, **shared),
        ExtraTreesClassifier(max_features=min(2 * tried, z.shape[1]), **shared),
    )
    some = slice(_MOST_CASES_PER_TREE)
    return [boosted.fit(z, stable), *(one.fit(z[some], stable[some]) for one in forests)]


def as_module(ensembles: list[Any]) -> tuple[Trees, dict[str, Any]]:
    """The module, and the arguments that build an empty one like it."""
    boosted, *forests = ensembles
    dumped = boosted.booster_.dump_model()["tree_info"]
    groups = [
        [_boosted_tree(one["tree_structure"]) for one in dumped],
        *([_voting_tree(one.tree_) for one in forest.estimators_] for forest in forests),
    ]
    trees = [tree for group in groups for tree in group]
    sizes = [len(tree.value) for tree in trees]
    root = np.cumsum([0, *sizes[:-1]])
    feature, threshold, child, value = map(np.concatenate, zip(*trees, strict=True))
    own = np.arange(len(child))[:, None]
    child = np.where(child < 0, own, child + np.repeat(root, sizes)[:, None])
    design: dict[str, Any] = {
        "nodes": len(child),
        "depth": _DEEPEST,
        "counts": [len(group) for group in groups],
        "voting": [False] + [True] * len(forests),
    }
    # Rounded down, a threshold parts single-precision values just as it did.
    single = threshold.astype(np.float32)
    threshold = np.where(single > threshold, np.nextafter(single, np.float32(-np.inf)), single)
    module = Trees(**design)
    tables = {"root": root, "feature": feature, "child": child.ravel(), "threshold": threshold}
    for name, table in (tables | {"value": value}).items():
        module.get_buffer(name).copy_(torch.from_numpy(table))
    return module, design


def blend_weights(logits: np.ndarray, stable: np.ndarray) -> np.ndarray:
    """Weights of 0 or more for (cases, learners) logits, with the least loss on these cases."""
    signed = logits.astype(float) * np.where(stable, 1, -1)[:, None]

    def least(values: np.ndarray, start: np.ndarray, pull: float) -> np.ndarray:
        def loss(weights: np.ndarray) -> float:
            return np.logaddexp(0, -values @ weights).sum() + pull * ((weights - start) ** 2).sum()

        return minimize(loss, start, bounds=[(0, None)] * len(start)).x

    # Each learner is first brought to its own best scale, so that equal shares mean equal votes.
    scale = np.concatenate([least(own[:, None], np.ones(1), 0.5) for own in signed.T])
    count = len(scale)
    return scale * least(signed * scale, np.full(count, 1 / count), _PULL_TO_EQUAL * count)


@torch.no_grad()
def add_trees(
    assessor: Assessor, architecture: dict[str, Any], training: Cases, corpus: Corpus, seed: int
) -> dict[str, float]:
    """Give the assessor its trees. Returns each learner's weight in the logit."""

    def encoded(cases: Cases) -> tuple[Tensor, Tensor]:
        outputs = [assessor(part) for part in torch.from_numpy(cases.x).split(4096)]
        return torch.cat([one[0] for one in outputs]), torch.cat([one[2] for one in outputs])

    assessor.eval()
    trees, design = as_module(grown(encoded(training)[1].numpy(), training.stable, seed))
    validation = joined(corpus.calibration)[:_MOST_CASES_PER_TREE]
    logit, z = encoded(validation)
    weights = blend_weights(torch.column_stack([logit, trees.logits(z)]).numpy(), validation.stable)
    trees.weight.copy_(torch.from_numpy(weights))
    assessor.trees, architecture["trees"] = trees, design
    return dict(zip(LEARNER_NAMES, weights.round(3).tolist(), strict=True))
