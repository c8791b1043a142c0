"""Each RAW feature is checked against the same grid said in a plainer way, or a closed form."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phasorguard as pg
from phasorguard.grid.network_file import read_network
from phasorguard.grid.stored_solution import stored_solution_gap
from phasorguard.grid.topology import bridges, islands

ORDER = (
    "bus load shunt generator branch transformer area dc vsc table mtdc msl zone transfer owner "
    "facts switched gne induction"
)
WINDING = "1,0,0,0,0,0,0,0,1.1,0.9,1.1,0.9,33,0"
GRID = {
    "bus": "1,'GRID',230,3\n2,'PLANT',20,2\n3,'HV',230,1\n4,'TOWN',230,1",
    "load": "4,'1',1,1,1,300,80",
    "generator": "1,'1',0,0,999,-999,1.02,0,2000,0,0.25\n2,'1',200,0,999,-999,1.02,0,300,0,0.25",
    "branch": "1,4,'1',0.005,0.08\n3,4,'1',0.01,0.15,0.2\n3,4,'2',0.01,0.15",
    "transformer": f"2,3,0,'1'\n0,0.05\n{WINDING}\n1",
}


def raw_text(heading="0, 100, 33", order=ORDER, more=None, **sections):
    """`sections` replace those of GRID, and `more` adds to them."""
    parts = [
        (GRID | sections).get(name, "") + "\n" + (more or {}).get(name, "")
        for name in order.split()
    ]
    return f"{heading}\ntitle\n\n" + "".join(f"{part}\n0\n" for part in parts) + "Q\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("raw") / "grid.raw"

    def read(text=None, approximate=False, **changes):
        path.write_text(raw_text(**changes) if text is None else text, "utf-8")
        return read_network(path, approximate)

    return read


def voltages(case):
    flow = pg.power_flow(case)
    assert flow.converged[0]
    return pytest.approx(flow.voltage[0, case.external], abs=1e-7)


def same(one, other):
    return voltages(one).expected == voltages(other)


@pytest.mark.parametrize("version", range(30, 37))
def test_every_version_gives_the_same_grid(read, version):
    """Each has a shunt of either kind, a corrected transformer, and things out of service."""
    order, rates, node = ORDER, "0," * (12 if version >= 34 else 3), "0," * (version >= 35)
    name = "'a, b / c'," * (version >= 34)
    sections = {
        "shunt": "4,'1',1,2,30",
        "generator": "\n".join(
            f"{unit},0,999,-999,1.02,0,{node}{mva},0,0.25,0,0,1,{status}"
            for unit, mva, status in (("1,1,0", 2000, 1), ("2,1,200", 300, 1), ("2,2,50", 90, 0))
        ),
        "branch": "\n".join(
            f"{line},{name}{rates}0,0,0,0,{status}"
            for line, status in (
                ("1,-4,1,0.005,0.08,0", 1), ("3,4,1,0.01,0.15,0.2", 1), ("3,4,2,0.01,0.15,0", 1),
                ("1,3,1,0,0.1,0", 0),
            )
        ),
        "transformer": f"2,3,0,'1'\n0,0.04\n1,0,0,{rates}0,0,{node}1.1,0.9,1.1,0.9,33,7\n1",
        "table": "7,0.9,1,0,0.95,1,0\n1.05,1.5,0,0,0,0" if version >= 34 else "7,0.95,1,1.05,1.5",
        "switched": f"3,1,{'0,1,' * (version >= 32)}1.1,0.9,0,100,' ',-20",
    }  # fmt: skip
    if version == 30:
        order = order.replace("shunt ", "").replace(" switched", "").replace("vsc", "vsc switched")
        sections["bus"] = GRID["bus"] + ",2,30"
    if version >= 34:
        order = "settings " + order.replace("branch", "branch switch")
        sections["settings"] = "GENERAL, THRSHZ=0.0001\n@! I,'NAME'"
        sections["switch"] = "1,3,'@1',0.0001," + ("'set',0" if version == 36 else rates + "0")
    if version >= 35:
        sections["switched"] = "3,'1',1,0,1,1.1,0.9,0,0,100,' ',-20"
    if version == 36:
        order = order.replace("generator", "droop generator ratings")
    plain = read(shunt="4,'1',1,2,30\n3,'1',1,0,-20")
    case = read(heading=f"0, 100, {version}", order=order, **sections)
    assert same(case, plain) and case.generators == plain.generators and not case.notes


def test_comments_name_the_sections_of_a_file_that_leaves_some_out(read):
    names = "bus", "load", "generator", "branch", "transformer"
    text = "".join(f"{GRID[name]}\n0 / End of {name} data\n" for name in names)
    assert same(read(f"0 100 33\n\n\n{text}Q".replace(",", " ")), read())


@pytest.mark.parametrize(
    "transformer",
    [
        "2,3,0,1,2,1\n0.003,0.05\n21\n234.6",
        "2,3,0,1,3,2\n0.009,0.15,300\n1,21\n1.02,0",
        f"2,3,0,1,1,3\n2.7e6,{np.hypot(0.009, 0.15)},300\n1.05\n1.02",
        f"3,2,0,1\n{0.003 * 1.05**2},{0.05 * 1.05**2}\n{1.02 / 1.05}\n1",
    ],
)
def test_a_transformer_in_any_units(read, transformer):
    assert same(read(transformer=transformer), read(transformer="2,3,0,1\n0.003,0.05\n1.05\n1.02"))


def test_magnetising_from_loss_and_current(read):
    case = read(transformer="2,3,0,1,1,1,2,3e5,0.0025\n0,0.05,200\n1\n1")
    assert case.branches[-1].from_shunt == pytest.approx(0.003 - 0.004j)


def test_a_phase_shifter_is_corrected_by_its_angle(read):
    shifter = "2,3,0,1\n0,%s\n1,0,10,0,0,0,3,0,30,-30,0,0,33,%s\n1"
    corrected = read(transformer=shifter % (0.04, 1), table="1,-20,1.5,0,1,20,1.5")
    assert same(corrected, read(transformer=shifter % (0.05, 0)))


@pytest.mark.parametrize(
    ("status", "rest"), [(2, "2,4,0,1\n0,0.3"), (3, "2,3,0,1\n0,0.1"), (4, "3,4,0,3\n0,0.25")]
)
def test_one_winding_of_three_open(read, status, rest):
    three = f"2,3,4,1,1,1,1,0,0,2,'T',{status}\n0,0.1,100,0,0.25,100,0,0.3,100\n1\n1\n1"
    assert same(read(more={"transformer": three}), read(more={"transformer": rest + "\n1\n1"}))


def test_a_generators_own_step_up_adds_to_its_reactance(read, tmp_path):
    (tmp_path / "grid.dyr").write_text("1 GENCLS 1 5 0 /\n2 GENCLS 1 4 0 /")

    def run(impedances):
        units = GRID["generator"].replace("0,0.25", impedances)
        (tmp_path / "grid.raw").write_text(raw_text(generator=units))
        case = pg.load_case(tmp_path / "grid.raw", tmp_path / "grid.dyr")
        return pg.simulate_run(case, pg.Scenario((pg.BusFault(4, 0.1, 0.2),), load_scale=0.9), 1)

    # Seen through a ratio of 1.1, an impedance is 1.21 times as large.
    behind, lumped = run("0,0.2,0.01,0.1,1.1"), run("0.0121,0.363")
    assert behind.vm_pu == pytest.approx(lumped.vm_pu, abs=1e-6)
    assert behind.rotor_angle_deg == pytest.approx(lumped.rotor_angle_deg, abs=1e-3)


def test_an_unsolved_file_gets_its_remote_voltage_met(read):
    units = GRID["generator"].replace("1.02,0,300", "%s,3,300")
    assert abs(voltages(read(generator=units % 1.03)).expected[2]) == pytest.approx(1.03, abs=1e-6)
    with pytest.raises(pg.InputError, match="cannot hold the voltage of bus 3"):
        read(generator=units % 1.4)


def test_machine_ids_are_the_files_own(read):
    case = read(generator="1,'1'\n2,'2',50,0,99,-99,1,0,70\n2,' 1',50,0,99,-99,1,0,90")
    assert [(unit.id, unit.base_mva) for unit in case.generators[1:]] == [("2", 70), ("1", 90)]


def test_a_unit_on_a_load_bus_is_left_out_with_a_note(read):
    case = read(more={"generator": "4,'1',100,30"})
    assert same(case, read()) and "machine 1 at bus 4 is left out" in case.notes[0]


def test_distributed_generation_counts_only_in_service(read):
    load = "4,1,1,1,1,350,90,0,0,0,0,1,1,0,50,10,1\n3,1,1,1,1,0,0,0,0,0,0,1,1,0,99,0,0"
    assert same(
        read(heading="0,100,34", order=ORDER.replace("branch", "branch switch"), load=load), read()
    )


BRIDGE = "%d,2,20,5,0,10,230,0.9,1.0"
UNMODELLED = {
    "two-terminal DC link A": ("dc", f"'A',%d,5,100,500\n{BRIDGE % 3}\n{BRIDGE % 4}", [100, -99.8]),
    "VSC DC link B": ("vsc", "'B',%d,0\n3,1,2,300,1,500\n4,2,1,50,1,500", [51, -50]),
    "multi-terminal DC link C": (
        "mtdc",
        f"'C',2,1,1,%d,4\n{BRIDGE % 3},1,1,0,70\n{BRIDGE % 4},1,1,0,500\n1,3\n1,2,'1',1,5",
        [70, -70],
    ),
    "FACTS device D": ("facts", "'D',3,4,%d,40,5", [40, -40]),
    "GNE device E": ("gne", "'E','SVC',1,4,2,0,0\n%d,1,1\n0.5,0.5", [0]),
    "induction machine F": ("induction", "4,'F',%d,1,2,1,1,1,1,1,50,0,2,30", [30]),
}


@pytest.mark.parametrize("name", UNMODELLED)
def test_unmodelled_equipment_is_refused_by_name_or_held(read, name):
    section, record, mw = UNMODELLED[name]
    assert not read(**{section: record % 0}).notes
    with pytest.raises(pg.InputError, match=f"{name} .*line.*--approximate"):
        read(**{section: record % 1})
    case = read(approximate=True, **{section: record % 1})
    assert [100 * load.power.real for load in case.loads[1:]] == pytest.approx(mw, abs=0.01)
    assert len(case.notes) == 1 and name in case.notes[0]


def test_a_solved_file_shows_what_a_compensator_gives(read):
    solved = read(more={"load": "4,'2',1,1,1,0,-65"})
    flow = pg.power_flow(solved)
    buses = "\n".join(
        f"{line},1,1,1,{abs(v)},{np.angle(v, deg=True)}"
        for line, v in zip(GRID["bus"].splitlines(), flow.voltage[0], strict=True)
    )
    units = "\n".join(
        f"{k + 1},1,{100 * s.real},{100 * s.imag},999,-999,1.02"
        for k, s in enumerate(flow.generation[0])
    )
    case = read(approximate=True, bus=buses, generator=units, facts="'STATCOM',4,0,1")
    assert case.loads[-1].power == pytest.approx(-0.65j, abs=1e-6)
    assert stored_solution_gap(pg.power_flow(case)).va_deg < 1e-5
    jumpered = read(
        approximate=True,
        bus=f"{buses}\n5{buses.splitlines()[-1][1:]}",
        generator=units,
        facts="'STATCOM',5,0,1",
        more={"branch": "4,5,1,0,0.0001"},
    )
    assert jumpered.loads[-1].power == pytest.approx(-0.65j, abs=1e-6)
    moved = replace(
        case, buses=(*case.buses[:3], replace(case.buses[3], vm=case.buses[3].vm + 0.01))
    )
    gap = stored_solution_gap(pg.power_flow(moved))
    assert (gap.vm_pu, gap.vm_bus) == (pytest.approx(0.01), 4)
    assert stored_solution_gap(pg.power_flow(read())) is None


def test_open_substation_switches_are_not_passed_over(read):
    station = "1,'S'\n1,'A',4,1\n2,'B',4,1\n0\n1,2,'1','CB',2,%d\n0\n4,1,'L','1'\n4,2,'B',1,'1'\n0"
    later = {"heading": "0,100,34", "order": ORDER.replace("branch", "branch switch") + " station"}
    assert same(read(station=station % 1, **later), read())
    with pytest.raises(pg.InputError, match="split bus 4"):
        read(station=station % 0, **later)


@pytest.mark.parametrize("kind", [3, 2])
def test_each_island_is_solved_and_a_dead_one_is_left_out(read, kind):
    more = {
        "bus": f"5,'B',230,{kind}\n6,'C',230,1\n7,'D',230,1",
        "load": "6,1,1,1,1,100\n7,1,1,1,1,12",
        "generator": "5,'1'",
        "branch": "5,6,1,0,0.1",
    }
    case = read(more=more)
    voltage = pg.power_flow(case).voltage[0]
    assert voltage[:4] == voltages(read())
    angle = np.arcsin(2 * 0.1) / 2
    assert voltage[4:] == pytest.approx([1, np.cos(angle) * np.exp(-1j * angle)])
    assert islands(case).tolist() == [0, 0, 0, 0, 1, 1]
    assert bridges(case).tolist() == [True, False, False, True, True]
    assert "12 MW" in case.notes[-1] and len(case.notes) == 4 - kind


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"heading": "0, 100, 29"}, "version 29 is not read"),
        ({"heading": "0, 100 / PSS/E-26.2"}, "version 26 is not read"),
        ({"heading": "0, 100, 37"}, "version 37 is not read"),
        ({"heading": "0 100", "bus": "1 3 0 0 0 0 1 1.0 0 'OLD' 230 1"}, "may be older"),
        ({"heading": "1, 100, 33"}, "not a whole one"),
        ({"heading": "time,value"}, "starts with IC"),
        ({"heading": "0,100,34", "branch": "1,4,1,0,0.1,0,0,0,0,0,0,0,0,0"}, "line's name after B"),
        ({"more": {"generator": "2,'1'"}}, "machine 1 at bus 2 is defined twice"),
        ({"more": {"branch": "1,3,'1',0"}}, "X is missing"),
        ({"more": {"load": "4,'2',1,1,1,nan"}}, "not a number"),
        ({"transformer": "2,3,0,1\n0,0.05\n1"}, "lacks a line"),
        (
            {"transformer": f"2,3,0,1\n0,0.05\n{WINDING[:-1]}9\n1"},
            "no impedance correction table 9",
        ),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(read, changes, message):
    with pytest.raises(pg.InputError, match=message):
        read(**changes)


@given(st.data())
def test_a_damaged_file_never_gives_a_traceback(read, data):
    text = raw_text(**{section: record % 1 for section, record, _ in UNMODELLED.values()})
    at = data.draw(st.integers(0, len(text)))
    damage = data.draw(st.sampled_from(["", ",", "\n", "'", "/", "0", "-", "1e99", "\n0\n", "é"]))
    with suppress(pg.InputError):
        case = read(text[:at] + damage + text[at + data.draw(st.integers(0, 6)) :], True)
        assert np.isfinite(case.branch_admittance).all()
