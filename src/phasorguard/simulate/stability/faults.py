"""Fault cases as a structured array, with buses and branches by position."""

import numpy as np
import polars as pl

from phasorguard.grid.case import Case
from phasorguard.simulate.scenario import BOLTED_PU

NONE = -1
FAULT = np.dtype([
    ("case", np.int64),
    ("load_scale", np.float64),
    ("load_spread", np.float64),  # Each bus's load varies uniformly by up to this share,
    ("load_seed", np.int64),  # as this number decides.
    ("bus", np.int64),  # The fault is at a bus,
    ("line", np.int64),  # or along a line,
    ("position", np.float64),  # at this share of it from its from end.
    ("trip", np.int64),  # The branch that opens at clearing.
    ("outage", np.int64),  # A branch that is open from the start.
    ("start_s", np.float64),
    ("duration_s", np.float64),
    ("impedance", np.complex128),
])  # fmt: skip
START_S = 0.1


def default_faults(count: int, first: int = 0) -> np.ndarray:
    faults = np.zeros(count, FAULT)
    faults["case"] = first + np.arange(count)
    faults["bus"] = faults["line"] = faults["trip"] = faults["outage"] = NONE
    faults["load_scale"], faults["start_s"], faults["impedance"] = 1.0, START_S, BOLTED_PU
    return faults


def lines_of(case: Case) -> np.ndarray:
    """Positions of the branches that are not transformers."""
    return np.flatnonzero([not branch.transformer for branch in case.branches])


def bus_scales(case: Case, faults: np.ndarray) -> np.ndarray:
    """(faults, buses) load factors, hashed from seed and bus so that a row can be rerun alone."""
    # SplitMix64.
    z = faults["load_seed"].astype(np.uint64)[:, None] * np.uint64(
        1 << 24
    ) + case.bus_numbers.astype(np.uint64)
    z *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    return 1 + faults["load_spread"][:, None] * (z / 2.0**63 - 1)


def scenario_columns(case: Case, faults: np.ndarray) -> pl.DataFrame:
    """The faults in the columns of a scenario file. Bus 0 stands for none."""
    numbers = np.append(case.bus_numbers, 0)
    ends = np.vstack([case.bus_numbers[case.branch_ends], [0, 0]])
    circuits = pl.Series([*(branch.circuit for branch in case.branches), None], dtype=pl.String)

    def branch(prefix: str, field: str) -> dict[str, np.ndarray | pl.Series]:
        at = faults[field]
        return {
            f"{prefix}_from": ends[at, 0],
            f"{prefix}_to": ends[at, 1],
            f"{prefix}_circuit": circuits.gather(at),
        }

    trip = branch("trip", "trip")
    circuit = {"trip_circuit": trip.pop("trip_circuit")}
    columns = {
        "case": faults["case"],
        "load_scale": faults["load_scale"],
        "fault_bus": numbers[faults["bus"]],
        **trip,
        "duration_s": faults["duration_s"],
        "fault_x_pu": faults["impedance"].imag,
        "fault_start_s": faults["start_s"],
        "fault_r_pu": faults["impedance"].real,
        **circuit,
        **branch("fault", "line"),
        "fault_position": faults["position"],
        **branch("outage", "outage"),
        "load_spread": faults["load_spread"],
        "load_seed": faults["load_seed"],
    }
    return pl.DataFrame(columns)
