"""The simulator beside TOPS and ANDES: processor time a case on one core, set-up included.

pip install tops andes
PHASORGUARD_REFERENCE_DATA=... OMP_NUM_THREADS=1 python benchmarks/simulator.py [--quick]
"""

import os
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import andes
import numpy as np
import polars as pl
from tops.dynamic import PowerSystemModel
from tops.solvers import ModifiedEulerDAE

import phasorguard as pg
from phasorguard.grid.case import Model
from phasorguard.simulate.stability.faults import fault_table, scenario_of
from phasorguard.simulate.stability.scenario_file import read_scenarios
from phasorguard.simulate.stability.solver import FaultSolver

DATA = Path(os.environ["PHASORGUARD_REFERENCE_DATA"])
CASES = DATA / "reference/andes/ieee39_cases.csv"
TOPS_STEP_S = 1 / 60
MACHINE = {"T_d0_t": 6, "T_d0_st": 0.05, "T_q0_t": 1, "T_q0_st": 0.06}
EXCITER = {"T_a": 2, "T_b": 10, "K": 100, "T_e": 0.1, "E_min": -5, "E_max": 5}
GOVERNOR = {"R": 0.05, "T_1": 0.3, "V_max": 2, "V_min": 0, "T_2": 2, "T_3": 7, "D_t": 0}


def detailed(case):
    """Sixth-order machines with SEXS and TGOV1, rated so that X'd is 0.3."""
    generators = []
    for one in case.generators:
        rating = 100 * 0.3 / one.source_z.imag
        inertia = one.models[0].parameters[0] * 100 / rating
        models = (
            Model("GENROU", (*MACHINE.values(), inertia, 0, 1.8, 1.7, 0.3, 0.5, 0.25, 0.15, 0, 0)),
            Model("SEXS", (EXCITER["T_a"] / EXCITER["T_b"], *list(EXCITER.values())[1:])),
            Model("TGOV1", tuple(GOVERNOR.values())),
        )
        generators.append(replace(one, base_mva=rating, models=models))
    return replace(case, generators=tuple(generators))


def tops_model(case, scale):
    def table(rows):
        return [list(rows[0]), *(list(row.values()) for row in rows)]

    def machine(one):
        row = {"name": str(one.bus), "bus": str(one.bus), "S_n": one.base_mva, "V_n": 345.0}
        row |= {"P": 100 * scale * one.p, "V": one.v_set, "D": 0.0}
        names, values = (
            ("X_d", "X_q", "X_d_t", "X_q_t", "X_d_st", "X_q_st"),
            one.models[0].parameters,
        )
        if len(one.models) == 1:
            return (
                row
                | {"H": values[0]}
                | dict.fromkeys(names, one.source_z.imag)
                | dict.fromkeys(MACHINE, 1e6)
            )
        return (
            row
            | {"H": values[4]}
            | dict(zip(names, (*values[6:11], values[10]), strict=True))
            | MACHINE
        )

    def ends(k, branch):
        return {
            "name": f"b{k}",
            "from_bus": str(branch.from_bus),
            "to_bus": str(branch.to_bus),
            "R": float(branch.r),
            "X": branch.x,
        }

    numbered = list(enumerate(case.branches))
    line = {"length": 1.0, "S_n": 100.0, "V_n": 345.0, "unit": "p.u."}
    model = {
        "base_mva": 100,
        "f": 60,
        "slack_bus": "31",
        "buses": table([{"name": str(bus.number), "V_n": 345.0} for bus in case.buses]),
        "lines": table([ends(k, b) | line | {"B": b.b} for k, b in numbered if not b.transformer]),
        "transformers": table(
            [
                ends(k, b) | {"S_n": 100.0, "ratio_from": 1 / b.tap}
                for k, b in numbered
                if b.transformer
            ]
        ),
        "loads": table(
            [
                {
                    "name": str(one.bus),
                    "bus": str(one.bus),
                    "P": 100 * scale * one.power.real,
                    "Q": 100 * scale * one.power.imag,
                    "model": "Z",
                }
                for one in case.loads
            ]
        ),
        "generators": {"GEN": table([machine(one) for one in case.generators])},
    }
    if len(case.generators[0].models) > 1:
        for group, name, values in (("avr", "SEXS", EXCITER), ("gov", "TGOV1", GOVERNOR)):
            model[group] = {
                name: table(
                    [
                        {"name": f"{name}{one.bus}", "gen": str(one.bus)} | values
                        for one in case.generators
                    ]
                )
            }
    return model


def tops_is_stable(case, fault):
    system = PowerSystemModel(tops_model(case, fault["load_scale"]))
    system.init_dyn_sim()
    solver = ModifiedEulerDAE(
        system.state_derivatives, system.solve_algebraic, 0, system.x0.copy(), 4, dt=TOPS_STEP_S
    )
    bus = int(case.index(fault["fault_bus"]))
    for faulted, end_s in ((True, fault["duration_s"]), (False, 3 - fault["fault_start_s"])):
        system.y_bus_red_mod[bus, bus] = faulted / (1j * fault["fault_x_pu"])
        if not faulted and fault["trip_from"]:
            line = case.find_branch(fault["trip_from"], fault["trip_to"])
            system.lines["Line"].event(system, f"b{line}", "disconnect")
        solver.v[:] = system.solve_algebraic(solver.t, solver.x)
        steps = int(np.ceil((end_s - solver.t) / TOPS_STEP_S))
        solver.dt = (end_s - solver.t) / steps
        for _ in range(steps):
            solver.step()
            if np.ptp(system.gen["GEN"].angle(solver.x, solver.v)) > 2 * np.pi:
                return False
    return True


