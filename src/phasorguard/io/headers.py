"""What a table's columns measure, from their names and the header rows under them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from phasorguard.io.names import PARTS, from_name, from_phasor_name
from phasorguard.io.series import Channel
from phasorguard.io.units import quantities_in

_TYPES = {name: name for name in ("f", "vm", "va", "im", "ia", "p", "q", "status")}
_TYPES |= {"vpm": "vm", "vpa": "va", "ipm": "im", "ipa": "ia", "s": "status", "stat": "status"}
_TYPES |= {"vphm": "vm", "vpha": "va", "iphm": "im", "ipha": "ia", "freq": "f", "flag": "status"}
_NEXT_PHASES = {"a": ("b",), "ca": ("bc",), "r": ("y", "s")}


def channels_of(header: list[list[str]], columns: list[int]) -> dict[int, Channel]:
    """The columns that are understood."""
    names, below = header[0], header[1:]

    def row_of(accepts: Callable[[str], object]) -> list[str] | None:
        fitting = (
            row for row in below if 2 * sum(bool(accepts(row[k])) for k in columns) > len(columns)
        )
        return next(fitting, None)

    types = row_of(lambda cell: cell.lower() in _TYPES)
    below = [row for row in below if row is not types]
    units = (
        below[0]
        if types and len(below) > 1
        else row_of(lambda cell: quantities_in(cell.strip("[]()")))
    )
    descriptions = next((row for row in below if row is not units), None)
    channels, understood = {}, cache(from_name)
    for k in columns:
        unit = units[k].strip("[]()") if units else ""
        channel = understood(names[k], unit)
        if types:
            channel = _typed(names[k], channel, _TYPES.get(types[k].lower()), unit)
        elif descriptions and (
            not channel or channel.quantity in PARTS or re.match(r"\[\d+\]", names[k])
        ):
            channel = from_name(descriptions[k], unit) or channel
        if channel:
            channels[k] = channel
    if types:
        return channels
    return with_phasors_paired(_with_parts_in_pairs(_with_phase_a(channels, names), names))


def _with_parts_in_pairs(channels: dict[int, Channel], names: list[str]) -> dict[int, Channel]:
    """Imag is a current's magnitude, except beside Real. Without a partner, Camino Real and Unit II
    are only names."""
    reals = {one.pmu.casefold() for one in channels.values() if one.quantity == "real"}
    settled = dict(channels)
    for k, one in channels.items():
        if one.quantity == "im" and one.pmu.casefold() in reals and "imag" in names[k].lower():
            settled[k] = replace(one, quantity="imaginary")
    found = {one.quantity for one in settled.values()}
    for parts in (("real", "imaginary"), ("vr", "vi"), ("ir", "ii")):
        for k, one in channels.items() if len(found.intersection(parts)) == 1 else ():
            if one.quantity in parts and not re.match(r"(?i)real\W*(v|i|cur)", names[k]):
                del settled[k]
                settled |= (
                    {k: plain} if (plain := from_name(names[k], one.unit, polar=True)) else {}
                )
    return dict(sorted(settled.items()))


def _typed(name: str, named: Channel | None, quantity: str | None, unit: str) -> Channel | None:
    """A row of types gives the quantity, and the name may still give the phase."""
    if not quantity:
        return None
    if named and named.quantity in (quantity, f"{quantity[0]}m") and named.pmu != name:
        return replace(named, quantity=quantity, unit=unit)
    return Channel(name, quantity, unit)


def _with_phase_a(channels: dict[int, Channel], names: list[str]) -> dict[int, Channel]:
    """VA is an angle beside VM, and phase A beside VB. VR may likewise be phase R."""
    phases = {(one.pmu, one.quantity, one.phase) for one in channels.values() if one.phase}
    settled = dict(channels)
    for k, one in channels.items() if phases else ():
        if one.quantity in ("va", "ia", "vr", "ir") and (
            bare := from_name(names[k], one.unit, bare=True)
        ):
            following = _NEXT_PHASES.get(bare.phase, ())
            if any((bare.pmu, bare.quantity, phase) in phases for phase in following):
                settled[k] = bare
    return settled


def with_phasors_paired(channels: dict[int, Channel]) -> dict[int, Channel]:
    """Settle the channels that name only a part of a phasor, by their unit, name or partner."""
    if not any(one.quantity in PARTS for one in channels.values()):
        return channels
    settled = dict(channels)
    devices = {one.pmu.casefold() for one in channels.values() if one.quantity not in PARTS}
    kinds: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    angles: Counter[tuple[str, str, str]] = Counter()
    # Magnitudes come first. Under one name, the second angle belongs to the second magnitude.
    for k, one in sorted(channels.items(), key=lambda item: item[1].quantity == "angle"):
        key = (one.pmu.casefold(), one.circuit, one.phase)
        if one.quantity in ("vm", "im"):
            kinds[key].append(one.quantity[0])
        if one.quantity not in PARTS:
            continue
        fitting = sorted(quantities_in(one.unit) & {"vm", "im"})
        kind = fitting[0][0] if len(fitting) == 1 else ""
        if one.quantity == "angle" and kinds[key]:
            kind = kinds[key][min(angles[key], len(kinds[key]) - 1)]
            angles[key] += 1
        named = from_phasor_name(one.pmu, kind and f"{kind}m")
        kind = kind or named.quantity[:1]
        if named.quantity and key[0] not in devices and not one.circuit:
            one = replace(one, pmu=named.pmu, phase=named.phase or one.phase, circuit=named.circuit)
        if one.quantity == "angle" and not (kind or kinds[key]):
            kind = "v"
        if one.quantity == "magnitude":
            kinds[key].append(kind)
        if kind:
            settled[k] = replace(one, quantity=kind + PARTS[one.quantity])
    return settled
