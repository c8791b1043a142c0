import shlex
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import phasorguard as pg
from phasorguard.grid.case import Branch, Bus, Load, Model
from phasorguard.simulate import undamped
from phasorguard.simulate.modes import modes
from phasorguard.simulate.stability.solver import FaultSolver
from phasorguard.simulate.system import Tolerance

IEEE39, WSCC9 = pg.load_case("ieee39"), pg.load_case("wscc9")


def run_of(case, *events, seconds=3, rate_hz=30):
    return pg.simulate_run(case, pg.Scenario(events), seconds, rate_hz)


def renumbered(case, by):
    def moved(items, *fields):
        return tuple(replace(i, **{name: getattr(i, name) + by for name in fields}) for i in items)

    return replace(
        case,
        buses=moved(case.buses, "number"),
        branches=moved(case.branches, "from_bus", "to_bus"),
        generators=moved(case.generators, "bus"),
        loads=moved(case.loads, "bus"),
    )


def test_two_islands_run_as_each_does_alone():
    damped = tuple(replace(unit, slip_damping=20.0) for unit in WSCC9.generators)
    other = renumbered(replace(WSCC9, generators=damped), 100)
    parts = ("buses", "branches", "generators", "loads")
    both = replace(IEEE39, **{part: getattr(IEEE39, part) + getattr(other, part) for part in parts})
    events = pg.BusFault(16, 0.1, 0.2), pg.LoadStep(105, 0.2, 0.5 + 0j)
    together, alone = run_of(both, *events), [run_of(IEEE39, events[0]), run_of(other, events[1])]
    assert np.ptp(together.rotor_angle_deg[-1]) > 360
    assert together.max_spread_deg == pytest.approx(alone[0].max_spread_deg, abs=0.01)
    for name in ("vm_pu", "va_deg", "speed_pu"):
        expected = np.hstack([getattr(run, name) for run in alone])
        assert getattr(together, name) == pytest.approx(expected, abs=2e-3)


def test_opening_a_step_up_transformer_loses_its_unit():
    opened, tripped = (run_of(IEEE39, e) for e in (pg.LineTrip(2, 30, 1), pg.GeneratorTrip(30, 1)))
    assert opened.speed_pu == pytest.approx(tripped.speed_pu, abs=1e-7, nan_ok=True)
    assert opened.vm_pu[30:32, 29].tolist() == [pytest.approx(1.05, abs=0.01), 0]
    assert opened.notes == [
        "at 1 s bus 30 goes dead, with 0.0 MW of load",
        "at 1 s the grid loses 250.0 MW that is cut off: machine 1 at bus 30",
    ]


def test_opening_a_radial_line_sheds_its_load():
    case = replace(
        WSCC9,
        buses=(*WSCC9.buses, Bus(10), Bus(11)),
        branches=(*WSCC9.branches, Branch(5, 10, 0, 1e-4), Branch(10, 11, 0, 1e-4)),
        loads=(*WSCC9.loads, Load(11, 0j, impedance=0.2 + 0j)),
    )
    opened, shed = run_of(case, pg.LineTrip(5, 10, 1)), run_of(case, pg.LoadStep(11, 1, -0.2 + 0j))
    assert opened.speed_pu == pytest.approx(shed.speed_pu, abs=1e-7)
    assert np.isnan(opened.frequency_hz[-1]).tolist() == [False] * 9 + [True] * 2
    assert "2 buses end dead" in repr(opened) and "buses 10, 11 go dead" in opened.notes[0]


def test_a_split_grid_is_judged_island_by_island_and_by_its_frequency():
    run = run_of(IEEE39, pg.LineTrip(16, 19, 1), seconds=8)
    assert run.notes == ["at 1 s the grid splits, and 2 islands run apart"]
    assert run.max_spread_deg < 90 and run.speed_pu[-1].max() > 1.2
    assert f"over 8 s, but the frequency ends at {run.frequency_hz[-1].max():.2f} Hz" in repr(run)


def test_the_last_machine_cannot_trip():
    with pytest.raises(pg.InputError, match="nothing would be left"):
        run_of(WSCC9, *(pg.GeneratorTrip(bus, bus / 10) for bus in (1, 2, 3)))


