import numpy as np
import pytest
import xarray

import phasorguard as pg
from phasorguard.simulate.events.causes import Cause
from phasorguard.simulate.events.grids import HEALTHY_DAMPING, random_grid
from phasorguard.simulate.events.labels import Effect
from phasorguard.simulate.pmu import Fleet, measure

TIME_S = np.arange(1200) / 30


def effect(kind, change, ambient_hz=0.002, **cause):
    cause = Cause(kind, 15.0, lambda _: [], **cause)
    return Effect(cause, TIME_S, change[None] * (TIME_S >= 15), ambient_hz, None, None)


def test_a_step_belongs_to_the_windows_that_hold_its_onset():
    step = effect("voltage", np.full(1200, 4.0))
    assert [step.is_in(start) for start in (2.9, 3.2, 14.8, 15.0, 20)] == [
        False,
        True,
        True,
        False,
        False,
    ]
    assert step.size(10, 22) == 4
    assert not effect("voltage", np.full(1200, 1.0)).is_in(10)


def test_a_frequency_event_needs_millihertz_and_lasts_while_it_moves():
    slide = effect("frequency", 2.5 * np.minimum(TIME_S - 15, 10))
    assert [slide.is_in(start) for start in (4, 5, 18, 20)] == [False, True, True, False]


def test_an_oscillation_needs_two_cycles():
    wave = effect("oscillation", 3 * np.sin(np.pi * TIME_S), frequency_hz=0.5, end_s=30)
    assert [wave.is_in(start) for start in (6.5, 7.5, 25.5, 26.5)] == [False, True, True, False]
    assert wave.size(15, 27) == pytest.approx(3)


def test_a_virtual_pmu_reads_frequency_and_flow():
    case = pg.load_case("wscc9")
    flow = pg.power_flow(case)
    turning = flow.voltage * np.exp(2j * np.pi * 0.05 * np.arange(120) / 60)[:, None]
    values = measure(case, Fleet(np.array([2 * case.find_branch(2, 7)])), turning, offset_hz=-0.02)
    assert values["f"][0, 5:-5] == pytest.approx(60.03)
    assert (values["vm"] * values["im"] * np.cos(np.radians(values["va"] - values["ia"])))[
        0
    ] == pytest.approx(1.63, rel=1e-4)


def test_the_two_pools_share_no_grid_and_are_damped():
    pools = [
        [random_grid(split, np.random.default_rng(k)) for k in range(8)]
        for split in ("train", "test")
    ]
    assert not {grid.case.name for grid in pools[0]} & {grid.case.name for grid in pools[1]}
    assert min(grid.modes.damping_ratio.min() for grid in pools[0]) >= HEALTHY_DAMPING[0]


def test_a_data_set_resumes_repeats_and_opens_in_xarray(tmp_path):
    def stop(_done, _total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pg.simulate_events(tmp_path / "a.zarr", 150, pmus=5, workers=1, progress=stop)
    seed = pg.simulate_events(tmp_path / "a.zarr", 150, pmus=5, workers=2)
    pg.simulate_events(tmp_path / "b.zarr", 150, pmus=5, seed=seed, workers=1)
    resumed, whole = (pg.load_dataset(tmp_path / name) for name in ("a.zarr", "b.zarr"))
    assert resumed.x.shape == (150, 360, 5, 4) and resumed.made_by["seed"] == seed
    np.testing.assert_array_equal(resumed.x, whole.x)
    np.testing.assert_array_equal(
        xarray.open_zarr(tmp_path / "a.zarr", consolidated=False).y, whole.y
    )


def test_a_users_case_gives_every_class(tmp_path):
    pg.simulate_events(tmp_path / "k.zarr", 128, grids=pg.load_case("kundur"), pmus=3, seed=0)
    data = pg.load_dataset(tmp_path / "k.zarr")
    assert set(data.y) == {0, 1, 2, 3}
    assert np.nanmedian(data.x[..., 3]) == pytest.approx(60, abs=0.1)


def test_another_folder_is_never_replaced(tmp_path):
    (tmp_path / "mine.txt").write_text("keep")
    with pytest.raises(pg.InputError, match="not a data set"):
        pg.simulate_events(tmp_path, 1)
    assert (tmp_path / "mine.txt").read_text() == "keep"


def test_an_events_reach_is_counted_at_each_pmu():
    time_s, traces = np.arange(0, 24, 0.1), np.ones((3, 4, 240))
    traces[:, 2, 50:] += np.array([0.02, -0.004, 0.001])[:, None]
    found = Effect.of(Cause("voltage", 4.95, None), time_s, traces, np.full((3, 4), 1e-3))
    assert found.reach(0) == pytest.approx((2, 0.02, 0))
