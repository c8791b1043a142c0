"""How well a lost generator is sized and named, and a fault placed.

Each event is a full simulation of a grid whose parameters are off the case's by up to 10 %, seen
by noisy PMUs at a third of the buses, and goes through `analyze`.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from mode_estimates import measured, simulated
from oscillation_sources import load, true_grid

import phasorguard as pg
from phasorguard.grid.case import Case

ONSET_S = 20


def loss_trial(case: Case, rng: np.random.Generator) -> dict[str, int]:
    """One unit trips that makes 1 to 10 % of the power."""
    truth, loads = true_grid(case, rng), pg.LoadModel(current=(rng.uniform(0, 1), 0))
    made = truth.generation.real
    k = rng.choice(np.flatnonzero((made > 0.01 * made.sum()) & (made < 0.1 * made.sum())))
    unit, lost_mw = case.generators[k], made[k] * case.base_mva
    trip = pg.GeneratorTrip(unit.bus, ONSET_S, unit.id)
    data = measured(case, simulated(truth.case, (trip,), ONSET_S + 12, load_model=loads), rng)
    inertia_mws = truth.inertia_s[truth.system.machines != k].sum() * case.base_mva
    counts = {"losses": 1}
    for basis, facts in {"case": {"case": case}, "inertia": {"inertia_mws": inertia_mws}}.items():
        for one in pg.analyze(data, seed=0, workers=1, **facts):
            if one.response and one.response.power_basis:
                low, high = one.response.power_lost_interval_mw
                counts[f"{basis}: sized"] = 1
                counts[f"{basis}: within 15 %"] = (
                    abs(one.response.power_lost_mw / lost_mw - 1) < 0.15
                )
                counts[f"{basis}: interval holds"] = low <= lost_mw <= high
                if one.sources:
                    counts["unit's bus first"] = one.sources[0].bus == unit.bus
                break
    return counts


def fault_trial(case: Case, rng: np.random.Generator) -> dict[str, int]:
    bus = int(rng.choice(case.bus_numbers[case.external]))
    fault = pg.BusFault(bus, ONSET_S, ONSET_S + 0.08, 1j * rng.uniform(1e-4, 0.01))
    data = measured(case, simulated(true_grid(case, rng).case, (fault,), ONSET_S + 3), rng)
    found = [
        one for one in pg.analyze(data, case=case, seed=0, workers=1) if one.subtype == "fault"
    ]
    buses = [one.bus for one in found[0].sources] if found else []
    return {
        "faults": 1,
        "faults found": bool(found),
        "fault's bus first": bus in buses[:1],
        "in three": bus in buses,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference grids")
    parser.add_argument("--grids", default="wecc179,nordic44,synthetic-90-7")
    parser.add_argument("--each", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options, total = parser.parse_args(), Counter()
    for name in options.grids.split(","):
        case, rng, counts = load(name, options.data), np.random.default_rng(options.seed), Counter()
        for trial in [loss_trial, fault_trial] * options.each:
            try:
                counts.update({key: int(n) for key, n in trial(case, rng).items()})
            except pg.InputError:
                counts["not simulated"] += 1
        total.update(counts)
        print(name, dict(counts))
    print("all", dict(total))


if __name__ == "__main__":
    main()