def test_opening_a_line_ends_its_fault():
    trip = pg.LineTrip(16, 17, 0.2)
    runs = [run_of(IEEE39, pg.LineFault(17, 16, 1, 0.1, 9), trip)]
    runs.append(run_of(IEEE39, pg.BusFault(16, 0.1, 0.2), trip))
    assert runs[0].vm_pu == pytest.approx(runs[1].vm_pu, abs=1e-6)


def test_frequency_power_and_field_voltage_agree_with_the_other_columns():
    case = pg.load_case("kundur")
    events = pg.BusFault(8, 0.1, 0.2), pg.SetPointStep(1, "exciter", 0.2, 0.01)
    run = run_of(case, *events, seconds=1, rate_hz=1000)
    slope_hz = np.gradient(run.va_deg, run.time_s, axis=0) / 360
    assert run.frequency_hz[210:-1] - 60 == pytest.approx(slope_hz[210:-1], abs=1e-3)
    assert np.ptp(slope_hz[210:]) > 0.2
    voltage = run.vm_pu * np.exp(1j * np.radians(run.va_deg))
    for k, bus in enumerate(case.generator_bus):
        (branch,), (end,) = np.nonzero(case.branch_ends == bus)
        current = voltage[:, case.branch_ends[branch]] @ case.branch_admittance[branch, end]
        sent = case.base_mva * voltage[:, bus] * current.conjugate()
        assert run.p_mw[:, k] + 1j * run.q_mvar[:, k] == pytest.approx(sent, abs=1e-3)
    assert (run.field_voltage_pu[190] > run.field_voltage_pu[0] + 0.1).all()
    assert {"hz_8", "pgen_1", "qgen_1", "efd_1"} <= set(run.to_frame().columns)
    assert "efd_30" not in run_of(IEEE39).to_frame().columns


def test_angles_are_unwrapped_however_seldom_they_are_sampled():
    often, seldom = (
        run_of(WSCC9, pg.LoadStep(5, 0, 0.5 + 0j), seconds=6, rate_hz=r) for r in (240, 1)
    )
    assert np.abs(np.diff(seldom.va_deg, axis=0)).max() > 360
    assert seldom.va_deg == pytest.approx(often.va_deg[::240], abs=0.01)


@pytest.mark.parametrize("most_solved_whole", [0, 400])
def test_undamped_modes_are_those_of_the_dense_matrix(monkeypatch, most_solved_whole):
    monkeypatch.setattr(undamped, "MOST_SOLVED_WHOLE", most_solved_whole)
    case = pg.load_case("synthetic-400-1")
    units = [replace(unit, slip_damping=0.0) for unit in case.generators]
    for k, unit in enumerate(units):
        machine = Model("GENCLS", (4, -6 if k % 9 == 0 else 12))
        units[k] = replace(unit, models=(machine,), source_z=0.3j)
    loads = pg.LoadModel((0.5, 0), frequency=(1, 0) if not most_solved_whole else (0, 0))
    simulation = pg.Simulation(replace(case, generators=tuple(units)), load_model=loads)
    dense = modes(simulation.system, simulation.start.points)
    expected = sorted(dense.eigenvalue[dense.damping_ratio < 0.001], key=lambda value: -value.real)
    found = simulation.report.undamped_modes
    values = [complex(mode.growth_per_s, 2 * np.pi * mode.frequency_hz) for mode in found]
    assert len(expected) > 1 and values == pytest.approx(expected, abs=1e-3)
    assert found[0].machine in map(str, units[::9])


