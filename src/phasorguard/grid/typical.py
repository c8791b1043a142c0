"""Typical dynamic data, for grids that come without any."""

from dataclasses import replace

import numpy as np

from phasorguard.grid.case import Case, Generator, Model

TYPICAL_INERTIA_S = 4.0
TYPICAL_TRANSIENT_REACTANCE = 0.3


def typical_classical(generator: Generator, system_mva: float) -> Generator:
    """A classical machine, rated for its output where the stated rating is too small."""
    output_mva = system_mva * abs(complex(generator.p, generator.q))
    return replace(
        generator,
        base_mva=max(generator.base_mva, output_mva / 0.9),
        source_z=1j * TYPICAL_TRANSIENT_REACTANCE,
        models=(Model("GENCLS", (TYPICAL_INERTIA_S, 0.0)),),
    )


def with_random_dynamics(case: Case, rng: np.random.Generator) -> Case:
    """Refit every generator with a machine, an exciter and perhaps a governor of usual values."""
    uniform = rng.uniform
    inertia_s = uniform(2.5, 8.5)
    governed = rng.random(len(case.generators)) < uniform(0.3, 1.0) ** 2
    output = np.abs([generator.p for generator in case.generators])
    governed[rng.choice(len(output), p=output / output.sum())] = True
    prompt_share = uniform(0.2, 0.65) ** 2
    valve_s = 0.2 * 7.5 ** rng.random()
    # High values give the prompt, flat response of a grid whose loads carry most of a loss.
    load_damping = 0.5 * 16 ** rng.random()
    generators = []
    for generator, p, has_governor in zip(case.generators, output, governed, strict=True):
        h, xd, xd1 = inertia_s * uniform(0.7, 1.4), uniform(1.1, 2.0), uniform(0.22, 0.38)
        xd2 = xd1 * uniform(0.65, 0.85)
        times = (uniform(4, 9), uniform(0.03, 0.05), uniform(0.4, 1.2), uniform(0.05, 0.09))
        reactances = (xd, 0.93 * xd, xd1, xd1 * uniform(1.4, 2.0), xd2, 0.7 * xd2)
        exciter = (uniform(0.1, 0.3), uniform(4, 12), uniform(40, 200), uniform(0.04, 0.4), -4, 6)
        models = [Model("GENROU", (*times, h, load_damping, *reactances, 0.08, 0.35))]
        models.append(Model("SEXS", exciter))
        if has_governor:
            reheat_s = uniform(5, 16)
            steam = (valve_s * uniform(0.7, 1.4), 1.15, 0, reheat_s * prompt_share, reheat_s)
            models.append(Model("TGOV1", (uniform(0.04, 0.08), *steam, 0)))
        is_classical = rng.random() < 0.08
        if is_classical:
            xd2, models = xd1, [Model("GENCLS", (h, load_damping)), *models[2:]]
        # A classical machine's slip damping stands in for its damper windings.
        rating = case.base_mva * max(p, 0.1 * np.median(output)) / uniform(0.55, 0.85)
        generators.append(
            replace(
                generator,
                base_mva=rating,
                source_z=1j * xd2,
                models=tuple(models),
                slip_damping=is_classical * 3 * h,
            )
        )
    return replace(case, generators=tuple(generators))
