"""A RAW file's equipment that has no dynamic model here, and the power that it is set to draw."""

import math
from collections.abc import Iterator

from phasorguard.grid.inventory import Unmodelled
from phasorguard.grid.raw.sections import Entry, RawFile

_MOTOR_MVAR_PER_MW = 0.5
"""A power factor of about 0.9."""


def read_unmodelled(raw: RawFile) -> list[Unmodelled]:
    readers = _two_terminal, _voltage_source, _multi_terminal, _facts, _induction, _user_defined
    found = [equipment for reader in readers for equipment in reader(raw)]
    return [one for one in found if all(bus in raw.live for bus, _ in one.drawn_mva)]


def _name(kind: str, entry: Entry) -> str:
    return f"{kind} {entry.text('NAME')[:40]} ({entry.place})"


def _bridge_draw(raw: RawFile, bridge: Entry, mw: float, dc_kv: float) -> tuple[int, complex]:
    """A line-commutated bridge's power factor is its DC voltage over the no-load DC voltage."""
    bus = raw.bus(bridge)
    valve_kv = bridge.number("EBAS") * bridge.positive("TR", 1) / bridge.positive("TAP", 1)
    no_load_kv = 1.35 * bridge.number("NB") * valve_kv * raw.buses[bus].positive("VM", 1)
    # The tap changer keeps a bridge in this range, whatever tap an unsolved file stores.
    factor = min(max(abs(dc_kv) / no_load_kv, 0.8), 0.95) if no_load_kv > 0 else 0.9
    return bus, complex(mw, abs(mw) * math.tan(math.acos(factor)))


def _two_terminal(raw: RawFile) -> Iterator[Unmodelled]:
    lines = iter(raw.lines("two-terminal DC"))
    for line in lines:
        link = raw.entry("two-terminal DC", line)
        rectifier, inverter = (raw.continuation("bridge", lines, link) for _ in range(2))
        if not (mode := link.choice("MDC", (0, 1, 2), 0)):
            continue
        order, ohms, compounding = (link.number(name) for name in ("SETVL", "RDC", "RCOMP"))
        scheduled_kv = link.positive("VSCHD", 500)
        # A power order holds at the rectifier if positive, and at the inverter if negative.
        drop = (ohms if order > 0 else 0) - compounding
        root = math.sqrt(max(scheduled_kv**2 + 4 * drop * abs(order), 0))
        ka = 2 * abs(order) / (scheduled_kv + root) if mode == 1 else abs(order) / 1000
        received_kv = scheduled_kv - compounding * ka
        sent_kv = received_kv + ohms * ka
        ends = (
            _bridge_draw(raw, rectifier, sent_kv * ka, sent_kv),
            _bridge_draw(raw, inverter, -received_kv * ka, received_kv),
        )
        yield Unmodelled(_name("two-terminal DC link", link), ends)


def _voltage_source(raw: RawFile) -> Iterator[Unmodelled]:
    lines = iter(raw.lines("VSC DC"))
    for line in lines:
        link = raw.entry("VSC DC", line)
        ends = [raw.continuation("VSC", lines, link) for _ in range(2)]
        if not link.choice("MDC") or not all(end.choice("TYPE", (0, 1, 2)) for end in ends):
            continue
        # One converter holds the DC voltage, and the other feeds a set power into its AC bus.
        holding, feeding = sorted(ends, key=lambda end: end.whole("TYPE", 1))
        fed_mw, dc_kv = feeding.number("DCSET"), abs(holding.number("DCSET"))
        ka = abs(fed_mw) / dc_kv if dc_kv else 0
        loss_mw = link.number("RDC") * ka**2 + sum(
            max(end.number("ALOSS") + 1000 * ka * end.number("BLOSS"), end.number("MINLOSS")) / 1000
            for end in ends
        )
        drawn = []
        for end, mw in ((holding, fed_mw + loss_mw), (feeding, -fed_mw)):
            factor = end.number("ACSET", 1) if end.whole("MODE", 1) == 2 else 1
            if not 0 < abs(factor) <= 1:
                raise end.refuse(f"ACSET is a power factor here, and cannot be {factor:g}")
            drawn.append((raw.bus(end), complex(mw, mw * math.tan(math.acos(factor)))))
        yield Unmodelled(_name("VSC DC link", link), tuple(drawn))


def _multi_terminal(raw: RawFile) -> Iterator[Unmodelled]:
    """Without the DC network's losses."""
    lines = iter(raw.lines("multi-terminal DC"))
    for line in lines:
        link = raw.entry("multi-terminal DC", line)
        counts = [link.whole(name) for name in ("NCONV", "NDCBS", "NDCLN")]
        ends = [raw.continuation("DC terminal", lines, link) for _ in range(sum(counts))]
        if not (mode := link.choice("MDC", (0, 1, 2), 0)):
            continue
        ordered = [end for end in ends[: counts[0]] if end.whole("I") != link.whole("VCONV")]
        holding = [end for end in ends[: counts[0]] if end.whole("I") == link.whole("VCONV")]
        if not holding:
            raise link.refuse("VCONV is none of the link's converters")
        dc_kv = holding[0].number("SETVL")
        mw = [end.number("SETVL") * (1 if mode == 1 else abs(dc_kv) / 1000) for end in ordered]
        powers = zip([*ordered, holding[0]], [*mw, -sum(mw)], strict=True)
        drawn = tuple(_bridge_draw(raw, end, power, dc_kv) for end, power in powers)
        yield Unmodelled(_name("multi-terminal DC link", link), drawn)


def _facts(raw: RawFile) -> Iterator[Unmodelled]:
    for device in raw.entries("FACTS"):
        if device.choice("MODE", range(9)):
            drawn = [(raw.bus(device), 0j)]
            if device.whole("J"):
                passed = complex(device.number("PDES"), device.number("QDES"))
                drawn = [(raw.bus(device), passed), (raw.bus(device, "J"), -passed)]
            yield Unmodelled(_name("FACTS device", device), tuple(drawn))


def _induction(raw: RawFile) -> Iterator[Unmodelled]:
    for bus, machine in raw.in_service("induction machine"):
        mw = machine.number("PSET")
        name = f"induction machine {machine.text('ID')[:40]} at bus {bus} ({machine.place})"
        yield Unmodelled(name, ((bus, complex(mw, _MOTOR_MVAR_PER_MW * abs(mw))),))


def _user_defined(raw: RawFile) -> Iterator[Unmodelled]:
    """A GNE record gives its buses, then how many values of three kinds follow, ten to a line."""
    lines = iter(raw.lines("GNE"))
    for line in lines:
        names = ["NAME", "MODEL", "NTERM"]
        terminals = Entry(line.place, dict(zip(names, line.fields, strict=False))).whole("NTERM", 1)
        buses = [f"BUS{k + 1}" for k in range(min(terminals, len(line.fields)))]
        counts = ["NREAL", "NINTG", "NCHAR"]
        device = Entry(line.place, dict(zip(names + buses + counts, line.fields, strict=False)))
        status = raw.continuation("GNE status", lines, device)
        for _ in range(sum(math.ceil(device.whole(count) / 10) for count in counts)):
            raw.continuation("GNE status", lines, device)
        if status.choice("STAT"):
            drawn = tuple((raw.bus(device, bus), 0j) for bus in buses)
            yield Unmodelled(_name("GNE device", device), drawn)
