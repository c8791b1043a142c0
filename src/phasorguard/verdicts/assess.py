"""Stability verdicts for a table of cases, or for the faults in a recording."""

from dataclasses import astuple, fields, replace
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
from phasorguard.models import AnyStabilityModel, load_stability_model
from phasorguard.stability.assessment import REASONS, VERDICTS
from phasorguard.stability.clearing import LEAST_DIP
from phasorguard.stability.columns import buses_of, parse
from phasorguard.stability.model import StabilityModel
from phasorguard.stability.table import check_units, measurements, plain, positions
from phasorguard.verdicts.fault_case import SLOWEST_HZ
from phasorguard.verdicts.fault_watcher import FaultWatcher
from phasorguard.verdicts.record import FaultVerdict

_CASES_AT_ONCE = 16_384


def assess(
    source: TableLike | Recording,
    model: AnyStabilityModel | PathLike | None = None,
    strict: bool = False,
) -> pl.DataFrame:
    """A row for each case or fault, in order: `p_stable`, `verdict`, the `reason` if uncertain,
    and the horizons. docs/stability.md lists the columns.

    By default a table goes to `ieee39`, and a recording to `any-grid` unless it is of that grid.
    """
    if isinstance(source, str | Path) and (
        Path(source).is_dir() or str(source).endswith(FRAME_DUMP)
    ):
        source = read(source)
    if not isinstance(source, Recording):
        table, chosen = read_table(source), load_stability_model(model or "ieee39")
        names = positions(table)
        own = isinstance(chosen, StabilityModel) and set(map(plain, chosen.columns)) & set(names)
        if own or any(map(parse, names)) or not any(map(is_time_name, table.names)):
            if not isinstance(chosen, StabilityModel):
                raise InputError(
                    f"{chosen.file.name} assesses recordings, and {table.source} is a table of "
                    "cases: train a model for its grid with 'phasorguard train stability'"
                )
            return _table_verdicts(table, chosen, strict)
        source = assemble(channels_in(table))
    return _fault_verdicts(source, FaultWatcher(model, strict))


def _fault_verdicts(recording: Recording, watcher: FaultWatcher) -> pl.DataFrame:
    latest = {one.fault: one for one in (*watcher.feed(recording), *watcher.finish())}
    if recording.rate_hz < SLOWEST_HZ and all(one.slip_s is None for one in latest.values()):
        raise InputError(
            f"{recording.source}: assessment needs voltage magnitudes and angles at {SLOWEST_HZ} "
            "frames/s or more"
        )
    if not latest:
        raise InputError(
            f"{recording.source} shows no fault to assess: no voltage dips at once by "
            f"{LEAST_DIP:.0%}, and no pole slips. 'phasorguard analyze' finds smaller events"
        )
    schema = {
        field.name: pl.String if field.name in ("verdict", "reason", "model") else pl.Float64
        for field in fields(FaultVerdict)[1:]
    }
    return pl.DataFrame([astuple(one)[1:] for one in latest.values()], schema, orient="row")


def _verdicts(model: StabilityModel, strict: bool, x: np.ndarray) -> pl.DataFrame:
    found = model.predict(x, strict)
    return pl.DataFrame(
        {
            "p_stable": pl.Series(found.p_stable, nan_to_null=True),
            "verdict": pl.Series(VERDICTS).gather(found.verdict),
            "reason": pl.Series(REASONS, dtype=pl.String).gather(found.reason),
        }
    ).with_columns(
        p_horizon_s=pl.lit(model.probability_horizon_s, pl.Float64),
        horizon_s=pl.lit(model.horizon_s, pl.Float64),
    )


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
        parts.append(_verdicts(model, strict, x))
    verdicts = pl.concat(parts)
    if "case" in where:
        verdicts.insert_column(0, table.identifiers(where["case"]).alias("case"))
    return verdicts


def _input_columns(table: Table, where: dict[str, int], model: StabilityModel) -> list[int]:
    wanted = [plain(name) for name in np.array(model.columns)[model.in_tables]]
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
