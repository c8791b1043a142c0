"""Scores of a classifier."""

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


def macro_f1_interval(confusions: np.ndarray) -> tuple[float, float]:
    """A 95 % interval from resampling groups, given each independent group's confusion matrix."""
    groups = len(confusions)
    draws = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), size=1000)
    low, high = np.quantile(
        np.nanmean(f1_scores(np.tensordot(draws, confusions, 1)), -1), [0.025, 0.975]
    )
    return float(low), float(high)
