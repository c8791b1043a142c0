from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import validation_inverters

import phasorguard as pg
from phasorguard.grid.case import Branch, Bus, Generator, Load, Model
from phasorguard.simulate.devices import DEVICES
from phasorguard.simulate.stability.solver import FaultSolver

RECORDS = {
    "REGCA1": "0 .02 10 .9 .4 1.2 1.2 .3 .1 -1.3 .02 0 100 -100 .7",
    "REECB1": "0 0 1 0 0 .9 1.1 .02 -.05 .05 2 1.1 -1.1 0 .05 .4 -.4 1.1 .9 .1 .5 1 10 .02 99 -99 "
    "1 0 1.1 .02",
    "REECA1": "0 0 1 0 0 0 .9 1.1 .02 -.05 .05 2 1.1 -1.1 0 0 0 0 .05 .4 -.4 1.1 .9 .1 .5 1 10 0 "
    ".02 99 -99 1 0 1.1 .02" + " 0" * 16,
    "REPCA1": "0 0 0 0 0 0 0 .02 1 5 0 .05 .7 0 0 0 .1 -.1 0 0 .4 -.4 .2 1 .05 0 0 9 -9 1 0 .1 0 0",
}
P, Q, X_GRID = 0.8, 0.1, 0.1
INFINITE = Generator(2, 0, 1.0, source_z=1j * X_GRID, models=(Model("GENCLS", (0, 0)),))


def model(name, **changes):
    named = dict(zip(DEVICES[name].parameters.split(), RECORDS[name].split(), strict=True))
    assert changes.keys() <= named.keys()
    return Model(name, tuple(map(float, (named | changes).values())))


def inverter(*models, mva=100.0, id="1"):
    return Generator(1, P * mva / 100, None, mva, models=models, id=id, q=Q * mva / 100)


def on_infinite_bus(*units, x=0.1):
    buses = (Bus(1), Bus(2, slack=True))
    return pg.Case("plant", buses, (Branch(1, 2, 0, x),), (*units, INFINITE))


def currents_in_a_dip(voltage, *models):
    """Of an inverter too small to move the voltage, every 10 ms. The dip lasts from 1 to 2 s."""
    fault = pg.BusFault(2, 1, 2, 1j * X_GRID * voltage / (1 - voltage))
    run = pg.simulate_run(
        on_infinite_bus(inverter(*models, mva=0.01)), pg.Scenario((fault,)), 4, 100
    )
    assert run.vm_pu[200, 0] == pytest.approx(voltage, abs=1e-4)
    return np.stack([run.p_mw[:, 0], run.q_mvar[:, 0]], axis=1) / (0.01 * run.vm_pu[:, :1])


@pytest.mark.parametrize("name", validation_inverters.INVERTERS)
def test_inverters_match_psse(reference, name):
    found = validation_inverters.inverter_against_psse(reference, name)
    assert found.error("pu") < 0.002 and found.error("degrees") < 0.5


def test_every_setting_of_the_flags_starts_at_rest():
    units = [
        inverter(
            model("REGCA1", Lvplsw=pq),
            model(name, PFFLAG=pf, VFLAG=v, QFLAG=q, PQFLAG=pq, Vref0=1.1, Imax=0.5),
            model("REPCA1", RefFlag=by_voltage, Fflag=pq, VCFlag=pf, Xc=0.05, Kc=0.02, Dup=20),
            mva=1.0,
            id=str(k),
        )
        for k, (name, pf, v, q, pq, by_voltage) in enumerate(
            product(("REECA1", "REECB1"), *[(0, 1)] * 5)
        )
    ]
    run = pg.simulate_run(on_infinite_bus(*units), seconds=20)
    assert run.p_mw[:, :-1] == pytest.approx(P, abs=1e-4)
    assert run.q_mvar[:, :-1] == pytest.approx(Q, abs=1e-4)
    assert run.machines == ["2"] and len(run.units) == 65


