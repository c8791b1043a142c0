import re

import numpy as np
import pytest

import phasorguard as pg
from phasorguard.grid.network_file import read_network
from phasorguard.grid.stored_solution import stored_solution_gap

RAW = """0, 100.00, 33, 0, 0, 50.00 / three buses
title
subtitle
1,'A',230.0,3,1,1,1,1.02,0.0
2,'B',230.0,2,1,1,1,1.01,0.0
3,'C',115.0,1,1,1,1,1.0,0.0
0 / loads
3,'1',1,1,1,100.0,20.0,10.0,3.0,20.0,-7.0,1,1
3,'2',0,1,1,999.0,0.0,0.0,0.0,0.0,0.0,1,1
0 / shunts
0 / generators
1,'1',50,0,999,-999,1.02,0,200,0,0.3,0,0,1,1,100,999,0
2,'A',30,0,999,-999,1.01,0,100,0,0.25,0,0,1,1,100,999,0
2,'B',40,0,999,-999,1.01,0,100,0,0.2,0,0,1,1,100,999,0
2,'C',77,0,999,-999,1.01,0,100,0,0.2,0,0,1,0,100,999,0
0 / branches
1,2,'1',0.01,0.1,0.02,0,0,0,0,0,0,0,1
1,2,'2',0.01,0.2,0.02,0,0,0,0,0,0,0,1
0 / transformers
1,2,3,'1',1,2,1,0,0,2,'T',1
0,0.2,200,0,0.3,200,0,0.1,50,1,0
1.0,230,0,0,0,0,0,0,1.1,0.9,1.1,0.9,33,0,0,0
1.0,230,0,0,0,0,0,0,1.1,0.9,1.1,0.9,33,0,0,0
1.0,115,0,0,0,0,0,0,1.1,0.9,1.1,0.9,33,0,0,0
0 / areas
"""
DYR = "1 'GENCLS' 1 0 0 /\n2,'GENCLS','A',\n 0.4D+01, 0 / a comment\n"
DYR += "2 'gencls' b 3 0/\n2 'GENCLS' C 3 0 /\n"
MATPOWER = """function mpc = two
mpc.version = '2';
mpc.baseMVA = 100;
mpc.bus = [1 3 0 0 0 0 1 1 0 230 1 1.1 0.9; 2 2 150 30 0 10 1 1 0 230 1 1.1 0.9];
mpc.gen = [1 0 0 99 -99 1 100 1 200 0; 2 50 0 99 -99 1 100 1 200 0];
mpc.branch = [1 2 0 0.2 0 0 0 0 0 0 1 -360 360; 1 2 0 0.2 0 0 0 0 0 0 1 -360 360];
"""


@pytest.fixture
def load(tmp_path):
    def load(raw=RAW, dyr=DYR, **options):
        (tmp_path / "grid.raw").write_text(raw)
        (tmp_path / "grid.dyr").write_text(dyr)
        return pg.load_case(tmp_path / "grid.raw", tmp_path / "grid.dyr", **options)

    return load


def test_a_raw_file_with_its_dynamics(load):
    case = load()
    assert [(m.id, m.source_z, m.models[0].parameters[0]) for m in case.generators] == [
        ("1", 0.3j, 0),
        ("A", 0.25j, 4),
        ("B", 0.2j, 3),
    ]
    assert case.nominal_hz == 50
    assert case.bus_load[:, 2] == pytest.approx([1 + 0.2j, 0.1 + 0.03j, 0.2 + 0.07j])
    # Winding-to-winding reactances of 0.1, 0.15 and 0.2 on the system base.
    assert [branch.x for branch in case.branches[2:]] == pytest.approx([0.075, 0.025, 0.125])
    run = pg.simulate_run(
        case, pg.Scenario((pg.GeneratorTrip(2, 0.5, "b"), pg.LineTrip(2, 1, 0.5, "2"))), 1
    )
    assert run.to_frame().columns[:4] == ["time_s", "vm_1", "vm_2", "vm_3"]
    assert np.isnan(run.speed_pu[-1]).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("record", "note"),
    [
        ("2 'TGOV1' G1 .05 .5 1 0 2 7 0 /", "line 6: TGOV1 .* no machine G1 at bus 2, only A, B"),
        ("9 'TGOV1' 1 .05 .5 1 0 2 7 0 /", "line 6: TGOV1 .* no machine 1 at bus 9"),
        ("2 'SEXS' A .1 10 100 .05 -4 5 /", "line 6: SEXS .* no field winding"),
    ],
)
def test_a_record_that_is_left_out_is_named_with_the_cause(load, record, note):
    case = load(dyr=DYR + record)
    assert re.search(note, "\n".join(case.notes)) and case.generators == load().generators


@pytest.mark.parametrize("id", ["'L'", "' '", "0"])
def test_a_second_shaft_is_refused_only_if_it_takes_power(load, id):
    record = f"2 'IEEEG1' A 2 {id} 20 0 0 .1 .1 -.1 1 0 .2 .3 0 5 .4 0 .5 .3 %s 0 0 0/"
    assert load(dyr=DYR + record % 0).generators[1].models[1].name == "IEEEG1"
    with pytest.raises(pg.InputError, match="IEEEG1 with JBUS"):
        load(dyr=DYR + record % 0.2)