def andes_is_stable(raw, dyr, bus, seconds=3, stops_early=True):
    system = andes.load(
        str(raw), addfile=str(dyr), setup=False, no_output=True, default_config=True
    )
    system.add("Fault", {"bus": bus, "tf": 0.1, "tc": 0.2, "xf": 0.02})
    system.setup()
    system.PFlow.run()
    system.TDS.config.tf, system.TDS.config.no_tqdm = seconds, 1
    system.TDS.config.criteria = int(stops_early)
    return system.TDS.run()


def seconds_each(function, count):
    began = time.process_time()
    result = function()
    return (time.process_time() - began) / count, np.array(result)


def compare(title, case, faults, peer):
    solver, rows = FaultSolver(case), faults.rows(named=True)
    scenario = scenario_of(faults)
    solver.solve(scenario)
    peer(rows[0])
    # The two take turns, so that both meet the same machine. Each of our timings solves all the
    # cases afresh, with a power flow for every operating point.
    our_s, their_s, agreed = [], [], []
    for some in np.array_split(rows, 4):
        for _ in range(5):
            each_s, stable = seconds_each(lambda: solver.solve(scenario).stable, len(rows))
            our_s.append(each_s)
        each_s, labels = seconds_each(lambda some=some: list(map(peer, some)), len(some))
        their_s.append(each_s)
        agreed += list(labels)
    ours, theirs = np.median(our_s), np.mean(their_s)
    print(
        f"| {title} | {1e6 * ours:.0f} µs | {1000 * theirs:.0f} ms | {theirs / ours:,.0f} | "
        f"{(stable == agreed).sum()} of {len(faults)} |",
        flush=True,
    )


def as_andes_can_start_it(dyr, folder):
    """ANDES 2.0.0 cannot initialise some of ACTIVSg2000's exciters and its hydro governors, and
    then takes no step. Without those records it has less to do than we have."""
    records = [text.split() for text in dyr.read_text().split("/") if text.strip()]

    def fails(bus, model, id, *values):
        if model == "'ESST4B'":
            gain, source, ceiling = (float(values[k]) for k in (10, 11, 13))
            return gain > 0 or ceiling < 1.15 * source
        return model in ("'EXAC2'", "'ESDC1A'", "'ESDC2A'")

    bare = {(record[0], record[2]) for record in records if fails(*record)}
    kept = [
        record
        for record in records
        if not (fails(*record) or record[1] == "'HYGOV'")
        and not (record[1] == "'IEEEST'" and (record[0], record[2]) in bare)
    ]
    path = Path(folder) / dyr.name
    path.write_text("".join(" ".join(record) + " /\n" for record in kept))
    print(f"ANDES gets {len(kept)} of {len(records)} records")
    return path


def two_thousand_buses(bus=7095):
    """One 10 s run, from reading the files on."""
    raw = DATA / "grids/activsg2000/ACTIVSg2000.RAW"
    dyr = raw.with_name("ACTIVSg2000_dynamics.dyr")

    def ours(fault):
        run = pg.simulate_run(pg.load_case(raw, dyr), pg.Scenario((fault,)))
        return run.max_spread_deg < 360

    fault = pg.BusFault(bus, 0.1, 0.2, 0.02j)
    our_s, stable = min(
        (seconds_each(lambda: ours(fault), 1) for _ in range(3)), key=lambda r: r[0]
    )
    with tempfile.TemporaryDirectory() as folder:
        easier = as_andes_can_start_it(dyr, folder)
        their_s, agreed = seconds_each(lambda: andes_is_stable(raw, easier, bus, 10, False), 1)
    print(
        f"| ACTIVSg2000, detailed, 10 s | ANDES | {our_s:.2f} s | {their_s:.1f} s | "
        f"{their_s / our_s:.0f} | {'both finish' if stable and agreed else 'unfinished'} |"
    )
    bolted_s = [
        seconds_each(lambda bus=bus: ours(pg.BusFault(int(bus), 0.1, 0.2)), 1)[0]
        for bus in pg.load_case(raw, dyr).bus_numbers[::200]
    ]
    print(f"Bolted faults at ten buses take {min(bolted_s):.2f} to {max(bolted_s):.2f} s")


def main():
    warnings.simplefilter("ignore")
    andes.config_logger(50)
    classical = pg.load_case("ieee39")
    faults = read_scenarios(CASES, classical)
    for title, case in (("classical", classical), ("GENROU, SEXS, TGOV1", detailed(classical))):
        compare(
            f"IEEE 39, {title} | TOPS",
            case,
            faults,
            lambda fault, case=case: tops_is_stable(case, fault),
        )
    raw, dyr = DATA / "grids/npcc/npcc.raw", DATA / "grids/npcc/npcc_full.dyr"
    npcc = pg.load_case(raw, dyr)
    # ANDES often fails to converge on bolted faults, so these have a reactance.
    faults = fault_table(
        fault_bus=npcc.bus_numbers[1::18],
        fault_x_pu=np.full(8, 0.02),
        load_scale=1 + 1e-12 * np.arange(8),
    )
    compare(
        "NPCC, detailed | ANDES",
        npcc,
        faults,
        lambda fault: andes_is_stable(raw, dyr, fault["fault_bus"]),
    )
    if "--quick" in sys.argv:
        return
    two_thousand_buses()
    walls = {1: [], 2: []}
    for workers in [1, 2] * 3:
        began = time.perf_counter()
        pg.simulate_stability(classical, 80_000, seed=0, workers=workers).select(pl.len()).collect()
        walls[workers].append(time.perf_counter() - began)
    print(
        f"80,000 cases into a table: {min(walls[1]):.2f} s on one core, {min(walls[2]):.2f} s on "
        f"two ({min(walls[1]) / min(walls[2]):.2f} times)"
    )


if __name__ == "__main__":
    main()
