"""Commands that make stability models, and that assess with one."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import phasorguard as pg
from phasorguard.cli.cases import Approximate, Dyr, Typical, load_with_notes, names_a_grid
from phasorguard.cli.console import Json, Seed, progress_bar, say, show, show_json, show_table
from phasorguard.cli.events import Quick
from phasorguard.cli.recordings import ChannelMap, Encoding, Rate, Timezone
from phasorguard.core.errors import InputError, require_extra
from phasorguard.core.seeds import choose_seed

LabelledTable = Annotated[
    Path, Argument(metavar="TABLE", help="CSV or Parquet, a row for each case.")
]
Label = Annotated[str, Option(metavar="COLUMN", help="The column that holds the class.")]
Unstable = Annotated[str, Option(metavar="VALUE", help="The label of unstable cases.")]
_SHOWN_ROWS = 20
_VALIDATION_SHARE = 0.2


def _decoded(table: Any, encoding: str) -> Any:
    """The table's path, or its contents if they are not in UTF-8."""
    from phasorguard.io.formats import read_table

    return read_table(table, encoding) if encoding else table


def train(
    out: Annotated[Path, Option(metavar="M.pgm")],
    table: Annotated[
        Path | None,
        Argument(metavar="TABLE_OR_CASE", help="Labelled cases, a grid, or any-grid."),
    ] = None,
    label: Label = "stable",
    unstable: Unstable = "0",
    case: Annotated[
        str | None,
        Option("--case", metavar="CASE", help="Simulate the cases on this grid instead."),
    ] = None,
    cases: Annotated[int, Option(help="How many to simulate.")] = 300_000,
    arch: Annotated[
        str, Option(help="transformer, bilstm, bigru, cnn, rnn or dnn.")
    ] = "transformer",
    steps: Annotated[
        int | None, Option(help="Training steps. By default, as suits the data.")
    ] = None,
    dyr: Dyr = None,
    typical: Typical = False,
    approximate: Approximate = False,
    encoding: Encoding = "",
    seed: Seed = None,
    json: Json = False,
) -> None:
    """Train and calibrate a stability model. A killed run resumes."""
    require_extra("train", "Training")
    if (table is None) == (case is None):
        raise InputError("give either a table or a grid")
    if table and names_a_grid(table):
        case = str(table)
    from phasorguard.io.outputs import check_outputs

    check_outputs(out, inputs=[table])
    if "any-grid" in (case, str(table)):
        source: Any = "any-grid"
    elif case:
        source = load_with_notes(case, dyr, typical, approximate, out)
    else:
        source = _decoded(table, encoding)
    with progress_bar("Training") as progress:
        model = pg.train_stability(
            source,
            out,
            label=label,
            unstable=unstable,
            cases=cases,
            arch=arch,
            steps=steps,
            seed=seed,
            progress=progress,
        )
    say(f"Wrote {out}")
    if json:
        show_json({key: model.card[key] for key in ("trained_by", "scores", "calibration")})
        return
    for name, scores in model.card["scores"].items():
        show(
            f"{scores['cases']:,} held-out cases ({name}): accuracy {scores['accuracy']:.2%}, "
            f"{scores['uncertain']} uncertain, {scores['unstable_called_stable']} of "
            f"{scores['unstable']:,} unstable called stable"
        )
    show(_horizons(model.probability_horizon_s, model.horizon_s))
    if blend := model.card.get("blend"):
        show("Weights in the logit: " + ", ".join(f"{name} {w:g}" for name, w in blend.items()))
    groups = model.card["calibration"]
    if bound := groups.get("clean", groups.get("recorded", {})).get("missed_instability"):
        show(
            f"On clean data like this, at most 1 unstable case in {1 / bound:,.0f} is expected to "
            "be called stable."
        )


