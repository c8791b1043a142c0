import numpy as np
import pytest
from mode_estimates import measured, simulated

import phasorguard as pg

INERTIA_MWS, LOST_MW, RESPONSE_MW, ONSET_S = 400_000, 1000, 1250, 40


@pytest.fixture(scope="module")
def loss():
    """A parabola down to the settled frequency, 0.2 s later at each PMU, and back from 100 s."""
    time_s = np.arange(200 * 30) / 30
    settled_hz, slope = LOST_MW / RESPONSE_MW / 10, 60 * LOST_MW / (2 * INERTIA_MWS)
    since_s = time_s[:, None] - ONSET_S - 0.2 * np.array([1, 0, 2])
    line = (slope * since_s).clip(0, 2 * settled_hz)
    hertz = 60 - line + line**2 / (4 * settled_hz) + 0.005 * (time_s[:, None] - 100).clip(0, 20)
    hertz += 2e-4 * np.random.default_rng(0).standard_normal(hertz.shape)
    return pg.Recording(time_s, ("B", "A", "C"), ("f",), hertz[..., None], 30, 60)


def response(recording, **facts):
    found = pg.analyze(recording, seed=0, workers=1, **facts)
    return next(one for one in found if one.subtype == "generation_loss")


def test_rates_arrivals_and_recovery(loss):
    found = response(loss).response
    # The slope starts at 75 mHz/s and is gone after 2.13 s.
    expected = {window_s: -75 * (1 - window_s / 4.27) for window_s in (0.5, 1, 2)}
    assert {one.window_s: one.mhz_per_s for one in found.rocof} == pytest.approx(expected, rel=0.05)
    assert [one.pmu for one in found.first_felt] == ["A", "B", "C"]
    assert [one.delay_s for one in found.first_felt] == pytest.approx([0, 0.2, 0.4], abs=0.02)
    assert found.recovery_s == pytest.approx(116 - ONSET_S, abs=1)
    assert found.power_lost_mw is None


@pytest.mark.parametrize(
    ("facts", "basis"),
    [
        ({"inertia_mws": INERTIA_MWS}, "inertia"),
        ({"response_mw_per_100_mhz": -RESPONSE_MW}, "frequency response"),
    ],
)
def test_a_stated_figure_sizes_the_loss(loss, facts, basis):
    found = response(loss, **facts).response
    low, high = found.power_lost_interval_mw
    assert found.power_basis == basis and low < LOST_MW < high
    assert found.power_lost_mw == pytest.approx(LOST_MW, rel=0.15)


def test_a_case_names_and_sizes_a_lost_unit():
    case = pg.load_case("synthetic-30-2")
    unit = min(case.generators[1:], key=lambda one: one.p)
    voltage = simulated(case, (pg.GeneratorTrip(unit.bus, 20, unit.id),), 32)
    found = response(measured(case, voltage, np.random.default_rng(0)), case=case)
    assert found.sources[0].name == str(unit)
    assert found.response.power_lost_mw == pytest.approx(unit.p * case.base_mva, rel=0.1)


@pytest.mark.parametrize("facts", [{"inertia_mws": -1}, {"response_mw_per_100_mhz": np.nan}])
def test_impossible_figures_are_refused(loss, facts):
    with pytest.raises(pg.InputError, match="must be"):
        pg.analyze(loss, **facts)
