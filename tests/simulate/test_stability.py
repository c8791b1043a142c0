import json
import os
import signal
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal
from scipy.integrate import solve_ivp

import phasorguard as pg
from phasorguard.grid.case import Branch, Bus
from phasorguard.simulate.stability.solver import FaultSolver

IEEE39 = pg.load_case("ieee39")


def scenarios(tmp_path, text, case=IEEE39, **options):
    (tmp_path / "faults.csv").write_text(text)
    return pg.simulate_stability(case, scenarios=tmp_path / "faults.csv", **options).collect()


def test_labels_spreads_and_snapshots_match_andes(reference):
    path = reference / "reference/andes/ieee39_cases.csv"
    ours, andes = pg.simulate_stability(IEEE39, scenarios=path).collect(), pl.read_csv(path)
    assert ours["stable"].to_list() == andes["stable"].to_list()
    assert (ours["max_spread_deg"] - andes["max_spread_deg"]).filter(
        andes["stable"] == 1
    ).abs().max() < 0.5
    for part, tolerance in (("vm", 1e-3), ("va", 0.5)):
        difference = np.subtract(
            *(table.select(pl.col(f"^{part}_t.*$")).to_numpy() for table in (ours, andes))
        )
        assert np.abs((difference + 180) % 360 - 180).max() < tolerance


def test_the_default_is_the_papers_protocol():
    table = pg.simulate_stability(IEEE39, 2000, seed=1).collect()
    assert sorted(table["load_scale"].unique()) == pytest.approx(np.arange(0.7, 1.41, 0.05))
    assert sorted(table["duration_s"].unique()) == [0.1, 0.2, 0.3, 0.4, 0.5]
    assert table.select("fault_from", "fault_to").n_unique() == 34
    assert table.filter(trip_from=0).select("fault_from", "fault_to").unique().rows() == [(16, 19)]
    assert 0.67 < 1 - table["stable"].mean() < 0.75


def test_a_fault_along_a_line_equals_a_fault_at_a_bus_put_there(tmp_path):
    k = IEEE39.find_branch(16, 17)
    line, others = IEEE39.branches[k], IEEE39.branches[:k] + IEEE39.branches[k + 1 :]
    halves = (
        Branch(16, 99, 0.3 * line.r, 0.3 * line.x, from_shunt=0.5j * line.b),
        Branch(99, 17, 0.7 * line.r, 0.7 * line.x, to_shunt=0.5j * line.b),
    )
    split = replace(IEEE39, buses=(*IEEE39.buses, Bus(99)), branches=others + halves)
    along = scenarios(tmp_path, "fault_from,fault_to,fault_position,duration_s\n17,16,0.7,0.1\n")
    at_bus = scenarios(tmp_path, "fault_bus,duration_s\n99,0.1\n", split)
    compared = [name for name in along.columns if name.startswith(("max_", "vm_", "va_"))]
    assert_frame_equal(along[compared], at_bus[compared], abs_tol=1e-3)


def test_an_output_reruns_as_a_scenario_file(tmp_path):
    varied = pg.Protocol(
        continuous=True,
        load_spread=0.1,
        bus_faults=0.5,
        outages=0.5,
        trips=0.7,
        fault_x_pu=(1e-4, 0.05),
    )
    first = pg.simulate_stability(
        IEEE39, 60, protocol=varied, seed=2, out=tmp_path / "a.parquet", pmu_buses=[3, 16]
    ).collect()
    assert first.width == 26 + 12 and first["vm_t1_3"].n_unique() == 60
    assert_frame_equal(
        pg.simulate_stability(
            IEEE39, scenarios=tmp_path / "a.parquet", pmu_buses=[3, 16]
        ).collect(),
        first,
    )


def test_a_failed_case_has_a_cause_and_no_label(tmp_path):
    table = scenarios(
        tmp_path,
        "load_scale,fault_bus,trip_from,trip_to,duration_s\n1,3,0,0,0.1\n5,3,0,0,0.1\n1,16,16,19,0.1\n",
    )
    assert table["failure"].to_list() == [None, "power flow does not converge", "island"]
    assert table["stable"].to_list() == [1, None, None] and table["vm_t3_1"].null_count() == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fault_bus,duration_s\n3,0.1\n77,0.1\n", "line 3, column 1.*no such bus"),
        ("fault_bus,duration_s\n3,\n4,0.1\n", "line 2.*duration_s is missing"),
        ("fault_bus,duration_s,load_scael\n3,0.1,1\n", "load_scael.*not a scenario column"),
        ("fault_bus,duration_s,trip_from,trip_to\n3,0.1,3,9\n", "line 2.*no circuit in service"),
        ("fault_bus,duration_s\n3,100\n", "more --seconds"),
        ("fault_bus,duration_s,reclose_s\n3,0.1,1\n", "reclose_s.*looks like an event"),
        ("fault_bus,duration_s,gen_out\n3,0.1,30\n", "gen_out.*not a scenario column"),
        ("fault_bus,duration_s,trip_generator\n3,0.1,4\n", "line 2.*no machine in service"),
    ],
)
def test_a_bad_scenario_is_named(tmp_path, text, message):
    with pytest.raises(pg.InputError, match=message):
        scenarios(tmp_path, text)


