"""Writes a finished study."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from phasorguard.core.files import atomic
from phasorguard.report.figures import inline_svg
from phasorguard.report.page import write_page


class Claim(NamedTuple):
    """One of a paper's claims, judged by this run's results."""

    text: str
    holds: bool
    evidence: str


def publish(
    template: str, folder: Path, results: dict[str, Any], figures: dict[str, Figure], **more: Any
) -> None:
    """`report.html` and `results.json` go beside the folder that the work was kept in."""
    with atomic(folder.with_name("results.json")) as scratch:
        scratch.write_text(json.dumps(results), "utf-8")
    plots = {title: inline_svg(figure) for title, figure in figures.items()}
    write_page(template, folder.with_name("report.html"), figures=plots, **results, **more)
