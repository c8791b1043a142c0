"""The last word on each alarm in the log, for the page to list and search."""

import heapq
import json
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from phasorguard.core.finding import SEVERITIES

MOST_RECALLED = 100_000
"""Beyond this many alarms the least severe are forgotten, oldest first. The file keeps them."""
MAJOR = SEVERITIES.index("major")
Entry = dict[str, Any]
_SEARCHED = ("kind", "subtype", "label", "summary", "start_utc", "pmus", "members")


class LoggedAlarm(NamedTuple):
    """The entry stays as JSON, which takes a fifth of the memory."""

    line: str
    kind: str
    rank: int
    """Its position in SEVERITIES, or -1 where it has no severity."""
    words: str
    since_utc: str | None
    """When it was first logged."""
    acknowledged_utc: str | None

    @property
    def entry(self) -> Entry:
        return json.loads(self.line) | {
            "since_utc": self.since_utc,
            "acknowledged_utc": self.acknowledged_utc,
        }


class AlarmFilter(NamedTuple):
    kind: str = ""
    """One kind; or `events`, which is every kind but data quality; or empty for all."""
    least: int = -1
    state: str = ""
    """`raised`, `unacknowledged`, or empty for all."""
    words: str = ""


class AlarmIndex:
    """One thread writes. Others may read meanwhile, as they work on copies of the keys."""

    def __init__(self) -> None:
        self.alarms: dict[str, LoggedAlarm] = {}
        self.raised: dict[str, Entry] = {}
        self.unacknowledged: set[str] = set()
        """Major and critical alarms, ended ones too, that nobody has acknowledged."""
        self.is_whole = True
        self.version = time.time_ns() // 1000
        """Changes with every entry, and never repeats after a restart."""

    def add(self, entry: Entry) -> None:
        key, state = entry["id"], entry.get("state")
        earlier = self.alarms.get(key)
        if state == "acknowledged":
            if not earlier:
                return
            alarm = earlier._replace(acknowledged_utc=entry.get("logged_utc"))
        else:
            entry = entry | {"state": "raised"} if state == "updated" else entry
            alarm = _indexed(entry, earlier)
            if entry.get("state") == "raised":
                self.raised[key] = entry
            else:
                self.raised.pop(key, None)
        self.alarms[key] = alarm
        if alarm.rank >= MAJOR and not (alarm.acknowledged_utc or entry.get("withdrawn")):
            self.unacknowledged.add(key)
        else:
            self.unacknowledged.discard(key)
        self.version += alarm != earlier
        if len(self.alarms) > MOST_RECALLED:
            self._forget_some()

    def _forget_some(self) -> None:
        over = (key for key in self.alarms if key not in self.raised)
        for key in heapq.nsmallest(MOST_RECALLED // 10, over, lambda key: self.alarms[key].rank):
            del self.alarms[key]
            self.unacknowledged.discard(key)
        self.is_whole = False

    def matching(self, wanted: AlarmFilter) -> Iterator[LoggedAlarm]:
        """Those still raised come first, the worst of them first. The others are newest first."""
        raised, alarms = self.raised.copy(), self.alarms.copy()
        first = sorted(raised, key=lambda key: severity_of(raised[key]))[::-1]
        rest = (key for key in reversed(alarms) if key not in raised and wanted.state != "raised")
        words = wanted.words.casefold().split()
        for keys in (first, rest):
            for alarm in filter(None, map(alarms.get, keys)):
                kinds = ("", alarm.kind, "events" * (alarm.kind != "data_quality"))
                if (
                    wanted.kind in kinds
                    and alarm.rank >= wanted.least
                    and not (wanted.state == "unacknowledged" and alarm.acknowledged_utc)
                    and all(word in alarm.words for word in words)
                ):
                    yield alarm


def severity_of(entry: Entry) -> int:
    return SEVERITIES.index(entry["severity"]) if entry.get("severity") in SEVERITIES else -1


def _indexed(entry: Entry, earlier: LoggedAlarm | None) -> LoggedAlarm:
    rank, words = severity_of(entry), " ".join(str(entry.get(name) or "") for name in _SEARCHED)
    return LoggedAlarm(
        json.dumps(entry),
        str(entry.get("kind")),
        rank,
        words.casefold(),
        earlier.since_utc if earlier else entry.get("logged_utc"),
        # An alarm that has grown more severe needs acknowledging again.
        earlier.acknowledged_utc if earlier and rank <= earlier.rank else None,
    )
