"""The result of analysing a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl

from phasorguard.core.display import html_table
from phasorguard.core.files import PathLike
from phasorguard.core.finding import Finding
from phasorguard.core.recording import Recording
from phasorguard.detect.coverage import Coverage
from phasorguard.detect.overview import Overview
from phasorguard.io.write_table import write_table
from phasorguard.prepare.quality import PmuQuality


@dataclass(frozen=True, repr=False, eq=False)
class Findings(Sequence[Finding]):
    """A sequence of findings in order of onset, with what is needed to judge and repeat them."""

    findings: list[Finding]
    tampering: list[Finding]
    """Spells in which the PMUs named may have been tampered with."""
    coverage: Coverage
    """What was not judged."""
    skipped: list[str]
    """Why each file that was left out could not be read."""
    quality: list[PmuQuality]
    recording: Recording
    """Of a streamed archive, only the outline."""
    overview: Overview
    model: str
    seed: int
    records: tuple["Findings", ...] = ()
    """Where a folder holds separate records, each one's own. The fields above that describe the
    data are then the first record's."""
    hidden: int = 0
    """How many findings were left out as less severe than was asked for."""

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, index: Any) -> Any:
        return self.findings[index]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def at_least(self, rank: int) -> "Findings":
        """Only those of this position in SEVERITIES or above."""
        kept = [one for one in self if one.rank >= rank]
        records = tuple(part.at_least(rank) for part in self.records)
        return replace(self, findings=kept, hidden=len(self) - len(kept), records=records)

    @property
    def not_enough_data(self) -> list[tuple[float, float]]:
        """Stretches, in seconds, about which nothing can be said."""
        return [] if self.records else self.coverage.not_enough_data

    @property
    def usable_share(self) -> float:
        return fmean(part.coverage.usable_share for part in self.records or [self])

    @property
    def subject(self) -> str:
        """What was analysed, in words."""
        if self.records:
            return f"{len(self.records)} separate records, from {self.recording.source} on"
        return f"{self.recording.source}: {self.recording.summary}"

    @property
    def headline(self) -> str:
        if self.findings:
            return f"{len(self)} finding" + "s" * (len(self) > 1)
        nothing = "No events found" + " at that severity" * bool(self.hidden)
        if self.usable_share <= 0.9:
            return f"{nothing}, but {1 - self.usable_share:.0%} of the data was unusable"
        return nothing + " where there was enough data" * bool(self.not_enough_data or self.skipped)

    @property
    def notices(self) -> list[str]:
        """What limits the findings, in words."""
        notices = self.coverage.notices
        if self.records:
            named = [
                (Path(part.recording.source).name, part.coverage.notices) for part in self.records
            ]
            notices = [f"{name}: {notice}" for name, own in named for notice in own[:-1]][:50]
            notices += list(dict.fromkeys(own[-1] for _, own in named))[:5]
        in_megawatts = any("amplitude_mw" in one.size for one in self)
        return [
            *notices,
            *(
                f"Suspected tampering, {one.start_s:.0f} to {one.end_s:.0f} s: "
                f"{', '.join(one.pmus)}"
                for one in self.tampering
            ),
            *[f"Less severe findings, not shown: {self.hidden}"] * bool(self.hidden),
            *filter(None, [self.recording.power_basis] * in_megawatts),
            *(f"Left out: {reason}" for reason in self.skipped),
        ]

    @property
    def table(self) -> tuple[list[str], list[list[str]]]:
        """Headings and rows. A heading that starts with > is of numbers."""
        headings = [
            "Severity",
            "Kind",
            ">Onset (s)",
            ">End (s)",
            ">Confidence",
            "Size",
            "Most affected",
        ]
        return ["Record"] * bool(self.records) + headings, [
            [
                *filter(None, [one.record]),
                one.severity,
                one.title,
                f"{one.start_s:.2f}",
                f"{one.end_s:.2f}",
                "limit" if one.past_limit else f"{one.confidence:.2f}",
                one.summary,
                one.named_pmus,
            ]
            for one in self
        ]

    def __repr__(self) -> str:
        lines = [f"{one.start_s:.2f} s  {one.severity}  {one.title}  {one.summary}" for one in self]
        title = f"{self.headline} in {self.subject} (seed {self.seed})"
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
        """CSV or Parquet, with rows too for suspected tampering and what was not judged."""
        rows = [row for part in self.records or [self] for row in part._rows(bool(self.records))]
        write_table(pl.DataFrame(rows, infer_schema_length=None), path)

    def _rows(self, named: bool) -> list[dict[str, Any]]:
        coverage = self.coverage
        blind = set(coverage.not_enough_data)
        others = [
            Finding(
                "not judged", coverage.start_s, coverage.end_s, notes=tuple(coverage.not_judged)
            ),
            *(Finding("not enough data", *span) for span in coverage.not_enough_data),
            *(
                Finding(kind, one.start_s, one.end_s, pmus=(one.pmu,))
                for kind, own in (
                    ("outage", coverage.outages),
                    ("clock fault", coverage.clock_faults),
                )
                for one in own
                if (one.start_s, one.end_s) not in blind
            ),
            *(
                Finding("rejected", one.time_s, one.time_s, pmus=one.pmus, notes=(one.reason,))
                for one in coverage.rejected
            ),
        ]
        record = {"record": Path(self.recording.source).name} if named else {}
        blank = dict.fromkeys(("subtype", "severity", "confidence", "past_limit"))
        rows = [record | one.to_row() for one in (*self, *self.tampering)] + [
            record | one.to_dict() | blank | {"start_utc": self.recording.timestamp(one.start_s)}
            for one in sorted(others, key=lambda one: one.start_s)
        ]
        return [
            {
                name: "; ".join(cell) if isinstance(cell, list) else cell
                for name, cell in row.items()
            }
            for row in rows
        ]

    def to_dict(self) -> dict[str, Any]:
        common = {
            "findings": [one.to_dict() for one in self],
            "tampering": [one.to_dict() for one in self.tampering],
            "notices": self.notices,
            "skipped": self.skipped,
            "source": self.recording.source,
            "model": self.model,
            "seed": self.seed,
        }
        if not self.records:
            return common | self._data_facts()
        records = [{"source": part.recording.source} | part._data_facts() for part in self.records]
        return common | {
            "not_enough_data": [],
            "usable_share": round(self.usable_share, 4),
            "records": records,
        }

    def _data_facts(self) -> dict[str, Any]:
        return self.coverage.to_dict() | {
            "duration_s": round(self.recording.duration_s, 3),
            "quality": [asdict(pmu) for pmu in self.quality],
        }
