"""A column of fractions beside one of whole seconds, such as FRACSEC beside SOC."""

import re

import numpy as np

from phasorguard.io.table import Table

_FRACSEC = re.compile(r"(?i)frac(tion)?[\W_]*(of)?[\W_]*(sec(onds?)?)?([\W_]+.*)?|fos")
_TIME_BASE = re.compile(r"(?i)time[\W_]*base")
_COUNTS = {
    1e3: re.compile(r"(?i)(time[\W_]*)?(ms|msec|milli[\W_]*sec(ond)?s?)"),
    1e6: re.compile(r"(?i)(time[\W_]*)?([uµ]s|usec|micro[\W_]*sec(ond)?s?)"),
    1e9: re.compile(r"(?i)(time[\W_]*)?(ns|nsec|nano[\W_]*sec(ond)?s?)"),
}
_ANY = re.compile(
    "|".join(one.pattern.removeprefix("(?i)") for one in (_FRACSEC, _TIME_BASE, *_COUNTS.values())),
    re.IGNORECASE,
)
_USUAL_BASES = (1e3, 1e4, 1e5, 1e6, 2**20, 1e7, 2**24 - 1)


def is_fraction_name(name: str) -> bool:
    return bool(_ANY.fullmatch(name))


def with_fractions(table: Table, seconds: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """The times, and the columns that added to them."""

    def named(pattern: re.Pattern[str]) -> int | None:
        return next((k for k, name in enumerate(table.names) if pattern.fullmatch(name)), None)

    if not any(map(is_fraction_name, table.names)) or (seconds % 1 > 0).any():
        return seconds, ()
    for base, pattern in _COUNTS.items():
        if (column := named(pattern)) is not None and (own := table.numbers(column)).max() < base:
            return seconds + own / base, (column,)
    if (column := named(_FRACSEC)) is None:
        return seconds, ()
    counts = table.numbers(column)
    if not counts.max() >= 1:
        return seconds + counts, (column,)
    # The top byte of the word is the time quality.
    counts = counts % 2**24
    if (stated := named(_TIME_BASE)) is not None:
        return seconds + counts / (table.numbers(stated) % 2**24), (column, stated)
    return seconds + counts / _time_base(seconds, counts), (column,)


def _time_base(seconds: np.ndarray, counts: np.ndarray) -> float:
    """The count of a whole second: a usual one that holds whole frames, or else the one that the
    turns of the second show."""
    order = np.lexsort((counts, seconds))
    turns, steps = np.diff(seconds[order]), np.diff(counts[order])
    within = steps[(turns == 0) & (steps > 0)]
    usual = next((base for base in _USUAL_BASES if base > counts.max()), _USUAL_BASES[-1])
    if not within.size:
        return usual
    step = within[within < 1.5 * within.min()].mean()
    shown = (step - steps[turns == 1]).max(initial=0)
    for base in _USUAL_BASES:
        whole = abs(base / step - round(base / step)) < max(0.02, 0.3 * base / step**2)
        if base > counts.max() and whole and not 0 < shown < base / 2:
            return base
    return max(shown, counts.max() + step)
