"""Loads a case by name or from files."""

import re
from dataclasses import replace
from pathlib import Path

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.grid.bundled import BUNDLED, bundled_case
from phasorguard.grid.case import Case, Load
from phasorguard.grid.inventory import listed
from phasorguard.grid.powerflow import power_flow
from phasorguard.grid.typical import typical_classical
from phasorguard.simulate.dyr_models import has_source, with_dyr_models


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
        case = with_dyr_models(case, dyr, approximate)
    return _with_every_machine(case, typical, net_as_load=approximate and dyr is not None)


def _with_every_machine(case: Case, typical: bool, net_as_load: bool) -> Case:
    bare = [k for k, machine in enumerate(case.generators) if not has_source(machine.models)]
    if not bare:
        return case
    if not (typical or net_as_load):
        raise InputError(
            f"{case.name}: {len(bare)} of {len(case.generators)} generators have no machine "
            f"model, such as {case.generators[bare[0]]}. Give their records in --dyr FILE, or "
            "--typical for classical machines"
        )
    netted = [] if typical else [k for k in bare if not case.slack[case.connection_bus[k]]]
    loads, notes = list(case.loads), list(case.notes)
    if netted:
        flow = power_flow(case)
        if not flow.converged[0]:
            raise InputError(
                f"{case.name}: the power flow does not converge; start from a solved case"
            )
        for k in netted:
            unit, power = case.generators[k], complex(flow.generation[0, k])
            loads.append(Load(unit.terminal or unit.bus, -power, held=True))
            notes.append(
                f"{unit} has no machine model and became a negative load of "
                f"{power.real * case.base_mva:.1f} MW"
            )
    if classical := [str(case.generators[k]) for k in sorted(set(bare) - set(netted))]:
        notes.append(f"given typical classical machines: {listed(classical)}")
    generators = dict(enumerate(case.generators))
    generators |= {k: typical_classical(generators[k], case.base_mva) for k in bare}
    for k in netted:
        del generators[k]
    return replace(
        case, generators=tuple(generators.values()), loads=tuple(loads), notes=tuple(notes)
    )