def assess(
    source: Annotated[Path, Argument(metavar="TABLE_OR_RECORDING")],
    out: Annotated[Path | None, Option(metavar="F.csv", help="CSV or Parquet.")] = None,
    model: Annotated[
        str | None,
        Option(
            help="ieee39, any-grid or a .pgm file. By default, whichever shipped one suits.",
            show_default=False,
        ),
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="Stable only if no 3 % error could hide instability.")
    ] = False,
    channel_map: ChannelMap = None,
    encoding: Encoding = "",
    timezone: Timezone = "",
    rate: Rate = None,
    json: Json = False,
) -> None:
    """Say whether the grid will stay in synchronism for 10 s: stable, unstable or uncertain."""
    from phasorguard.io.outputs import check_outputs
    from phasorguard.io.write_table import check_table_name, write_table

    check_table_name(out)
    check_outputs(out, inputs=[source, model, channel_map])
    if names_a_grid(source):
        raise InputError(
            f"{source} is a grid: assess the output of 'simulate run' or 'simulate stability' on "
            "it, or rank its faults with 'screen'"
        )
    if channel_map or timezone or rate:
        data = pg.read(
            source, channel_map=channel_map, timezone=timezone, encoding=encoding, rate_hz=rate
        )
    else:
        data = _decoded(source, encoding)
    table = pg.assess(data, model, strict)
    if json:
        used = table["model"].drop_nulls().to_list() if "model" in table else ["ieee39"]
        show_json({"model": model or (*used, "any-grid")[0], "cases": table.to_dicts()})
    else:
        _show_verdicts(table, not out or table.height <= _SHOWN_ROWS)
    if out:
        write_table(table, out)
        say(f"Wrote {out}")


def _show_verdicts(table: Any, every_row: bool) -> None:
    p_horizon_s, horizon_s = table["p_horizon_s"].min(), table["horizon_s"].min()
    if every_row:
        shown = table.drop("p_horizon_s", "horizon_s")
        digits = [4 if name == "p_stable" else 3 for name in shown.columns]
        cells = [
            [
                "" if v is None else f"{v:.{places}f}" if isinstance(v, float) else v
                for v, places in zip(row, digits, strict=True)
            ]
            for row in shown.rows()
        ]
        show_table(shown.columns, cells)
    verdicts = ("stable", "unstable", "uncertain")
    show(", ".join(f"{(table['verdict'] == name).sum():,} {name}" for name in verdicts))
    show(_horizons(p_horizon_s, horizon_s))


def _horizons(p_horizon_s: float | None, horizon_s: float | None) -> str:
    if horizon_s is None:
        return "Verdicts and p_stable reach as far ahead as the labels of the training table did."
    return f"Stable means for {horizon_s:g} s. p_stable is the chance over {p_horizon_s:g} s."


def reduce(
    table: LabelledTable,
    label: Label = "stable",
    unstable: Unstable = "0",
    encoding: Encoding = "",
    json: Json = False,
) -> None:
    """List a neighbourhood rough set's reduct of a table's columns."""
    require_extra("train", "Reduction")
    cases = pg.read_cases(_decoded(table, encoding), label, unstable)
    selector = pg.RoughSetSelector().fit(cases.filled, cases.stable)
    columns = [cases.columns[k] for k in selector.reduct_]
    if json:
        show_json(
            {"columns": columns, "radius": selector.radius_, "dependency": selector.dependency_}
        )
    else:
        show(
            f"{len(columns)} of {len(cases.columns)} columns at radius {selector.radius_}, "
            f"dependency {selector.dependency_:.4f}:"
        )
        show(" ".join(columns))


def tune(
    table: LabelledTable,
    arch: Annotated[
        str, Option(help="transformer, bilstm, bigru, cnn, rnn, dnn, svm or lightgbm.")
    ] = "transformer",
    trials: int = 15,
    journal: Annotated[
        Path | None, Option(metavar="FILE", help="Keeps the trials, so that the search resumes.")
    ] = None,
    label: Label = "stable",
    unstable: Unstable = "0",
    encoding: Encoding = "",
    seed: Annotated[int, Option(help="Decides the split, so it must stay the same to resume.")] = 0,
) -> None:
    """Search the settings of one of the paper's models, and print the best as JSON."""
    require_extra("train", "Tuning")
    training, validation = pg.read_cases(_decoded(table, encoding), label, unstable).split(
        [_VALIDATION_SHARE], choose_seed(seed)
    )
    with progress_bar("Searching") as progress:
        settings, accuracy = pg.tune(
            arch, training, validation, trials=trials, journal=journal, seed=seed, progress=progress
        )
    show_json({"arch": arch, "settings": settings, "validation_accuracy": accuracy})


def reproduce(
    out: Annotated[Path, Option(metavar="DIR")],
    quick: Quick = False,
    seed: Seed = None,
) -> None:
    """Every table and figure of the rough-set Transformer paper. A killed run resumes."""
    require_extra("train", "The reproduction")
    with progress_bar("Training") as progress:
        pg.reproduce_stability(out, quick=quick, seed=seed, progress=progress)
    show(f"Wrote {out / 'report.html'} and {out / 'results.json'}")
