"""The result of analysing a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from phasorguard.analysis.scan import Scan
from phasorguard.core.finding import Finding
from phasorguard.core.recording import Recording
from phasorguard.prepare.quality import PmuQuality


@dataclass(frozen=True, repr=False, eq=False)
class Findings(Sequence[Finding]):
    """A sequence of findings in order of onset, with what is needed to judge and repeat them."""

    findings: list[Finding]
    not_enough_data: list[tuple[float, float]]
    """Stretches, in seconds, about which nothing can be said."""
    quality: list[PmuQuality]
    recording: Recording
    scan: Scan
    model: str
    seed: int

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, index: Any) -> Any:
        return self.findings[index]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __repr__(self) -> str:
        lines = [f"Findings in {self.recording.source}: {len(self)} (seed {self.seed})"]
        lines += [f"  {one.start_s:.2f} s  {one.kind}  {one.summary}" for one in self]
        lines += [
            f"  {start:.0f} to {end:.0f} s  not enough data" for start, end in self.not_enough_data
        ]
        return "\n".join(lines)

    def to_frame(self) -> pl.DataFrame:
        if not self.findings:
            return pl.DataFrame(
                schema={"kind": str, "start_s": float, "end_s": float, "confidence": float}
            )
        return pl.DataFrame([one.to_dict() for one in self], infer_schema_length=None)

    def to_dict(self) -> dict[str, Any]:
        return {
            "findings": [one.to_dict() for one in self],
            "not_enough_data": [
                {"start_s": start, "end_s": end} for start, end in self.not_enough_data
            ],
            "source": self.recording.source,
            "duration_s": round(self.recording.duration_s, 3),
            "model": self.model,
            "seed": self.seed,
            "quality": [asdict(pmu) for pmu in self.quality],
        }
