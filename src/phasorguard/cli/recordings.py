"""Commands on recordings."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import phasorguard as pg
from phasorguard.cli.console import (
    Json,
    Seed,
    Workers,
    progress_bar,
    say,
    show,
    show_json,
    show_table,
)
from phasorguard.core.errors import require_extra
from phasorguard.core.files import check_output
from phasorguard.core.seeds import choose_seed

if TYPE_CHECKING:
    from phasorguard.analysis.findings import Findings

Files = Annotated[
    list[Path],
    Argument(metavar="FILE...", help="CSV (gzip too) or Parquet. Several make one recording."),
]
Nominal = Annotated[float | None, Option(help="50 or 60, where the file cannot say.")]


def analyze(
    files: Files,
    json: Json = False,
    report: Annotated[
        Path | None, Option(metavar="F.html", help="Write a self-contained page.")
    ] = None,
    model: Annotated[str, Option(help="A shipped model's name, or a .pgm file.")] = "events",
    nominal_hz: Nominal = None,
    seed: Seed = None,
    workers: Workers = None,
) -> None:
    """Find the voltage, frequency and oscillation events in a recording."""
    check_output(report, *files, model)
    recording = pg.read(*files, nominal_hz=nominal_hz)
    with progress_bar("Analysing") as progress:
        findings = pg.analyze(recording, model, seed=seed, workers=workers, progress=progress)
    if json:
        show_json(findings.to_dict())
    else:
        _show_findings(findings)
    if report:
        pg.write_report(findings, report)
        say(f"Wrote {report}")


def _show_findings(findings: "Findings") -> None:
    recording = findings.recording
    show(f"{recording.source}: {recording.summary}; seed {findings.seed}")
    if findings:
        show_table(
            ["Kind", ">Onset (s)", ">End (s)", ">Confidence", "Size", "Most affected"],
            [
                (
                    one.kind,
                    f"{one.start_s:.2f}",
                    f"{one.end_s:.2f}",
                    f"{one.confidence:.3f}",
                    one.summary,
                    ", ".join(one.pmus[:3]),
                )
                for one in findings
            ],
        )
    else:
        show(
            "No events found"
            + (" where there was enough data." if findings.not_enough_data else ".")
        )
    if findings.not_enough_data:
        show(
            "Not enough data: "
            + ", ".join(f"{a:.0f} to {b:.0f} s" for a, b in findings.not_enough_data)
        )
    if unused := recording.unused_columns:
        show(
            f"Columns not used: {', '.join(unused[:6])}"
            + (f" and {len(unused) - 6} more" if unused[6:] else "")
        )


def info(files: Files, json: Json = False, nominal_hz: Nominal = None) -> None:
    """Show how a recording was understood, and the quality of its data."""
    recording = pg.read(*files, nominal_hz=nominal_hz)
    facts = pg.info(recording)
    if json:
        show_json(facts)
        return
    show(
        f"{recording.source}: {recording.summary}"
        + (f", from {facts['start_utc']}" if recording.dated else "")
    )
    counts = ("missing", "flagged", "frozen", "spikes")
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


def purify(
    files: Files,
    out: Annotated[Path, Option(metavar="F", help="CSV or Parquet.")],
    method: Annotated[
        str, Option(help="diffusion, squeeze, lowpass, svd or participation.")
    ] = "diffusion",
    plot: Annotated[Path | None, Option(metavar="F.png", help="Plot before and after.")] = None,
    model: Annotated[
        str, Option(help="The event model whose diffusion purifier to use.")
    ] = "events",
    nominal_hz: Nominal = None,
    seed: Seed = None,
) -> None:
    """Write a recording's P, Q, voltage and frequency after one of the five purifiers."""
    require_extra("train", "Purifying to a file")
    from phasorguard.analysis.purified import prepared_recording
    from phasorguard.io.write import check_table_name, write_recording
    from phasorguard.report.event_plots import plot_purification
    from phasorguard.report.figures import check_plot_name, save_plot

    check_table_name(out)
    check_plot_name(plot)
    for output in (out, plot):
        check_output(output, *files, model)
    recording, seed = pg.read(*files, nominal_hz=nominal_hz), choose_seed(seed)
    purified = pg.purify_recording(recording, method, model=model, seed=seed)
    write_recording(purified, out)
    show(f"Wrote {out}" + f", seed {seed}" * (method == "diffusion"))
    if plot:
        save_plot(plot_purification(prepared_recording(recording), purified, method), plot)
        show(f"Wrote {plot}")


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write into.")] = Path("demo"),
    seed: Seed = None,
) -> None:
    """Simulate a grid with three events, analyse its PMU data, assess four faults, and write a
    report."""
    say(
        "Simulating three minutes of the IEEE 39-bus grid. The first run also compiles the "
        "simulator."
    )
    from phasorguard.demo import demo

    findings, verdicts = demo(out, seed)
    _show_findings(findings)
    show("")
    rows = [
        (one["fault"], one["verdict"], f"{one['p_stable']:.4f}", one["outcome"]) for one in verdicts
    ]
    show_table(["Fault", "Verdict within 100 ms", ">Chance of stability", "What happened"], rows)
    say(f"Wrote {out / 'report.html'} and {out / 'recording.csv'}")
