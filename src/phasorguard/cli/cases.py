"""The options that name a grid."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import phasorguard as pg
from phasorguard.cli.console import say

if TYPE_CHECKING:
    from phasorguard.grid.case import Case

CASE_HELP = "ieee39, kundur, wscc9, synthetic-BUSES[-SEED], or a PSS/E .raw or MATPOWER .m file."
CaseName = Annotated[str, Argument(metavar="CASE", help=CASE_HELP)]
Dyr = Annotated[Path | None, Option(metavar="FILE", help="PSS/E dynamic data.")]
Typical = Annotated[
    bool, Option("--typical", help="Give typical classical machines to generators without a model.")
]
Approximate = Annotated[
    bool, Option("--approximate", help="Accept unsupported models: see docs/grids.md.")
]
Limits = Annotated[
    bool, Option("--reactive-limits", help="Enforce generators' reactive limits in the power flow.")
]
ConstantCurrent = Annotated[
    str, Option(metavar="P[,Q]", help="The share of load that draws a constant current.")
]
ConstantPower = Annotated[
    str, Option(metavar="P[,Q]", help="The share of load that draws a constant power.")
]
LoadDamping = Annotated[
    str, Option(metavar="P[,Q]", help="Per cent of load for each per cent of frequency.")
]


def names_a_grid(path: Path) -> bool:
    from phasorguard.grid.bundled import BUNDLED

    return path.suffix.lower() in (".raw", ".m") or (str(path) in BUNDLED and not path.exists())


def load_with_notes(
    case: str,
    dyr: Path | None,
    typical: bool,
    approximate: bool,
    *outputs: Path | None,
    writes_run: bool = False,
) -> "Case":
    from phasorguard.io.outputs import Contents, check_outputs

    contents = Contents.SIMULATION if writes_run else Contents.OTHER
    check_outputs(*outputs, inputs=[case, dyr], contents=contents)
    loaded = pg.load_case(case, dyr, typical=typical, approximate=approximate)
    say_notes(loaded.notes)
    return loaded


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"note: {note}")
