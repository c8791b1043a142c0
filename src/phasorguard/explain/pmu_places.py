"""Reads from a PMU's name which bus and line it measures."""

import re
from dataclasses import dataclass

_LINE = (
    r"sub\W*(\d+)\W*ln\W*(\d+)(?:-(\w+))?",
    r"(?:bus|line|branch|ln)[\s_:#]*(\d+)[\s_]*(?:to|-|>|->|_)[\s_]*(?:bus[\s_]*)?(\d+)"
    r"(?:[\s_,-]+(?:circuit|ckt)?[\s_]*(\d\w?)\b)?",
    r"^(\d+)[-_](\d+)(?:[-_](\w\w?))?$",
)
_BUS = (r"(?:bus|sub)[\s_:#]*(\d+)", r"^b?(\d+)(?:$|[\s_:]+(?!kv\b))")


@dataclass(frozen=True)
class Place:
    bus: int | None = None
    far_bus: int | None = None
    circuit: str | None = None


def place_of(name: str) -> Place:
    """Names such as `bus 5`, `bus 5 to 7 circuit 2`, `5-7-2`, `Sub:5:Ln:7-2` or `5 MALIN`."""
    for pattern in _LINE:
        if found := re.search(pattern, name, re.IGNORECASE):
            return Place(int(found[1]), int(found[2]), found[3])
    for pattern in _BUS:
        if found := re.search(pattern, name, re.IGNORECASE):
            return Place(int(found[1]))
    return Place()
