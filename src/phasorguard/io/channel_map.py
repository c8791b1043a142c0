"""A TOML file that says what columns are, where their names cannot."""

import json
import tomllib
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.recording import QUANTITIES
from phasorguard.io.names import Channel

IGNORE = "ignore"
_CHOICES = {
    "angles": ("", "deg", "rad"),
    "dates": ("", "day first", "month first"),
    "quantity": ("", *QUANTITIES, "status", IGNORE),
}
_LARGEST_BYTES = 16 << 20
_HEADING = f"""# Correct this, then pass it as --map. What stays empty is read from the names.
# quantity: vm, va, im or ia (voltage or current, magnitude or angle), f, p, q, status, or {IGNORE}.
# A file's name may hold * and ?. Its own quantity and unit serve every column that states none.

angles = ""  # "deg" or "rad"
dates = ""  # "day first" or "month first"
"""


@dataclass(frozen=True)
class ChannelMap:
    angles: str = ""
    dates: str = ""
    files: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def load(cls, source: "PathLike | ChannelMap | None") -> "ChannelMap":
        if source is None or isinstance(source, ChannelMap):
            return source or cls()
        try:
            if Path(source).stat().st_size > _LARGEST_BYTES:
                raise ValueError("it is over 16 MiB")
            stated = tomllib.loads(Path(source).read_text("utf-8-sig"))
            _check(stated, "the top", ("angles", "dates"), "files")
            for pattern, file in stated.get("files", {}).items():
                _check(file, pattern, ("quantity", "unit"), "columns")
                for name, column in file.get("columns", {}).items():
                    _check(column, name, ("pmu", "quantity", "unit", "phase"))
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{source} is not a channel map ({error}): 'phasorguard info --draft-map' writes "
                "one"
            ) from error
        return cls(**stated)

    def applied(
        self, source: str, names: dict[int, str], found: dict[int, Channel]
    ) -> dict[int, Channel]:
        """The channels of a file's columns `names`, given what was `found` without the map."""
        file_name, channels = Path(source).name.casefold(), dict(found)
        for pattern, file in self.files.items():
            if not (pattern.casefold() == file_name or fnmatch(file_name, pattern.casefold())):
                continue
            columns = {name.casefold(): own for name, own in file.get("columns", {}).items()}
            for k, name in names.items():
                usual = channels.get(k, Channel(name, ""))
                own = (columns.get(key, {}) for key in (name.casefold(), f"#{k + 1}"))
                stated = (vars(usual), file, *own)
                values = {key: value for part in stated for key, value in part.items() if value}
                channels[k] = Channel(*(values.get(key, "") for key in vars(usual)))
        return {k: one for k, one in channels.items() if one.quantity not in ("", IGNORE)}


def _check(table: Any, place: str, texts: tuple[str, ...], nested: str = "") -> None:
    if not isinstance(table, dict):
        raise ValueError(f"{place!r} must be a table")
    for key, value in table.items():
        if not isinstance(value, dict if key == nested else str) or key not in (*texts, nested):
            raise ValueError(f"{key!r} at {place!r}: give text for {', '.join(texts)}")
        if value not in _CHOICES.get(key, [value]):
            raise ValueError(f"{key} at {place!r} must be one of {', '.join(_CHOICES[key][1:])}")


def draft_text(files: dict[str, dict[str, Channel | None]]) -> str:
    """From each file's columns, and how each was understood."""

    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")

    lines = [_HEADING]
    for file, columns in files.items():
        section = f"files.{quoted(file)}"
        lines += [f"[{section}]", 'quantity = ""', 'unit = ""', "", f"[{section}.columns]"]
        # What every column shares is left to the file's two lines, so that one edit changes it.
        shared = len({one and one.quantity for one in columns.values()}) == 1
        for name, channel in columns.items():
            stated = vars(channel or Channel(name, ""))
            if shared:
                lines[lines.index(f"[{section}]") + 1] = f"quantity = {quoted(stated['quantity'])}"
            keys = ("pmu",) if shared else ("pmu", "quantity", "unit")
            cells = ", ".join(f"{key} = {quoted(stated[key])}" for key in keys)
            lines.append(f"{quoted(name)} = {{ {cells} }}")
        lines.append("")
    return "\n".join(lines)
