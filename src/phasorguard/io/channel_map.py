"""A TOML file that says what columns are, where their names cannot."""

import json
import tomllib
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.recording import QUANTITIES
from phasorguard.io.frame_times import FASTEST_HZ
from phasorguard.io.phase_labels import LINE_TO_LINE
from phasorguard.io.series import RECTANGULAR, Channel
from phasorguard.io.text import check_encoding
from phasorguard.io.zones import zone_named

IGNORE = "ignore"
_CHOICES = {
    "angles": ("", "deg", "rad"),
    "dates": ("", "day first", "month first", "year first"),
    "voltages": ("", LINE_TO_LINE, "phase to neutral"),
    "quantity": ("", *QUANTITIES, *RECTANGULAR, "status", IGNORE),
}
_LARGEST_BYTES = 16 << 20
_HEADING = f"""# Correct this, then pass it as --map. What stays empty is read from the names.
# quantity: vm, va, im or ia (voltage or current, magnitude or angle), f, p, q, status, or {IGNORE}.
# phase: a, b, c, ab, bc, ca, positive, negative or zero.
# A file's name may hold * and ?. Its own quantity and unit serve every column that states none.

angles = ""  # "deg" or "rad"
dates = ""  # "day first", "month first" or "year first"
voltages = ""  # "line to line" or "phase to neutral"
"""


@dataclass(frozen=True)
class ChannelMap:
    angles: str = ""
    dates: str = ""
    files: dict[str, dict[str, Any]] = field(default_factory=dict)
    voltages: str = ""
    timezone: str = ""
    encoding: str = ""
    rate_hz: float | None = None
    """Of files that have no time column."""

    @classmethod
    def load(
        cls,
        source: "PathLike | ChannelMap | None",
        timezone: str = "",
        encoding: str = "",
        rate_hz: float | None = None,
    ) -> "ChannelMap":
        """The other arguments take the place of what the map says."""
        stated = source or cls()
        stated = stated if isinstance(stated, ChannelMap) else cls._read(stated)
        timezone, encoding = timezone or stated.timezone, encoding or stated.encoding
        check_encoding(encoding)
        if timezone and not zone_named(timezone):
            raise InputError(
                f"{timezone!r} is not a time zone: give one like America/Chicago or UTC+5:30"
            )
        if rate_hz is not None and not 1e-4 < rate_hz <= FASTEST_HZ:
            raise InputError(f"the rate is {rate_hz:g}: give the frames a second, such as 30")
        rate_hz = rate_hz or stated.rate_hz
        return replace(stated, timezone=timezone, encoding=encoding, rate_hz=rate_hz)

    @classmethod
    def _read(cls, source: PathLike) -> "ChannelMap":
        try:
            if Path(source).stat().st_size > _LARGEST_BYTES:
                raise ValueError("it is over 16 MiB")
            stated = tomllib.loads(Path(source).read_text("utf-8-sig"))
            top = ("angles", "dates", "voltages", "timezone", "encoding")
            _check(stated, "the top", top, "files")
            for pattern, file in stated.get("files", {}).items():
                _check(file, pattern, ("quantity", "unit", "voltages"), "columns")
                for name, column in file.get("columns", {}).items():
                    _check(column, name, ("pmu", "quantity", "unit", "phase", "voltages"))
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{source} is not a channel map ({error}): 'phasorguard info --draft-map' writes "
                "one"
            ) from error
        return cls(**stated)

    def applied(
        self,
        source: str,
        names: dict[int, str],
        found: dict[int, Channel],
        in_table: bool = True,
    ) -> dict[int, Channel]:
        """The channels of a file's columns `names`, given what was `found` without the map. In a
        stream, only a channel's name can change what it measures."""
        file_name, channels = Path(source).name.casefold(), dict(found)
        if self.voltages:
            channels = {k: replace(one, voltages=self.voltages) for k, one in found.items()}
        for pattern, file in self.files.items():
            if not (pattern.casefold() == file_name or fnmatch(file_name, pattern.casefold())):
                continue
            columns = {name.casefold(): own for name, own in file.get("columns", {}).items()}
            shared = file if in_table else {"voltages": file.get("voltages")}
            for k, name in names.items():
                pmu = name if in_table else name.rpartition(":")[0]
                usual = channels.get(k, Channel(pmu, "", voltages=self.voltages))
                own = (columns.get(key, {}) for key in (name.casefold(), f"#{k + 1}" * in_table))
                stated = (vars(usual), shared, *own)
                values = {key: value for part in stated for key, value in part.items() if value}
                if values.get("pmu", "") != usual.pmu:
                    values["circuit"] = ""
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
            keys: tuple[str, ...] = ("pmu",) if shared else ("pmu", "quantity", "unit")
            keys += ("phase",) * bool(stated["phase"])
            cells = ", ".join(f"{key} = {quoted(stated[key])}" for key in keys)
            lines.append(f"{quoted(name)} = {{ {cells} }}")
        lines.append("")
    return "\n".join(lines)
