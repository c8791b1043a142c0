from dataclasses import replace

import numpy as np
import pytest

import phasorguard as pg
from phasorguard.grid.synthetic import synthetic_case
from phasorguard.verdicts.fault_watcher import FaultWatcher

IEEE39 = pg.load_case("ieee39")


def recorded(*events, case=IEEE39, seconds=5, rate_hz=30):
    """In kilovolts and off nominal frequency. Also whether synchronism is lost."""
    run = pg.simulate_run(case, pg.Scenario(events), seconds, rate_hz)
    values = np.stack([199 * run.vm_pu, (run.va_deg + 18 * run.time_s[:, None] + 50) % 360], axis=2)
    names = tuple(f"Bus {bus}" for bus in run.buses)
    recording = pg.Recording(run.time_s, names, ("vm", "va"), values, rate_hz, 60)
    return recording, run.max_spread_deg > 360


def said(recording, model=None, piece=10**9):
    watcher, frames = FaultWatcher(model), range(0, len(recording.time_s), piece)
    news = [one for k in frames for one in watcher.feed(recording.rows(slice(k, k + piece)))]
    return news + watcher.finish()


def without(recording, frames):
    kept = np.delete(np.arange(len(recording.time_s)), frames)
    return replace(recording, time_s=recording.time_s[kept], values=recording.values[kept])


@pytest.mark.parametrize(("duration_s", "verdict"), [(0.05, "stable"), (0.35, "unstable")])
@pytest.mark.parametrize("rate_hz", [25, 30, 60])
def test_ieee39_is_judged_within_100_ms_of_the_clearing(duration_s, verdict, rate_hz):
    end_s = 1.013 + duration_s
    events = pg.BusFault(16, 1.013, end_s), pg.LineTrip(16, 17, end_s)
    recording, _ = recorded(*events, seconds=4, rate_hz=rate_hz)
    (whole,) = pg.assess(recording).to_dicts()
    (early,) = pg.assess(recording.rows(slice(int((end_s + 0.1) * rate_hz) + 1))).to_dicts()
    assert (whole.pop("slip_s") is None) == (verdict == "stable") and not early.pop("slip_s")
    assert whole == early
    assert (whole["verdict"], whole["p_horizon_s"], whole["horizon_s"]) == (verdict, 3, 10)
    assert [whole["fault_start_s"], whole["fault_clear_s"]] == pytest.approx(
        [1.013, end_s], abs=1 / rate_hz
    )


@pytest.mark.parametrize(
    ("model", "again_s"), [(None, 1.15), ("any-grid", 1.3), (None, 1.6), ("ieee39", 4.2)]
)
def test_a_reclose_onto_the_fault_gets_its_own_row(model, again_s):
    faults = pg.BusFault(16, 1, 1.08), pg.BusFault(16, again_s, again_s + 0.4)
    recording, lost = recorded(*faults, seconds=8)
    news = said(recording, model)
    latest = list({one.fault: one for one in news}.values())
    assert lost and [one.fault_start_s for one in latest] == pytest.approx([1, again_s], abs=0.04)
    assert latest[1].verdict == "unstable" and latest[1].slip_s > again_s
    assert "stable" not in [one.verdict for one in news if one.fault == 2]
    assert said(recording, model, piece=1) == news


@pytest.mark.parametrize("lost", [[34, 35, 36], range(29, 38), range(36, 45), range(31, 43)])
def test_lost_frames_never_shorten_a_fault(lost):
    recording = without(recorded(pg.BusFault(16, 1, 1.4))[0], lost)
    news = said(recording)
    assert "stable" not in [one.verdict for one in news] and news[-1].verdict == "unstable"
    assert news[-1].fault_clear_s is None or news[-1].fault_clear_s >= 1.39
    assert said(recording, piece=7) == news


@pytest.mark.parametrize("filler", [np.nan, 0.0, "held"])
def test_the_nearest_pmus_dropping_out_is_no_clearing(filler):
    recording, _ = recorded(pg.BusFault(16, 1, 1.4))
    recording.values[34:37, 14:17] = recording.values[33, 14:17] if filler == "held" else filler
    (row,) = pg.assess(recording).to_dicts()
    assert (row["verdict"], row["fault_clear_s"]) == ("unstable", pytest.approx(1.4, abs=0.02))


@pytest.mark.parametrize("model", [None, "ieee39"])
def test_a_pmu_that_the_model_does_not_know_is_left_out(model):
    recording, _ = recorded(pg.BusFault(16, 1, 1.05), seconds=2)
    renamed = replace(recording, pmus=("Bus 140", "North", *recording.pmus[2:]))
    (row,) = pg.assess(renamed, model).to_dicts()
    assert row["p_stable"] > 0.99 and row["verdict"] != "unstable"


def test_another_grid_goes_to_any_grid_though_its_buses_have_the_same_numbers():
    recording, lost = recorded(pg.BusFault(5, 1, 1.08), case=synthetic_case(39, 3), seconds=10)
    (row,) = pg.assess(recording).to_dicts()
    assert row["model"] == "any-grid" and row["p_stable"] > 0.9 and not lost
    assert said(recording, "ieee39")[0].reason == "the voltages do not fit the grid's network"


def test_any_grid_needs_no_names_and_no_order():
    recording, _ = recorded(pg.BusFault(16, 1, 1.3), seconds=2)
    # Each PMU twice, as the terminals of one device come.
    order = np.random.default_rng(0).permutation(78) % 39
    names = tuple(f"Terminal {chr(200 + k)}" for k in range(78))
    mixed = replace(recording, pmus=names, values=recording.values[:, order])
    (plain,), (other,) = pg.assess(recording, "any-grid").rows(), pg.assess(mixed).rows()
    assert other == pytest.approx(plain, abs=1e-3)


def test_two_pmus_are_not_enough():
    recording, _ = recorded(pg.BusFault(16, 1, 1.08), seconds=3)
    pair = replace(recording, pmus=recording.pmus[14:16], values=recording.values[:, 14:16])
    assert pg.assess(pair).select("p_stable", "reason").rows() == [(None, "not enough data")]


@pytest.mark.parametrize("rate_hz", [10, 30])
def test_a_slip_is_reported_though_the_recording_lacks_the_fault(rate_hz):
    recording, _ = recorded(pg.BusFault(16, 1, 1.25), rate_hz=rate_hz)
    row = pg.assess(recording.since(1.4)).row(0, named=True)
    assert (row["verdict"], row["model"]) == ("unstable", None) and row["slip_s"] < 2.5


def test_an_island_is_a_loss_of_synchronism_and_a_bad_clock_is_not(make_recording):
    def changed(pmus, by_deg):
        recording = make_recording(pmus=6)
        recording["va"][:, pmus] += by_deg(np.clip(recording.time_s - 10, 0, None))[:, None]
        return [one.verdict for one in said(recording)]

    rng = np.random.default_rng(0)
    assert changed([0, 1], lambda t: 180 * t) == ["unstable"]
    assert changed([0], lambda t: 180 * t) == []
    assert changed([0, 1], lambda t: 22 * t) == []
    assert changed([0, 1], lambda t: (t > 0) * rng.uniform(0, 360, len(t))) == []


def test_no_field_recording_without_a_fault_is_called_unstable(reference):
    for name in ("isone_ambient.csv", "contest_case1.csv.gz", "contest_case2.csv.gz"):
        news = said(pg.read(reference / "recordings" / name))
        assert "unstable" not in [one.verdict for one in news]
        assert len({one.fault for one in news}) == ("case2" in name)
