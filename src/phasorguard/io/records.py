"""Tells separate triggered records from the parts of one recording."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from phasorguard.io.series import Channels

LONGEST_RECORD_S = 60
_LONGEST_ALIKE_S = 12
"""Undated files with one span are one recording's PMUs if longer, and separate records if not."""
_JOINING_GAP_S = 1.0


@dataclass(frozen=True)
class Span:
    file: Path
    start_s: float
    end_s: float
    clock: tuple[float, bool, str]
    quantities: frozenset[str]
    short: bool

    @classmethod
    def of(cls, file: Path, channels: Channels, whole: bool) -> "Span":
        start_s, end_s = channels.seconds[0], channels.seconds[-1] + 1 / channels.rate_hz
        quantities = frozenset(one.quantity for one in channels.series) - {"status"}
        short = whole and end_s - start_s <= LONGEST_RECORD_S + 0.5
        return cls(file, start_s, end_s, channels.clock, quantities, short)


def separate_records(spans: list[Span]) -> list[list[Path]] | None:
    """The files of each record, or None unless there are several and most are short."""
    by_clock = defaultdict(list)
    for span in spans:
        by_clock[span.clock].append(span)
    groups = []
    for (_, dated, date), alike in by_clock.items():
        groups += _chained(alike) if dated or date else _undated(alike)
    short = sum(
        max(one.end_s for one in group) - group[0].start_s <= LONGEST_RECORD_S + 0.5
        and all(one.short for one in group)
        for group in groups
    )
    if len(groups) < 2 or 2 * short <= len(groups):
        return None
    groups.sort(key=lambda group: (group[0].start_s * group[0].clock[1], group[0].file))
    return [[one.file for one in group] for group in groups]


def _chained(spans: list[Span]) -> list[list[Span]]:
    """Those that overlap or follow on stay together."""
    groups: list[list[Span]] = []
    end_s = -float("inf")
    for span in sorted(spans, key=lambda one: one.start_s):
        if span.start_s > end_s + max(_JOINING_GAP_S, 1 / span.clock[0]):
            groups.append([])
        groups[-1].append(span)
        end_s = max(end_s, span.end_s)
    return groups


def _undated(spans: list[Span]) -> list[list[Span]]:
    """Times that start afresh in each file say nothing of which belong together."""
    groups = []
    for chain in _chained(spans):
        lengths = {round(one.end_s - one.start_s) for one in chain}
        restarting = all(one.start_s - chain[0].start_s < _JOINING_GAP_S for one in chain)
        if not restarting or (max(lengths) - min(lengths) < 2 and min(lengths) > _LONGEST_ALIKE_S):
            groups.append(chain)
            continue
        held: set[str] = set()
        for span in sorted(chain, key=lambda one: one.file):
            if not held or held & span.quantities or abs(span.end_s - groups[-1][0].end_s) > 0.1:
                groups.append([])
                held = set()
            groups[-1].append(span)
            held |= span.quantities
    return groups
