"""Self-contained HTML pages."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader

from phasorguard.core.files import PathLike, atomic, check_output
from phasorguard.detect.findings import Findings
from phasorguard.detect.overview import MOST_DETAILS
from phasorguard.report.event_plots import plot_finding, plot_overview
from phasorguard.report.figures import KIND_COLOURS, inline_svg

if TYPE_CHECKING:
    from phasorguard.auditing.summary import Audit

_TEMPLATES = Environment(
    loader=PackageLoader("phasorguard.report"), autoescape=True, trim_blocks=True
)


def write_page(template: str, path: PathLike, **values: Any) -> None:
    page = _TEMPLATES.get_template(template).render(colours=KIND_COLOURS, **values)
    with atomic(path) as scratch:
        scratch.write_text(page, "utf-8")


def write_report(
    findings: "Findings | Audit",
    path: PathLike,
    notes: Sequence[str] = (),
    verdicts: Sequence[Mapping[str, Any]] = (),
) -> None:
    """The traces, the findings on them, and data quality. `notes` are shown under the title, and
    `verdicts` are rows of `assess` with a `fault` and an `outcome` added. Or an audit's tables."""
    if not isinstance(findings, Findings):
        write_page("audit.html", path, audit=findings)
        return
    recording = findings.recording
    check_output(path, recording.source)
    parts = findings.records or (findings,)
    plots = (
        (part, one, part.overview.waveforms.get((one.kind, one.start_s)))
        for part in parts
        for one in part
    )
    drawn = [(k, part, one, data) for k, (part, one, data) in enumerate(plots) if data]
    drawn = sorted(
        sorted(drawn, key=lambda row: -row[2].rank)[:MOST_DETAILS], key=lambda row: row[0]
    )
    write_page(
        "findings.html",
        path,
        findings=findings,
        recording=recording,
        notes=notes,
        verdicts=verdicts,
        overview="" if findings.records else inline_svg(plot_overview(findings)),
        details={
            k: inline_svg(plot_finding(part.recording, one, data)) for k, part, one, data in drawn
        },
    )
