"""Synthetic grids of every temper, for a model that must serve grids that it has never met."""

from dataclasses import replace

import numpy as np

from phasorguard.grid.case import Case, Generator, Model
from phasorguard.grid.powerflow import power_flow
from phasorguard.grid.synthetic import synthetic_case
from phasorguard.simulate.events.chance import log_uniform, pick

_BUSES = (8, 130)
_FAMILIES = {"undamped": 0.25, "classical": 0.12, "mixed": 0.16, "detailed": 0.47}
_EXCITERS = ("SEXS", "IEEEX1", "EXST1", "none")


def stressed_grid(rng: np.random.Generator) -> Case:
    """With lines from stiff to barely able to carry their flow, and any mix of machines."""
    buses, nominal_hz = int(log_uniform(rng, *_BUSES)), pick(rng, {60.0: 0.7, 50.0: 0.3})
    case = synthetic_case(buses, int(rng.integers(2**31)), nominal_hz)
    step_up = log_uniform(rng, 0.5, 1.7)
    # Many planning models put some units straight on a transmission bus.
    direct = rng.random(len(case.branches)) < rng.choice([0, 0, 0.5])
    unevenness = rng.lognormal(0, 0.3, len(case.branches))
    for stretch in log_uniform(rng, 0.7, 3.5) * 0.75 ** np.arange(6):
        factors = np.where(
            [one.transformer for one in case.branches], step_up * 0.1**direct, stretch
        )
        branches = (
            replace(one, r=one.r * factor, x=one.x * factor)
            for one, factor in zip(case.branches, (factors * unevenness).tolist(), strict=True)
        )
        flow = power_flow(weakened := replace(case, branches=tuple(branches)))
        if flow.converged[0] and np.abs(flow.voltage).min() > 0.85:
            case = weakened
            break
    return replace(case, generators=_refitted(case, rng))


def _refitted(case: Case, rng: np.random.Generator) -> tuple[Generator, ...]:
    family, exciters = pick(rng, _FAMILIES), rng.dirichlet([0.5, 0.6, 0.5, 0.1])
    classical = {"mixed": rng.uniform(0.2, 0.7), "detailed": 0.0}.get(family, 1.0)
    damping = 0.0 if family == "undamped" else log_uniform(rng, 0.3, 10)
    spare, unevenness = log_uniform(rng, 0.85, 1.7), rng.uniform(0.05, 0.45)
    stabilised, governed = rng.random() ** 0.5, rng.random() < 0.8 and classical < 1
    inverters = rng.uniform(0.1, 0.5) * (family != "undamped" and rng.random() < 0.3)
    # The rest of an interconnection is often one machine of great inertia.
    equivalent = log_uniform(rng, 2, 20) if rng.random() < 0.35 else 1
    units = []
    for k, unit in enumerate(case.generators):
        slack = case.slack[case.generator_bus[k]]
        if k >= 2 and not slack and rng.random() < inverters:
            units.append(_inverter(unit, rng))
            continue
        machine, rating = unit.models[0], unit.base_mva * (equivalent if slack else 1)
        detailed = machine.name == "GENROU"
        h = machine.parameters[4 * detailed] * rng.lognormal(-0.1, unevenness)
        if not detailed or rng.random() < classical:
            reactance = 1j * rng.uniform(0.2, 0.5)
            unit, models = replace(unit, source_z=reactance), [Model("GENCLS", (h, damping))]
        else:
            own = (*machine.parameters[:4], h, damping * (family == "mixed"))
            models = [Model("GENROU", own + machine.parameters[6:])]
            models += _excitation(unit, str(rng.choice(_EXCITERS, p=exciters)), stabilised, rng)
        if governed:
            models += [model for model in unit.models if model.name == "TGOV1"]
        rating *= max(spare * rng.lognormal(0, unevenness), 0.8)
        units.append(replace(unit, base_mva=rating, models=tuple(models), slip_damping=0.0))
    return tuple(units)


def _excitation(
    unit: Generator, name: str, stabilised: float, rng: np.random.Generator
) -> list[Model]:
    uniform, ceiling = rng.uniform, rng.uniform(4, 8)
    if name == "IEEEX1":
        regulator = (0.02, log_uniform(rng, 20, 200), 0.05, 0, 0, ceiling, -ceiling)
        field = (1, uniform(0.3, 0.9), uniform(0.03, 0.12), 1, 0, 0, 0, 0, 0)
        return [Model(name, regulator + field)]
    if name != "EXST1":
        return [model for model in unit.models if model.name == name]
    with_stabiliser = rng.random() < stabilised
    lag_s = uniform(1, 4) if with_stabiliser else uniform(4, 10)
    static = (0.02, 1, -1, 1, lag_s, uniform(50, 200), 0.03, ceiling, -ceiling, 0.05, 0, 1)
    lead = (uniform(0.1, 0.25), 0.04) * 2
    signal = (1, 0, 0, 0, 0, 0, 0, 0, *lead, 5, 5, uniform(2, 15), 0.1, -0.1, 0, 0)
    return [Model(name, static), *[Model("IEEEST", signal)] * with_stabiliser]


def _inverter(unit: Generator, rng: np.random.Generator) -> Generator:
    """A solar plant that supports the voltage in a dip, and recovers its power at some rate."""
    converter = (1, 0.02, log_uniform(rng, 1, 10), 0.9, 0.4, 1.22, 1.2, 0.9, 0.5, -1.3, 0.02, 0)
    support = (0, 0, 1, 0, 0, 0.9, 1.1, 0.02, -0.1, 0.1, rng.uniform(0, 2), 1.1, -1.1, 0, 0.05)
    limits = (0.6, -0.6, 1.1, 0.9, 0, 0.01, 10, 60, 0.02, 99, -99, 1, 0, rng.uniform(1.1, 1.3))
    models = (
        Model("REGCA1", (*converter, 100, -100, 0.7)),
        Model("REECB1", (*support, *limits, 0.02)),
    )
    return replace(unit, models=models, slip_damping=0.0)
