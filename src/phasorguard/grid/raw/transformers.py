"""A RAW file's transformers, as branches on the system base."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from phasorguard.grid.case import SMALLEST_REACTANCE_PU, Branch, Bus
from phasorguard.grid.raw.sections import Entry, RawFile

_OPEN_WINDINGS = {0: (0, 1, 2), 1: (), 2: (1,), 3: (2,), 4: (0,)}
"""By a three-winding transformer's status."""


class _Table(NamedTuple):
    """Factors on a transformer's impedance, by its ratio or its phase shift."""

    settings: list[float]
    factors: list[complex]


class _Winding(NamedTuple):
    bus: int
    ratio: float
    shift_deg: float
    correction: complex


def read_transformers(raw: RawFile, spare_numbers: Iterator[int]) -> tuple[list[Bus], list[Branch]]:
    """The star points of the three-winding transformers, and every transformer's branches."""
    tables, lines = _correction_tables(raw), iter(raw.lines("transformer"))
    stars, branches = [], []
    for line in lines:
        first = raw.entry("transformer", line)
        ends = "IJK" if first.whole("K") else "IJ"
        impedances = raw.continuation("impedances", lines, first)
        entries = [raw.continuation("winding", lines, first) for _ in ends]
        status = first.choice("STAT", range(5) if len(ends) == 3 else (0, 1))
        buses = [raw.bus(first, end) for end in ends]
        closed = [k for k, bus in enumerate(buses) if bus in raw.live]
        closed = [k for k in closed if k not in _OPEN_WINDINGS[status]]
        if len(closed) < 2:
            continue
        windings = [
            _winding(raw, first, *pair, tables) for pair in zip(buses, entries, strict=True)
        ]
        shunt = _magnetising(raw, first, impedances, entries[0])
        if len(ends) == 2:
            one, other = windings
            z = _impedance(raw, first, impedances, 1) * one.correction * other.ratio**2
            seen = one._replace(ratio=one.ratio / other.ratio)
            branches.append(_branch(first, seen, other.bus, z, shunt))
            continue
        between = np.array([_impedance(raw, first, impedances, pair) for pair in (1, 2, 3)])
        corrections = np.array([winding.correction for winding in windings])
        if first.whole("ZCOD"):
            between, corrections = between * corrections, np.ones(3)
        legs = corrections * (between.sum() / 2 - np.roll(between, -1))
        # The stored star voltage is often stale, and a stiff leg makes that a poor start.
        stiffest = windings[min(closed, key=lambda k: abs(legs[k]))]
        near = raw.buses[stiffest.bus]
        vm, va_deg = near.positive("VM", 1) / stiffest.ratio, near.number("VA") - stiffest.shift_deg
        stars.append(star := Bus(next(spare_numbers), False, vm, va_deg, internal=True))
        branches += [
            _branch(first, windings[k], star.number, complex(legs[k]), shunt if k == 0 else 0j)
            for k in closed
        ]
    return stars, branches


def _branch(first: Entry, winding: _Winding, to_bus: int, z: complex, shunt: complex) -> Branch:
    if winding.bus == to_bus:
        raise first.refuse(f"the transformer joins bus {to_bus} to itself")
    x = z.imag if abs(z) > 1e-9 else SMALLEST_REACTANCE_PU
    return Branch(
        winding.bus, to_bus, z.real, x, tap=winding.ratio, shift_deg=winding.shift_deg,
        transformer=True, circuit=first.text("CKT"), from_shunt=shunt,
    )  # fmt: skip


def _rated_over_base(raw: RawFile, bus: int, winding: Entry) -> float:
    base_kv = raw.buses[bus].number("BASKV")
    return winding.positive("NOMV", base_kv) / base_kv if base_kv > 0 else 1.0


def _winding(
    raw: RawFile, first: Entry, bus: int, entry: Entry, tables: dict[int, _Table]
) -> _Winding:
    """CW says whether the ratio is per unit of the bus's voltage, in kV, or of the winding's."""
    unit, base_kv = first.choice("CW", (1, 2, 3)), raw.buses[bus].number("BASKV")
    if unit == 2 and base_kv <= 0:
        raise first.refuse(f"the ratio is in kV, but bus {bus} has no base voltage")
    ratio = entry.positive("WINDV", base_kv) / base_kv if unit == 2 else entry.positive("WINDV", 1)
    ratio *= _rated_over_base(raw, bus, entry) if unit == 3 else 1
    shift_deg, correction = entry.number("ANG"), 1 + 0j
    if number := entry.whole("TAB"):
        if number not in tables:
            raise entry.refuse(f"there is no impedance correction table {number}")
        settings, factors = tables[number]
        by_angle = abs(entry.whole("COD")) in (3, 5) or settings[0] < 0.5 or settings[-1] > 1.5
        correction = complex(np.interp(shift_deg if by_angle else ratio, settings, factors))
    return _Winding(bus, ratio, shift_deg, correction)


def _impedance(raw: RawFile, first: Entry, entry: Entry, pair: int) -> complex:
    """CZ says whether it is on the system's base, on its own, or a loss in watts and a size."""
    unit = first.choice("CZ", (1, 2, 3))
    r, x = entry.number(f"R{pair}"), entry.number(f"X{pair}", None)
    own_mva = raw.base_mva if unit == 1 else entry.positive(f"SBASE{pair}", raw.base_mva)
    if unit == 3:
        r /= 1e6 * own_mva
        if abs(x) < r:
            raise entry.refuse("the load loss needs more resistance than the whole impedance")
        x = float(np.copysign(np.sqrt(x * x - r * r), x))
    return complex(r, x) * raw.base_mva / own_mva


def _magnetising(raw: RawFile, first: Entry, impedances: Entry, winding: Entry) -> complex:
    """CM says whether it is an admittance, or a loss in watts and an exciting current."""
    if first.choice("CM", (1, 2)) == 1:
        return complex(first.number("MAG1"), first.number("MAG2"))
    g = first.number("MAG1") / (1e6 * raw.base_mva)
    y = first.number("MAG2") * impedances.positive("SBASE1", raw.base_mva) / raw.base_mva
    rated = _rated_over_base(raw, raw.bus(first), winding)
    return complex(g, -np.sqrt(max(y * y - g * g, 0))) / rated**2


def _correction_tables(raw: RawFile) -> dict[int, _Table]:
    """From version 34 on, factors are complex and a table may run over several lines."""
    width = 3 if raw.version >= 34 else 2
    tables: dict[int, _Table] = {}
    table = _Table([], [])
    for line in raw.lines("impedance correction"):
        entry = Entry(line.place, {f"field {k}": text for k, text in enumerate(line.fields, 1)})
        values = [entry.number(name) for name in entry.fields]
        if len(values) % width == 1:
            table = tables[int(values.pop(0))] = _Table([], [])
        if len(values) % width or not tables:
            raise entry.refuse(f"a correction table needs its number, then {width} values a point")
        for setting, *factor in zip(*[iter(values)] * width, strict=True):
            if any(factor):
                if table.settings and setting <= table.settings[-1]:
                    raise entry.refuse("the points of a correction table must be in rising order")
                table.settings.append(setting)
                table.factors.append(complex(*factor))
    return {number: table for number, table in tables.items() if table.settings}
