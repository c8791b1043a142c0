"""Splits a RAW file into its sections, and their lines into named fields."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.grid.fortran import as_number, read_lines, unquoted
from phasorguard.grid.raw.versions import VERSIONS, field_names, section_named, section_order

_QUOTED = r"""'.{0,120}?'(?=[\s,/]|$)|".{0,120}?"(?=[\s,/]|$)"""
"""A quoted name may hold an apostrophe."""
_FIELD = re.compile(rf"\s*(?:/.*|$|({_QUOTED}|[^\s,/]*)\s*,?)")
_SECTION_END = re.compile(r"\s*0+[\s,]*(?:/(.*)|(END.*))?", re.IGNORECASE)
_FILE_END = re.compile(r"\s*Q[\s,]*(/.*)?", re.IGNORECASE)
_SETTINGS = re.compile(r"\s*(GENERAL|GAUSS|NEWTON|ADJUST|TYSL|SOLVER|RATING|SWDRATNAM)\b", re.I)
_READABLE = f"save it as version {VERSIONS[0]} to {VERSIONS[-1]}"


class Line(NamedTuple):
    place: str
    text: str

    @property
    def fields(self) -> list[str]:
        """Commas or blanks part the fields, and a slash starts a comment."""
        fields = _FIELD.findall(self.text)
        while fields and not fields[-1]:
            fields.pop()
        return fields


@dataclass(frozen=True)
class Entry:
    """A line's fields by name. One that is blank or left off takes its default."""

    place: str
    fields: dict[str, str]

    def refuse(self, reason: str) -> InputError:
        return InputError(f"{self.place}: {reason}; correct that record")

    def text(self, name: str, default: str = "1") -> str:
        return unquoted(self.fields.get(name, "")) or default

    def number(self, name: str, default: float | None = 0.0) -> float:
        field = self.fields.get(name)
        value = as_number(field) if field else default
        if value is None:
            raise self.refuse(
                f"{name} is {field[:40]!r}, which is not a number"
                if field
                else f"{name} is missing"
            )
        return value

    def positive(self, name: str, default: float) -> float:
        """Writers put 0 where they mean the default."""
        if (value := self.number(name)) < 0:
            raise self.refuse(f"{name} must be above 0, not {value:g}")
        return float(value or default)

    def whole(self, name: str, default: int | None = 0) -> int:
        if (value := self.number(name, default)) % 1 or abs(value) > 1e9:
            raise self.refuse(f"{name} must be a whole number of up to nine digits, not {value:g}")
        return int(value)

    def choice(self, name: str, allowed: Container[int] = (0, 1), default: int = 1) -> int:
        if (value := self.whole(name, default)) not in allowed:
            raise self.refuse(
                f"{name} cannot be {value}: a field is missing, or the heading's version is wrong"
            )
        return value


