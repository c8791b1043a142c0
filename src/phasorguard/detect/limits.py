"""The physical limits. Whatever passes one is a finding, and no model has a say in it."""

import tomllib
from dataclasses import dataclass, fields
from math import isfinite
from pathlib import Path

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike

TOLERANCE = 0.97
"""Limits trip at this share of their value, so that noise and averaging hide no event at one."""
_LARGEST_FILE_BYTES = 1 << 16
_LONGEST_S = 30


@dataclass(frozen=True)
class Limits:
    voltage_step_percent: float = 3
    """Within a second."""
    voltage_level_percent: float = 10
    """From the level of the last ten minutes, at any speed."""
    interruption_percent: float = 10
    """What is left of that level."""
    open_line_percent: float = 10
    """What is left of a loaded line's current."""
    frequency_change_mhz: float = 150
    """Within a minute."""
    frequency_from_nominal_mhz: float = 200
    island_mhz: float = 50
    island_s: float = 5
    oscillation_voltage_percent: float = 1
    oscillation_mhz: float = 20
    oscillation_mw: float = 25

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            most = 90 if name.endswith("percent") else _LONGEST_S if name.endswith("_s") else 1e6
            if type(value) not in (int, float) or not (isfinite(value) and 0 < value <= most):
                raise InputError(f"{name} is {value!r}: give a number above 0, up to {most:,.0f}")

    @classmethod
    def of(cls, source: "Limits | PathLike | None") -> "Limits":
        """The defaults, with whatever a TOML file changes."""
        if source is None or isinstance(source, Limits):
            return source or cls()
        try:
            if Path(source).stat().st_size > _LARGEST_FILE_BYTES:
                raise ValueError("it is over 64 KiB")
            stated = tomllib.loads(Path(source).read_text("utf-8-sig"))
            stated = {name.lower(): value for name, value in stated.items()}
            known = [field.name for field in fields(cls)]
            if unknown := sorted(stated.keys() - known):
                raise ValueError(f"no limit is called {unknown[0]!r}; they are {', '.join(known)}")
            return cls(**stated)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{source}: {error}. A limits file is UTF-8 text with lines such as "
                "'voltage_step_percent = 2.5'"
            ) from error
