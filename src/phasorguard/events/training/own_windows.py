"""Windows and classes made from a user's own labels."""

from collections.abc import Iterable

import numpy as np

from phasorguard.core.windows import (
    CLASSES,
    KINDS,
    Windows,
)


def class_order(names: Iterable[str]) -> tuple[str, ...]:
    """Normal comes first. The usual four keep their usual numbers."""
    used = {CLASSES[0], *names}
    own = sorted(used - set(CLASSES))
    return (*(name for name in CLASSES if name in used), *own) if own else CLASSES


def unsimulated(
    x: np.ndarray, y: np.ndarray, onset_s: float, event: np.ndarray, classes: tuple[str, ...]
) -> Windows:
    """Windows with no known size. `onset_s` is infinite where that is not known either."""
    onsets_s = np.where(np.array(classes)[y, None] == np.array(KINDS), onset_s, np.nan)
    unknown = np.full(len(y), np.nan)
    return Windows(x, y, onsets_s, event, event, unknown, unknown, unknown, unknown, {}, classes)


def one_window(
    x: np.ndarray, name: str, onset_s: float, event: int, classes: tuple[str, ...]
) -> Windows:
    return unsimulated(
        x[None], np.array([classes.index(name)]), onset_s, np.array([event]), classes
    )
