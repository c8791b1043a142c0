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

SMALL_SHARE = 0.02
"""Of the grid's output, the most that conventional units without a record may have."""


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
    bare = [k for k, unit in enumerate(case.generators) if not has_source(unit.models)]
    if not bare:
        return case
    if not (typical or (dyr is not None and (approximate or _meant_as_loads(case, bare)))):
        raise InputError(
            f"{case.name}: {len(bare)} of {len(case.generators)} generators have no machine "
            f"model, such as {case.generators[bare[0]]}. Give their records in --dyr FILE, or "
            "--typical for classical machines"
            + ("" if dyr is None else ", or --approximate for negative loads")
        )
    netted = [] if typical else [k for k in bare if not case.slack[case.connection_bus[k]]]
    case = _with_classical(case, sorted(set(bare) - set(netted)))
    return _with_negative_loads(case, netted) if netted else case


def _meant_as_loads(case: Case, bare: list[int]) -> bool:
    """Planning cases give no records to their small units, or to wind and solar plants.

    A unit that has only controls, or a large conventional one, is more likely a mistake.
    """
    units = [case.generators[k] for k in bare]
    if any(unit.models for unit in units) or case.slack[case.connection_bus[bare]].any():
        return False
    conventional = sum(abs(complex(unit.p, unit.q)) for unit in units if not unit.renewable)
    return conventional <= SMALL_SHARE * sum(abs(unit.p) for unit in case.generators)


def _with_classical(case: Case, chosen: list[int]) -> Case:
    if not chosen:
        return case
    generators = list(case.generators)
    for k in chosen:
        generators[k] = typical_classical(generators[k], case.base_mva)
    note = f"given typical classical machines: {listed([str(generators[k]) for k in chosen])}"
    return replace(case, generators=tuple(generators), notes=(*case.notes, note))


def _with_negative_loads(case: Case, chosen: list[int]) -> Case:
    flow = power_flow(case)
    if not flow.converged[0]:
        raise InputError(f"{case.name}: the power flow does not converge; start from a solved case")
    generators = dict(enumerate(case.generators))
    units, powers = [generators.pop(k) for k in chosen], flow.generation[0, chosen].tolist()
    loads = [
        Load(unit.terminal or unit.bus, -power, netted=True)
        for unit, power in zip(units, powers, strict=True)
    ]
    note = (
        f"{len(units)} generators have no machine model and became negative loads of "
        f"{sum(powers).real * case.base_mva:.0f} MW in all (bus/id): "
        + " ".join(f"{unit.bus}/{unit.id}" for unit in units)
    )
    return replace(
        case,
        generators=tuple(generators.values()),
        loads=(*case.loads, *loads),
        notes=(*case.notes, note),
    )
