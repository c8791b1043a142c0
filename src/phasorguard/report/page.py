"""One self-contained HTML page for a recording's findings."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader

from phasorguard.analysis.findings import Findings
from phasorguard.core.files import PathLike, atomic, check_output
from phasorguard.report.event_plots import plot_finding, plot_overview
from phasorguard.report.figures import KIND_COLOURS, inline_svg

MOST_DETAILS = 20
"""Findings that get their own plot: the most confident."""

_TEMPLATES = Environment(
    loader=PackageLoader("phasorguard.report"), autoescape=True, trim_blocks=True
)


def write_report(findings: Findings, path: PathLike, notes: Sequence[str] = ()) -> None:
    """`notes` are shown under the title."""
    recording = findings.recording
    check_output(path, recording.source)
    shown = sorted(range(len(findings)), key=lambda k: -findings[k].confidence)[:MOST_DETAILS]
    page = _TEMPLATES.get_template("findings.html").render(
        findings=findings,
        recording=recording,
        notes=notes,
        colours=KIND_COLOURS,
        overview=inline_svg(plot_overview(findings)),
        details={k: inline_svg(plot_finding(recording, findings[k])) for k in sorted(shown)},
    )
    with atomic(path) as scratch:
        scratch.write_text(page, "utf-8")
