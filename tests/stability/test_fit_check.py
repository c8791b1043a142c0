from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from stability_changes import IEEE39, PLANNING, untrained_changes

import phasorguard as pg
from phasorguard.stability.assessment import OTHER_MACHINES, OTHER_NETWORK, UNSEEN_LINE
from phasorguard.stability.columns import snapshot_columns
from phasorguard.stability.fit_check import FitCheck
from phasorguard.stability.known_faults import KnownFaults
from phasorguard.stability.training.fit_limits import fit_limits, grid_equations, known_faults

VARIED = replace(PLANNING, dispatch_spread=0.3, load_spread=0.1, outages=0.2, units_off=0.1)
ON_LINE = (pl.col("fault_from") == 16) & (pl.col("fault_to") == 17)


def drawn(count, seed, case=IEEE39, protocol=VARIED):
    return pg.simulate_stability(case, count, protocol=protocol, seed=seed).collect()


def measured(table):
    return table[snapshot_columns(range(1, 40))].to_numpy().astype(np.float32)


def checked(reference, calibration):
    check = FitCheck(calibration.columns, reference)
    check.limits = np.array(fit_limits(check, calibration, np.random.default_rng(0)))
    return check


@pytest.fixture(scope="module")
def check():
    return checked(grid_equations(IEEE39), pg.read_cases(drawn(1000, 0)))


def test_the_andes_cases_fit_the_equations(reference, check):
    table = pl.read_csv(reference / "reference/andes/ieee39_cases.csv")
    assert not check.reasons(measured(table)).any()


def test_the_grids_own_cases_fit_with_lost_and_wrong_pmus(check):
    x = measured(drawn(100, 1))
    x[:, 6::39] = x[:, 20::39] = np.nan
    x[:, 4 * 39 + 14] *= 0.7
    assert (check.reasons(x) > 0).mean() < 0.05


def test_changes_that_nothing_was_trained_on_do_not_fit(check):
    changes = dict(untrained_changes())
    for name, reason in (
        ("reactances 30 % higher", OTHER_MACHINES),
        ("other detailed machines", OTHER_MACHINES),
        ("three lines out", OTHER_NETWORK),
    ):
        x = measured(drawn(60, 2, changes[name], PLANNING))
        assert (check.reasons(x) == reason).mean() > 0.9, name


def test_a_line_that_training_left_out_is_known_by_the_equations_or_by_the_table():
    table = drawn(4000, 3, protocol=pg.Protocol(continuous=True))
    unseen = pg.read_cases(table)[table.select(ON_LINE).to_series().to_numpy()]
    training, calibration, test = pg.read_cases(table.filter(~ON_LINE)).split([0.15, 0.05], 0)
    line = IEEE39.find_branch(16, 17)
    stored = KnownFaults.unpacked(**known_faults(training).packed())
    for reference in (grid_equations(IEEE39, [line]), stored):
        check = checked(reference, calibration)
        assert (check.reasons(unseen.x) == UNSEEN_LINE).mean() > 0.95, type(reference)
        assert (check.reasons(test.x) > 0).mean() < 0.06
