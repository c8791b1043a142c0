"""Gives a case's generators the models of a DYR file, with a note for each record left out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.grid.case import Case, Model
from phasorguard.grid.dyr import Record, read_dyr
from phasorguard.simulate.devices import DEVICES
from phasorguard.simulate.devices.device import Stage


def has_source(models: Iterable[Model]) -> bool:
    """Whether one of them is a machine or a converter, and not just a control."""
    return any(DEVICES[model.name].role.name in ("MACHINE", "CONVERTER") for model in models)


def with_dyr_models(case: Case, dyr: PathLike, approximate: bool) -> Case:
    units: dict[int, dict[str, list[Model]]] = defaultdict(dict)
    for generator in case.generators:
        units[generator.bus][generator.id] = []
    idle_units, load_buses = set(case.idle_units), {load.bus for load in case.loads}
    notes, idle = list(case.notes), 0
    unsupported: list[tuple[str, Record]] = []
    for record in _repaired(read_dyr(dyr), notes):
        known = record.model in DEVICES
        if not (record.bus.isascii() and record.bus.isdigit() and len(record.bus) < 10):
            if known:
                raise InputError(
                    f"{record.place}: {record.bus[:40]!r} is not a bus number; correct it"
                )
            notes.append(f"{record.place} is no device and was left out")
        # An unknown model at a bus with load may be that load's.
        elif (bus := int(record.bus), record.id) in idle_units and (known or bus not in load_buses):
            idle += 1
        elif not known:
            unsupported.append((record.model, record))
        elif (owner := units[bus].get(record.id)) is None:
            ids = f", only {', '.join(units[bus])}" if units[bus] else ""
            notes.append(
                f"{record.place}: {record.model} is left out, since the network has no machine "
                f"{record.id[:40]} at bus {bus}{ids}"
            )
        elif variant := _attach(record, owner):
            unsupported.append((variant, record))
    if unsupported and not approximate:
        counts = Counter(name for name, _ in unsupported).most_common()
        raise InputError(
            f"{dyr} has models that are not supported: "
            f"{', '.join(f'{name[:60]} ({count})' for name, count in counts)}. Replace them, or "
            "give --approximate to hold those controls constant and treat those generators as "
            "negative loads"
        )
    notes += [
        f"{record.place}: {name[:60]} at bus {record.bus} is not supported and is left out"
        for name, record in unsupported
    ]
    if idle:
        notes.append(f"{idle} records of {dyr} are for machines that are out of service")
    generators = tuple(
        replace(unit, models=_effective(units[unit.bus][unit.id], notes) or unit.models)
        for unit in case.generators
    )
    return replace(case, generators=generators, notes=tuple(notes))


def _repaired(records: list[Record], notes: list[str]) -> Iterator[Record]:
    """A record that lost its slash may have lost its last values with it.

    They are restored only if whole records of its model start as it does, and all end alike.
    """
    whole: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for record in records:
        if record.closed:
            whole[record.model].add(record.fields)
    for record in records:
        if record.closed or not record.bus.isdigit():
            yield record
            continue
        notes.append(
            f"{record.place}: this record has no closing /, and ends where the next starts"
        )
        count = len(record.fields)
        endings = {own[count:] for own in whole[record.model] if own[:count] == record.fields}
        if count and len(endings) == 1 and (ending := endings.pop()):
            notes[-1] += f"; it was completed with {' '.join(ending)}, as in all records like it"
            record = replace(record, fields=record.fields + ending)
        yield record


def _attach(record: Record, owner: list[Model]) -> str | None:
    """Add the record's model to a generator's, or name the variant that is not supported."""
    device = DEVICES[record.model]
    names = device.parameters.split()
    text_at = [k for k, name in enumerate(names) if name == "ID"]
    values = record.numbers(text_at)
    if problem := device.problem(values):
        unclosed = "" if record.closed else ", and has no closing /"
        raise InputError(f"{record.place}: {problem}{unclosed}; correct that record")
    named = dict(zip(names, values, strict=True))
    # A remote bus that is the machine's own is no remote bus.
    named |= {key: 0.0 for key in names if key.startswith("BUS") and named[key] == int(record.bus)}
    # A second shaft that is given no power makes no cross-compound unit.
    if "JBUS" in named and not any(named[share] for share in ("K2", "K4", "K6", "K8")):
        named["JBUS"] = 0.0
    if variant := device.unsupported_variant(tuple(named.values())):
        return variant
    for other in owner:
        if DEVICES[other.name].role == device.role:
            raise InputError(
                f"{record.place}: this machine already has a {device.role.name.lower()} model "
                f"({other.place}); remove one"
            )
    ids = tuple(record.fields[k] for k in text_at)
    owner.append(Model(record.model, tuple(named.values()), ids, record.place))
    return None


def _effective(models: list[Model], notes: list[str]) -> tuple[Model, ...]:
    """Without the exciter and stabiliser of a classical machine, which nothing would feel."""
    if not any(model.name == "GENCLS" for model in models):
        return tuple(models)
    unfelt = [m for m in models if DEVICES[m.name].role in (Stage.EXCITER, Stage.STABILISER)]
    notes += [f"{m.place}: {m.name} is left out, as GENCLS has no field winding" for m in unfelt]
    return tuple(model for model in models if model not in unfelt)
