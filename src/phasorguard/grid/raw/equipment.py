"""The equipment in service in a RAW file."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from phasorguard.core.files import PathLike
from phasorguard.grid.case import SMALLEST_REACTANCE_PU, Branch, Bus, Generator, Load, Shunt
from phasorguard.grid.fortran import as_number
from phasorguard.grid.inventory import Inventory, RemoteControl, Unmodelled, held_voltage
from phasorguard.grid.raw.sections import Entry, RawFile
from phasorguard.grid.raw.substations import split_buses
from phasorguard.grid.raw.transformers import read_transformers
from phasorguard.grid.raw.unmodelled import read_unmodelled

FIRST_INTERNAL_BUS = 1_000_000
"""Past PSS/E's highest bus number, so that a mistyped bus is never taken for an internal one."""


def read_raw(path: PathLike) -> Inventory:
    raw = RawFile(path)
    if stray := raw.lines("unknown"):
        raise Entry(stray[0].place, {}).refuse(f"version {raw.version} has no section here")
    grid = Inventory(str(path), raw.base_mva, raw.nominal_hz, notes=raw.notes)
    grid.buses = [
        Bus(number, bus.whole("IDE") == 3, bus.positive("VM", 1), bus.number("VA"))
        for number, bus in raw.buses.items()
        if number in raw.live
    ]
    spare_numbers = count(max(FIRST_INTERNAL_BUS, max(raw.buses, default=0) + 1))
    _add_lines(grid, raw)
    stars, transformers = read_transformers(raw, spare_numbers)
    grid.buses += stars
    grid.branches += transformers
    _add_shunts(grid, raw)
    _add_loads(grid, raw)
    _add_generators(grid, raw, spare_numbers)
    grid.unmodelled += read_unmodelled(raw)
    grid.unmodelled += [
        Unmodelled(f"the open substation switches that split bus {bus}") for bus in split_buses(raw)
    ]
    return grid


def _add_lines(grid: Inventory, raw: RawFile) -> None:
    # Later releases of version 36 put a bypass flag after the status. Only the titles tell.
    has_bypass = any(re.search(r"BJ, *STAT, *BP\b", titles) for titles in raw.column_titles)
    for line in raw.lines("branch"):
        entry = raw.entry("branch", line)
        if as_number(entry.fields.get("NAME", "")) is not None and len(line.fields) < 25:
            raise entry.refuse(f"version {raw.version} has the line's name after B, not a rating")
        if _add_line(grid, raw, entry) and has_bypass and as_number([*line.fields, "", ""][24:][0]):
            grid.unmodelled.append(Unmodelled(f"the bypass of {grid.branches[-1]} ({line.place})"))
    for line in raw.lines("switching device"):
        # Some writers of version 36 keep the twelve ratings.
        _add_line(grid, raw, raw.entry("switching device", line, 35 if line.fields[16:] else None))


def _add_line(grid: Inventory, raw: RawFile, entry: Entry) -> bool:
    """Whether it was in service. A status of 2 is a switch that is stuck closed."""
    one, other = raw.bus(entry), raw.bus(entry, "J")
    if not (entry.choice("STAT", (0, 1, 2)) and one in raw.live and other in raw.live):
        return False
    r, x = entry.number("R"), entry.number("X", None)
    branch = Branch(
        one, other, r, x if r or x else SMALLEST_REACTANCE_PU, entry.number("B"),
        circuit=entry.text("CKT"),
        from_shunt=complex(entry.number("GI"), entry.number("BI")),
        to_shunt=complex(entry.number("GJ"), entry.number("BJ")),
    )  # fmt: skip
    grid.branches.append(branch)
    return True


def _add_shunts(grid: Inventory, raw: RawFile) -> None:
    # Version 30 keeps a bus's fixed shunt in the bus's own record.
    fixed = [(bus, entry) for bus, entry in raw.buses.items() if bus in raw.live]
    fixed += raw.in_service("fixed shunt")
    mva = [(bus, complex(entry.number("GL"), entry.number("BL"))) for bus, entry in fixed]
    mva += [(bus, 1j * entry.number("BINIT")) for bus, entry in raw.in_service("switched shunt")]
    grid.shunts += [Shunt(bus, value / raw.base_mva) for bus, value in mva if value]


def _add_loads(grid: Inventory, raw: RawFile) -> None:
    for bus, entry in raw.in_service("load"):
        power, current, admittance, made = (
            complex(entry.number(p), entry.number(q)) / raw.base_mva
            for p, q in (("PL", "QL"), ("IP", "IQ"), ("YP", "YQ"), ("DGENP", "DGENQ"))
        )
        if made and entry.whole("DGENM"):
            power -= made
            grid.notes.append(f"{entry.place}: distributed generation is netted against its load")
        grid.loads.append(Load(bus, power, current, admittance.conjugate()))


def _add_generators(grid: Inventory, raw: RawFile, spare_numbers: Iterator[int]) -> None:
    seen: set[tuple[int, str]] = set()
    for bus, entry in raw.in_service("generator"):
        generator = _generator(raw, bus, entry)
        if (bus, generator.id) in seen:
            raise entry.refuse(f"{generator} is defined twice")
        if raw.buses[bus].whole("IDE", 1) == 1:
            grid.notes.append(
                f"{entry.place}: {generator} is left out, as in PSS/E, since its bus is of type 1"
            )
            continue
        seen.add((bus, generator.id))
        if generator.v_set and (regulated := abs(entry.whole("IREG"))) not in (0, bus):
            grid.remote_control[bus] = RemoteControl(regulated, entry.positive("VS", 1))
        if z := complex(entry.number("RT"), entry.number("XT")) * raw.base_mva / generator.base_mva:
            tap, high = entry.positive("GTAP", 1), raw.buses[bus]
            low = Bus(next(spare_numbers), False, high.positive("VM", 1) / tap, high.number("VA"))
            grid.buses.append(replace(low, internal=True))
            grid.branches.append(Branch(bus, low.number, z.real, z.imag, tap=tap, transformer=True))
            generator = replace(generator, terminal=low.number)
        grid.generators.append(generator)
    every = {(raw.bus(entry), entry.text("ID")) for entry in raw.entries("generator")}
    grid.idle_units = sorted(every - seen)


def _generator(raw: RawFile, bus: int, entry: Entry) -> Generator:
    mw, mvar = entry.number("PG"), entry.number("QG")
    limits = entry.number("QB", -9999), entry.number("QT", 9999)
    # A renewable unit's power factor sets its reactive limits (mode 2) or its output (mode 3).
    mode, factor = entry.whole("WMOD"), entry.number("WPF", 1)
    if mode in (2, 3) and 0 < abs(factor) <= 1:
        most = mw * math.tan(math.acos(factor))
        mvar, limits = (most, (most, most)) if mode == 3 else (mvar, (-abs(most), abs(most)))
    remote = abs(entry.whole("IREG")) not in (0, bus)
    stored = raw.buses[bus].positive("VM", 1)
    v_set = held_voltage(entry.positive("VS", 1), stored, remote, mvar, limits)
    return Generator(
        bus,
        mw / raw.base_mva,
        None if mode == 3 else v_set,
        entry.positive("MBASE", raw.base_mva),
        complex(entry.number("ZR"), entry.number("ZX", 1)),
        id=entry.text("ID"),
        q=mvar / raw.base_mva,
        q_min=limits[0] / raw.base_mva,
        q_max=limits[1] / raw.base_mva,
        renewable=mode in (1, 2, 3),
    )
