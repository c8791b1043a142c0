"""Self-contained HTML pages."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader

from phasorguard.core.files import PathLike, atomic, check_output
from phasorguard.detect.findings import Findings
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
    waveforms = (findings.overview.waveforms.get((one.kind, one.start_s)) for one in findings)
    write_page(
        "findings.html",
        path,
        findings=findings,
        recording=recording,
        notes=notes,
        verdicts=verdicts,
        overview=inline_svg(plot_overview(findings)),
        details={
            k: inline_svg(plot_finding(recording, findings[k], part))
            for k, part in enumerate(waveforms)
            if part
        },
    )