def test_a_stopped_run_resumes_with_its_own_seed(tmp_path):
    out, done = tmp_path / "cases.parquet", []

    def stop_early(count, _total):
        if count > 2048:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pg.simulate_stability(IEEE39, 7000, out=out, workers=1, progress=stop_early)
    assert not out.exists()
    resumed = pg.simulate_stability(
        IEEE39, 7000, out=out, workers=3, progress=lambda count, _: done.append(count)
    )
    seed = json.loads(pl.read_parquet_metadata(out)["phasorguard"])["made_by"]["seed"]
    assert done[0] > 2048 and list(tmp_path.iterdir()) == [out]
    assert_frame_equal(
        resumed, pg.simulate_stability(IEEE39, 7000, seed=seed, workers=1), check_exact=True
    )


def test_a_cluster_that_loses_a_worker_gives_the_same_rows():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        alive = list(client.run(os.getpid).values())

        def kill_one(_count, _total):
            if len(alive) == 2:
                os.kill(alive.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

        remote = pg.simulate_stability(
            IEEE39, 20_000, seed=3, scheduler=cluster.scheduler_address, progress=kill_one
        )
    assert len(alive) == 1
    assert_frame_equal(remote, pg.simulate_stability(IEEE39, 20_000, seed=3), check_exact=True)


def test_screening_brackets_the_limit():
    worst = pg.screen(IEEE39).row(0, named=True)
    spreads = []
    for extra_s in (0, 0.001):
        end_s = 0.1 + worst["critical_clearing_s"] + extra_s
        events = (
            pg.BusFault(worst["fault_bus"], 0.1, end_s),
            pg.LineTrip(worst["from_bus"], worst["to_bus"], end_s),
        )
        spreads.append(pg.simulate_run(IEEE39, pg.Scenario(events), 10).max_spread_deg)
    assert spreads[0] < 360 < spreads[1]


def test_spreads_near_the_limit_match_an_independent_integration():
    """SciPy on the network reduced to the machines' internal nodes."""
    solver, buses = FaultSolver(IEEE39), np.array([4, 14, 16, 21, 26, 29])
    low, high = np.full(len(buses), 0.15), np.full(len(buses), 0.6)
    for _ in range(11):
        middle = (low + high) / 2
        stable = solver.solve(pg.Scenario((pg.BusFault(buses, 0.1, middle),))).stable
        low, high = np.where(stable, middle, low), np.where(stable, high, middle)
    ours = solver.solve(pg.Scenario((pg.BusFault(buses, 0.1, low),))).spread_deg

    flow, at = pg.power_flow(IEEE39), IEEE39.generator_bus
    voltage, units = flow.voltage[0], IEEE39.generators
    stator = np.array([unit.base_mva / 100 / unit.source_z for unit in units])
    inertia = np.array([unit.models[0].parameters[0] * unit.base_mva / 100 for unit in units])
    internal = voltage[at] + (flow.generation[0] / voltage[at]).conjugate() / stator
    y = np.diag(flow.load[0].conjugate() / np.abs(voltage) ** 2)
    y[at, at] += stator
    for ends, stamp in zip(IEEE39.branch_ends, IEEE39.branch_admittance, strict=True):
        y[np.ix_(ends, ends)] += stamp

    def swing(matrix, state, span):
        reduced = np.diag(stator) - np.outer(stator, stator) * np.linalg.inv(matrix)[np.ix_(at, at)]

        def rates(_, x):
            e = np.abs(internal) * np.exp(1j * x[:10])
            power = flow.generation[0].real - (e * (reduced @ e).conjugate()).real
            return np.concatenate([x[10:], np.pi * 60 * power / inertia])

        times = np.linspace(*span, 2000)
        return solve_ivp(rates, span, state, "DOP853", times, rtol=1e-11, atol=1e-11).y

    for bus, cleared_s, spread_deg in zip(buses, low, ours, strict=True):
        faulted = y + np.diag((IEEE39.bus_numbers == bus) / 1e-4j)
        during = swing(faulted, np.append(np.angle(internal), np.zeros(10)), (0.1, cleared_s))
        after = swing(y, during[:, -1], (cleared_s, 3))
        assert spread_deg == pytest.approx(np.degrees(np.ptp(after[:10], axis=0).max()), abs=0.2)


def test_a_scenario_file_opens_several_branches_and_trips_generators(tmp_path):
    text = (
        "case,fault_bus,duration_s,trip_from,trip_to,trip2_from,trip2_to,trip_generator,line_name\n"
    )
    text += "a,6,0.083,6,7,,,,x\nb,6,0.083,6,7,5,6,,x\nc,2,0.05,,,,,30,x\nd,2,0.05,2,30,,,,x\n"
    table = scenarios(tmp_path, text)
    assert table["case"].to_list() == list("abcd") and table["stable"].to_list() == [1, 0, 1, 1]
    events = pg.BusFault(2, 0.1, 0.15), pg.GeneratorTrip(30, 0.15)
    expected = pg.simulate_run(IEEE39, pg.Scenario(events), 3).max_spread_deg
    assert table["max_spread_deg"][2:].to_list() == pytest.approx([expected] * 2, abs=0.01)
    assert_frame_equal(pg.simulate_stability(IEEE39, scenarios=table).collect(), table)


def test_screening_sees_a_late_loss_of_synchronism(reference):
    folder = reference / "public_grids/kundur_psid"
    table = pg.screen(pg.load_case(folder / "case.raw", folder / "case.dyr"))
    found = table.filter(from_bus=7, to_bus=8, fault_bus=7)["critical_clearing_s"]
    assert found.to_list() == [0.168, 0.168]
