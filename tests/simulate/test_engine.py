import numpy as np
import pytest
from scipy.integrate import solve_ivp

import phasorguard as pg
from phasorguard.grid.case import Branch, Bus, Generator, Model
from phasorguard.simulate.devices.blocks import rectifier
from phasorguard.simulate.engine.lanes import sine_and_cosine
from phasorguard.simulate.modes import modes

H, P, X_MACHINE, X_LINE = 4.0, 0.8, 0.3, 0.4


def single_machine(*models):
    generators = (
        Generator(1, P, 1.0, source_z=1j * X_MACHINE, models=models or (Model("GENCLS", (H, 0)),)),
        Generator(2, 0, 1.0, source_z=1e-7j, models=(Model("GENCLS", (0, 0)),)),
    )
    return pg.Case(
        "one machine", (Bus(1), Bus(2, slack=True)), (Branch(1, 2, 0, X_LINE),), generators
    )


def swing_constants():
    """The rotor's angle at rest, and the most power that it can send."""
    terminal = np.exp(1j * np.arcsin(P * X_LINE))
    internal = terminal + X_MACHINE * (terminal - 1) / X_LINE
    return np.angle(internal), abs(internal) / (X_MACHINE + X_LINE)


def test_critical_clearing_time_matches_equal_areas():
    angle, _ = swing_constants()
    critical = np.arccos((np.pi - 2 * angle) * np.sin(angle) - np.cos(angle))
    expected_s = np.sqrt(4 * H * (critical - angle) / (2 * np.pi * 60 * P))
    table = pg.screen(single_machine())
    assert table.filter(fault_bus=1)["critical_clearing_s"].item() == pytest.approx(
        expected_s, abs=1.5e-3
    )


def test_a_swing_matches_scipy():
    angle, most = swing_constants()
    run = pg.simulate_run(single_machine(), pg.Scenario((pg.BusFault(1, 0, 0.1, 1e-9j),)), 3, 10)
    acceleration = 2 * np.pi * 60 / (2 * H)
    cleared = [angle + 0.5 * acceleration * P * 0.1**2, acceleration * P * 0.1]
    expected = solve_ivp(
        lambda _, y: [y[1], acceleration * (P - most * np.sin(y[0]))],
        (0.1, 3),
        cleared,
        t_eval=run.time_s[1:],
        rtol=1e-10,
        atol=1e-10,
    )
    assert run.rotor_angle_deg[1:, 0] == pytest.approx(np.degrees(expected.y[0]), abs=0.005)
    assert run.vm_pu[:2, 0] == pytest.approx([1, 0], abs=1e-6), (
        "a sample at an event holds the value before it"
    )


def test_the_mode_has_the_textbook_frequency():
    angle, most = swing_constants()
    at_rest = pg.Simulation(single_machine())
    expected_hz = np.sqrt(2 * np.pi * 60 * most * np.cos(angle) / (2 * H)) / (2 * np.pi)
    assert modes(at_rest.system, at_rest.start.points).frequency_hz == pytest.approx(
        [expected_hz], rel=1e-5
    )


def test_vector_sine_and_the_rectifier_curve():
    angle = np.linspace(-400, 400, 10001)
    assert np.array(sine_and_cosine(angle)) == pytest.approx(
        np.array([np.sin(angle), np.cos(angle)]), abs=1e-11
    )
    assert rectifier(2.0, np.array([0, 0.4, 1.2, 1.8, 2.5])) / 2 == pytest.approx(
        [1, 0.8846, 0.6245, 0.1732, 0], abs=1e-4
    )


@pytest.mark.parametrize(
    ("disturbance", "message"),
    [
        (pg.LineFault(2, 30, 0.5, 1, 2), "transformer"),
        (pg.LineFault(1, 2, 1.5, 1, 2), "from 0 to 1"),
        (pg.LineTrip(0, 0, 1), "no branch"),
        (pg.BusFault(99, 1, 2), "no bus 99"),
        (pg.BusFault(3, 2, 1), "before it ends"),
        (pg.BusFault(3, 20, 21), "after the run's end"),
        (pg.Forcing(30, "exciter", 1, 0.1, 1), "no exciter"),
    ],
)
def test_an_impossible_disturbance_is_refused(disturbance, message):
    with pytest.raises(pg.InputError, match=message):
        pg.simulate_run(pg.load_case("ieee39"), pg.Scenario((disturbance,)))


def test_a_run_that_diverges_says_so():
    runaway = single_machine(Model("GENCLS", (H, -1e5)))
    with pytest.raises(pg.InputError, match="diverges"):
        pg.simulate_run(runaway, pg.Scenario((pg.BusFault(1, 0.1, 0.2),)), 1)


def test_two_thousand_buses_ride_through_a_short_fault(reference):
    case = pg.load_case(reference / "grids/activsg2000/ACTIVSg2000.RAW", typical=True)
    run = pg.simulate_run(case, pg.Scenario((pg.BusFault(1001, 0.1, 0.15),)), 2)
    assert run.vm_pu[4, 0] < 0.01 and run.vm_pu[-1].min() > 0.85 and run.max_spread_deg < 180