def test_a_run_first_reports_on_its_start(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    line = "simulate run ieee39 --fault-line 3,4,0.3,0.5,0.6 --trip-line 3,4,0.6 --seconds 2"
    line += " --trip-generator 30,1 --constant-current 1,0 --load-damping 1 --out r.csv"
    status, out, err = command(*shlex.split(line))
    assert status == 0 and "frequency from" in out and "lowest final voltage" in out
    assert "no stored solution" in err and "no limit was widened" in err
    assert "undamped mode" in command("simulate", "run", "ieee39")[2]
    assert pl.read_csv("r.csv")["pgen_30"][[0, -1]].to_list() == pytest.approx([250, 0])
    assert command("simulate", "run", "ieee39", "--constant-power", "2")[0] == 2
    assert command("simulate", "run", "ieee39", "--trip-line", f"{10**30},1,2")[0] == 2


def test_the_report_names_a_widened_limit_and_a_stored_solution_that_is_off():
    solved = pg.power_flow(WSCC9).voltage[0]
    buses = [
        replace(bus, vm=abs(v) + 0.02 * (bus.number == 5), va_deg=np.angle(v, deg=True))
        for bus, v in zip(WSCC9.buses, solved, strict=True)
    ]
    first, *others = WSCC9.generators
    first = replace(first, models=(*first.models, Model("TGOV1", (0.05, 0.5, 0.1, 0, 2, 7, 0))))
    case = replace(WSCC9, buses=tuple(buses), generators=(first, *others))
    lines = pg.Simulation(case, pg.Scenario(load_scale=0.9)).report.lines
    assert "at most 0.02000 pu (bus 5)" in lines[0] and "VMAX 0.1 became" in lines[1]


def test_every_public_grid_rides_through_or_says_why_not(reference):
    for folder in (*reference.glob("public_grids/*"), reference / "grids/activsg2000"):
        raw = next(path for path in folder.iterdir() if path.suffix.lower() == ".raw")
        case = pg.load_case(raw, next(folder.glob("*.dyr")))
        unit = max(case.generators, key=lambda unit: unit.p)
        fault = run_of(case, pg.BusFault(unit.bus, 0.1, 0.15), seconds=4)
        assert fault.vm_pu[4].min() < 0.5 and fault.max_spread_deg < 180, folder
        loss = run_of(case, pg.GeneratorTrip(unit.bus, 0.1, unit.id), seconds=4)
        assert loss.max_spread_deg < 180 or "a turn ahead" in loss.notes[-1], folder


def test_two_buses_name_a_whole_three_winding_transformer():
    step_up = WSCC9.branches[WSCC9.find_branch(3, 9)]
    legs = [Branch(bus, 99, 0, step_up.x / 2, transformer=True, circuit="T") for bus in (3, 9, 10)]
    case = replace(
        WSCC9,
        buses=(*WSCC9.buses, Bus(10), Bus(99, internal=True)),
        branches=(*(branch for branch in WSCC9.branches if branch != step_up), *legs),
        loads=(*WSCC9.loads, Load(10, 0.01 + 0j)),
    )
    run = run_of(case, pg.LineTrip(9, 3, 1))
    assert (
        run.buses[run.vm_pu[-1] == 0].tolist() == [3, 10] and "machine 1 at bus 3" in run.notes[1]
    )
    with pytest.raises(pg.InputError, match="no circuit in service"):
        run_of(case, pg.LineTrip(9, 4, 1, "T"))


def test_nothing_feeds_a_dead_bus():
    case = replace(
        WSCC9,
        buses=(*WSCC9.buses, Bus(10)),
        branches=(*WSCC9.branches, Branch(5, 10, 0, 0.05)),
        loads=(*WSCC9.loads, Load(10, -0.3 - 0.2j, netted=True), Load(10, 0.1 + 0j, held=True)),
    )
    events = pg.BusFault(10, 0.1, 0.15), pg.LineTrip(5, 10, 0.15)
    found = FaultSolver(case).solve(pg.Scenario(events))
    assert found.stable[0] and abs(found.voltage[0, 2, -1]) < 1e-9


def test_set_point_steps_add_up_under_a_forcing():
    case = pg.load_case("kundur")
    steps = [pg.SetPointStep(1, "exciter", start_s, 0.01) for start_s in (1, 0.5)]
    faint = pg.Forcing(1, "exciter", 1, 1e-9, 0)
    runs = run_of(case, *steps, seconds=20), run_of(case, *steps, faint, seconds=20)
    assert runs[0].vm_pu == pytest.approx(runs[1].vm_pu, abs=1e-5)
    assert runs[0].vm_pu[-1, 0] - runs[0].vm_pu[0, 0] == pytest.approx(0.02, abs=0.003)


def test_a_network_without_a_solution_is_named_as_the_cause(monkeypatch):
    # No iteration can meet a negative tolerance.
    monkeypatch.setattr("phasorguard.simulate.run.TOLERANCE", Tolerance(1e-6, 1e-5, -1))
    with pytest.raises(pg.InputError, match=r"after 0 s: no voltages .* 0\.98 pu, at bus 31"):
        pg.simulate_run(IEEE39, load_model=pg.LoadModel(power=(1, 1)))
