"""Self-contained HTML pages."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader

from phasorguard.auditing.summary import Audit
from phasorguard.core.files import PathLike, atomic, check_output
from phasorguard.detect.findings import Findings
from phasorguard.detect.overview import MOST_CHARTS
from phasorguard.explain.find_modes import Modes
from phasorguard.report import audit_wording
from phasorguard.report.assets import packed_json, scripts, static
from phasorguard.report.findings_page import contents
from phasorguard.report.modes_page import modes_json

_TEMPLATES = Environment(
    loader=PackageLoader("phasorguard.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["style"] = static


def write_page(template: str, path: PathLike, **values: Any) -> None:
    page = _TEMPLATES.get_template(template).render(**values)
    with atomic(path) as scratch:
        scratch.write_text(page, "utf-8")


def write_report(
    findings: Findings | Modes | Audit,
    path: PathLike,
    notes: Sequence[str] = (),
    verdicts: Sequence[Mapping[str, Any]] = (),
) -> None:
    """The findings with their traces, and each PMU's coverage. `notes` are shown under the title,
    and `verdicts` are rows of `assess` with a `fault` and an `outcome` added. Or the page of
    an audit, or of modes."""
    if isinstance(findings, Modes):
        check_output(path, findings.source)
        data = packed_json(modes_json(findings))
        write_page("modes.html", path, modes=findings, data=data, scripts=scripts("modes.js"))
        return
    if not isinstance(findings, Findings):
        write_page("audit.html", path, audit=findings, wording=audit_wording)
        return
    check_output(path, findings.recording.source)
    detail = _TEMPLATES.get_template("finding.html")
    values = contents(findings, lambda row: detail.render(row._asdict(), most=MOST_CHARTS))
    write_page(
        "findings.html",
        path,
        notes=notes,
        verdicts=verdicts,
        scripts=scripts("report.js"),
        **values,
    )
