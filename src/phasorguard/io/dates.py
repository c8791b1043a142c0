"""Dates as people write them, never guessing between day and month."""

import re
from datetime import date, datetime
from itertools import islice

import numpy as np
import polars as pl
from dateutil import parser

from phasorguard.core.errors import InputError
from phasorguard.core.recording import is_past
from phasorguard.io.table import Table

DAY_S = 86_400
_EPOCH = date(1970, 1, 1)
_HINTS = {"ymd": r"(?<!y)yy.?mm.?dd", "dmy": r"dd.?mm", "mdy": r"(?<!yy.)mm.?dd"}
_SHORT = re.compile(r"(?:[A-Za-z]+,? )?(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d\d(?:\d\d)?)\.?")
_COMPACT = re.compile(r"(\d\d)(\d\d)(\d\d)")


def midnights(
    table: Table, column: int, cells: pl.Series, seconds: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Each row's midnight. Where the parts of a date could be in another order, the recording stays
    undated."""
    hint = " ".join(row[column] for row in table.header).lower()
    hinted = (order for order, spelling in _HINTS.items() if re.search(spelling, hint))
    orders = list(islice(hinted, 1)) or ["mdy", "dmy", "ymd"]
    texts = cells.drop_nulls().unique().to_list()
    # Dates with dots are written day first.
    if orders[1:] and "." in texts[0] and _day_number(texts[0], "dmy") is not None:
        orders = ["dmy"]
    readings = []
    for order in orders:
        days = {text: _day_number(text, order) for text in texts}
        if None not in days.values():
            readings.append(cells.replace_strict(days, return_dtype=pl.Float64).to_numpy() * DAY_S)
    if not readings:
        bad = next((text for text in texts if _day_number(text, orders[0]) is None), texts[0])
        raise InputError(
            f"{table.place(column, (cells == bad).arg_true()[0])}: {bad[:40]!r} is not a date; "
            "write it like 2024-03-31"
        )
    if all(np.array_equal(readings[0], other, equal_nan=True) for other in readings[1:]):
        return readings[0], True
    if len(texts) == 1:
        return np.zeros(len(cells)), False
    unbroken = [days for days in readings if np.nanmax(np.abs(np.diff(days + seconds))) < DAY_S / 2]
    if len(unbroken) == 1:
        return unbroken[0], True
    raise InputError(
        f"{table.place(column)}: {min(texts)!r} could be day first or month first, or year first; "
        "write dates like 2024-03-31, or put dd/mm, mm/dd or yy/mm/dd in the column's name"
    )


def _day_number(text: str, order: str) -> int | None:
    """Days since 1970. Only dates of the forms 1/2/24 and 240201 depend on `order`."""
    text = text.rstrip(", ")
    short = _SHORT.fullmatch(text) or _COMPACT.fullmatch(text)
    try:
        if not short:
            found = parser.parse(text, default=datetime(1, 1, 1)).date()
            return None if found.year == 1 else (found - _EPOCH).days
        if order == "ymd" and len(short[3]) > 2:
            return None
        year, month, day = (int(short[order.index(part) + 1]) for part in "ymd")
        days = (date(year + (year < 100) * (1900 if year > 69 else 2000), month, day) - _EPOCH).days
    except (ValueError, OverflowError):
        return None
    return days if year >= 100 or is_past(days * DAY_S) else None
