from dataclasses import replace

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import phasorguard as pg
from phasorguard.grid.case import Model
from phasorguard.simulate.operating_point import dispatch_scales, inertia_scales
from phasorguard.simulate.scenario import UnitOutage
from phasorguard.simulate.stability.solver import FaultSolver

IEEE39 = pg.load_case("ieee39")


def test_a_varied_case_runs_as_the_grid_with_those_units_does():
    varied = pg.Scenario(
        (pg.BusFault(16, 0.1, 0.16),),
        unit_outage=UnitOutage(IEEE39.generators[7].bus),
        dispatch_spread=0.3,
        inertia_spread=0.2,
        load_seed=5,
    )
    (output,) = dispatch_scales(IEEE39, np.array([5]), 0.3, np.array([7]))
    (inertia,) = inertia_scales(IEEE39, np.array([5]), 0.2)
    assert output[7] == 0 and np.ptp(output[:7]) > 0.2 and 0.1 < np.ptp(inertia) < 0.4
    units = [
        replace(one, p=one.p * p, models=(Model("GENCLS", (one.models[0].parameters[0] * h, 0)),))
        for one, p, h in zip(IEEE39.generators, output, inertia, strict=True)
        if p
    ]
    assert sum(one.p for one in units) == pytest.approx(sum(one.p for one in IEEE39.generators))
    run = pg.simulate_run(
        replace(IEEE39, generators=tuple(units)), pg.Scenario((pg.BusFault(16, 0.1, 0.16),)), 3, 10
    )
    found = FaultSolver(IEEE39).solve(varied, run.time_s)
    assert found.spread_deg[0] == pytest.approx(run.max_spread_deg, abs=0.1)
    assert np.abs(found.waveform[0]) == pytest.approx(run.vm_pu, abs=1e-3)
    assert found.tick_spread_deg[0] == pytest.approx(np.ptp(run.rotor_angle_deg, axis=1), abs=0.1)


def test_a_table_of_varied_cases_is_its_own_scenario_file():
    protocol = pg.Protocol(dispatch_spread=0.3, inertia_spread=0.2, units_off=0.5)
    table = pg.simulate_stability(IEEE39, 60, protocol=protocol, seed=1).collect()
    assert 15 < (table["off_bus"] > 0).sum() < 45
    assert_frame_equal(pg.simulate_stability(IEEE39, scenarios=table).collect(), table)
    plain = pg.simulate_stability(IEEE39, 60, seed=1).collect()
    assert plain["fault_position"].equals(table["fault_position"])