class RawFile:
    def __init__(self, path: PathLike) -> None:
        self.path = path
        self.notes: list[str] = []
        lines = [Line(f"{path}, line {k}", text) for k, text in enumerate(read_lines(path), 1)]
        first = next((k for k, line in enumerate(lines) if _holds_data(line)), 0)
        self.column_titles = [line.text for line in lines if line.text.lstrip().startswith("@!")]
        # The two lines after the heading are free text.
        body = [line for line in lines[first + 3 :] if _holds_data(line)]
        self.version = _version(lines[first], body, self.notes)
        heading = self.entry("heading", lines[first])
        if heading.whole("IC"):
            raise heading.refuse("IC = 1 marks changes to another case, and not a whole one")
        self.base_mva = heading.positive("SBASE", 100.0)
        self.nominal_hz = heading.positive("BASFRQ", 60.0)
        self.blocks: dict[str, list[list[Line]]] = defaultdict(list)
        self._split([line for line in body if not _SETTINGS.match(line.text)])

    def _split(self, body: list[Line]) -> None:
        """Sections come in their version's order, unless the comments on their ends say otherwise.

        Many writers leave out the sections that they have no use for.
        """
        order = section_order(self.version)
        expected, block = "bus", list[Line]()
        for line in body:
            if _FILE_END.fullmatch(line.text):
                self.blocks[expected].append(block)
                return
            if not (end := _SECTION_END.fullmatch(line.text)):
                block.append(line)
                continue
            ended, _, begun = (end[1] or end[2] or "").upper().partition("BEGIN")
            name = section_named(ended.partition("END")[2]) or expected
            if not block and not self.blocks:
                continue  # This closes the system-wide settings.
            self.blocks[name].append(block)
            following = order[order.index(name) + 1 :] if name in order else []
            last = name if name == "substation" else "unknown"
            expected, block = section_named(begun) or next(iter(following), last), []
        if block or "branch" not in self.blocks:
            raise InputError(
                f"{self.path} ends inside its {expected} data: it may be truncated. If it is "
                "whole, add a last line that holds Q"
            )
        if "switched shunt" not in self.blocks:
            self.notes.append(f"{self.path} ends before its {expected} data, with no closing Q")

    def lines(self, section: str) -> list[Line]:
        return [line for block in self.blocks.get(section, ()) for line in block]

    def entry(self, kind: str, line: Line, version: int | None = None) -> Entry:
        names = _field_names(kind, version or self.version)
        return Entry(line.place, dict(zip(names, line.fields, strict=False)))

    def entries(self, section: str) -> list[Entry]:
        """The records of a section that gives each one line."""
        return [self.entry(section, line) for line in self.lines(section)]

    def continuation(self, kind: str, lines: Iterator[Line], first: Entry) -> Entry:
        """The next line of a record of several."""
        if (line := next(lines, None)) is None:
            raise first.refuse("the record that starts here lacks a line")
        return self.entry(kind, line)

    @cached_property
    def buses(self) -> dict[int, Entry]:
        buses: dict[int, Entry] = {}
        for entry in self.entries("bus"):
            if buses.setdefault(number := entry.whole("I", None), entry) is not entry:
                raise entry.refuse(f"bus {number} is defined twice")
        return buses

    @cached_property
    def live(self) -> set[int]:
        """The buses in service."""
        return {n for n, bus in self.buses.items() if bus.choice("IDE", (-2, 1, 2, 3, 4)) != 4}

    def bus(self, entry: Entry, name: str = "I") -> int:
        """A minus sign only marks the metered end of a branch."""
        if (number := abs(entry.whole(name, None))) not in self.buses:
            raise entry.refuse(f"there is no bus {number}")
        return number

    def in_service(self, section: str) -> list[tuple[int, Entry]]:
        """The records in service of equipment at one bus, each with that bus."""
        at_bus = [(self.bus(entry), entry) for entry in self.entries(section)]
        return [(bus, entry) for bus, entry in at_bus if entry.choice("STAT") and bus in self.live]


_field_names = cache(field_names)


def _holds_data(line: Line) -> bool:
    return line.text.lstrip(" \t,")[:1] not in ("", "/", "@", "#")


def _version(heading: Line, body: list[Line], notes: list[str]) -> int:
    fields = heading.fields
    if not fields or any(field and as_number(field) is None for field in fields[:2]):
        raise InputError(
            f"{heading.place}: a RAW file starts with IC, SBASE and REV, such as 0, 100.0, 33; "
            "give a PSS/E power flow file"
        )
    # Before version 31, only the heading's comment gave the version.
    mentioned = re.search(r"PSS\W{0,3}(?:TM|R)?\W{0,3}E\W{0,3}(\d\d)\b", heading.text.upper())
    stated = as_number(fields[2]) if fields[2:] else None
    if version := int(stated or (mentioned[1] if mentioned else 0)):
        if version not in VERSIONS:
            raise InputError(f"{heading.place}: RAW version {version} is not read; {_READABLE}")
        return version
    bus = body[0].fields if body else []
    if len(bus) not in (9, 11, 13) or as_number(bus[1]) is not None:
        raise InputError(
            f"{heading.place}: no RAW version is stated, and the first bus is not in the layout of "
            f"version 30 to 33. The file may be older: {_READABLE}, or give it as the third field"
        )
    version = 30 if len(bus) == 11 else 33
    notes.append(f"{heading.place} states no version; the buses have the layout of {version}")
    return version