@pytest.mark.parametrize(
    "dyr",
    [
        "2 'AC7B' A 1 2\n" + DYR,
        "2 AC7B C 1 2 " + DYR,
        "2 'USRMDL' A 'MINE' 1\n" + DYR,
        "Dynamics\n" + DYR,
        DYR.replace("0 0 /", "0 0"),
        DYR.replace("b 3 0/", "b 3"),
    ],
)
def test_a_missing_slash_swallows_nothing(load, dyr):
    case = load(dyr=dyr, approximate=True)
    assert case.generators == load().generators
    assert re.search("no closing /|no device", case.notes[1])


def test_an_ambiguous_trip_lists_the_choices(load):
    with pytest.raises(pg.InputError, match="by its id: A, B"):
        pg.simulate_run(load(), pg.Scenario((pg.GeneratorTrip(2, 0.5),)))


def test_matpower_runs_with_typical_machines_only_on_request(tmp_path):
    path = tmp_path / "two.m"
    path.write_text(MATPOWER)
    with pytest.raises(pg.InputError, match="--typical"):
        pg.load_case(path)
    case = pg.load_case(path, typical=True)
    assert [branch.circuit for branch in case.branches] == ["1", "2"]
    assert pg.simulate_run(case, seconds=1).va_deg[-1, 1] == pytest.approx(
        -np.degrees(np.arcsin(0.1))
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MATPOWER + "mpc.bus(:, PD) = mpc.bus(:, PD) / 1e3;", "line 7: this statement"),
        (MATPOWER.replace("= 100;", "= 50/3;"), "line 3: .*50/3"),
    ],
)
def test_matpower_code_is_refused(tmp_path, text, message):
    (tmp_path / "two.m").write_text(text)
    with pytest.raises(pg.InputError, match=message):
        pg.load_case(tmp_path / "two.m", typical=True)


def test_unsupported_models_are_all_counted(load):
    dyr = DYR + "2 'WEHGOV' A 1 /\n2 'WEHGOV' B 1 /\n2 'AC7B' A 1 /\n2 'AC8B' C 1 /\n"
    with pytest.raises(pg.InputError, match=r"WEHGOV \(2\), AC7B \(1\)\. .*--approximate"):
        load(dyr=dyr)
    assert "line 7: WEHGOV at bus 2" in " ".join(load(dyr=dyr, approximate=True).notes)


def test_a_converter_becomes_a_negative_load_at_the_same_operating_point(load):
    netted = load(dyr=DYR.replace("'gencls' b 3 0", "'WT4G1' b 3 0"), approximate=True)
    assert len(netted.generators) == 2
    assert pg.power_flow(netted).voltage == pytest.approx(pg.power_flow(load()).voltage)


@pytest.mark.parametrize("unit", ["2,'W',1,0", "2,'W',60" + "," * 24 + "1"])
def test_a_small_or_renewable_unit_without_a_record_is_netted_with_a_note(load, unit):
    case = load(raw=RAW.replace("2,'C'", f"{unit}\n2,'C'"))
    assert len(case.generators) == 3 and case.loads[-1].netted
    assert "negative loads" in case.notes[-1] and case.notes[-1].endswith(" 2/W")
    with pytest.raises(pg.InputError, match=r"machine W at bus 2.*--approximate"):
        load(raw=RAW.replace("2,'C'", "2,'W',60\n2,'C'"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"raw": RAW.replace("1,2,'2',0.01", "1,2,'2',abc")}, "grid.raw, line 18"),
        ({"raw": RAW.replace("1,2,'2'", "1,9,'2'")}, "grid.raw, line 18.*bus 9"),
        ({"raw": RAW[:200]}, "truncated"),
        ({"dyr": DYR.replace("b 3 0", "b 3 x")}, "grid.dyr, line 4: 'X'"),
        ({"dyr": DYR.replace("b 3 0", "b 3")}, "line 4: GENCLS takes 2 values"),
        ({"dyr": DYR + "2 'SEXS' A 0.1"}, "line 6.*no closing /"),
        ({"dyr": "2 GENCLS A 5\n" + DYR}, "line 1: GENCLS takes 2 .* no closing /"),
        ({"dyr": DYR + DYR}, "line 6.*already has a machine"),
        ({"dyr": "1 'GENCLS' 1 0 0 /"}, "2 of 3 generators have no machine model"),
    ],
)
def test_a_bad_record_is_named(load, files, message):
    with pytest.raises(pg.InputError, match=message):
        load(**files)


def test_every_reference_raw_file_loads_and_solves(reference):
    paths = [path for path in reference.glob("*grids/*/*") if path.suffix.lower() == ".raw"]
    assert len(paths) >= 24
    assert [path.name for path in paths if not pg.power_flow(read_network(path)).converged[0]] == []


@pytest.mark.parametrize(
    "name",
    [
        "grids/activsg2000/ACTIVSg2000.RAW",
        "grids/wecc179/wecc.raw",
        "grids/npcc/npcc.raw",
        "grids/raw_versions/IEEE_14_bus_nodeBreaker_rev35.raw",
        "public_grids/rlgc_ieee39_v30/case.raw",
        "public_grids/savnw/case.raw",
        "public_grids/wecc240_nrel/case.raw",
    ],
)
def test_solved_files_keep_their_stored_voltages(reference, name):
    gap = stored_solution_gap(pg.power_flow(read_network(reference / name)))
    assert gap.vm_pu < 5e-4 and gap.va_deg < 0.01
