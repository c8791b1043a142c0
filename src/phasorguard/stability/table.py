"""Labelled cases, from our stability tables or from anyone's."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.io.formats import TableLike, read_table
from phasorguard.io.table import Table
from phasorguard.stability.columns import is_part, only_in_recordings, parse
from phasorguard.stability.damage import value_range

FEWEST_PER_CLASS = 25
MOST_FEATURES = 15_000
_ARRAYS = ("x", "stable", "margin", "holds")
_ROW_NAMES = ("", "case", "id", "index", "row", "unnamed:_0")


@dataclass(frozen=True, eq=False, repr=False)
class Cases:
    columns: list[str]
    x: np.ndarray
    """(cases, columns), NaN where a measurement was lost."""
    stable: np.ndarray
    margin: np.ndarray
    """From -1 to 1, positive where stable; NaN where unknown. A target, never an input."""
    holds: np.ndarray
    """Whether it is still stable at the verdict's horizon. A table has one label for both."""

    def __repr__(self) -> str:
        return f"Cases({len(self):,} by {len(self.columns)} columns, {self.stable.sum():,} stable)"

    def to_frame(self) -> pl.DataFrame:
        columns = dict(zip(self.columns, self.x.T, strict=True))
        return pl.DataFrame(columns | {"stable": self.stable}, nan_to_null=True)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: np.ndarray | slice) -> "Cases":
        return Cases(self.columns, *(getattr(self, name)[rows] for name in _ARRAYS))

    @property
    def filled(self) -> np.ndarray:
        """With each lost measurement at the middle of its column's range."""
        low, span = value_range(self.x)
        return np.nan_to_num(np.where(np.isnan(self.x), low + span / 2, self.x))

    def keeping(self, kept: np.ndarray) -> "Cases":
        return replace(self, columns=np.array(self.columns)[kept].tolist(), x=self.x[:, kept])

    def split(self, shares: Sequence[float], seed: int) -> list["Cases"]:
        """The rest, then a part for each share, with both classes in proportion.

        Rows that repeat another's measurements are dropped, so that none is on two sides.
        """
        rows = np.ascontiguousarray(self.x + 0.0).view(f"V{self.x[0].nbytes}").ravel()
        order = np.random.default_rng(seed).permutation(
            np.sort(np.unique(rows, return_index=True)[1])
        )
        by_class = [order[self.stable[order] == label] for label in (False, True)]
        if (fewest := min(map(len, by_class))) < FEWEST_PER_CLASS:
            raise InputError(
                f"one class has only {fewest} different cases: give at least {FEWEST_PER_CLASS} "
                "of each"
            )
        edges = 1 - np.cumsum(shares[::-1])[::-1]
        parts = zip(
            *(np.split(own, (edges * len(own)).astype(int)) for own in by_class), strict=True
        )
        return [self[order[np.isin(order, np.concatenate(part))]] for part in parts]


def plain(name: str) -> str:
    """A column's name in lower case, with underscores for spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def positions(table: Table) -> dict[str, int]:
    """Each column's position, by its plain name."""
    names = [plain(name) for name in table.names]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{table.source} has two columns named {repeated[0]!r}: rename one")
    return {name: k for k, name in enumerate(names)}


def measurements(table: Table, columns: Sequence[int]) -> np.ndarray:
    x = np.empty((len(columns), table.data.height), np.float32)
    with np.errstate(over="ignore"):
        for row, column in zip(x, columns, strict=True):
            row[:] = table.numbers(column)
    x[np.isinf(x)] = np.nan
    return np.ascontiguousarray(x.T)


def read_cases(source: TableLike, label: str = "stable", unstable: str | float = 0) -> Cases:
    """Rows without a label are left out. Where columns are named like vm_t1_16, only those are
    inputs."""
    table = read_table(source)
    where = positions(table)
    if (label_at := where.pop(plain(label), None)) is None:
        raise InputError(
            f"{table.source} has no column {label!r}: name the label's column with --label (its "
            f"last is {table.names[-1]!r})"
        )
    classes = (
        table.text(label_at)
        .str.to_lowercase()
        .str.replace(r"[.,]0+$", "")
        .replace({"true": "1", "false": "0"})
    )
    found, wanted = sorted(classes.drop_nulls().unique()), str(unstable).lower().removesuffix(".0")
    wanted = {"true": "1", "false": "0"}.get(wanted, wanted)
    if len(found) != 2 or wanted not in found:
        held = "only one class" if len(found) == 1 else f"{len(found)} classes"
        raise InputError(
            f"{table.place(label_at)} holds {held} ({', '.join(found[:5])}): training needs "
            "stable and unstable cases, and --unstable must be one of the two values (it is "
            f"{unstable})"
        )
    columns = [name for name in where if parse(name) and not only_in_recordings(name)]
    columns = columns or [name for name in where if name not in _ROW_NAMES]
    if not 0 < len(columns) <= MOST_FEATURES:
        raise InputError(
            f"{table.source} has {len(columns)} measurement columns: give 1 to {MOST_FEATURES:,}"
        )
    stable = (classes != wanted).fill_null(False).to_numpy()
    margin = np.full(len(stable), np.nan, np.float32)
    if "max_spread_deg" in where and parse(columns[0]):
        # Eq. 21. An unstable run is stopped early, so its spread says nothing.
        spread = table.numbers(where["max_spread_deg"])
        margin[stable] = ((360 - spread) / (360 + spread))[stable]
    x = measurements(table, [where[name] for name in columns])
    angles = np.abs(x[:, is_part(columns, "va")])
    if 0 < np.nan_to_num(angles).max(initial=0) < 6.3:
        raise InputError(
            f"{table.source}: no angle is over 6.3, so they seem to be radians; give degrees"
        )
    return Cases(columns, x, stable, margin, stable)[classes.is_not_null().to_numpy()].keeping(
        np.isfinite(x).any(axis=0)
    )


def typical_sizes(columns: Sequence[str], x: np.ndarray) -> dict[str, float]:
    """Before the fault: the usual magnitude, and the usual spread of angles across the buses."""
    sizes = {}
    for part in ("vm", "va"):
        values = x[:5000, is_part(columns, part, 1)].astype(float)
        if part == "va":
            values = (np.diff(values, axis=1) + 180) % 360 - 180
        if (reported := np.abs(values[np.isfinite(values)])).size:
            sizes[part] = float(np.median(reported))
    return sizes


def check_units(
    source: str, columns: Sequence[str], x: np.ndarray, expected: dict[str, float]
) -> None:
    sizes = typical_sizes(columns, x)
    ratio = {part: sizes[part] / expected[part] for part in sizes if expected.get(part)}
    if ratio.get("vm", 1) > 5:
        raise InputError(
            f"{source}: magnitudes are near {sizes['vm']:.4g}, and the model's are near "
            f"{expected['vm']:.3g}; give them in per unit"
        )
    if 0 < ratio.get("va", 1) < 0.1:
        raise InputError(
            f"{source}: the angles are {1 / ratio['va']:.0f} times smaller than the model's, so "
            "they seem to be radians; give degrees"
        )


def joined(parts: list[Cases]) -> Cases:
    arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS)
    return Cases(parts[0].columns, *arrays)
