"""Commands that simulate a grid."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import phasorguard as pg
from phasorguard.cli.cases import (
    CASE_HELP,
    Approximate,
    CaseName,
    ConstantCurrent,
    ConstantPower,
    Dyr,
    Limits,
    LoadDamping,
    Typical,
    load_with_notes,
    say_notes,
)
from phasorguard.cli.console import (
    Json,
    Scheduler,
    Seed,
    Workers,
    progress_bar,
    say,
    show,
    show_json,
    show_table,
)
from phasorguard.cli.recordings import Encoding
from phasorguard.core.errors import InputError

if TYPE_CHECKING:
    from phasorguard.grid.case import Case
    from phasorguard.simulate.scenario import LoadModel

Load = Annotated[float, Option(help="Multiplies loads and generation.")]
Plot = Annotated[Path | None, Option(metavar="F.png", help="Also plot, as .png, .svg or .pdf.")]
_SHOWN_ROWS = 25


def _fields(text: str, form: str, *kinds: Callable[[str], Any], optional: int = 0) -> list[Any]:
    parts = [part.strip() for part in text.split(",")]
    try:
        if len(kinds) - optional <= len(parts) <= len(kinds):
            return [kind(part) for kind, part in zip(kinds, parts, strict=False)]
    except ValueError:
        pass
    raise InputError(f"{text!r} is not of the form {form}")


def _range(text: str) -> tuple[float, float]:
    values = _fields(text, "LOW[,HIGH]", float, float, optional=1)
    return values[0], values[-1]


def _load_model(*options: str) -> "LoadModel":
    """One value stands for active and reactive power alike."""
    pairs = (_fields(text, "P[,Q]", float, float, optional=1) for text in options)
    return pg.LoadModel(*((pair[0], pair[-1]) for pair in pairs))


def _say_adjustments(grid: "Case") -> None:
    """Those at the file's own load, whose power flow a study of other loads does not need."""
    from phasorguard.simulate.adjustments import adjustments
    from phasorguard.simulate.operating_point import solve_start
    from phasorguard.simulate.system import System

    system = System(grid)
    start = solve_start(system, pg.Scenario(), 1)
    if start.flow.converged[0]:
        say_notes(adjustments(system, start.points))


def _check_names(table: Path | None, plot: Path | None) -> None:
    from phasorguard.io.write_table import check_table_name

    check_table_name(table)
    if plot:
        from phasorguard.report.figures import check_plot_name

        check_plot_name(plot)


_FAULT, _LINE, _MACHINE = "BUS,START,END[,X_PU]", "FROM,TO,TIME[,CIRCUIT]", "BUS,TIME[,ID]"
_LINE_FAULT = "FROM,TO,POSITION,START,END[,CIRCUIT[,X_PU]]"


def _bus(text: str) -> int:
    if abs(number := int(text)) >= 2**63:
        raise InputError(f"{text[:40]} is too large to be a bus number")
    return number


def _reactance(text: str) -> complex:
    return 1j * float(text)


