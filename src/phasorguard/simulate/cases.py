"""Loads a case by name or from files, and gives its generators their dynamic models."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.grid.bundled import BUNDLED, bundled_case
from phasorguard.grid.case import Case, Load, Model
from phasorguard.grid.dyr import Record, read_dyr
from phasorguard.grid.powerflow import power_flow
from phasorguard.grid.typical import typical_classical
from phasorguard.simulate.devices import DEVICES
from phasorguard.simulate.devices.device import Stage

_SAME_PARAMETERS = {"GENROE": "GENROU", "GENSAE": "GENSAL"}
"""These differ only in the shape of the saturation curve."""


def load_case(
    source: PathLike,
    dyr: PathLike | None = None,
    *,
    typical: bool = False,
    approximate: bool = False,
) -> Case:
    """A bundled name, `synthetic-BUSES[-SEED]`, or a PSS/E RAW or MATPOWER file.

    `typical` gives classical machines of usual values to generators that have no model.
    `approximate` accepts unsupported models, as docs/grids.md describes; `Case.notes` lists them.
    """
    if Path(source).is_file():
        from phasorguard.grid.network_file import read_network

        case = read_network(source, approximate)
    elif str(source).lower() in BUNDLED:
        case = bundled_case(str(source).lower())
    elif sized := re.fullmatch(r"synthetic-(\d+)(?:-(\d+))?", str(source)):
        from phasorguard.grid.synthetic import synthetic_case

        case = synthetic_case(int(sized[1]), int(sized[2] or 0))
    else:
        raise InputError(
            f"no case {source}: give a .raw or .m file, {', '.join(BUNDLED)} or synthetic-BUSES"
        )
    if dyr is not None:
        case = _with_models(case, read_dyr(dyr), dyr, approximate)
    return _with_every_machine(case, typical, net_as_load=approximate and dyr is not None)


def _with_models(case: Case, records: list[Record], dyr: PathLike, approximate: bool) -> Case:
    models: dict[tuple[str, str], list[Model]] = {(str(m.bus), m.id): [] for m in case.generators}
    unsupported: Counter[str] = Counter()
    notes, idle = list(case.notes), 0
    for record in records:
        name = _SAME_PARAMETERS.get(record.model, record.model) if approximate else record.model
        if not record.bus.isdigit():
            if name in DEVICES:
                raise InputError(
                    f"{record.place}: {record.bus[:40]!r} is not a bus number; correct it"
                )
            notes.append(f"{record.place} is no device and was left out")
        elif name not in DEVICES:
            unsupported[name] += 1
        elif (owner := models.get((record.bus, record.id))) is None:
            idle += 1
        else:
            device = DEVICES[name]
            text_at = [k for k, key in enumerate(device.parameters.split()) if key == "ID"]
            values = record.numbers(text_at)
            if problem := device.problem(values):
                raise InputError(f"{record.place}: {problem}; correct that record")
            named = dict(zip(device.parameters.split(), values, strict=True))
            # A remote bus that is the machine's own is no remote bus.
            named |= {
                key: 0.0
                for key, value in named.items()
                if key.startswith("BUS") and value == int(record.bus)
            }
            if variant := device.unsupported_variant(tuple(named.values())):
                unsupported[variant] += 1
            elif any(DEVICES[other.name].role == device.role for other in owner):
                raise InputError(
                    f"{record.place}: this machine already has a {device.role.name.lower()} "
                    "model; remove one"
                )
            else:
                ids = tuple(record.fields[k].upper() for k in text_at)
                owner.append(Model(name, tuple(named.values()), ids, record.place))
    if listing := ", ".join(f"{name} ({count})" for name, count in unsupported.most_common()):
        if not approximate:
            raise InputError(
                f"{dyr} has models that are not supported: {listing}. Replace them, or give "
                "--approximate to hold those controls constant and treat those generators as "
                "negative loads"
            )
        notes.append(f"left out as unsupported: {listing}")
    if idle:
        notes.append(
            f"{idle} records of {dyr} are for machines that are not in service in the network"
        )
    generators = tuple(
        replace(m, models=tuple(models[str(m.bus), m.id]) or m.models) for m in case.generators
    )
    return replace(case, generators=generators, notes=tuple(notes))


def _with_every_machine(case: Case, typical: bool, net_as_load: bool) -> Case:
    bare = [
        k
        for k, machine in enumerate(case.generators)
        if not any(DEVICES[model.name].role == Stage.MACHINE for model in machine.models)
    ]
    if not bare:
        return case
    if not (typical or net_as_load):
        raise InputError(
            f"{case.name}: {len(bare)} of {len(case.generators)} generators have no machine "
            f"model, such as {case.generators[bare[0]]}. Give their records in --dyr FILE, or "
            "--typical for classical machines"
        )
    netted = [] if typical else [k for k in bare if not case.slack[case.generator_bus[k]]]
    loads, notes = list(case.loads), list(case.notes)
    if netted:
        flow = power_flow(case)
        if not flow.converged[0]:
            raise InputError(
                f"{case.name}: the power flow does not converge; start from a solved case"
            )
        loads += [Load(case.generators[k].bus, -complex(flow.generation[0, k])) for k in netted]
        notes.append(f"{len(netted)} generators without a machine model became negative loads")
    if len(bare) > len(netted):
        notes.append(f"{len(bare) - len(netted)} generators were given typical classical machines")
    generators = dict(enumerate(case.generators))
    generators |= {k: typical_classical(generators[k], case.base_mva) for k in bare}
    for k in netted:
        del generators[k]
    return replace(
        case, generators=tuple(generators.values()), loads=tuple(loads), notes=tuple(notes)
    )
