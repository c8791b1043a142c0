"""Time zones as files and users name them, and local time to UTC."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from phasorguard.core.errors import InputError

_HOURS = {"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1}
_HOURS |= {"MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "SAST": 2, "JST": 9, "KST": 9, "HKT": 8}
_HOURS |= {"SGT": 8, "AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3}
_HOURS |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "ADT": -3}
_HOURS |= {"AKST": -9, "AKDT": -8, "HST": -10}
"""Abbreviations with one usual meaning. CST, IST, BST and AST each have several."""
_OFFSET = r"(?:UTC|GMT)?\s*([-+])(\d\d?)(?:[:h]?(\d\d))?"
_IN_HEADER = re.compile(
    r"(?i:UTC|GMT)\s*[-+]\d\d?(?::?\d\d)?|(?<=[(\[])[-+]\d\d:?\d\d"
    r"|(?i:(?:Africa|America|Asia|Atlantic|Australia|Canada|Etc|Europe|Pacific|US)/[\w/+-]+)"
    rf"|(?i:(?<![a-z])(?:{'|'.join(sorted(_HOURS.keys() - {'Z', 'UT', 'WET', 'WEST'}))}"
    r"|[CIBAN]ST|[ECMP]PT|ACST|ACDT|local|eastern|central|mountain|pacific|ortszeit)(?![a-z]))"
    r"|(?<![A-Za-z])(?:[ECMP]T|WET|WEST)(?![A-Za-z])|(?<=[(\[])[A-Z]{2,3}T(?=[)\]])"
)
_EPOCH = datetime(1970, 1, 1)
_QUARTER_HOUR_S, _NEAR_S = 900, 300


def zone_named(name: str) -> tzinfo | None:
    """From an IANA name, an offset such as UTC+5:30, or an abbreviation with one meaning."""
    name = name.strip()
    if name.upper() in _HOURS:
        return timezone(timedelta(hours=_HOURS[name.upper()]))
    if (offset := re.fullmatch(_OFFSET, name, re.IGNORECASE)) and int(offset[2]) < 15:
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-span if offset[1] == "-" else span)
    try:
        return ZoneInfo(name) if "/" in name else None
    except (KeyError, ValueError, OSError):
        return None


def zone_in_header(text: str) -> str:
    """What a time column's header says of its zone. "Local" counts only if nothing else is said."""
    found = _IN_HEADER.findall(text)
    return max(found, key=lambda name: (zone_named(name) is not None, len(name)), default="")


def resolved(name: str, given: str, year_s: float, place: str) -> tzinfo:
    """The zone that a file calls `name`, where the user has `given` one or none."""
    own, users = zone_named(name), zone_named(given)
    # The user's zone tells which CST is meant, and whether a time in autumn is the first or second.
    for day in (0, 91, 182, 273) if users and name else ():
        moment = datetime.fromtimestamp(min(max(year_s, 0), 1e10), UTC) + timedelta(days=day)
        if (moment := moment.astimezone(users)).tzname() == name.upper():
            return timezone(moment.utcoffset() or timedelta())
    if zone := own or users:
        return zone
    if name:
        raise InputError(
            f"{place} is in {name!r} time, which does not settle the zone: name it with "
            "--timezone, such as America/Chicago or UTC+5:30"
        )
    return UTC


def to_utc(local_s: np.ndarray, zone: tzinfo, place: str, after_s: float = np.nan) -> np.ndarray:
    """In the hour that autumn repeats, the order of the rows tells which time is meant. `after_s`
    is the time, in UTC, of the row before the first."""
    if (fixed := zone.utcoffset(None)) is not None:
        return local_s - fixed.total_seconds() if fixed else local_s
    if np.count_nonzero(np.diff(local_s) < 0) > np.count_nonzero(np.diff(local_s) > 0):
        return to_utc(local_s[::-1], zone, place)[::-1]
    quarters, own = np.unique(local_s // _QUARTER_HOUR_S, return_inverse=True)
    moments = [_EPOCH + timedelta(seconds=quarter * _QUARTER_HOUR_S) for quarter in quarters]
    offsets = [[zone.utcoffset(one.replace(fold=fold)) for one in moments] for fold in (0, 1)]
    first, second = local_s - np.array(offsets, "timedelta64[s]").astype(float)[:, own]
    if (skipped := np.flatnonzero(first > second)).size:
        raise InputError(
            f"{place}: clocks in {zone} skipped {moments[own[skipped[0]]]:%Y-%m-%d %H:%M}; give "
            "--timezone the fixed offset that the recorder keeps, such as UTC-6"
        )
    twice = np.flatnonzero(first < second)
    for rows in np.split(twice, np.flatnonzero(np.diff(twice) > 1) + 1) if twice.size else ():
        if (back := np.flatnonzero(np.diff(local_s[rows]) < -_NEAR_S)).size:
            later = rows[back[0] + 1 :]
        else:
            before_s = first[rows[0] - 1] if rows[0] else after_s
            next_s = first[rows[-1] + 1] if rows[-1] + 1 < len(first) else np.nan
            early, late = (
                abs(one[rows[0]] - before_s) < _NEAR_S or abs(one[rows[-1]] - next_s) < _NEAR_S
                for one in (first, second)
            )
            if early == late:
                raise InputError(
                    f"{place}: clocks in {zone} showed {moments[own[rows[0]]]:%Y-%m-%d %H:%M} "
                    "twice; give --timezone the offset of these rows, such as UTC-5"
                )
            later = rows[: len(rows) * late]
        first[later] = second[later]
    return first
