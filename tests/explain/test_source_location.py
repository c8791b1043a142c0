from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from mode_estimates import measured, simulated
from oscillation_sources import trials, varied

import phasorguard as pg
from phasorguard.detect.analyze import event_model
from phasorguard.detect.pipeline import Detector
from phasorguard.explain.amplitudes import line_pattern
from phasorguard.explain.energy_flow import energy_sources, line_flows
from phasorguard.explain.excerpt import Excerpt
from phasorguard.explain.explainer import GridFacts
from phasorguard.explain.pmu_places import Place, place_of


@pytest.fixture(scope="module")
def grid():
    return pg.load_case("synthetic-30-2")


@pytest.fixture(scope="module")
def forced(grid):
    """The true grid is up to 10 % off the case. Returns a recording and the forced unit."""
    rng, unit = np.random.default_rng(0), grid.generators[2]
    forcing = pg.Forcing(unit.bus, "shaft", 0.7, 0.04, 20, id=unit.id)
    return measured(grid, simulated(varied(grid, rng), (forcing,), 130), rng), unit


def oscillation(recording, **facts):
    found = pg.analyze(recording, seed=0, workers=1, **facts)
    return next(one for one in found if one.kind == "oscillation")


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("Sub:1431:Ln:1401-2", Place(1431, 1401, "2")),
        ("PMU 3 (bus 5 to 7)", Place(5, 7)),
        ("bus 5 to 7 circuit 2", Place(5, 7, "2")),
        ("Line_12_13", Place(12, 13)),
        ("5-7-1", Place(5, 7, "1")),
        ("Bus 30", Place(30)),
        ("40687 MALIN 500.00", Place(40687)),
        ("PMU 3", Place()),
        ("500 kV yard", Place()),
    ],
)
def test_a_name_gives_its_place(name, place):
    assert place_of(name) == place


def test_energy_flows_from_what_drives_a_line_into_what_damps_it():
    # A damper draws power in step with its speed; the machine at the line's other end supplies it.
    time_s = np.arange(900) / 30
    angle, speed = 0.01 * np.sin(5 * time_s), 0.05 * np.cos(5 * time_s)
    for sign, beyond in ((1, False), (-1, True)):
        traces = np.array([[sign * speed + 3 * angle, 0 * speed, 1 + 0 * speed, 60 + 0 * speed]])
        data = Excerpt(("A",), np.array(["pu"]), 30, 60, 0, traces, np.degrees(angle)[None])
        flows = line_flows(line_pattern(data, 0.8))
        assert flows == pytest.approx([sign * np.mean(speed**2)], rel=0.02)
        assert [(one.name, one.beyond) for one in energy_sources(data, flows)] == [("A", beyond)]


def test_a_case_names_a_forced_unit_that_has_no_pmu(grid, forced):
    recording, unit = forced
    assert unit.bus not in {place_of(name).bus for name in recording.pmus}
    found = oscillation(recording, case=grid)
    assert found.subtype == "forced" and found.energy_flows
    assert (found.sources[0].bus, found.sources[0].kind) == (unit.bus, "governor")


def test_a_stream_is_explained_as_its_file_is(grid, forced):
    recording, model = forced[0], event_model("events")
    detector, found = Detector(recording, model, 0, facts=GridFacts(grid)), []
    for first in range(0, len(recording.time_s), 547):
        found += detector.feed(recording.rows(slice(first, first + 547)))
        running = detector.preview()[0]
    assert running[0].sources
    assert found + detector.finish() == list(pg.analyze(recording, case=grid, seed=0, workers=1))


def test_what_is_missing_is_said_and_the_rest_is_given(grid, forced):
    recording = forced[0]
    other = oscillation(recording, case=pg.load_case("wscc9"))
    assert other.sources[0].kind == "pmu" and "lacks most of the buses" in other.notes[0]
    names = tuple(f"PMU {k}" for k in range(len(recording.pmus)))
    unnamed = oscillation(replace(recording, pmus=names, units={}), case=grid)
    assert unnamed.sources[0].name in names and "channel map" in unnamed.notes[0]
    voltages = replace(recording, quantities=("vm", "va"), values=recording.values[..., :2])
    assert "without currents" in oscillation(voltages).notes[0]
    assert forced[1].bus in [one.bus for one in oscillation(voltages, case=grid).sources]


def test_an_undamped_grid_that_rings_on_has_no_plant_to_blame():
    case = pg.load_case("ieee39")
    voltage = simulated(case, (pg.BusFault(16, 10, 10.05, 0.02j),), 50)
    found = oscillation(measured(case, voltage, np.random.default_rng(0)), case=case)
    assert found.subtype != "forced" and "needs no source" in found.notes[0]
    assert {one.kind for one in found.sources} <= {"pmu"}


def test_sources_are_exported_as_text(forced, tmp_path):
    pg.analyze(forced[0], seed=0, workers=1).save(tmp_path / "found.csv")
    assert '"kind": "pmu"' in pl.read_csv(tmp_path / "found.csv")["sources"].drop_nulls()[0]


def test_matching_makes_under_half_the_errors_of_energy_flow(grid):
    counts = trials(grid, 20, np.random.default_rng(0))
    assert counts["first"] >= 17 and 20 - counts["first"] < (20 - counts["flow first"]) / 2


def test_a_case_places_a_fault(grid):
    rng, bus = np.random.default_rng(1), grid.loads[3].bus
    voltage = simulated(varied(grid, rng), (pg.BusFault(bus, 5, 5.08, 0.003j),), 8)
    found = pg.analyze(measured(grid, voltage, rng), case=grid, seed=0, workers=1)
    assert [one.sources[0].bus for one in found if one.subtype == "fault"] == [bus]


@pytest.mark.parametrize(("number", "bus"), [(1, 1431), (2, 2634)])
def test_contest_sources_without_a_model(reference, number, bus):
    found = oscillation(pg.read(reference / f"recordings/contest_case{number}.csv.gz"))
    first = found.sources[0]
    assert (found.subtype, place_of(first.name).bus, first.beyond) == ("forced", bus, False)


@pytest.mark.parametrize(
    ("file", "bus", "kind"),
    [
        ("events/contest_case3", 1131, "exciter"),
        ("events/contest_case5", 4231, "governor"),
        ("recordings/contest_case6", 7031, "governor"),
    ],
)
def test_contest_sources_with_a_case(reference, file, bus, kind):
    folder = reference / "public_grids/wecc240_nrel"
    case = pg.load_case(folder / "case.raw", folder / "case.dyr")
    found = oscillation(pg.read(reference / f"{file}.csv.gz"), case=case)
    assert (found.sources[0].bus, found.sources[0].kind) == (bus, kind)
    assert found.subtype != "natural"
