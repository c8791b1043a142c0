"""Commands on recordings."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import phasorguard as pg
from phasorguard.cli.cases import Approximate, Dyr, Typical, load_with_notes
from phasorguard.cli.console import (
    BAD_INPUT,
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
from phasorguard.core.errors import InputError, require_extra
from phasorguard.core.seeds import choose_seed

if TYPE_CHECKING:
    from phasorguard.detect.findings import Findings
    from phasorguard.grid.case import Case

Files = Annotated[
    list[Path],
    Argument(metavar="FILE...", help="Files, folders or globs, which together make one recording."),
]
Nominal = Annotated[float | None, Option(help="50 or 60, where the file cannot say.")]
ChannelMap = Annotated[
    Path | None,
    Option("--map", metavar="F.toml", help="What the columns are: see info --draft-map."),
]
Encoding = Annotated[
    str, Option(help="Of text that is not UTF-8, such as cp1252 or utf-16.", show_default=False)
]
Timezone = Annotated[
    str,
    Option(
        help="Of times that state none, such as America/Chicago. By default UTC.",
        show_default=False,
    ),
]
Rate = Annotated[float | None, Option(help="Frames a second, for a file without a time column.")]
LimitsFile = Annotated[
    Path | None, Option("--limits", metavar="F.toml", help="Limits other than the defaults.")
]
Least = Annotated[
    str, Option(metavar="SEVERITY", help="Leave out findings under minor, major or critical.")
]
GridCase = Annotated[
    str | None,
    Option("--case", metavar="NETWORK", help="The grid, to name sources and to size losses."),
]
Inertia = Annotated[
    float | None, Option(metavar="MW_S", help="The system's stored energy, to size losses.")
]
Response = Annotated[
    float | None, Option(metavar="MW", help="The system's response to 0.1 Hz, to size losses.")
]
EventModelName = Annotated[str, Option(help="A shipped event model's name, or a .pgm file.")]


def report_skipped(reasons: list[str]) -> None:
    """After the results, so that one bad file costs nothing but the exit status."""
    for reason in reasons:
        say(f"error: left out: {reason}")
    if reasons:
        raise Exit(BAD_INPUT)


def optional_case(
    case: str | None, dyr: Path | None, typical: bool, approximate: bool
) -> "Case | None":
    if case is None and (dyr or typical or approximate):
        raise InputError("--dyr, --typical and --approximate describe a case: give --case too")
    return None if case is None else load_with_notes(case, dyr, typical, approximate)


def analyze(
    files: Files,
    json: Json = False,
    report: Annotated[
        Path | None, Option(metavar="F.html", help="Write a self-contained page.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="F.csv", help="Export the findings, as CSV or Parquet.")
    ] = None,
    model: EventModelName = "events",
    limits: LimitsFile = None,
    least: Least = "minor",
    case: GridCase = None,
    dyr: Dyr = None,
    typical: Typical = False,
    approximate: Approximate = False,
    inertia: Inertia = None,
    frequency_response: Response = None,
    channel_map: ChannelMap = None,
    nominal_hz: Nominal = None,
    timezone: Timezone = "",
    encoding: Encoding = "",
    rate: Rate = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the voltage, frequency and oscillation events in a recording or an archive.

    With --out or --report, a killed run of a long archive resumes.
    """
    from phasorguard.io.outputs import check_outputs
    from phasorguard.io.write_table import check_table_name

    check_table_name(out)
    archive = pg.Archive(
        *files,
        channel_map=channel_map,
        nominal_hz=nominal_hz,
        timezone=timezone,
        encoding=encoding,
        rate_hz=rate,
    )
    check_outputs(report, out, inputs=[*archive.files, model, channel_map, limits, case, dyr])
    grid = optional_case(case, dyr, typical, approximate)
    with progress_bar("Analysing") as progress:
        findings = pg.analyze(
            archive,
            model,
            limits=limits,
            least=least,
            case=grid,
            inertia_mws=inertia,
            response_mw_per_100_mhz=frequency_response,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            resume_beside=out or report,
            progress=progress,
        )
    if json:
        show_json(findings.to_dict())
    else:
        show_findings(findings)
    if out:
        findings.save(out)
        say(f"Wrote {out}")
    if report:
        pg.write_report(findings, report)
        say(f"Wrote {report}")
    report_skipped(findings.skipped)


def show_findings(findings: "Findings") -> None:
    recording = findings.recording
    show(f"{findings.subject}; seed {findings.seed}")
    if findings:
        show_table(*findings.table)
    else:
        show(f"{findings.headline}.")
    for notice in findings.notices:
        show(notice)
    if unused := recording.unused_columns:
        show(
            f"Columns not used: {', '.join(unused[:6])}"
            + (f" and {len(unused) - 6} more" if unused[6:] else "")
        )


