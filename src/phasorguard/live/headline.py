"""The top line of the live page: everything that is wrong, the worst first."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from phasorguard.live.alarm_index import MAJOR, Entry, severity_of

LEVELS = ("good", "starting", "warning", "major", "lost", "critical")
_UNKNOWN = "the state of the grid is unknown"
_MOST_NAMED = 4


class Headline(NamedTuple):
    level: str
    text: str


class Health(NamedTuple):
    status: str
    pmus: int = 0
    pmus_out: int = 0
    sources: int = 1
    sources_lost: int = 0
    unwritten: int = 0


def headline(health: Health, raised: Iterable[Entry]) -> Headline:
    """Minor findings are counted, and never change the level."""
    alarms, own = list(raised), list(_of_the_data(health))
    concerns = sorted(
        dict.fromkeys([*own, *filter(None, map(_of_alarm, alarms))]),
        key=lambda one: -LEVELS.index(one.level),
    )
    minor = sum(severity_of(one) == 0 and one["kind"] != "tampering" for one in alarms)
    if not concerns or concerns[0].level == "good":
        quiet = "Watching: no major event" if minor else "Watching: no event"
        concerns.insert(0, Headline("good", quiet))
    # What is wrong with the data comes through, however many alarms there are.
    parts = [one.text for k, one in enumerate(concerns) if k < _MOST_NAMED or one in own]
    parts += [f"{len(concerns) - len(parts)} more"] * (len(concerns) > len(parts))
    parts += [f"{minor} minor"] * bool(minor)
    return Headline(concerns[0].level, " · ".join(parts))


def _of_the_data(health: Health) -> Iterator[Headline]:
    missing = [f"{health.sources_lost} of {health.sources} sources lost"] * bool(
        health.sources_lost
    )
    missing += [f"{health.pmus_out} of {health.pmus} PMUs out"] * bool(health.pmus_out)
    if health.status == "lost":
        yield Headline("lost", f"STREAM LOST: {_UNKNOWN}")
    elif health.status == "not enough data":
        yield Headline("lost", f"NOT ENOUGH DATA: {_UNKNOWN}")
    elif health.status == "degraded":
        level = "lost" if 2 * health.pmus_out > health.pmus else "warning"
        yield Headline(level, f"DEGRADED: {', '.join(missing)}")
    elif health.status == "starting":
        yield Headline("starting", "Starting: collecting the first seconds of data")
    elif missing:
        yield Headline("good", ", ".join(missing))
    if health.unwritten:
        yield Headline("warning", "The log cannot be written")


def _of_alarm(entry: Entry) -> Headline | None:
    if entry["kind"] == "stability":
        return Headline("critical", entry["summary"].replace("unstable", "UNSTABLE", 1))
    if entry["kind"] == "tampering":
        return Headline("warning", "Suspected tampering")
    if entry["kind"] == "low_damping":
        return Headline("warning", "Low damping")
    if entry["kind"] == "data_quality":
        # Outages and lost sources are in the status. The other conditions have no onset.
        return None if "start_utc" in entry else Headline("warning", "Trouble with the data")
    if severity_of(entry) < MAJOR:
        return None
    subtype = entry.get("subtype", "unknown").replace("_", " ")
    remarks = [subtype] * (subtype != "unknown")
    remarks += ["uncorroborated"] * (entry.get("corroborated") is False)
    name = entry["kind"].replace("_", " ") + f" ({', '.join(remarks)})" * bool(remarks)
    return Headline(entry["severity"], f"{entry['severity'].upper()}: {name}")
