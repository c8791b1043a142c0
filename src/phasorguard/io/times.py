"""A table's time stamps as seconds."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.recording import DATED_FROM_S, is_likely_date, is_past
from phasorguard.io.channel_map import ChannelMap
from phasorguard.io.dates import DAY_S, midnights
from phasorguard.io.second_fractions import is_fraction_name, with_fractions
from phasorguard.io.table import PMU_COLUMN, Table
from phasorguard.io.zones import resolved, to_utc, zone_in_header, zone_named

_TIME_NAME = re.compile(
    r"\W*(utc|gps|local|epoch|unix|sample|event|start|onset)?[\W_]*(time[\W_]*stamp|date[\W_]*(and)?[\W_]*time|time|ts|t|zeit|seconds?|secs?|soc|utc|epoch)"
    r"([\W_]+.*)?",
    re.IGNORECASE,
)
_DATE_NAME = re.compile(r"(event[\W_]*)?(date|day|datum)([\W_]+.*)?", re.IGNORECASE)
_STAMP = (
    r"(?i)^(?<date>.*?)[\sT_]*(?:(?<hour>\d{1,2}):)?(?<minute>\d{1,2}):(?<second>\d\d)(?:[.,:](?<fraction>\d+))?"
    r"\s*(?:(?<half>[ap]\.?m)\b\.?)?\s*(?<offset>(?:utc|gmt)?\s*[-+]\d\d?(?::?\d\d)?)?"
    r"\s*[(\[]?(?<zone>[a-z]{1,5}|[a-z]+/[\w/+-]+)?[)\]]?$"
)
_ISO = re.compile(r"\d{4}([-/])\d\d\1\d\d([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z|\+00:?00)?")
_ZONE_NAME = re.compile(r"(?i)time[\W_]*zone|tz")
_ABOUT_TIME = re.compile(r"(?i)time[\W_]*(zone|base|quality|code|flags?)")
_ZONE_IN_TITLE = re.compile(
    r"(?i)(?:time[ _]?zone|times?(?:stamps?)? (?:are )?in)[\s:=,;\"]+([^,;\"\t\n]+)"
)
_SHORT_DATE = re.compile(r"\d\d?([-/])\d\d?\1\d+|\d{6}(?=[ T_]\d\d?:)")
_SECONDS_PER = {
    "ms": 1e-3,
    "msec": 1e-3,
    "milliseconds": 1e-3,
    "us": 1e-6,
    "µs": 1e-6,
    "ns": 1e-9,
    "min": 60,
}
_SPREADSHEET_DAYS_TO_1970 = 25_569
_TICKS_EPOCH_S = 62_135_596_800


@dataclass(frozen=True)
class Clock:
    seconds: np.ndarray
    dated: bool
    columns: tuple[int, ...]
    unsure_date: str = ""
    """The one date of the table, if its day and month could be swapped."""
    local: bool = False
    """Whether the times are still as a clock in some zone showed them."""
    zones: pl.Series | None = None
    """As each row's text names it."""


def is_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(name) or _DATE_NAME.fullmatch(name) or is_fraction_name(name))


def read_clock(table: Table, stated: ChannelMap | None = None, after_s: float = np.nan) -> Clock:
    """`after_s` is the time of the row before the first, if the table is a later part of a file."""
    stated, names = stated or ChannelMap(), table.names
    if stated.dates:
        hint = {"day first": "dd/mm", "month first": "mm/dd", "year first": "yy/mm/dd"}
        table = replace(table, header=[*table.header, [hint[stated.dates]] * len(names)])
    day = next((k for k, name in enumerate(names) if _DATE_NAME.fullmatch(name)), None)
    named = [
        k
        for k, name in enumerate(names)
        if _TIME_NAME.fullmatch(name) and not _ABOUT_TIME.fullmatch(name)
    ]
    column = min(named, key=lambda k: "local" in names[k].lower(), default=day or 0)
    if not named and day is None and not _looks_like_time(table):
        return _counted(table, stated.rate_hz, after_s)
    clock = _clock_of(table, column)
    if day is not None and day != column and not clock.dated:
        _check_seconds(table, column)
        midnight, dated = _day_starts(table, day, clock.seconds)
        as_days = table.data.to_series(column).dtype.is_numeric() and np.nanmax(clock.seconds) <= 1
        seconds = midnight + clock.seconds * (DAY_S if as_days else 1) % DAY_S
        clock = replace(clock, seconds=seconds, dated=dated, columns=(day, column), local=True)
    seconds, more = with_fractions(table, clock.seconds)
    if (blank := np.flatnonzero(~np.isfinite(seconds))).size:
        raise InputError(
            f"{table.place(column, blank[0])} has no time: fill it in or delete the row"
        )
    if clock.dated and clock.local:
        seconds = _in_utc(table, replace(clock, seconds=seconds), stated.timezone, after_s)
    date = None if clock.dated else _SHORT_DATE.match(table.text(clock.columns[0])[0] or "")
    return Clock(seconds, clock.dated, clock.columns + more, date[0] if date else "")


