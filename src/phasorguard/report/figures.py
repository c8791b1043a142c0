"""The look of every still plot, and how one is saved or put in a page."""

import re
from io import StringIO
from pathlib import Path

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, atomic

TRACE_COLOURS = ("#0f766e", "#b45309", "#be123c", "#4338ca", "#4d7c0f")
MUTED = "#94a3b8"
PLOT_ENDINGS = (".png", ".svg", ".pdf")

styled = rc_context({
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.grid": True,
    "axes.xmargin": 0,
    "axes.formatter.useoffset": False,
    "grid.color": "#e2e8f0",
    "grid.linewidth": 0.6,
    "lines.linewidth": 0.9,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "svg.fonttype": "none",
    "text.parse_math": False,
})  # fmt: skip


@styled
def inline_svg(figure: Figure) -> Markup:
    text = StringIO()
    figure.savefig(
        text, format="svg", dpi=150, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    # Matplotlib escapes every label. The preamble and namespaces have no place inside HTML.
    svg = text.getvalue()
    return Markup(re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg[svg.index("<svg") :], count=2))


def check_plot_name(path: PathLike | None) -> None:
    if path and Path(path).suffix.lower() not in PLOT_ENDINGS:
        raise InputError(f"{path}: a plot's name ends in {', '.join(PLOT_ENDINGS)}")


@styled
def save_plot(figure: Figure, path: PathLike) -> None:
    check_plot_name(path)
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=130)