def run(
    case: CaseName,
    dyr: Dyr = None,
    fault: Annotated[
        list[str] | None, Option(metavar=_FAULT, help="A three-phase fault. May be repeated.")
    ] = None,
    fault_line: Annotated[
        list[str] | None, Option(metavar=_LINE_FAULT, help="A fault at 0 to 1 along a line.")
    ] = None,
    trip_line: Annotated[
        list[str] | None, Option(metavar=_LINE, help="Open a line or a transformer.")
    ] = None,
    trip_generator: Annotated[
        list[str] | None, Option(metavar=_MACHINE, help="Trip a machine or an inverter.")
    ] = None,
    seconds: float = 10.0,
    rate: Annotated[float, Option(metavar="HZ", help="Samples a second.")] = 30.0,
    load: Load = 1.0,
    out: Annotated[Path | None, Option(metavar="F.parquet", help="Parquet or CSV.")] = None,
    plot: Plot = None,
    constant_current: ConstantCurrent = "0",
    constant_power: ConstantPower = "0",
    load_damping: LoadDamping = "0",
    reactive_limits: Limits = False,
    typical: Typical = False,
    approximate: Approximate = False,
) -> None:
    """Simulate faults and trips, and write what the buses and generators do."""
    from phasorguard.io.write_table import write_table

    _check_names(out, plot)
    disturbances = (
        *(
            pg.BusFault(*_fields(text, _FAULT, _bus, float, float, _reactance, optional=1))
            for text in fault or ()
        ),
        *(
            pg.LineFault(
                *_fields(text, _LINE_FAULT, _bus, _bus, *[float] * 3, str, _reactance, optional=2)
            )
            for text in fault_line or ()
        ),
        *(
            pg.LineTrip(*_fields(text, _LINE, _bus, _bus, float, str, optional=1))
            for text in trip_line or ()
        ),
        *(
            pg.GeneratorTrip(*_fields(text, _MACHINE, _bus, float, str, optional=1))
            for text in trip_generator or ()
        ),
    )
    grid = load_with_notes(case, dyr, typical, approximate, out, plot, writes_run=True)
    load_model = _load_model(constant_current, constant_power, load_damping)
    scenario = pg.Scenario(disturbances, load, reactive_limits)
    simulation = pg.Simulation(grid, scenario, seconds, rate, load_model)
    for output in filter(None, (out, plot)):
        output.parent.mkdir(parents=True, exist_ok=True)
    say_notes(simulation.report.lines)
    result = simulation.run()
    say_notes(result.notes)
    show(repr(result))
    if out:
        write_table(result.to_frame(), out)
        say(f"Wrote {out}")
    if plot:
        from phasorguard.report.figures import save_plot
        from phasorguard.report.grid_plots import plot_trajectory

        save_plot(plot_trajectory(result), plot)
        say(f"Wrote {plot}")


