import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import phasorguard as pg

IEEE39 = pg.load_case("ieee39")
ANGLES, MAGNITUDES = pl.col("^va_t.*$"), pl.col("^vm_t.*$")


@pytest.fixture(scope="module")
def table():
    return pg.simulate_stability(IEEE39, 600, seed=21).collect()


def test_no_confident_wrong_call_on_the_andes_cases(reference):
    path = reference / "reference/andes/ieee39_cases.csv"
    verdict, stable = pg.assess(path)["verdict"], pl.read_csv(path)["stable"] == 1
    assert (
        not (verdict.filter(stable) == "unstable").any()
        and not (verdict.filter(~stable) == "stable").any()
    )
    assert (verdict == "uncertain").sum() <= 20


@pytest.mark.parametrize("change", [ANGLES + 137.0, (ANGLES - 171.0) % 360, ANGLES + 720.0])
def test_the_angle_reference_and_wrapping_change_no_verdict(table, change):
    before, after = pg.assess(table), pg.assess(table.with_columns(change))
    assert after["verdict"].to_list() == before["verdict"].to_list()
    assert after["p_stable"].to_numpy() == pytest.approx(before["p_stable"].to_numpy(), abs=2e-3)


def test_a_long_table_is_assessed_in_parts_and_in_order(table, monkeypatch):
    whole = pg.assess(table)
    monkeypatch.setattr("phasorguard.verdicts.assess._CASES_AT_ONCE", 250)
    assert_frame_equal(pg.assess(table), whole, abs_tol=1e-5)


def test_only_measurements_are_read_and_empty_cells_are_lost(table):
    lost = table.select(MAGNITUDES, ANGLES).with_columns(pl.col("^v._t._(3|16|27)$") * None)
    assert ((pg.assess(lost)["p_stable"] > 0.5) == table["stable"]).mean() > 0.98
    empty = pg.assess(table.head(1).with_columns(pl.col("^v._t.*$") * None)).row(0)
    assert empty == (0, None, "uncertain", "not enough data", 3, 10)


def test_input_unlike_the_training_data_is_uncertain(table):
    rng = np.random.default_rng(0)
    order = dict(zip(range(1, 40), rng.permutation(39) + 1, strict=True))
    renumbered = table.rename(
        lambda name: f"{name[:6]}{order[int(name[6:])]}" if name[:4] in ("vm_t", "va_t") else name
    )
    for strange in (
        renumbered,
        table.with_columns(MAGNITUDES * 0.5),
        table.with_columns(MAGNITUDES * 0 + 1, ANGLES * 0),
    ):
        assert (pg.assess(strange)["verdict"] == "uncertain").mean() > 0.99


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop("vm_t2_7"), "no column vm_t2_7"),
        (lambda table: table.with_columns(vm_t1_101=1.0), "another grid"),
        (lambda table: table.drop(pl.col(r"^v._t._\d\d$")), "no bus 10.*another grid"),
        (lambda table: table.with_columns(ANGLES.radians()), "radians"),
        (lambda table: table.with_columns(MAGNITUDES * 345), "per unit"),
    ],
)
def test_a_wrong_table_names_the_cause(table, change, message):
    with pytest.raises(pg.InputError, match=message):
        pg.assess(change(table))


def test_a_missing_moment_or_zeroed_angles_get_no_verdict(table):
    for change in (pl.col("^.*_t3_.*$") * None, pl.col("^va_t2.*$") * None, ANGLES * 0):
        assert set(pg.assess(table.with_columns(change))["verdict"]) == {"uncertain"}


def test_stable_holds_for_ten_seconds_after_a_redispatch_and_strict_only_withholds():
    protocol = pg.Protocol((0.8, 1.1), (0.05, 0.3), True, dispatch_spread=0.3, inertia_spread=0.2)
    table = pg.simulate_stability(IEEE39, 800, protocol=protocol, seconds=10, seed=8).collect()
    found, strict = pg.assess(table), pg.assess(table, strict=True)
    assert found.filter(table["stable"] == 0, verdict="stable").height == 0
    assert (found["verdict"] == "stable").sum() > (strict["verdict"] == "stable").sum() > 0
    assert set(strict["verdict"].filter(strict["verdict"] != found["verdict"])) == {"uncertain"}
    assert strict["p_stable"].equals(found["p_stable"])


def test_a_header_with_spaces_names_the_same_columns(table):
    spaced = table.rename(lambda name: name.replace("_", " ").upper())
    assert pg.read_cases(spaced).columns == pg.read_cases(table).columns


def test_training_on_a_foreign_table(tmp_path, command):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 4))
    table = pl.DataFrame(x, ["a", "b", "c", "d"]).with_columns(
        Outcome=pl.when(pl.col("a") + pl.col("b") > 0).then(pl.lit("Lost")).otherwise(pl.lit("OK"))
    )
    pl.concat([table, table]).write_csv(tmp_path / "t.csv", separator=";", decimal_comma=True)
    arguments = (
        "train",
        "stability",
        tmp_path / "t.csv",
        "--out",
        tmp_path / "m.pgm",
        "--label",
        "outcome",
        "--steps",
        120,
        "--seed",
        0,
    )
    assert "--unstable must be" in command(*arguments)[2]
    assert command(*arguments, "--unstable", "lost", "--arch", "dnn")[0] == 0
    scores = pg.load_model(tmp_path / "m.pgm").card["scores"]["test"]
    assert scores["cases"] == pytest.approx(90, abs=2), "duplicates are dropped before splitting"
    assert scores["accuracy"] > 0.9
    fresh = pl.DataFrame(
        {"d": [0.0] * 3, "c": [0.0] * 3, "b": [1.0, -1.0, 90], "a": [1.0, -1.0, -99]}
    )
    assert pg.assess(fresh, tmp_path / "m.pgm")["verdict"].to_list() == [
        "unstable",
        "stable",
        "uncertain",
    ]
    with pytest.raises(pg.InputError, match="only one class"):
        pg.read_cases(table.filter(Outcome="OK"), "outcome")
