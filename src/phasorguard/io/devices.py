"""Gathers circuits into a recording's PMUs, which each have one voltage and one current."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from phasorguard.io.phases import Tap

UNNAMED = "PMU"
_VOLTAGE, _SHARED = ("vm", "va"), ("f", "status")


@dataclass(eq=False)
class _Terminal:
    name: str
    device: str | None
    """In lower case, if the name is that of a device and one of its circuits."""
    taps: dict[str, Tap] = field(default_factory=dict)

    def has(self, *quantities: str) -> bool:
        return any(quantity in self.taps for quantity in quantities)

    def borrow(self, other: "_Terminal", quantities: Iterable[str]) -> None:
        self.taps = {name: other.taps[name] for name in quantities if other.has(name)} | self.taps

    @property
    def first(self) -> Tap:
        return next(iter(self.taps.values()))


_Terminals = dict[str, _Terminal]
"""By name, in lower case."""


def gathered(taps: list[Tap]) -> dict[str, dict[str, Tap]]:
    """Each PMU's quantities. The PMUs of one device share its frequency and status."""
    terminals = _by_name(taps)
    devices = defaultdict(list)
    for key, one in terminals.items():
        if one.device is not None:
            devices[one.device].append(key)
    for device, members in devices.items():
        _share(terminals, device, members, terminals[members[0]].first.series.pmu)
    if not any(tap.series.streamed for tap in taps):
        for device, members in _implied_devices(terminals).items():
            _share(terminals, device, members, terminals[device].name)
        _borrow_from_stations(terminals)
    pmus: dict[str, dict[str, Tap]] = {}
    for one in terminals.values():
        if one.taps.keys() - {"status"}:
            pmus[_unused(one.name or UNNAMED, pmus)] = one.taps
    return pmus


def _unused(name: str, taken: Iterable[str]) -> str:
    copy, free = 1, name
    while free in taken:
        free = f"{name} #{(copy := copy + 1)}"
    return free


def _by_name(taps: list[Tap]) -> _Terminals:
    """A name that repeats a quantity starts another PMU."""
    terminals: _Terminals = {}
    for tap in taps:
        name = f"{tap.series.pmu} {tap.circuit}".strip() if tap.circuit else tap.series.pmu
        # One station's circuit must not be taken for another station.
        base = f"{tap.series.pmu}\0{tap.circuit}" if tap.series.streamed and tap.circuit else name
        key, copy = base.casefold(), 1
        while key in terminals and terminals[key].has(tap.series.quantity):
            key = f"{base.casefold()} #{(copy := copy + 1)}"
        one = terminals.setdefault(key, _Terminal(name, None))
        if tap.circuit:
            one.device = tap.series.pmu.casefold()
        one.taps[tap.series.quantity] = tap
    return terminals


def _share(terminals: _Terminals, device: str, members: list[str], name: str) -> None:
    """Pair each of a device's currents with a voltage. A lone PMU takes the device's name."""
    head = terminals.get(device) or _Terminal(name, None)
    own = {key: terminals[key] for key in ([device] * (device in terminals) + members)}
    voltages = {key: one for key, one in own.items() if one.has(*_VOLTAGE)}
    lent = set()
    for key, one in own.items():
        if voltages and one.has("im", "ia") and not one.has(*_VOLTAGE):
            station = _station(key, voltages.keys() - {device})
            lent.add(station := next(iter(voltages)) if station is None else station)
            one.borrow(voltages[station], _VOLTAGE)
    spent = {
        key
        for key, one in own.items()
        if one.taps.keys() <= {*_SHARED * (key == device), *_VOLTAGE * (key in lent)}
    }
    kept = [key for key in own if key not in spent]
    powers_only = not head.has(*_VOLTAGE, "im", "ia") or device in lent
    if len(kept) == 2 and kept[0] == device and powers_only and not own[kept[1]].has("p", "q"):
        own[kept[1]].borrow(head, "pq")
        spent.add(kept.pop(0))
    for key in kept:
        one = own[key]
        one.borrow(head, _SHARED)
        tap = one.taps.get("im") or one.taps.get("vm") or one.first
        if tap.series.streamed and not (tap.of_three and tap.circuit):
            one.name = tap.series.name.replace(":", " ", 1).strip()
    if len(kept) == 1:
        # It stands in the device's place, where a device named by less may still claim it.
        own[kept[0]].name, terminals[device] = head.name, own[kept[0]]
        spent = own.keys() - {device}
    for key in spent:
        del terminals[key]


def _implied_devices(terminals: _Terminals) -> dict[str, list[str]]:
    """A name with a frequency and no phasor is the device of the names that continue it. An
    unnamed frequency belongs to the only voltage."""
    heads = {
        key
        for key, one in terminals.items()
        if one.has(*_SHARED) and not one.has(*_VOLTAGE, "im", "ia")
    }
    if sum(one.has(*_VOLTAGE) for one in terminals.values()) != 1:
        heads.discard("")
    devices = defaultdict(list)
    for key, one in terminals.items() if heads else ():
        if one.has(*_VOLTAGE, "im", "ia") and not one.has("f"):
            device = _continued(key, heads)
            if device is not None and terminals[device].has("f"):
                devices[device].append(key)
    if len(devices.get("", ())) == 1:
        terminals[""].name = terminals[devices[""][0]].name
    return devices


def _borrow_from_stations(terminals: _Terminals) -> None:
    """A line without a voltage takes its station's, with the station's frequency."""
    with_voltage = {key for key, one in terminals.items() if one.has("vm")}
    with_status = {key for key, one in terminals.items() if one.has("status")}
    for key, one in terminals.items():
        if one.has("ia") and not one.has("vm"):
            station = _station(key, with_voltage)
            if station is None and len(with_voltage) == 1:
                (station,) = with_voltage
            if station is not None:
                one.borrow(terminals[station], (*_VOLTAGE, "f"))
        if with_status and (station := _station(key, with_status)) is not None:
            one.borrow(terminals[station], ["status"])


def _continued(name: str, others: set[str]) -> str | None:
    """The longest of the others that this name starts with, up to the end of a word."""
    ends = [len(name), *(k for k in reversed(range(len(name))) if not name[k].isalnum()), 0]
    return next((name[:end] for end in ends if name[:end] in others), None)


def _station(name: str, stations: set[str]) -> str | None:
    """The name that this one continues, or else one that starts with the same bus number."""
    if (found := _continued(name, stations)) is not None or not (bus := re.match(r"\d+", name)):
        return found
    same = re.compile(rf"{bus[0]}(?!\d)")
    return max(sorted(filter(same.match, stations)), key=len, default=None)
