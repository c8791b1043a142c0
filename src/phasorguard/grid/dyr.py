"""Reads the records of a PSS/E dynamic data file."""

import re
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike

LARGEST_BYTES = 200 << 20
_FIELD = re.compile(r"""'([^']*)'|"([^"]*)"|(/)|([^\s,/]+)""")


@dataclass(frozen=True)
class Record:
    place: str
    bus: str
    model: str
    id: str
    fields: tuple[str, ...]

    def numbers(self, text_at: Container[int] = ()) -> tuple[float, ...]:
        """The record's values, with 0 at the positions that hold text."""
        fields = ["0" if k in text_at else field for k, field in enumerate(self.fields)]
        for field in fields:
            if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([de][-+]?\d+)?", field, re.IGNORECASE):
                raise InputError(
                    f"{self.place}: {field[:40]!r} in this {self.model} record is not a number; "
                    "correct it, or end the record before it with /"
                )
        return tuple(float(field.upper().replace("D", "E")) for field in fields)


def read_dyr(path: PathLike) -> list[Record]:
    """A record runs over any number of lines to a slash, after which its line is a comment."""
    if not Path(path).is_file() or Path(path).stat().st_size > LARGEST_BYTES:
        raise InputError(f"{path} is not a file of under {LARGEST_BYTES >> 20} MB: check the path")
    records: list[Record] = []
    fields: list[str] = []
    first_line = 0
    for number, line in enumerate(Path(path).read_text("utf-8-sig", "replace").splitlines(), 1):
        if line.lstrip().startswith(("@!", "#", "!")):
            continue
        for single, double, slash, bare in _FIELD.findall(line):
            if slash:
                if fields:
                    records.append(_record(f"{path}, line {first_line}", fields))
                fields = []
                break
            first_line = first_line if fields else number
            fields.append((single + double + bare).strip())
    if fields not in ([], ["\x1a"]):
        raise InputError(
            f"{path}, line {first_line}: this record has no closing /; the file may be truncated"
        )
    if not records:
        raise InputError(f"{path} holds no records: give a PSS/E dynamic data (.dyr) file")
    return records


def _record(place: str, fields: list[str]) -> Record:
    if len(fields) < 3:
        raise InputError(
            f"{place}: a record needs a bus, a model and a machine id; complete or delete it"
        )
    bus, model, id, *values = fields
    if model.upper() == "USRMDL" and values:
        model = values[0]
    return Record(place, bus, model.upper(), id.upper(), tuple(values))