def _counted(table: Table, rate_hz: float | None, after_s: float) -> Clock:
    """Rows that follow each other at a stated rate."""
    if not rate_hz:
        raise InputError(
            f"{table.source} has no time column, so it is not a PMU recording or a log: name that "
            "column 'time', or give a recording's frames a second with --rate"
        )
    frames = np.arange(table.data.height)
    if label := next((k + 1 for k, one in enumerate(table.names) if PMU_COLUMN.fullmatch(one)), 0):
        pmus = table.text(label - 1).to_frame("pmu")
        frames = pmus.select(pl.int_range(pl.len()).over("pmu")).to_series().to_numpy()
    return Clock(np.nan_to_num(after_s + 1 / rate_hz) + frames / rate_hz, False, ())


def _in_utc(table: Table, clock: Clock, given: str, after_s: float) -> np.ndarray:
    """The zone is that of each row's text or of a column of zones, or else the header's. What the
    user has given counts for more than a header, which often says EST all year."""
    place, seconds = table.place(clock.columns[-1]), clock.seconds
    zones = clock.zones
    if zones is None and (own := [k for k, n in enumerate(table.names) if _ZONE_NAME.fullmatch(n)]):
        zones = table.text(own[0])
    header = " ".join(row[k] for row in table.header for k in clock.columns)
    titled = _ZONE_IN_TITLE.search(table.titles)
    usual = zone_in_header(header) or (titled and (zone_in_header(titled[1]) or titled[1])) or ""
    if given and zone_named(usual) != zone_named("UTC"):
        usual = ""
    if zones is None:
        return to_utc(seconds, resolved(usual, given, seconds[0], place), place, after_s)
    zones, seconds = zones.fill_null(usual), seconds.copy()
    for name in zones.unique(maintain_order=True):
        rows = (zones == name).to_numpy()
        zone = resolved(name, given, seconds[rows][0], place)
        seconds[rows] = to_utc(seconds[rows], zone, place, after_s)
    return seconds


def _looks_like_time(table: Table) -> bool:
    """An unnamed first column is the time, unless it only counts the rows."""
    first = table.data.to_series(0)
    if first.dtype.is_numeric():
        counts = len(first) > 2 and (first.diff() == 1).all() and first[0] < 1e8
        return not (table.names[0] or counts)
    return first.dtype.is_temporal() or ":" in (table.text(0)[0] or "") or not table.names[0]


def _clock_of(table: Table, column: int) -> Clock:
    series, columns = table.data.to_series(column), (column,)
    if isinstance(series.dtype, pl.Datetime):
        seconds = series.dt.epoch("us").to_numpy() / 1e6
        return Clock(seconds, True, columns, local=series.dtype.time_zone is None)
    if series.dtype in (pl.Duration, pl.Time):
        seconds = series.cast(pl.Duration("ns")).dt.total_nanoseconds().to_numpy() / 1e9
        return Clock(seconds, False, columns)
    if series.dtype == pl.String and ":" in (table.text(column)[0] or ""):
        return _from_iso(series, column) or _from_text(table, column)
    values = table.numbers(column)
    middle = np.nanmedian(values) if np.isfinite(values).any() else 0
    if 6e17 < middle < 7e17:
        return Clock(values / 1e7 - _TICKS_EPOCH_S, True, columns, local=True)
    for scale in (1, 1e3, 1e6, 1e9):
        if DATED_FROM_S < middle / scale < 5e9:
            return Clock(values / scale, is_likely_date(middle / scale), columns)
    words = _header_words(table, column)
    close = (
        0 < np.nanmax(values, initial=0) - np.nanmin(values, initial=np.inf) < 9e-4 * len(values)
    )
    if _could_be_serial(middle, words) and (close or "date" in "".join(words)):
        seconds = (values - _SPREADSHEET_DAYS_TO_1970) * DAY_S
        return Clock(seconds, is_past(np.nanmin(seconds)), columns, local=True)
    unit_s = next((_SECONDS_PER[word] for word in words if word in _SECONDS_PER), 1)
    if unit_s == 1 and middle > 1e11:
        raise InputError(
            f"{table.place(column)} is near {middle:.3g}, which is no time since 1970 in any unit: "
            "write it as seconds or as a date, or end the column's name with [ms], [us] or [ns]"
        )
    return Clock(values * unit_s, False, columns)


