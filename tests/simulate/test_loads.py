from dataclasses import replace

import numpy as np
import pytest
import validation_inverters

import phasorguard as pg
from phasorguard.grid.case import Branch, Bus, Generator, Load, Model

DEMAND = 0.8 + 0.3j
SOURCE = Generator(1, 0, 1.0, source_z=0.05j, models=(Model("GENCLS", (0, 0)),))


def feeder(*loads, source=SOURCE):
    lines = Branch(1, 2, 0, 0.3), Branch(1, 2, 0, 0.3, circuit="2")
    return pg.Case("feeder", (Bus(1, slack=True), Bus(2)), lines, (source,), loads)


def drawn(run, x):
    """The power that arrives at bus 2 through a reactance, and its voltage over that at rest."""
    near, far = run.vm_pu[-1] * np.exp(1j * np.radians(run.va_deg[-1]))
    return far * ((near - far) / (1j * x)).conjugate(), abs(far) / run.vm_pu[0, 1]


@pytest.mark.parametrize("name", validation_inverters.LOADS)
def test_loads_match_psse(reference, name):
    found = validation_inverters.load_against_psse(reference, name)
    assert found.error("pu") < 0.002 and found.error("degrees") < 0.5


def test_each_part_of_a_load_follows_its_own_law():
    loads = Load(2, DEMAND), Load(2, 0.1 + 0.05j, held=True), Load(2, -0.2 + 0j, netted=True)
    trip = pg.Scenario((pg.LineTrip(1, 2, 0.1, "2"),))
    run = pg.simulate_run(feeder(*loads), trip, 1, 10, pg.LoadModel((0.5, 0.1), (0.3, 0.6)))
    power, v = drawn(run, 0.3)
    ordinary = complex(0.8 * (0.2 * v**2 + 0.5 * v + 0.3), 0.3 * (0.3 * v**2 + 0.1 * v + 0.6))
    assert v < 0.95 and power == pytest.approx(ordinary + 0.1 + 0.05j - 0.2 * v, abs=1e-5)


def test_constant_power_past_the_nose_becomes_an_impedance_and_the_summary_objects():
    trip = pg.Scenario((pg.LineTrip(1, 2, 0.1, "2"),))
    run = pg.simulate_run(feeder(Load(2, 2 * DEMAND)), trip, 1, 10, pg.LoadModel(power=(1, 1)))
    assert drawn(run, 0.3)[0] == pytest.approx(2 * DEMAND * (run.vm_pu[-1, 1] / 0.7) ** 2, abs=1e-5)
    assert "but 1 bus ends below 0.9 pu" in repr(run)
    assert f"lowest final voltage {run.vm_pu[-1, 1]:.3f} pu (bus 2)" in repr(run)


def test_loads_slope_with_frequency():
    case = feeder(Load(2, DEMAND), source=replace(SOURCE, models=(Model("GENCLS", (2, 0)),)))
    step = pg.Scenario((pg.LoadStep(1, 0.1, 0.02 + 0j),))
    run = pg.simulate_run(case, step, 30, 2, pg.LoadModel(power=(1, 1), frequency=(2, -1)))
    deviation = run.speed_pu[-1, 0] - 1
    assert deviation == pytest.approx(-0.02 / (2 * DEMAND.real), rel=0.01)
    assert drawn(run, 0.15)[0].imag == pytest.approx(DEMAND.imag * (1 - deviation), abs=1e-5)


@pytest.mark.parametrize(
    "shares", [{"current": (0.7, 0), "power": (0.7, 0)}, {"power": 1}, {"frequency": (np.nan, 0)}]
)
def test_an_impossible_load_model_is_refused(shares):
    with pytest.raises(pg.InputError):
        pg.LoadModel(**shares)
