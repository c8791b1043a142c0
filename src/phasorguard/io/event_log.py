"""A utility's log of events: a time and a type in each row."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.io.channel_map import ChannelMap
from phasorguard.io.formats import TableLike, read_table
from phasorguard.io.times import check_not_serial, read_clock

MOST_TYPES = 64
_TYPE_NAME = re.compile(
    r"(event[\W_]*)?(type|class|kind|category|label)|event|cause", re.IGNORECASE
)


class EventLog(NamedTuple):
    seconds: np.ndarray
    """In order: since 1970 if `dated`, and otherwise from the recording's first sample."""
    dated: bool
    types: list[str]
    source: str


def read_event_log(log: TableLike, stated: ChannelMap | None = None) -> EventLog:
    """The dates, zone and encoding are those that are `stated` for the recordings."""
    stated = replace(stated or ChannelMap(), rate_hz=None)
    table = read_table(log, stated.encoding)
    named = [k for k, name in enumerate(table.names) if _TYPE_NAME.fullmatch(name)]
    if not named:
        raise InputError(f"{table.source} has no column of event types: name that column 'type'")
    column = min(named, key=lambda k: table.names[k].lower() in ("event", "cause"))
    clock = read_clock(table, stated)
    check_not_serial(table, clock)
    if clock.unsure_date:
        raise InputError(
            f"{table.source}: {clock.unsure_date!r} could be day first or month first, or year "
            "first; write dates like 2024-03-31, or put dd/mm, mm/dd or yy/mm/dd in the "
            "column's name"
        )
    types = table.text(column).str.to_lowercase().str.replace_all(r"\s+", " ")
    if types.has_nulls():
        row = types.is_null().arg_true()[0]
        raise InputError(f"{table.place(column, row)} has no type: fill it in or delete the row")
    if types.n_unique() > MOST_TYPES:
        raise InputError(f"{table.place(column)} has over {MOST_TYPES} types: group them")
    events = sorted(set(zip(clock.seconds.tolist(), types, strict=True)))
    return EventLog(
        np.array([time_s for time_s, _ in events]),
        clock.dated,
        [name for _, name in events],
        table.source,
    )
