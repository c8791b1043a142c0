"""Stability verdicts for a table of cases, or for the faults in a recording."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.recording import Recording
from phasorguard.io.assemble import assemble
from phasorguard.io.columns import channels_in
from phasorguard.io.formats import FRAME_DUMP, TableLike, read_table
from phasorguard.io.read import read
from phasorguard.io.table import Table
from phasorguard.io.times import is_time_name
from phasorguard.stability.calibration import VERDICTS
from phasorguard.stability.columns import buses_of, parse
from phasorguard.stability.model import REASONS, StabilityModel
from phasorguard.stability.table import check_units, measurements, positions
from phasorguard.verdicts.fault_inputs import faults_in

_CASES_AT_ONCE = 16_384


def assess(
    source: TableLike | Recording, model: StabilityModel | PathLike = "ieee39", strict: bool = False
) -> pl.DataFrame:
    """A row for each case or fault, in order: `p_stable`, `verdict`, and the `reason` if
    uncertain."""
    model = StabilityModel.of(model)
    if isinstance(source, str | Path) and (
        Path(source).is_dir() or str(source).endswith(FRAME_DUMP)
    ):
        source = read(source)
    if not isinstance(source, Recording):
        table = read_table(source)
        if set(model.columns) & set(positions(table)) or not any(map(is_time_name, table.names)):
            return _table_verdicts(table, model, strict)
        source = assemble(channels_in(table))
    if model.in_tables.all():
        raise InputError(
            f"{model.file.name} was trained on a table and assesses only tables: for recordings, "
            "train it with 'phasorguard train stability --case CASE'"
        )
    return _verdicts(model, strict, *faults_in(source, buses_of(model.columns)))


def _verdicts(
    model: StabilityModel, strict: bool, x: np.ndarray, identity: dict[str, pl.Series]
) -> pl.DataFrame:
    found = model.predict(x, strict)
    results = {
        "p_stable": pl.Series(found.p_stable, nan_to_null=True),
        "verdict": pl.Series(VERDICTS).gather(found.verdict),
        "reason": pl.Series(REASONS, dtype=pl.String).gather(found.reason),
    }
    return pl.DataFrame(identity | results)


def _table_verdicts(table: Table, model: StabilityModel, strict: bool) -> pl.DataFrame:
    where = positions(table)
    columns, parts = _input_columns(table, where, model), []
    for first in range(0, table.data.height, _CASES_AT_ONCE):
        rows = slice(first, first + _CASES_AT_ONCE)
        some = replace(table, data=table.data[rows], lines=table.lines[rows])
        x = np.full((some.data.height, len(model.columns)), np.nan, np.float32)
        x[:, model.in_tables] = measurements(some, columns)
        if not first and parse(model.columns[0]):
            check_units(table.source, model.columns, x, model.card["typical"])
        parts.append(_verdicts(model, strict, x, {}))
    verdicts = pl.concat(parts)
    if "case" in where:
        verdicts.insert_column(0, table.identifiers(where["case"]).alias("case"))
    return verdicts


def _input_columns(table: Table, where: dict[str, int], model: StabilityModel) -> list[int]:
    wanted = np.array(model.columns)[model.in_tables].tolist()
    known, given = buses_of(wanted), buses_of(list(where))
    if not model.in_tables.all() and (foreign := sorted(set(given) - set(known))):
        raise InputError(
            f"{table.source} is of another grid: {model.file.name} has no bus {_some(foreign)}. "
            "Train a model for it with 'phasorguard train stability'"
        )
    if missing := [name for name in wanted if name not in where]:
        absent = sorted(set(known) - set(given))
        what = (
            f"bus {_some(absent)}, so it may be of another grid"
            if given and absent
            else f"column {_some(missing)}"
        )
        raise InputError(
            f"{table.source} lacks {len(missing)} of the {len(wanted)} columns of "
            f"{model.file.name}: it has no {what}. Add them, empty where a measurement is lost, "
            "or give this grid's --model"
        )
    return [where[name] for name in wanted]


def _some(items: list) -> str:
    return ", ".join(map(str, items[:4])) + (f" or {len(items) - 4} more" if items[4:] else "")
