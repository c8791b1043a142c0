"""Scores of a classifier."""

from typing import Any

import numpy as np


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Rows are the true classes."""
    cells = truth.astype(np.int64) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def f1_scores(confusion: np.ndarray) -> np.ndarray:
    """For each class of (..., classes, classes); NaN for one that is neither there nor
    predicted."""
    with np.errstate(invalid="ignore"):
        hits = np.diagonal(confusion, axis1=-2, axis2=-1)
        return 2 * hits / (confusion.sum(axis=-1) + confusion.sum(axis=-2))


def macro_f1(
    truth: np.ndarray, predicted: np.ndarray, classes: int, groups: np.ndarray | None = None
) -> dict[str, float]:
    """With a 95 % interval over independent groups, which by default are the examples."""
    group = np.arange(len(truth)) if groups is None else np.unique(groups, return_inverse=True)[1]
    confusions = np.zeros((group.max() + 1, classes, classes), int)
    np.add.at(confusions, (group, truth, predicted), 1)
    low, high = macro_f1_interval(confusions)
    return {"value": float(np.nanmean(f1_scores(confusions.sum(axis=0)))), "low": low, "high": high}


def share(hits: np.ndarray) -> dict[str, Any]:
    """The share that is true, with Wilson's 95 % interval."""
    if not (count := len(hits)):
        return {"value": None, "low": None, "high": None, "of": 0}
    value, prior = float(hits.mean()), 1.96**2 / count
    half = (prior * (value * (1 - value) + prior / 4)) ** 0.5
    low, high = ((value + prior / 2 + side) / (1 + prior) for side in (-half, half))
    return {"value": value, "low": max(low, 0.0), "high": min(high, 1.0), "of": count}


def conformal_threshold(scores: np.ndarray, chance: float) -> tuple[float, float]:
    """A value that a new score exceeds with at most the chance returned.

    That is `chance` or less, unless there are too few scores to promise it.
    """
    rank = max(int(chance * (len(scores) + 1)), 1)
    return float(np.sort(scores)[-rank]), rank / (len(scores) + 1)


def macro_f1_interval(confusions: np.ndarray, classes: int | None = None) -> tuple[float, float]:
    """A 95 % interval from resampling groups, given each independent group's confusion matrix."""
    groups = len(confusions)
    draws = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), size=1000)
    low, high = np.quantile(
        np.nanmean(f1_scores(np.tensordot(draws, confusions, 1))[:, :classes], -1), [0.025, 0.975]
    )
    return float(low), float(high)