@pytest.mark.parametrize("name", ["REECA1", "REECB1"])
def test_a_dip_draws_reactive_current_within_the_priority(name):
    wanted = Q + 2 * (1 - 0.55 - 0.05)
    reactive_first = currents_in_a_dip(0.55, model("REGCA1"), model(name))
    assert reactive_first[200] == pytest.approx([np.sqrt(1.1**2 - wanted**2), wanted], abs=0.003)
    assert reactive_first[-1] == pytest.approx([P, Q], abs=0.003)
    active_first = currents_in_a_dip(0.8, model("REGCA1"), model(name, PQFLAG=1, Kqv=9))
    assert active_first[200] == pytest.approx([P / 0.8, np.sqrt(1.1**2 - 1)], abs=0.003)


def test_the_converter_cuts_its_active_current_at_low_voltage_and_ramps_it_back():
    managed = currents_in_a_dip(0.65, model("REGCA1", Lvpnt0=0.5, Lvpnt1=0.9))
    assert managed[200] == pytest.approx([P * 0.15 / 0.4, Q], abs=0.002)
    limited = currents_in_a_dip(0.65, model("REGCA1", Lvplsw=1, Rrpwr=0.2))
    assert limited[[200, 250], 0] == pytest.approx(1.2 * 0.25 / 0.5 + np.array([0, 0.1]), abs=0.002)


def test_the_converter_absorbs_reactive_current_above_its_limit():
    case = on_infinite_bus(inverter(model("REGCA1", Khv=0.7), mva=0.01))
    run = pg.simulate_run(case, pg.Scenario((pg.LoadStep(2, 0.1, -2.5j),)), 1)
    voltage = run.vm_pu[-1, 0]
    assert voltage > 1.3
    assert run.q_mvar[-1, 0] / (0.01 * voltage) == pytest.approx(
        Q - 0.7 * (voltage - 1.2), abs=1e-3
    )


def test_reeca1_follows_its_tables_and_holds_after_a_dip():
    tables = {"Vp1": 0.5, "Ip1": 0.2, "Vp2": 0.9, "Ip2": 1, "Vq1": -1, "Iq1": 0.5}
    tables |= {"Vq2": 2, "Iq2": 0.5}
    control = model("REECA1", **tables, Thld=0.5, Iqfrz=0.2, Thld2=1)
    found = currents_in_a_dip(0.7, model("REGCA1"), control)[[200, 248, 265, 298, 315]]
    expected = [[0.6, 0.5], [0.6, Q + 0.2], [0.6, Q], [0.6, Q], [P, Q]]
    assert found == pytest.approx(np.array(expected), abs=0.005)
    # With a negative Thld the support goes on answering the voltage, here against a high Vref0.
    found = currents_in_a_dip(0.7, model("REGCA1"), model("REECA1", Thld=-0.5, Vref0=1.15))
    assert found[[50, 248, 265], 1] == pytest.approx([Q, Q + 2 * 0.1, Q], abs=0.005)


def test_a_plant_settles_on_its_frequency_droop():
    control = model("REPCA1", Fflag=1, Dup=20, Ddn=5, fdbd1=-0.0005, fdbd2=0.0005)
    machine = replace(INFINITE, models=(Model("GENCLS", (3, 20)),))
    case = replace(
        on_infinite_bus(),
        generators=(inverter(model("REGCA1"), model("REECB1"), control), machine),
        loads=(Load(2, 1.5 + 0j),),
    )
    for step, droop in ((0.1, 20), (-0.1, 5)):
        run = pg.simulate_run(case, pg.Scenario((pg.LoadStep(2, 1, step + 0j),)), 30, 2)
        shortfall = 1 - run.speed_pu[-1, 0]
        assert abs(shortfall) > 0.002
        expected = P + droop * (shortfall - 0.0005 * np.sign(step))
        assert run.p_mw[-1, 0] / 100 == pytest.approx(expected, abs=2e-4)


def behind_a_collector(**settings):
    plant = inverter(model("REGCA1"), model("REECB1", Kqv=0), model("REPCA1", **settings), mva=50)
    lines = (Branch(1, 3, 0.01, 0.1), Branch(2, 3, 0, 0.2), Branch(2, 3, 0, 0.2, circuit="2"))
    return pg.Case("plant", (Bus(1), Bus(2, slack=True), Bus(3)), lines, (plant, INFINITE))


