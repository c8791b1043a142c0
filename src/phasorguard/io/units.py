"""Units as files write them, and the conversion to the recording's."""

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import QUANTITIES
from phasorguard.io.series import RECTANGULAR, Series

_POWER = {"": 1e-6, "k": 1e-3, "m": 1.0}
_PER_UNIT = {"pu": ("pu", 1.0), "p.u.": ("pu", 1.0), "p.u": ("pu", 1.0), "per unit": ("pu", 1.0)}
_ANGLES = dict.fromkeys(
    ("deg", "degs", "degree", "degrees", "°", "º"), ("deg", 1.0)
) | dict.fromkeys(("rad", "rads", "radian", "radians"), ("deg", 180 / np.pi))
UNITS: dict[str, dict[str, tuple[str, float]]] = {
    "vm": dict.fromkeys(("v", "volt", "volts", "vrms"), ("kV", 1e-3))
    | dict.fromkeys(("kv", "kvrms", "kilovolts"), ("kV", 1.0))
    | _PER_UNIT,
    "im": dict.fromkeys(("a", "amp", "amps", "ampere", "amperes", "arms"), ("A", 1.0))
    | {"ka": ("A", 1e3)}
    | _PER_UNIT,
    "va": _ANGLES,
    "ia": _ANGLES,
    "f": {"hz": ("Hz", 1.0), "hertz": ("Hz", 1.0), "mhz": ("Hz", 1e-3)} | _PER_UNIT,
    "p": {f"{prefix}w": ("MW", factor) for prefix, factor in _POWER.items()} | _PER_UNIT,
    "q": {f"{prefix}var": ("Mvar", factor) for prefix, factor in _POWER.items()} | _PER_UNIT,
}
"""By quantity and lower-case spelling: the recording's unit, and the factor to it."""


def quantities_in(unit: str) -> set[str]:
    return {quantity for quantity, known in UNITS.items() if unit.lower() in known}


def infer_angle_unit(
    angles: list[np.ndarray], turns: list[tuple[np.ndarray, np.ndarray]]
) -> str | None:
    """ "deg" or "rad" for columns that state neither, or None if their values could be both.

    `turns` pairs an angle's change in each frame with the turns that its frequency accounts for.
    """
    finite = [angle[np.isfinite(angle)] for angle in angles]
    # Only degrees wrap by 360.
    if any((np.abs(np.diff(angle)) > 300).any() and np.abs(angle).max() <= 360 for angle in finite):
        return "deg"
    for change, expected in turns:
        telling = np.isfinite(change) & (np.abs(expected) > 3e-5)
        if telling.sum() > 30:
            per_turn = np.median(change[telling] / expected[telling])
            for unit, whole in (("deg", 360), ("rad", 2 * np.pi)):
                if 0.5 < per_turn / whole < 2:
                    return unit
    largest = max(np.quantile(np.abs(angle), 0.99) if angle.size else 0 for angle in finite)
    if largest > 6.3:
        return "deg" if largest <= 361 else None
    wraps = any((np.abs(np.abs(np.diff(angle)) - 2 * np.pi) < 0.3).any() for angle in finite)
    return "rad" if wraps or largest == 0 else None


def known_unit(series: Series) -> tuple[str, float]:
    """The recording's unit, and the factor to it."""
    if series.quantity == "status" or series.unit in ("", "-"):
        return "", 1.0
    quantity = f"{series.quantity[0]}m" if series.quantity in RECTANGULAR else series.quantity
    if series.unit.lower() not in (known := UNITS[quantity]):
        raise InputError(
            f"{series.place}: {series.unit!r} is not a unit of {QUANTITIES[quantity]}; "
            f"write one of {', '.join(known)}"
        )
    return known[series.unit.lower()]


def in_known_unit(series: Series) -> Series:
    unit, factor = known_unit(series)
    return series.holding(series.values * factor if factor != 1 else series.values, unit)
