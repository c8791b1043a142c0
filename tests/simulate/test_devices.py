import numpy as np
import pytest
import validation

import phasorguard as pg
from phasorguard.grid.case import Branch, Bus, Generator, Load, Model
from phasorguard.simulate.devices import DEVICES
from phasorguard.simulate.devices.device import Stage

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


def single_machine(*models):
    infinite = Generator(2, 0, 1.0, source_z=1e-7j, models=(Model("GENCLS", (0, 0)),))
    generators = Generator(1, 0.8, 1.0, source_z=0.3j, models=models), infinite
    return pg.Case("test", (Bus(1), Bus(2, slack=True)), (Branch(1, 2, 0, 0.4),), generators)


def with_device(name):
    role = DEVICES[name].role
    names = {Stage.MACHINE: [name], Stage.STABILISER: ["GENROU", "SEXS", name]}.get(
        role, ["GENROU", name]
    )
    return single_machine(*(Model(one, EXAMPLES[one]) for one in names))


@pytest.mark.parametrize("name", [name for name in DEVICES if not name.startswith("RE")])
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
