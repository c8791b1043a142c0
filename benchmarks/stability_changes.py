"""Grids and faults that differ from IEEE 39 as a model of it was trained."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

import phasorguard as pg
from phasorguard.grid.case import Model
from phasorguard.grid.typical import with_random_dynamics

IEEE39 = pg.load_case("ieee39")
PLANNING = pg.Protocol((0.8, 1.1), (0.05, 0.3), True, bus_faults=0.5, trips=0.7)


def variants():
    """The shared variants of the IEEE 39 pair, where the reference data is at hand."""
    data = Path(os.environ["PHASORGUARD_REFERENCE_DATA"])
    pair, folder = data / "grids/ieee39/ieee39_classical", data.parent / "cases/ieee39_variants"
    for file in sorted(folder.iterdir()):
        files = {".raw": pair.with_suffix(".raw"), ".dyr": pair.with_suffix(".dyr")}
        yield file.name, pg.load_case(*(files | {file.suffix: file}).values())


def untrained_changes():
    """Kinds of change that no part of the model was trained to spot."""

    def units(change):
        return replace(IEEE39, generators=tuple(map(change, IEEE39.generators)))

    def light(unit):
        inertia = unit.models[0].parameters[0] * (0.4 if unit.bus in (32, 35, 38) else 1)
        return replace(unit, models=(Model("GENCLS", (inertia, 0)),))

    longer = (replace(one, x=one.x * (1 if one.transformer else 1.25)) for one in IEEE39.branches)
    out = [IEEE39.find_branch(*ends) for ends in ((2, 25), (4, 14), (17, 18))]
    fewer = (one for k, one in enumerate(IEEE39.branches) if k not in out)
    yield "reactances 30 % higher", units(lambda one: replace(one, source_z=1.3 * one.source_z))
    yield "three units at 40 % inertia", units(light)
    yield "lines 25 % longer", replace(IEEE39, branches=tuple(longer))
    yield "three lines out", replace(IEEE39, branches=tuple(fewer))
    yield "other detailed machines", with_random_dynamics(IEEE39, np.random.default_rng(0))
