"""The result of analysing a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from phasorguard.core.display import html_table
from phasorguard.core.files import PathLike
from phasorguard.core.finding import Finding
from phasorguard.core.recording import Recording
from phasorguard.detect.overview import Overview
from phasorguard.io.write_table import write_table
from phasorguard.prepare.quality import PmuQuality


@dataclass(frozen=True, repr=False, eq=False)
class Findings(Sequence[Finding]):
    """A sequence of findings in order of onset, with what is needed to judge and repeat them."""

    findings: list[Finding]
    tampering: list[Finding]
    """Spells in which the PMUs named may have been tampered with."""
    not_enough_data: list[tuple[float, float]]
    """Stretches, in seconds, about which nothing can be said."""
    skipped: list[str]
    """Why each file that was left out could not be read."""
    quality: list[PmuQuality]
    recording: Recording
    """Of a streamed archive, only the outline."""
    overview: Overview
    model: str
    seed: int

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, index: Any) -> Any:
        return self.findings[index]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    @property
    def notices(self) -> list[str]:
        """What limits the findings, in words."""
        blind = ", ".join(f"{a:.0f} to {b:.0f} s" for a, b in self.not_enough_data[:50])
        more = len(self.not_enough_data) - 50
        return [
            *[f"Not enough data: {blind}" + f" and {more} more" * (more > 0)] * bool(blind),
            *(
                f"Suspected tampering, {one.start_s:.0f} to {one.end_s:.0f} s: "
                f"{', '.join(one.pmus)}"
                for one in self.tampering
            ),
            *(f"Left out: {reason}" for reason in self.skipped),
        ]

    @property
    def table(self) -> tuple[list[str], list[list[str]]]:
        """Headings and rows. A heading that starts with > is of numbers."""
        headings = ["Kind", ">Onset (s)", ">End (s)", ">Confidence", "Size", "Most affected"]
        return headings, [
            [
                one.title,
                f"{one.start_s:.2f}",
                f"{one.end_s:.2f}",
                f"{one.confidence:.3f}",
                one.summary,
                ", ".join(one.pmus[:3]),
            ]
            for one in self
        ]

    def __repr__(self) -> str:
        lines = [f"{one.start_s:.2f} s  {one.title}  {one.summary}" for one in self]
        title = f"Findings in {self.recording.source}: {len(self)} (seed {self.seed})"
        return "\n  ".join([title, *lines, *self.notices])

    def _repr_html_(self) -> str:
        headings, rows = self.table
        title = ". ".join([repr(self).splitlines()[0], *self.notices])
        return html_table(title, [heading.lstrip(">") for heading in headings], rows)

    def to_frame(self) -> pl.DataFrame:
        if not self.findings:
            return pl.DataFrame(
                schema={"kind": str, "start_s": float, "end_s": float, "confidence": float}
            )
        return pl.DataFrame([one.to_dict() for one in self], infer_schema_length=None)

    def save(self, path: PathLike) -> None:
        """CSV or Parquet, with a row too for each suspected tampering and stretch without data."""
        blind = [
            Finding("not enough data", a, b, 1.0, (), {}, self.recording.timestamp(a))
            for a, b in self.not_enough_data
        ]
        rows = sorted([*self, *self.tampering, *blind], key=lambda one: one.start_s)
        cells = [one.to_dict() | {"pmus": "; ".join(one.pmus)} for one in rows]
        write_table(
            pl.DataFrame(cells, infer_schema_length=None) if rows else self.to_frame(), path
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "findings": [one.to_dict() for one in self],
            "tampering": [one.to_dict() for one in self.tampering],
            "not_enough_data": [
                {"start_s": start, "end_s": end} for start, end in self.not_enough_data
            ],
            "skipped": self.skipped,
            "source": self.recording.source,
            "duration_s": round(self.recording.duration_s, 3),
            "model": self.model,
            "seed": self.seed,
            "quality": [asdict(pmu) for pmu in self.quality],
        }