def calibrate(
    model: Annotated[str, Argument(metavar="MODEL", help="An event model's name, or a .pgm file.")],
    out: Annotated[Path, Option(metavar="M.pgm", help="The model, with its new thresholds.")],
    quiet: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Field recordings with no frequency event or oscillation."),
    ] = None,
    hours: Annotated[float, Option(help="Of simulated ambient data.")] = 120,
    false_per_day: Annotated[float, Option(help="The false findings to allow.")] = 0.8,
    seed: Seed = None,
    workers: Workers = None,
) -> None:
    """Set an event model's thresholds for small events, to a rate of false findings."""
    with progress_bar("Calibrating") as progress:
        found = pg.calibrate(
            model,
            out,
            quiet=quiet or (),
            hours=hours,
            false_per_day=false_per_day,
            seed=seed,
            workers=workers,
            progress=progress,
        )
    made_by = found.card["findings"]
    show(f"Wrote {out}: {made_by['hours']} hours of ambient data, seed {made_by['seed']}")


def info(
    files: Files,
    json: Json = False,
    draft_map: Annotated[
        Path | None, Option(metavar="F.toml", help="Write a channel map to complete, and stop.")
    ] = None,
    channel_map: ChannelMap = None,
    nominal_hz: Nominal = None,
    timezone: Timezone = "",
    encoding: Encoding = "",
    rate: Rate = None,
) -> None:
    """Show how a recording was understood, and the quality of each PMU's data."""
    if draft_map:
        pg.draft_map(files, draft_map, encoding)
        say(f"Wrote {draft_map}: complete it, and give it as --map")
        return
    archive = pg.Archive(
        *files,
        channel_map=channel_map,
        nominal_hz=nominal_hz,
        timezone=timezone,
        encoding=encoding,
        rate_hz=rate,
    )
    with progress_bar("Reading") as progress:
        facts = pg.info(archive, progress)
    recording, counts = archive.recording, ("missing", "gaps", "flagged", "frozen", "spikes")
    if json:
        show_json(facts)
    else:
        show(
            f"{recording.source}: {recording.summary}"
            + f", from {facts['start_utc']}" * recording.dated
        )
        show_table(
            ["PMU", "Channels", ">Available", *(f">{name.title()}" for name in counts)],
            [
                (
                    pmu["pmu"],
                    " ".join(pmu["channels"]),
                    f"{pmu['availability']:.1%}",
                    *(pmu[name] for name in counts),
                )
                for pmu in facts["quality"]
            ],
        )
        if recording.unused_columns:
            show(f"Columns not used: {', '.join(recording.unused_columns)}")
    report_skipped(archive.skipped)


def convert(
    files: Files,
    out: Annotated[
        Path, Option(metavar="F", help="Ending in .parquet, .csv, or .cfg for COMTRADE.")
    ],
    channel_map: ChannelMap = None,
    nominal_hz: Nominal = None,
    timezone: Timezone = "",
    encoding: Encoding = "",
    rate: Rate = None,
) -> None:
    """Write files as one recording, with plain names and units."""
    archive = pg.Archive(
        *files,
        channel_map=channel_map,
        nominal_hz=nominal_hz,
        timezone=timezone,
        encoding=encoding,
        rate_hz=rate,
    )
    with progress_bar("Converting") as progress:
        pg.write_recording(archive, out, progress)
    say(f"Wrote {out}: {archive.recording.summary}")
    if unused := archive.recording.unused_columns:
        say(f"Columns not written: {', '.join(unused)}")
    report_skipped(archive.skipped)


def purify(
    files: Files,
    out: Annotated[Path, Option(metavar="F", help="CSV, Parquet or COMTRADE.")],
    method: Annotated[
        str, Option(help="diffusion, squeeze, lowpass, svd or participation.")
    ] = "diffusion",
    plot: Annotated[Path | None, Option(metavar="F.png", help="Plot before and after.")] = None,
    model: EventModelName = "events",
    channel_map: ChannelMap = None,
    nominal_hz: Nominal = None,
    timezone: Timezone = "",
    encoding: Encoding = "",
    rate: Rate = None,
    seed: Seed = None,
) -> None:
    """Write a recording's P, Q, voltage and frequency after one of the five purifiers."""
    require_extra("train", "Purifying to a file")
    from phasorguard.detect.purified import prepared_recording
    from phasorguard.io.outputs import Contents, check_outputs, note_export
    from phasorguard.io.read import files_of
    from phasorguard.io.write import RECORDING_ENDINGS, write_recording
    from phasorguard.io.write_table import check_table_name

    check_table_name(out, RECORDING_ENDINGS)
    if plot:
        from phasorguard.report.event_plots import plot_purification
        from phasorguard.report.figures import check_plot_name, save_plot

        check_plot_name(plot)
    check_outputs(out, plot, inputs=[*files_of(files), model], contents=Contents.EXPORT)
    recording, seed = (
        pg.read(
            *files,
            channel_map=channel_map,
            nominal_hz=nominal_hz,
            timezone=timezone,
            encoding=encoding,
            rate_hz=rate,
        ),
        choose_seed(seed),
    )
    purified = pg.purify_recording(recording, method, model=model, seed=seed)
    write_recording(purified, out)
    note_export(out, files)
    show(f"Wrote {out}" + f", seed {seed}" * (method == "diffusion"))
    if plot:
        save_plot(plot_purification(prepared_recording(recording), purified, method), plot)
        show(f"Wrote {plot}")
