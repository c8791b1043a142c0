"""Commands that make models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import phasorguard as pg
from phasorguard.cli.console import Json, Seed, progress_bar, say, show, show_json
from phasorguard.core.errors import require_extra


def events(
    data: Annotated[Path, Argument(metavar="DATA", help="A data set from 'simulate events'.")],
    out: Annotated[Path, Option(metavar="M.pgm")],
    epochs: float = 10,
    test: Annotated[
        Path | None, Option(metavar="DATA", help="Also score on this data set.")
    ] = None,
    seed: Seed = None,
    json: Json = False,
) -> None:
    """Train the purifier and the event classifier. A killed run resumes."""
    require_extra("train", "Training")
    with progress_bar("Training") as progress:
        model = pg.train_events(data, out, epochs=epochs, test=test, seed=seed, progress=progress)
    say(f"Wrote {out}")
    if json:
        show_json(model.card)
        return
    for name, scores in model.card["scores"].items():
        show(f"Macro F1 on {scores['windows']} {name} windows: {scores['macro_f1']:.1%}")
