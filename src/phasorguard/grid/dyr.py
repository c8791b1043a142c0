"""Reads the records of a PSS/E dynamic data file."""

import re
from collections.abc import Container
from dataclasses import dataclass

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.grid.fortran import as_number, read_lines, unquoted

_FIELD = re.compile(r"""'[^']{0,120}'|"[^"]{0,120}"|/|[^\s,/'"]+""")
_MODEL_NAME = re.compile(r"[A-Z][A-Z0-9_]{3,}")
"""Ids have two characters at most, so nothing else in a library model's record looks like this."""


@dataclass(frozen=True)
class Record:
    place: str
    bus: str
    model: str
    id: str
    fields: tuple[str, ...]
    closed: bool = True
    """False where the slash is missing, and the record ran into the next."""

    def numbers(self, text_at: Container[int] = ()) -> tuple[float, ...]:
        """The record's values, with 0 at the positions that hold text."""
        values = []
        for k, field in enumerate(self.fields):
            if (value := 0.0 if k in text_at else as_number(field)) is None:
                raise InputError(
                    f"{self.place}: {field[:40]!r} in this {self.model} record is not a number; "
                    "correct it"
                )
            values.append(value)
        return tuple(values)


def read_dyr(path: PathLike) -> list[Record]:
    """A record runs over any number of lines to a slash, after which its line is a comment."""
    records: list[Record] = []
    fields: list[str] = []
    place = ""
    for number, line in enumerate(read_lines(path), 1):
        if line.lstrip().startswith(("@!", "#", "!")):
            continue
        for column, field in enumerate(_FIELD.findall(line)):
            if field == "/":
                if fields:
                    records.append(_record(place, fields))
                fields = []
                break
            place = place if fields else f"{path}, line {number}"
            fields.append(unquoted(field))
            if _starts_another(fields, second_on_line=column == 1):
                records.append(_record(place, fields[:-2], closed=False))
                fields, place = fields[-2:], f"{path}, line {number}"
    if fields:
        raise InputError(f"{place}: this record has no closing /; the file may be truncated")
    if not records:
        raise InputError(f"{path} holds no records: give a PSS/E dynamic data (.dyr) file")
    return records


def _starts_another(fields: list[str], second_on_line: bool) -> bool:
    """Whether the last two fields are a bus and a model. A user's model has names of its own."""
    if len(fields) < 3 or not fields[-2].isdigit() or not _MODEL_NAME.fullmatch(fields[-1]):
        return False
    return (second_on_line and len(fields) > 4) or not fields[1].startswith("USR")


def _record(place: str, fields: list[str], closed: bool = True) -> Record:
    if not closed and not fields[0].isdigit():
        fields = [*fields, "", ""]  # A line of text, such as a title.
    if len(fields) < 3:
        raise InputError(
            f"{place}: a record needs a bus, a model and a machine id; complete or delete it"
        )
    bus, model, id, *values = fields
    if model == "USRMDL" and values:
        model = values[0]
    return Record(place, bus, model, id or "1", tuple(values), closed)
