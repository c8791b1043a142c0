"""Finds the time and the channels in a table."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.recording import NOT_USED, QUANTITIES
from phasorguard.io.channel_map import ChannelMap
from phasorguard.io.frame_times import frame_times
from phasorguard.io.headers import channels_of
from phasorguard.io.names import PARTS, from_name
from phasorguard.io.series import RECTANGULAR, Channel, Channels, Series
from phasorguard.io.table import PMU_COLUMN, Table
from phasorguard.io.times import is_time_name, read_clock
from phasorguard.io.units import in_known_unit

_RECTANGULAR_PARTS = {"vr": "real voltage", "vi": "imaginary voltage"}
_RECTANGULAR_PARTS |= {"ir": "real current", "ii": "imaginary current"}
_FAR_APART_ROWS = 200
_MOST_CELLS = 1 << 30


def _understood(
    table: Table, times: tuple[int, ...]
) -> tuple[int | None, dict[int, str], dict[int, Channel]]:
    """The column that names each row's PMU, the names of the data columns, and their channels."""
    label = next((k for k, name in enumerate(table.names) if PMU_COLUMN.fullmatch(name)), None)
    others = {k: name for k, name in enumerate(table.names) if k not in (*times, label)}
    if table.channels is not None:
        return None, others, table.channels
    channels = _channels_of(tuple(map(tuple, table.header)), tuple(others)) or _named_by_file(
        table, list(others)
    )
    return label, others, _with_simulator_units(table, channels)


@lru_cache(64)
def _channels_of(
    header: tuple[tuple[str, ...], ...], columns: tuple[int, ...]
) -> dict[int, Channel]:
    """Every part of a long file has the same header."""
    return channels_of([*map(list, header)], list(columns))


def understood_columns(table: Table) -> dict[str, Channel | None]:
    times = tuple(k for k, name in enumerate(table.names) if is_time_name(name))
    times = times or (0,) * (from_name(table.names[0]) is None)
    _, names, channels = _understood(table, times)
    known = {
        k: one
        for k, one in channels.items()
        if one.quantity in (*QUANTITIES, *RECTANGULAR, "status")
    }
    # A name that several columns share cannot tell them apart, so those go by their number.
    uses = Counter(name.casefold() for name in names.values())
    return {
        name if uses[name.casefold()] == 1 else f"#{k + 1}": known.get(k)
        for k, name in names.items()
    }


def channels_in(
    table: Table, stated: ChannelMap | None = None, earlier: Channels | None = None
) -> Channels:
    """`earlier` is the part of the same file that came before."""
    stated = stated or ChannelMap()
    clock = read_clock(table, stated, earlier.seconds[-1] if earlier else np.nan)
    label, names, channels = _understood(table, clock.columns)
    channels = stated.applied(table.source, names, channels)
    if not channels:
        raise InputError(
            f"{table.source} has no column that names a PMU quantity, so it is not a PMU "
            "recording: name columns like 'Bus 7 voltage magnitude [kV]' or 'Bus 7 frequency', or "
            "give a channel map, which 'phasorguard info --draft-map' starts"
        )
    series = [in_known_unit(_series(table, k, channel)) for k, channel in channels.items()]
    if label is not None and table.text(label).n_unique() > 1:
        seconds, series = _one_pmu_a_row(table, label, clock.seconds, series)
    else:
        order = _time_order(table, clock.seconds, series)
        seconds = clock.seconds[order]
        series = [one.holding(one.values[order]) for one in series]
    meanings = (
        dict.fromkeys(clock.columns, "time")
        | {label: "PMU"}
        | {k: meaning_of(one) for k, one in channels.items()}
    )
    columns = tuple((name, meanings.get(k, NOT_USED)) for k, name in enumerate(table.names))
    known_hz = stated.rate_hz or (earlier.rate_hz if earlier else 0)
    seconds, rate_hz = frame_times(table.source, seconds, known_hz)
    if stated.rate_hz not in (None, rate_hz):
        raise InputError(
            f"{table.source} has times at {rate_hz:g} frames/s, not {stated.rate_hz:g}: leave out "
            "--rate, which is for a file without a time column"
        )
    return Channels(
        table.source,
        seconds,
        rate_hz,
        clock.dated,
        series,
        columns,
        clock.unsure_date,
        table.nominal_hz,
    )


def _named_by_file(table: Table, columns: list[int]) -> dict[int, Channel]:
    """One file for each quantity, such as BusVolMag.txt, has a column for each PMU."""
    named = from_name(Path(table.source).name.split(".")[0])
    if not named or named.quantity not in (*QUANTITIES, *RECTANGULAR):
        return {}
    return {
        k: replace(named, pmu=" ".join(table.names[k].split())) for k in columns if table.names[k]
    }