def stability(
    case: CaseName,
    out: Annotated[Path, Option(metavar="F.parquet")],
    cases: Annotated[int | None, Option(help="How many faults to draw.")] = None,
    scenarios: Annotated[
        Path | None, Option(metavar="F.csv", help="Run these faults instead.")
    ] = None,
    encoding: Encoding = "",
    dyr: Dyr = None,
    load: Annotated[str, Option(metavar="LOW,HIGH", help="In steps of 0.05.")] = "0.7,1.4",
    duration: Annotated[
        str, Option(metavar="LOW,HIGH", help="Of the fault, in steps of 0.1 s.")
    ] = "0.1,0.5",
    continuous: Annotated[
        bool, Option("--continuous", help="Draw load and duration without steps.")
    ] = False,
    load_spread: Annotated[float, Option(help="Vary each bus's load by up to this share.")] = 0.0,
    bus_faults: Annotated[
        float, Option(help="The share of faults at a bus, not along a line.")
    ] = 0.0,
    trips: Annotated[float, Option(help="The share in which the line opens at clearing.")] = 1.0,
    outages: Annotated[float, Option(help="The share with another line already open.")] = 0.0,
    dispatch_spread: Annotated[
        float, Option(help="Vary each unit's output by up to this share.")
    ] = 0.0,
    inertia_spread: Annotated[
        float, Option(help="Vary each unit's inertia by up to this share.")
    ] = 0.0,
    units_off: Annotated[float, Option(help="The share with one unit out of service.")] = 0.0,
    fault_x: Annotated[str, Option(metavar="LOW[,HIGH]", help="Fault reactance in pu.")] = "0.0001",
    pmu_buses: Annotated[
        str | None, Option(metavar="BUS,BUS,...", help="Keep only these buses' voltages.")
    ] = None,
    seconds: float = 3.0,
    constant_current: ConstantCurrent = "0",
    constant_power: ConstantPower = "0",
    load_damping: LoadDamping = "0",
    reactive_limits: Limits = False,
    typical: Typical = False,
    approximate: Approximate = False,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Simulate many faults and label each stable or not. A killed run resumes."""
    from phasorguard.core.files import check_output
    from phasorguard.io.formats import read_table
    from phasorguard.io.write_table import check_table_name

    check_table_name(out, (".parquet",))
    protocol = pg.Protocol(
        _range(load),
        _range(duration),
        continuous,
        load_spread,
        bus_faults,
        trips,
        outages,
        _range(fault_x),
        dispatch_spread,
        inertia_spread,
        units_off,
    )
    buses = (
        _fields(pmu_buses, "BUS,BUS,...", *[_bus] * (pmu_buses.count(",") + 1))
        if pmu_buses
        else None
    )
    check_output(out, scenarios)
    grid = load_with_notes(case, dyr, typical, approximate, out)
    _say_adjustments(grid)
    with progress_bar("Simulating") as progress:
        table = pg.simulate_stability(
            grid,
            cases,
            scenarios=read_table(scenarios, encoding) if scenarios else None,
            out=out,
            protocol=protocol,
            seconds=seconds,
            pmu_buses=buses,
            reactive_limits=reactive_limits,
            load_model=_load_model(constant_current, constant_power, load_damping),
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    tally = (
        table.group_by("stable", "failure")
        .len()
        .sort("stable", "failure", descending=True, nulls_last=True)
    )
    counts = [
        f"{n:,} " + (f"not labelled ({why})" if why else "stable" if ok else "unstable")
        for ok, why, n in tally.collect().rows()
    ]
    show(f"Wrote {out}: {', '.join(counts)}")


def events(
    out: Annotated[Path, Option(metavar="F.zarr")],
    windows: Annotated[int, Option(help="How many labelled 12 s windows.")],
    case: Annotated[
        str | None, Argument(metavar="[CASE]", help=f"{CASE_HELP} By default, the test grids.")
    ] = None,
    pmus: Annotated[int | None, Option(help="By default from 1 to 64, padded with NaN.")] = None,
    training_grids: Annotated[
        bool, Option("--training-grids", help="Use the shipped model's training grids.")
    ] = False,
    dyr: Dyr = None,
    typical: Typical = False,
    approximate: Approximate = False,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Simulate labelled windows of normal, voltage, frequency and oscillation. A killed run
    resumes."""
    if (training_grids and case) or (dyr and not case):
        raise InputError("--dyr goes with a CASE, and --training-grids without one")
    grids = (
        load_with_notes(case, dyr, typical, approximate)
        if case
        else "train"
        if training_grids
        else "test"
    )
    with progress_bar("Simulating") as progress:
        seed = pg.simulate_events(
            out,
            windows,
            grids=grids,
            pmus=pmus,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    show(f"Wrote {out}: {windows:,} windows, seed {seed}")


def screen(
    case: CaseName,
    dyr: Dyr = None,
    load: Load = 1.0,
    longest: Annotated[float, Option(help="The longest fault to try, in seconds.")] = 1.0,
    seconds: Annotated[float, Option(help="How long synchronism must last.")] = 10.0,
    out: Annotated[
        Path | None, Option(metavar="F.csv", help="Write every row, as CSV or Parquet.")
    ] = None,
    plot: Plot = None,
    json: Json = False,
    constant_current: ConstantCurrent = "0",
    constant_power: ConstantPower = "0",
    load_damping: LoadDamping = "0",
    reactive_limits: Limits = False,
    typical: Typical = False,
    approximate: Approximate = False,
    workers: Workers = None,
) -> None:
    """Rank every line fault by its critical clearing time."""
    from phasorguard.io.write_table import write_table

    _check_names(out, plot)
    grid = load_with_notes(case, dyr, typical, approximate, out, plot)
    load_model = _load_model(constant_current, constant_power, load_damping)
    at_rest = pg.Simulation(grid, pg.Scenario((), load, reactive_limits), load_model=load_model)
    with progress_bar("Screening") as progress:
        table = pg.screen(
            grid,
            load_scale=load,
            longest_s=longest,
            seconds=seconds,
            reactive_limits=reactive_limits,
            load_model=load_model,
            workers=workers,
            progress=progress,
        )
    say_notes(at_rest.report.lines)
    if json:
        show_json({"case": grid.name, "seconds": seconds, "faults": table.to_dicts()})
    else:
        shown = table.head(_SHOWN_ROWS) if out else table
        show_table(
            [
                ">Rank",
                "Line",
                "Circuit",
                ">Fault at bus",
                "Line opens",
                ">Critical clearing (ms)",
                "Note",
            ],
            [
                (
                    rank,
                    f"{one}-{other}",
                    circuit,
                    bus,
                    "yes" if trips else "no (islands)",
                    "" if cct is None else round(1000 * cct),
                    note or "",
                )
                for rank, one, other, circuit, bus, trips, cct, note in shown.rows()
            ],
        )
    if out:
        write_table(table, out)
        say(f"Wrote {out}: {table.height} faults")
    if plot:
        from phasorguard.report.figures import save_plot
        from phasorguard.report.grid_plots import plot_screen

        save_plot(plot_screen(table, grid.name), plot)
        say(f"Wrote {plot}")
