"""An event found in a recording."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from phasorguard.core.errors import InputError
from phasorguard.core.explanation import EnergyFlow, FrequencyResponse, Mode, Source, as_json

SEVERITIES = ("minor", "major", "critical")


@dataclass(frozen=True)
class Finding:
    """docs/analysis.md defines every field and size."""

    kind: str
    start_s: float
    """The onset, in seconds from the recording's first sample."""
    end_s: float
    confidence: float = 1.0
    pmus: tuple[str, ...] = ()
    """The most affected, worst first."""
    size: Mapping[str, float] = field(default_factory=dict)
    """Measurements, whose names carry their units. One that the data cannot give is absent."""
    start_utc: str | None = None
    corroborated: bool | None = None
    """Whether more devices see it, each by itself, than the one in ten that may be lying."""
    label: str | None = None
    """Its class, where the model was trained on a user's own."""
    subtype: str = "unknown"
    severity: str = "minor"
    past_limit: bool = False
    """A physical limit raised it, so that no model had a say."""
    members: tuple[str, ...] = ()
    """Every PMU of an island, an interruption or a lasting change of voltage."""
    pmus_out: tuple[str, ...] = ()
    """PMUs without usable data at the onset. One of them may have been nearer the event."""
    notes: tuple[str, ...] = ()
    record: str | None = None
    """The file that it is in, where a folder holds separate records."""
    sources: tuple[Source, ...] = ()
    """Up to three, likeliest first. docs/explain.md describes this field and the next three."""
    energy_flows: tuple[EnergyFlow, ...] = ()
    modes: tuple[Mode, ...] = ()
    response: FrequencyResponse | None = None

    @property
    def rank(self) -> int:
        return SEVERITIES.index(self.severity)

    @property
    def title(self) -> str:
        remarks = [self.subtype.replace("_", " ")] * (self.subtype != "unknown")
        remarks += [self.label] if self.label and self.label != self.kind else []
        remarks += ["uncorroborated"] * (self.corroborated is False)
        return self.kind + f" ({', '.join(remarks)})" * bool(remarks)

    @property
    def named_pmus(self) -> str:
        more = len(self.members) - 3
        return ", ".join(self.pmus[:3]) + f" and {more} more" * (more > 0)

    @property
    def frequency_hz(self) -> float | None:
        """Of an oscillation."""
        return self.size.get("frequency_hz")

    @property
    def summary(self) -> str:
        sizes = [
            text.format(self.size[name]) for name, text in _PHRASES.items() if name in self.size
        ]
        if self.response and (lost_mw := self.response.power_lost_mw):
            sizes.append(f"{abs(lost_mw):.0f} MW of {'generation' if lost_mw > 0 else 'load'} lost")
        source = [f"source: {one}" for one in self.sources[:1]]
        count = len(self.pmus_out)
        out = [f"{count} PMU{'s were' if count > 1 else ' was'} out, and may be nearer"] * bool(
            count
        )
        return "; ".join(filter(None, [", ".join(sizes), *source, *self.notes, *out]))

    def to_dict(self) -> dict[str, Any]:
        lists = {"members": self.members, "pmus_out": self.pmus_out, "notes": self.notes}
        records = {"sources": self.sources, "energy_flows": self.energy_flows, "modes": self.modes}
        return {
            **({"record": self.record} if self.record else {}),
            "kind": self.kind,
            "subtype": self.subtype,
            "severity": self.severity,
            "start_s": self.start_s,
            "end_s": self.end_s,
            "start_utc": self.start_utc,
            "confidence": self.confidence,
            "past_limit": self.past_limit,
            "corroborated": self.corroborated,
            **({"label": self.label} if self.label else {}),
            **self.size,
            "pmus": list(self.pmus),
            **{name: list(items) for name, items in lists.items() if items},
            **(as_json(self.response) if self.response else {}),
            **{name: list(map(as_json, items)) for name, items in records.items() if items},
        }

    def to_row(self) -> dict[str, Any]:
        """For a table, in which each list of records becomes one cell of JSON text."""
        nested = (
            "sources",
            "energy_flows",
            "modes",
            "rocof",
            "first_felt",
            "power_lost_interval_mw",
        )
        return {
            name: json.dumps(cell, ensure_ascii=False) if name in nested else cell
            for name, cell in self.to_dict().items()
        }


def severity_rank(severity: str) -> int:
    if severity.lower() not in SEVERITIES:
        raise InputError(f"no severity {severity!r}: give one of {', '.join(SEVERITIES)}")
    return SEVERITIES.index(severity.lower())


_PHRASES = {
    "dip_percent": "dip {:.3g} %",
    "rise_percent": "rise {:.3g} %",
    "step_percent": "settles {:+z.1f} %",
    "deviation_mhz": "{:+.0f} mHz",
    "extreme_hz": "to {:.3f} Hz",
    "rocof_mhz_per_s": "{:+.1f} mHz/s",
    "frequency_hz": "{:.3f} Hz",
    "amplitude_mw": "±{:.3g} MW",
    "amplitude_pu": "±{:.3g} pu power",
    "amplitude_voltage_percent": "±{:.2g} % voltage",
    "amplitude_mhz": "±{:.3g} mHz",
    "damping_percent": "damping {:z.1f} %",
    "ringdown_hz": "rings at {:.2f} Hz",
}