def meaning_of(channel: Channel | None) -> str:
    if channel is None:
        return NOT_USED
    meaning = (QUANTITIES | _RECTANGULAR_PARTS).get(channel.quantity, channel.quantity)
    owner = f"{channel.pmu} {channel.circuit}".strip()
    return meaning + f" of {owner}" * bool(owner) + f" [{channel.unit}]" * bool(channel.unit)


def _with_simulator_units(table: Table, channels: dict[int, Channel]) -> dict[int, Channel]:
    """`simulate run` writes fixed column names, whose units are documented and not stated."""
    if table.names[0] != "time_s" or not any(name.startswith("speed_") for name in table.names):
        return channels
    return {
        k: replace(one, unit={"vm": "pu", "va": "deg"}[one.quantity])
        for k, one in channels.items()
        if one.quantity in ("vm", "va") and table.names[k].startswith(f"{one.quantity}_")
    } or channels


def _series(table: Table, column: int, channel: Channel) -> Series:
    if channel.quantity in PARTS:
        raise InputError(
            f"{table.place(column)} could be a voltage or a current: "
            "put the word in its name, end the magnitude's name with [V] or [A], or give a "
            "channel map"
        )
    if channel.quantity == "status" and table.data.to_series(column).dtype == pl.String:
        values = _status_words(table, column)
    else:
        values = table.numbers(column)
    return Series(
        **vars(channel), values=values, name=table.names[column], place=table.place(column)
    )


def _status_words(table: Table, column: int) -> np.ndarray:
    cells = table.text(column).str.to_lowercase()
    if not cells.str.contains(r"^0x|[a-f]|^0\d\d\d$").any():
        return table.numbers(column)
    words = (
        cells.str.replace(r"^(ok|good|valid)$", "0")
        .str.strip_prefix("0x")
        .str.to_integer(base=16, strict=False)
    )
    if (bad := (words.is_null() & cells.is_not_null()).arg_true()).len():
        raise InputError(
            f"{table.place(column, bad[0])}: {cells[bad[0]][:40]!r} is not a status word; "
            "write it as a number, or rename the column to leave it out"
        )
    return words.cast(pl.Float64).to_numpy()


def _time_order(table: Table, seconds: np.ndarray, series: list[Series]) -> np.ndarray | slice:
    """The rows in order of time, without those that only repeat another."""
    steps = np.diff(seconds)
    if (steps > 0).all():
        return slice(None)
    backwards = np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0)
    rows = np.arange(len(seconds))[:: -1 if backwards else 1]
    order = rows[np.argsort(seconds[rows], kind="stable")]
    same_time = np.flatnonzero(np.diff(seconds[order]) == 0)
    earlier, later = order[same_time], order[same_time + 1]
    differs = np.zeros(len(same_time), bool)
    for one in series:
        differs |= np.abs(one.values[earlier] - one.values[later]) > 0
    if (clashes := np.flatnonzero(differs & (np.abs(later - earlier) > _FAR_APART_ROWS))).size:
        first, second = table.lines[earlier[clashes[0]]], table.lines[later[clashes[0]]]
        raise InputError(
            f"{table.source}, lines {first} and {second} have one time and different values, as "
            "when clocks go back: name the zone with --timezone, such as America/Chicago"
        )
    # Under coarse stamps, equal neighbours are separate frames of a quiet signal.
    coarse = differs.sum() > 0.1 * len(seconds)
    return order if coarse else np.delete(order, same_time[~differs])


def _one_pmu_a_row(
    table: Table, label: int, seconds: np.ndarray, series: list[Series]
) -> tuple[np.ndarray, list[Series]]:
    """Spread a long table, whose rows name their PMU, into a series for each PMU."""
    names = table.identifiers(label).cast(pl.String).fill_null("")
    times, frame = np.unique(seconds, return_inverse=True)
    if len(times) * names.n_unique() * len(series) > _MOST_CELLS:
        raise InputError(
            f"{table.place(label)} has too many different values to name PMUs: rename it"
        )
    spread = []
    for name in names.unique(maintain_order=True):
        rows = (names == name).arg_true().to_numpy()
        rows = rows[
            _time_order(
                replace(table, lines=table.lines[rows]),
                seconds[rows],
                [replace(one, values=one.values[rows]) for one in series],
            )
        ]
        for one in series:
            values = np.full(len(times), np.nan)
            values[frame[rows]] = one.values[rows]
            spread.append(replace(one, pmu=f"{name} {one.pmu}".strip(), values=values))
    return times, spread
