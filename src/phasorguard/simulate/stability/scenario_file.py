"""Reads fault cases from a table. docs/stability-data.md lists its columns."""

import re
from collections.abc import Callable
from difflib import get_close_matches

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.grid.case import Case
from phasorguard.io.formats import TableLike, read_table
from phasorguard.io.table import Table
from phasorguard.simulate.equipment import NONE, Branches
from phasorguard.simulate.stability.faults import (
    COLUMNS,
    FURTHER_TRIP,
    GENERATOR_TRIP,
    WIDEST_SPREAD,
    branch_columns,
    fault_table,
    unit_columns,
)

_NEVER_BLANK = ("load_scale", "fault_start_s", "fault_x_pu")
"""Their defaults are for files without the column. Elsewhere a blank means none."""
_EVENT_WORD = re.compile(
    r"trip|(?<!de)fault|outage|contingenc|clear|reclos|shed|duration|disconnect|switch|breaker"
    r"|(?<![a-z])(open|gen|generator|machine|unit|inverter|load|line|branch|bus|from|to)s?(?![a-z])"
)
_REMARK = re.compile(r"(name|label|note|comment|description|remark)s?$")


class _Columns:
    def __init__(self, table: Table, case: Case) -> None:
        self.table, self.case, self.finder = table, case, Branches(case)
        self.position = {
            re.sub(r"[\s-]+", "_", name.lower()): k for k, name in enumerate(table.names)
        }

    def refuse(self, name: str, bad: np.ndarray, reason: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            known = name in self.position
            place = (
                self.table.place(self.position[name], row)
                if known
                else f"{self.table.source}, line {self.table.lines[row]}"
            )
            raise InputError(f"{place}: {reason}")

    def numbers(
        self, name: str, default: float | np.ndarray, low: float = 0, high: float = 1e15
    ) -> np.ndarray:
        values = (
            self.table.numbers(self.position[name])
            if name in self.position
            else np.full(self.table.data.height, np.nan)
        )
        if name not in self.position or name not in _NEVER_BLANK:
            values = np.where(np.isnan(values), default, values)
        self.refuse(name, np.isnan(values), f"{name} is missing; give it for every case")
        self.refuse(
            name, (values < low) | (values > high), f"{name} must be from {low:g} to {high:g}"
        )
        return values

    def whole(self, name: str, default: float | np.ndarray = 0) -> np.ndarray:
        values = self.numbers(name, default)
        self.refuse(name, values % 1 != 0, f"{name} must be a whole number")
        return values.astype(np.int64)

    def case_ids(self) -> np.ndarray | pl.Series:
        """As written, or else the rows' numbers."""
        if "case" not in self.position:
            return np.arange(self.table.data.height)
        return self.table.identifiers(self.position["case"])

    def ids(self, name: str) -> list[str | None]:
        if name not in self.position:
            return [None] * self.table.data.height
        return self.table.text(self.position[name]).str.replace(r"\.0$", "").to_list()

    def look_up(self, name: str, keys: list[tuple], find: Callable[..., int]) -> np.ndarray:
        """A position for each row's key. A key that names nothing is refused at its first row."""
        found = {}
        for key in dict.fromkeys(keys):
            try:
                found[key] = find(*key)
            except InputError as error:
                self.refuse(name, np.arange(len(keys)) == keys.index(key), str(error))
        return np.array([found[key] for key in keys], np.int64)

    def branches(self, prefix: str) -> np.ndarray:
        ends = (self.whole(f"{prefix}_{end}").tolist() for end in ("from", "to"))
        keys = list(zip(*ends, self.ids(f"{prefix}_circuit"), strict=True))
        return self.look_up(f"{prefix}_from", keys, lambda *key: self.finder.find(*key).item())

    def generators(self, name: str, id: str) -> np.ndarray:
        keys = list(zip(self.whole(name).tolist(), self.ids(id), strict=True))
        find = self.case.find_generator
        return self.look_up(name, keys, lambda bus, id: find(bus, id) if bus or id else NONE)

    def prefixes(self, pattern: re.Pattern[str]) -> list[str]:
        matches = (pattern.fullmatch(name) for name in self.position)
        return list(dict.fromkeys(match[1] for match in matches if match))

    def refuse_repeats(self, found: dict[str, np.ndarray], reason: str) -> None:
        """No two of these columns may name the same equipment in one row."""
        names = list(found)
        for k, name in enumerate(names):
            for earlier in names[:k]:
                self.refuse(name, (found[name] != NONE) & (found[name] == found[earlier]), reason)

    def refuse_strangers(self) -> None:
        """Other columns are the user's own, unless leaving them out could change a result."""
        for name, k in self.position.items():
            if name in COLUMNS or FURTHER_TRIP.fullmatch(name) or GENERATOR_TRIP.fullmatch(name):
                continue
            stranger = f"{self.table.place(k)} is not a scenario column"
            if meant := get_close_matches(name, COLUMNS.keys() - self.position, cutoff=0.7):
                raise InputError(f"{stranger}; is it {meant[0]}? Rename it")
            if _EVENT_WORD.search(name) and not _REMARK.search(name):
                raise InputError(
                    f"{stranger}, yet looks like an event, which would be left out. Use those of "
                    "docs/stability-data.md, or end its name in _note if it is only a remark"
                )


def read_scenarios(source: TableLike, case: Case) -> pl.DataFrame:
    """The rows in full, with each branch named as the case names it."""
    columns = _Columns(read_table(source), case)
    columns.refuse_strangers()
    impedance = {
        name: columns.numbers(name, COLUMNS[name]) for name in ("fault_r_pu", "fault_x_pu")
    }
    columns.refuse(
        "fault_x_pu",
        np.hypot(*impedance.values()) < 1e-8,
        "give a small reactance such as 0.0001, not 0",
    )
    prefixes = ("fault", "outage", "trip", *columns.prefixes(FURTHER_TRIP))
    branches = {prefix: columns.branches(prefix) for prefix in prefixes}
    line, *opened = ((f"{prefix}_from", branch) for prefix, branch in branches.items())
    columns.refuse_repeats(dict([line, opened[0]]), "a line that is out cannot be faulted")
    columns.refuse_repeats(dict(opened), "a line that is out or open cannot be tripped")
    named: dict[str, np.ndarray | pl.Series] = {}
    for prefix, branch in branches.items():
        named |= branch_columns(case, prefix, branch)
    units = {
        name: columns.generators(name, f"{name}_id") for name in columns.prefixes(GENERATOR_TRIP)
    }
    off = columns.generators("off_bus", "off_id")
    on_slack = (off != NONE) & case.slack[case.connection_bus[off]]
    columns.refuse("off_bus", on_slack, "a unit on a slack bus cannot be off")
    columns.refuse_repeats({"off_bus": off} | units, "this generator is already off or tripped")
    named |= unit_columns(case, "off_bus", "off_id", off)
    for name, unit in units.items():
        named |= unit_columns(case, name, f"{name}_id", unit)
    return fault_table(
        case=columns.case_ids(),
        load_scale=columns.numbers("load_scale", 1, 0.01, 10),
        load_spread=columns.numbers("load_spread", 0, 0, 1),
        dispatch_spread=columns.numbers("dispatch_spread", 0, 0, WIDEST_SPREAD),
        inertia_spread=columns.numbers("inertia_spread", 0, 0, WIDEST_SPREAD),
        load_seed=columns.whole("load_seed"),
        fault_start_s=columns.numbers("fault_start_s", COLUMNS["fault_start_s"]),
        duration_s=columns.numbers("duration_s", np.nan, 1e-6),
        **_fault_place(columns, branches["fault"]),
        **impedance,
        **named,
    )


def _fault_place(columns: _Columns, line: np.ndarray) -> dict[str, np.ndarray]:
    case, bus, on_line = columns.case, columns.whole("fault_bus"), line != NONE
    columns.refuse(
        "fault_bus", (bus != 0) == on_line, "give either fault_bus, or fault_from and fault_to"
    )
    columns.refuse(
        "fault_bus",
        ~on_line & ~np.isin(bus, case.bus_numbers),
        f"{case.name} has no such bus in service",
    )
    columns.refuse(
        "fault_from",
        on_line & columns.finder.is_transformer[line],
        "this is a transformer; fault one of its buses",
    )
    position = columns.numbers("fault_position", np.where(on_line, 0.5, 0), 0, 1)
    reverse = on_line & (columns.whole("fault_from") != case.bus_numbers[case.branch_ends[line, 0]])
    return {"fault_bus": bus, "fault_position": np.where(reverse, 1 - position, position)}
