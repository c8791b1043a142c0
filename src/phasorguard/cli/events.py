"""Commands that make and test event models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import phasorguard as pg
from phasorguard.cli.console import (
    Json,
    Scheduler,
    Seed,
    progress_bar,
    say,
    show,
    show_json,
    show_table,
)
from phasorguard.cli.recordings import ChannelMap, Encoding, Nominal, Rate, Timezone, report_skipped
from phasorguard.core.errors import InputError, require_extra

Quick = Annotated[bool, Option("--quick", help="A small version that takes minutes.")]


def dataset(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Recordings, or .npy arrays.")],
    out: Annotated[Path, Option(metavar="F.zarr")],
    log: Annotated[
        Path | None, Option(metavar="FILE", help="Of the recordings: time and type.")
    ] = None,
    labels: Annotated[Path | None, Option(metavar="F.npy", help="Of the arrays' events.")] = None,
    classes: Annotated[
        str, Option(help="The names of numbered labels.")
    ] = "normal,voltage,frequency,oscillation",
    channel_map: ChannelMap = None,
    nominal_hz: Nominal = None,
    timezone: Timezone = "",
    encoding: Encoding = "",
    rate: Rate = None,
    json: Json = False,
) -> None:
    """Make a data set from recordings and an event log, or from NumPy arrays."""
    if all(file.suffix.lower() == ".npy" for file in files):
        made = pg.dataset_from_arrays(
            files, out, labels, [name.strip() for name in classes.split(",")]
        )
    elif log:
        with progress_bar("Reading") as progress:
            archive = pg.Archive(
                *files,
                channel_map=channel_map,
                nominal_hz=nominal_hz,
                timezone=timezone,
                encoding=encoding,
                rate_hz=rate,
            )
            made = pg.dataset_from_log(archive, log, out, progress)
    else:
        raise InputError("recordings need --log FILE, with the time and type of each event")
    if json:
        show_json(made)
    else:
        show_table(["Class", ">Windows"], made["windows"].items())
        if missing := made.get("events_not_covered"):
            show(f"{len(missing)} logged events have no usable data: {', '.join(missing[:5])}")
    say(f"Wrote {out}")
    report_skipped(made.get("skipped", []))


def train(
    data: Annotated[Path, Argument(metavar="DATA", help="From 'dataset' or 'simulate events'.")],
    out: Annotated[Path, Option(metavar="M.pgm")],
    start_from: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Fine-tune this, such as 'events'.")
    ] = None,
    epochs: Annotated[
        float | None, Option(help="By default 8, or 250 steps when fine-tuning.")
    ] = None,
    arch: Annotated[str, Option(help="pooled, or the paper's resnet50.")] = "pooled",
    width: Annotated[int | None, Option(help="Of the classifier: by default 56, or 64.")] = None,
    estimator: Annotated[str, Option(help="shrinkage, or the paper's unet.")] = "shrinkage",
    estimator_width: Annotated[int | None, Option(help="By default 32, or 16.")] = None,
    harden: Annotated[bool, Option(help="Train the pooled network under attack.")] = True,
    purify: Annotated[bool, Option(help="Put the diffusion purifier in front.")] = True,
    sort_pmus: Annotated[bool, Option(help="For resnet50.")] = True,
    information_weight: Annotated[
        float, Option(help="For resnet50. 0 turns information loading off.")
    ] = 0.1,
    test: Annotated[
        Path | None, Option(metavar="DATA", help="Also score on this data set.")
    ] = None,
    seed: Seed = None,
    json: Json = False,
) -> None:
    """Train the purifier and the event classifier, or fine-tune them. A killed run resumes."""
    require_extra("train", "Training")
    from phasorguard.io.outputs import check_outputs

    check_outputs(out)
    with progress_bar("Training") as progress:
        model = pg.train_events(
            data,
            out,
            epochs=epochs,
            start_from=start_from,
            test=test,
            seed=seed,
            progress=progress,
            arch=arch,
            width=width,
            estimator=estimator,
            estimator_width=estimator_width,
            harden=harden,
            purify=purify,
            sort_pmus=sort_pmus,
            information_weight=information_weight,
        )
    say(f"Wrote {out}")
    if json:
        show_json(model.card)
        return
    for name, scores in model.card["scores"].items():
        _show_scores(name.replace("before", f"with {start_from} as it was"), scores)


def _show_scores(name: str, scores: dict[str, Any]) -> None:
    show(f"\nMacro F1 on {scores['windows']} windows ({name}): {scores['macro_f1']:.1%}")
    rows = zip(scores["classes"], scores["confusion"], strict=True)
    show_table(
        ["Truly, and called", *(f">{name}" for name in scores["classes"]), ">F1"],
        [(name, *row, f"{scores['f1'][name]:.1%}") for name, row in rows if any(row)],
    )


def audit(
    data: Annotated[
        Path, Argument(metavar="DATA", help="Labelled windows, or a table of stability cases.")
    ],
    model: Annotated[str | None, Option(help="By default the shipped one that suits DATA.")] = None,
    purifier: Annotated[
        str | None, Option(help="A baseline in place of diffusion, such as svd.")
    ] = None,
    quick: Quick = False,
    json: Json = False,
    report: Annotated[
        Path | None, Option(metavar="F.html", help="Write a page. A killed run then resumes.")
    ] = None,
    encoding: Encoding = "",
    scheduler: Scheduler = None,
    seed: Seed = None,
) -> None:
    """Score a model against attackers who know it, and against bad data."""
    require_extra("train", "An audit")
    from phasorguard.io.formats import read_table
    from phasorguard.io.outputs import check_outputs

    check_outputs(report, inputs=[data, model])
    with progress_bar("Attacking") as progress:
        results = pg.audit(
            read_table(data, encoding) if encoding and data.is_file() else data,
            model,
            purifier,
            quick=quick,
            resume_beside=report,
            scheduler=scheduler,
            seed=seed,
            progress=progress,
        )
    if json:
        show_json(results)
    else:
        show(results.heading)
        for table in results.tables:
            show(f"\n{table.title}")
            show_table(
                [table.headings[0] or " ", *(f">{name}" for name in table.headings[1:])], table.rows
            )
    if report:
        pg.write_report(results, report)
        say(f"Wrote {report}")


def reproduce(
    out: Annotated[Path, Option(metavar="DIR")],
    quick: Quick = False,
    resnet_width: Annotated[
        int | None, Option(help="By default 64 with CUDA, and otherwise 16.")
    ] = None,
    seed: Seed = None,
) -> None:
    """Every table and figure of the diffusion purification paper. A killed run resumes."""
    require_extra("train", "The reproduction")
    with progress_bar("Attacking and purifying") as progress:
        pg.reproduce_purification(
            out, quick=quick, resnet_width=resnet_width, seed=seed, progress=progress
        )
    show(f"Wrote {out / 'report.html'} and {out / 'results.json'}")
