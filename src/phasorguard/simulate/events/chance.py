"""Ways of drawing that the event distribution uses throughout."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

Option = TypeVar("Option")


def log_uniform(rng: np.random.Generator, low: float, high: float, size: Any = None) -> Any:
    return low * (high / low) ** rng.random(size)


def pick(rng: np.random.Generator, weights: Mapping[Option, float]) -> Option:
    return list(weights)[weighted(rng, np.array(list(weights.values())))]


def weighted(rng: np.random.Generator, weights: np.ndarray) -> int:
    return int(np.searchsorted(np.cumsum(weights), rng.random() * weights.sum(), side="right"))


def sign(rng: np.random.Generator) -> int:
    return 1 if rng.random() < 0.5 else -1