def test_a_plant_holds_a_remote_voltage_or_a_metered_flow():
    step = pg.Scenario((pg.LoadStep(3, 1, 0.1j),))
    run = pg.simulate_run(behind_a_collector(BUS=3, RefFlag=1, Ki=20), step, 20, 2)
    assert run.vm_pu[-1, 2] == pytest.approx(run.vm_pu[0, 2], abs=1e-4)
    assert run.vm_pu[-1, 0] > run.vm_pu[0, 0] + 0.005
    case = behind_a_collector(FROM=3, TO=2)
    plant = case.generators[0]
    named = replace(plant, models=(*plant.models[:2], replace(plant.models[2], ids=("2",))))
    case = replace(case, generators=(named, INFINITE))
    run = pg.simulate_run(case, step, 20, 2)
    voltage = run.vm_pu * np.exp(1j * np.radians(run.va_deg))
    flow = (voltage[:, 2] * ((voltage[:, 2] - voltage[:, 1]) / 0.2j).conjugate()).imag
    assert flow[-1] == pytest.approx(flow[0], abs=1e-4) and run.q_mvar[-1, 0] > 50 * Q + 9
    # An open branch carries nothing, so the plant winds up to its limit to restore the flow.
    run = pg.simulate_run(case, pg.Scenario((pg.LineTrip(2, 3, 1, "2"),)), 20, 2)
    assert flow[0] > 0 and run.q_mvar[-1, 0] == pytest.approx(0.4 * 50, abs=0.05)


def test_a_weak_grid_is_solved_through_a_bolted_fault_and_an_inverter_can_trip():
    converter = model("REGCA1", Lvplsw=1, Lvpnt0=0.4, Lvpnt1=0.8)
    case = on_infinite_bus(inverter(converter, model("REECB1")), x=0.35)
    events = pg.BusFault(2, 1, 1.15), pg.GeneratorTrip(1, 3)
    run = pg.simulate_run(case, pg.Scenario(events), 4, 100)
    assert run.vm_pu[115] == pytest.approx([1.1 * 0.35, 0], abs=0.01)
    assert run.p_mw[300] == pytest.approx(run.p_mw[0], abs=0.01)
    assert not run.p_mw[301:, 0].any() and np.ptp(run.vm_pu[-1]) < 1e-9


def test_many_cases_in_lanes_equal_each_case_packed():
    ieee39 = pg.load_case("ieee39")
    models = model("REGCA1", Lvpnt0=0.4, Lvpnt1=0.8), model("REECA1"), model("REPCA1", RefFlag=1)
    units = [
        replace(unit, models=models, base_mva=900.0) if unit.bus in (30, 35, 37) else unit
        for unit in ieee39.generators
    ]
    case, loads = replace(ieee39, generators=tuple(units)), pg.LoadModel((0.5, 0), (0.2, 0.2))
    buses, ticks_s = np.arange(2, 39, 4), np.arange(21) / 10
    study = pg.Scenario((pg.BusFault(buses, 0.15, np.full(len(buses), 0.22)),))
    together = FaultSolver(case, 2, loads).solve(study, ticks_s)
    for k in (0, 5, 7, 9):
        fault = pg.Scenario((pg.BusFault(int(buses[k]), 0.15, 0.22),))
        alone = pg.simulate_run(case, fault, 2, 10, loads)
        assert np.abs(together.waveform[k]) == pytest.approx(alone.vm_pu, abs=5e-4)
        assert together.spread_deg[k] == pytest.approx(alone.max_spread_deg, abs=0.1)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (behind_a_collector(BUS=9), "REPCA1 measures bus 9, which is not in service"),
        (behind_a_collector(FROM=1, TO=2), "meters a branch, but .* no circuit in service"),
        (on_infinite_bus(inverter(model("REGCA1"), model("REPCA1"))), "electrical control"),
        (on_infinite_bus(inverter(model("REGCA1"), *INFINITE.models)), "remove its GENCLS"),
        (on_infinite_bus(inverter(model("REECB1"), *INFINITE.models)), "remove its REECB1"),
        (
            replace(on_infinite_bus(), generators=(replace(inverter(model("REGCA1")), bus=2),)),
            "has only inverters",
        ),
    ],
)
def test_an_impossible_plant_is_refused(case, message):
    with pytest.raises(pg.InputError, match=message):
        pg.simulate_run(case)