def _header_words(table: Table, column: int) -> list[str]:
    return re.findall(r"[^\W_]+", " ".join(row[column] for row in table.header).lower())


def _could_be_serial(value: float, words: list[str]) -> bool:
    """Whether this may be a spreadsheet's count of days, from 1982 on."""
    return 30_000 < value < 80_000 and not {"s", "seconds", *_SECONDS_PER} & set(words)


def check_not_serial(table: Table, clock: Clock) -> None:
    """Only the rows of a recording are close enough together to tell days from seconds."""
    column = clock.columns[0]
    ends = clock.seconds.min(), clock.seconds.max()
    numeric = not clock.dated and ":" not in (table.text(column)[0] or "")
    if numeric and all(_could_be_serial(end, _header_words(table, column)) for end in ends):
        raise InputError(
            f"{table.place(column)}: {ends[0]:g} could be seconds or a spreadsheet's date; name "
            "the column 'time_s' or 'date'"
        )


def _from_iso(cells: pl.Series, column: int) -> Clock | None:
    """A quick way for the usual spelling, if every row keeps to the first's."""
    if not (first := _ISO.fullmatch(cells[0])):
        return None
    form = f"%Y{first[1]}%m{first[1]}%d{first[2]}%H:%M:%S%.f{first[3] or ''}"
    times = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    if times.has_nulls():
        return None
    return Clock(times.dt.epoch("us").to_numpy() / 1e6, True, (column,), local=not first[3])


def _from_text(table: Table, column: int) -> Clock:
    cells = table.text(column)
    parts = cells.str.extract_groups(_STAMP).struct.unnest()
    if (bad := (parts["second"].is_null() & cells.is_not_null()).arg_true()).len():
        raise InputError(
            f"{table.place(column, bad[0])}: {cells[bad[0]][:40]!r} is not a time; "
            "write it like 2024-03-31 14:05:09.033"
        )

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase().str.head(1)
    hour = (
        pl.when(half.is_null())
        .then(number("hour"))
        .otherwise(number("hour") % 12 + 12 * (half == "p"))
    )
    fraction = ("0." + pl.col("fraction")).cast(pl.Float64).fill_null(0)
    in_day = hour * 3600 + number("minute") * 60 + pl.col("second").cast(pl.Float64) + fraction
    seconds = parts.select(in_day).to_series().to_numpy()
    # Of "-05:00 CDT" the offset counts.
    zones = parts["offset"].fill_null(parts["zone"])
    clock = Clock(seconds, False, (column,), local=True, zones=zones if zones.count() else None)
    if not parts["date"][0]:
        return replace(
            clock, seconds=np.unwrap(seconds, period=DAY_S if parts["hour"][0] else 3600)
        )
    _check_seconds(table, column)
    midnight, dated = midnights(table, column, parts["date"], seconds)
    return replace(clock, seconds=midnight + seconds, dated=dated)


def _check_seconds(table: Table, column: int) -> None:
    """Beside a date, 14:05 is a time of day that a spreadsheet has cut short."""
    if table.data.to_series(column).dtype == pl.String:
        cells = table.text(column)
        if (short := (cells.str.count_matches(":", literal=True) == 1).arg_true()).len():
            raise InputError(
                f"{table.place(column, short[0])}: {cells[short[0]][:40]!r} lacks its seconds or "
                "its hour; format the column as yyyy-mm-dd hh:mm:ss.000 and save it again"
            )


def _day_starts(table: Table, column: int, seconds: np.ndarray) -> tuple[np.ndarray, bool]:
    if table.data.to_series(column).dtype.is_numeric():
        serial = table.numbers(column)
        if np.nanmax(serial) < 1e6:
            return (np.floor(serial) - _SPREADSHEET_DAYS_TO_1970) * DAY_S, True
    return midnights(table, column, table.text(column).str.replace(r"\.0$", ""), seconds)
