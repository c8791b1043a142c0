"""The columns of a scenario file, and the scenario that its rows stand for."""

import re
from typing import Any

import numpy as np
import polars as pl

from phasorguard.grid.case import Case
from phasorguard.simulate.scenario import (
    BOLTED_PU,
    BusFault,
    Disturbance,
    GeneratorTrip,
    LineFault,
    LineTrip,
    Outage,
    Scenario,
    UnitOutage,
)

START_S = 0.1
SPREADS = ("load_spread", "dispatch_spread", "inertia_spread")
WIDEST_SPREAD = 0.9
COLUMNS: dict[str, Any] = {
    "case": 0, "load_scale": 1.0, "fault_bus": 0, "trip_from": 0, "trip_to": 0, "duration_s": 0.1,
    "fault_x_pu": BOLTED_PU.imag, "fault_start_s": START_S, "fault_r_pu": 0.0, "trip_circuit": None,
    "fault_from": 0, "fault_to": 0, "fault_circuit": None, "fault_position": 0.0,
    "outage_from": 0, "outage_to": 0, "outage_circuit": None, "load_spread": 0.0, "load_seed": 0,
    "dispatch_spread": 0.0, "inertia_spread": 0.0, "off_bus": 0, "off_id": None,
}  # fmt: skip
"""Those that every table has, in order, with their defaults. Bus 0 stands for none."""
FURTHER_TRIP = re.compile(r"(trip\d{1,2})_(?:from|to|circuit)")
GENERATOR_TRIP = re.compile(r"(trip_generator\d{0,2})(?:_id)?")
_TYPES = {int: pl.Int64, float: pl.Float64, type(None): pl.String}


def fault_table(**given: np.ndarray | pl.Series) -> pl.DataFrame:
    """Rows of a scenario file from some of its columns."""
    defaults = {
        name: pl.lit(value, _TYPES[type(value)])
        for name, value in COLUMNS.items()
        if name not in given
    }
    return pl.DataFrame(given).with_columns(**defaults)[list(COLUMNS | given)]


def branch_columns(case: Case, prefix: str, at: np.ndarray) -> dict[str, np.ndarray | pl.Series]:
    """The columns that name the branches at these positions, or none at NONE."""
    ends = np.vstack([case.bus_numbers[case.branch_ends], [0, 0]])
    circuits = pl.Series([*(branch.circuit for branch in case.branches), None], dtype=pl.String)
    return {
        f"{prefix}_from": ends[at, 0],
        f"{prefix}_to": ends[at, 1],
        f"{prefix}_circuit": circuits.gather(at),
    }


def unit_columns(
    case: Case, bus: str, id: str, at: np.ndarray
) -> dict[str, np.ndarray | pl.Series]:
    """Two columns of these names for the generators at these positions, or none at NONE."""
    return {
        bus: np.array([*(one.bus for one in case.generators), 0])[at],
        id: pl.Series([*(one.id for one in case.generators), None], dtype=pl.String).gather(at),
    }


def lines_of(case: Case) -> np.ndarray:
    """Positions of the branches that are not transformers."""
    return np.flatnonzero([not branch.transformer for branch in case.branches])


def _values(series: pl.Series) -> Any:
    return None if series.null_count() == len(series) else series.to_numpy()


def scenario_of(rows: pl.DataFrame, reactive_limits: bool = False) -> Scenario:
    """A scenario with a value for each row. Everything that trips does so as the fault clears."""
    column = {series.name: _values(series) for series in rows}
    start_s = column["fault_start_s"]
    cleared_s = start_s + column["duration_s"]
    impedance = column["fault_r_pu"] + 1j * column["fault_x_pu"]

    def when(name: str, time_s: np.ndarray) -> np.ndarray:
        return np.where(column[name] != 0, time_s, np.inf)

    def branch(prefix: str) -> list[np.ndarray]:
        return [column[f"{prefix}_{part}"] for part in ("from", "to", "circuit")]

    one, other, circuit = branch("fault")
    position, starts_s = column["fault_position"], when("fault_from", start_s)
    events: list[Disturbance] = [
        BusFault(column["fault_bus"], when("fault_bus", start_s), cleared_s, impedance),
        LineFault(one, other, position, starts_s, cleared_s, circuit, impedance),
    ]
    for name in column:
        if name.startswith("trip") and name.endswith("_from"):
            one, other, circuit = branch(name.removesuffix("_from"))
            events.append(LineTrip(one, other, when(name, cleared_s), circuit))
        elif GENERATOR_TRIP.fullmatch(name) and not name.endswith("_id"):
            events.append(GeneratorTrip(column[name], when(name, cleared_s), column[f"{name}_id"]))
    return Scenario(
        tuple(events),
        column["load_scale"],
        reactive_limits,
        Outage(*branch("outage")),
        UnitOutage(column["off_bus"], column["off_id"]),
        **{name: column[name] for name in (*SPREADS, "load_seed")},
    )
