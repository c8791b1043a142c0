import numpy as np
import pytest
import validation
from scipy.integrate import solve_ivp

import phasorguard as pg
from phasorguard.grid.case import Branch, Bus, Generator, Load, Model
from phasorguard.simulate.devices import DEVICES
from phasorguard.simulate.devices.blocks import rectifier
from phasorguard.simulate.devices.device import Stage
from phasorguard.simulate.engine.lanes import sine_and_cosine
from phasorguard.simulate.modes import modes
from phasorguard.simulate.run import start
from phasorguard.simulate.system import System

DC = (0.02, 40, 0.05, 0.1, 0.2, 6, -6, 1, 0.5, 0.07, 1, 0, 3, 0.1, 4, 0.3)
EXAMPLES = {
    "GENCLS": (4, 1),
    "GENROU": (8, 0.03, 0.4, 0.05, 4, 0, 1.8, 1.7, 0.3, 0.55, 0.25, 0.2, 0.1, 0.4),
    "GENSAL": (5, 0.05, 0.1, 4, 0, 1, 0.7, 0.35, 0.25, 0.1, 0.1, 0.5),
    "SEXS": (0.2, 8, 80, 0.1, -4, 5),
    "EXDC2": DC,
    "IEEEX1": DC,
    "ESDC2A": DC,
    "EXST1": (0.02, 1, -1, 1, 8, 100, 0.02, 7, -6, 0.05, 0.01, 1),
    "ESST3A": (
        0.02,
        0.2,
        -0.2,
        8,
        1,
        5,
        50,
        0,
        99,
        -99,
        1,
        4.3,
        0.3,
        8,
        0.1,
        0.01,
        6,
        10,
        0.4,
        99,
        0,
    ),
    "ESAC1A": (
        0.01,
        0,
        0,
        200,
        0.05,
        9,
        -9,
        0.8,
        0.03,
        1,
        0.2,
        0.38,
        1,
        3.1,
        0.03,
        4.2,
        0.1,
        9,
        -9,
    ),
    "TGOV1": (0.05, 0.5, 1, 0, 2, 7, 0),
    "IEEEG1": (0, 0, 20, 0.1, 0, 0.2, 1, -1, 1, 0, 0.1, 0.3, 0, 7, 0.4, 0, 0.5, 0.3, 0, 0, 0, 0),
    "HYGOV": (0.05, 0.4, 6, 0.05, 0.4, 0.2, 1, 0, 1.2, 1.2, 0.3, 0.08),
    "GAST": (0.05, 0.3, 0.1, 3, 1, 2, 1, 0, 0),
    "IEEEST": (2, 0, 0.02, 0, 0.01, 0, 0, 0, 0.2, 0.05, 0.2, 0.05, 5, 5, 5, 0.1, -0.1, 0, 0),
    "ST2CUT": (1, 0, 3, 0, 8, -0.2, 0.03, 0, 5, 5, 0.2, 0.05, 0, 0, 0, 0, 0.1, -0.1, 0, 0),
}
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
    system = System(single_machine())
    expected_hz = np.sqrt(2 * np.pi * 60 * most * np.cos(angle) / (2 * H)) / (2 * np.pi)
    assert modes(system, start(system)).frequency_hz == pytest.approx([expected_hz], rel=1e-5)


def with_device(name):
    role = DEVICES[name].role
    names = {Stage.MACHINE: [name], Stage.STABILISER: ["GENROU", "SEXS", name]}.get(
        role, ["GENROU", name]
    )
    return single_machine(*(Model(one, EXAMPLES[one]) for one in names))


@pytest.mark.parametrize("name", DEVICES)
def test_every_device_starts_at_rest_and_answers_a_fault(name):
    still = pg.simulate_run(with_device(name), seconds=20)
    assert (
        np.ptp(still.vm_pu, axis=0).max() < 1e-6
        and np.ptp(still.rotor_angle_deg, axis=0).max() < 1e-3
    )
    fault = pg.Scenario((pg.BusFault(1, 0.1, 0.15, 0.2j),))
    plain = with_device(
        {Stage.MACHINE: "GENCLS" if name != "GENCLS" else "GENROU", Stage.STABILISER: "SEXS"}.get(
            DEVICES[name].role, "GENROU"
        )
    )
    ours, without = (
        pg.simulate_run(case, fault, 3).speed_pu for case in (with_device(name), plain)
    )
    assert 1e-6 < np.abs(ours - without).max() < 0.02


@pytest.mark.parametrize(
    ("name", "droop"), [("TGOV1", 0.05), ("IEEEG1", 0.05), ("GAST", 0.05), ("HYGOV", 0.05 / 1.2)]
)
def test_a_governor_settles_on_its_droop(name, droop):
    machine = Generator(
        1, 0.5, 1.0, source_z=1e-4j, models=(Model("GENCLS", (6, 0)), Model(name, EXAMPLES[name]))
    )
    island = pg.Case(
        "island",
        (Bus(1, slack=True), Bus(2)),
        (Branch(1, 2, 0, 1e-4),),
        (machine,),
        (Load(2, 0.5 + 0j),),
    )
    run = pg.simulate_run(island, pg.Scenario((pg.LoadStep(2, 1, 0.02 + 0j),)), 300, 1)
    assert 1 - run.speed_pu[-1, 0] == pytest.approx(0.02 * droop, rel=0.02)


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
        (pg.LineTrip(16, 19, 1), "island of bus 19, 20, 33, 34"),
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


@pytest.mark.parametrize("name", validation.ANDES)
def test_detailed_runs_match_andes(reference, name):
    found = validation.against_andes(reference, name, published=name != "wecc179_fault")
    assert found.error("pu") < 0.005 and found.error("degrees") < 1


@pytest.mark.parametrize("name", validation.PSSE)
def test_devices_match_psse(reference, name):
    found = validation.against_psse(reference, name)
    assert found.pairs and found.error("pu") < 0.002 and found.error("degrees") < 0.5


def test_every_reference_case_stays_flat(reference):
    pairs = [
        ("kundur/kundur.raw", "kundur_full"),
        ("kundur/kundur.raw", "kundur_gencls"),
        ("npcc/npcc.raw", "npcc_full"),
        ("wecc179/wecc.raw", "wecc_full"),
        ("wecc179/wecc.raw", "wecc_gencls"),
    ]
    files = [
        (reference / "grids" / raw, (reference / "grids" / raw).with_name(f"{dyr}.dyr"))
        for raw, dyr in pairs
    ]
    files.append(
        (
            reference / "reference/psse/GAST/14bus.raw",
            reference / "reference/psse/GAST/dyn_data.dyr",
        )
    )
    for case in [
        *(pg.load_case(*pair) for pair in files),
        *map(pg.load_case, ("ieee39", "kundur", "wscc9")),
    ]:
        assert np.ptp(pg.simulate_run(case, seconds=20).vm_pu, axis=0).max() < 1e-5, case


def test_two_thousand_buses_ride_through_a_short_fault(reference):
    case = pg.load_case(reference / "grids/activsg2000/ACTIVSg2000.RAW", typical=True)
    run = pg.simulate_run(case, pg.Scenario((pg.BusFault(1001, 0.1, 0.15),)), 2)
    assert run.vm_pu[4, 0] < 0.01 and run.vm_pu[-1].min() > 0.85 and run.max_spread_deg < 180
