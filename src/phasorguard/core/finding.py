"""An event found in a recording."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Finding:
    kind: str
    start_s: float
    """The onset, in seconds from the recording's first sample."""
    end_s: float
    confidence: float
    pmus: tuple[str, ...]
    """The most affected, worst first."""
    size: Mapping[str, float]
    """Measurements, whose names carry their units. docs/analysis.md defines them."""
    start_utc: str | None = None
    corroborated: bool | None = None
    """Whether more PMUs see it, each by itself, than the one in ten that may be lying."""
    label: str | None = None
    """Its class, where the model was trained on a user's own."""

    @property
    def title(self) -> str:
        notes = [self.label] * (self.label not in (None, self.kind))
        notes += ["uncorroborated"] * (self.corroborated is False)
        return self.kind + "".join(f" ({note})" for note in notes)

    @property
    def frequency_hz(self) -> float | None:
        """Of an oscillation."""
        return self.size.get("frequency_hz")

    @property
    def summary(self) -> str:
        return ", ".join(_PHRASES[name].format(value) for name, value in self.size.items())

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "start_s": self.start_s,
            "end_s": self.end_s,
            "start_utc": self.start_utc,
            "confidence": self.confidence,
            "corroborated": self.corroborated,
            **({"label": self.label} if self.label else {}),
            **self.size,
            "pmus": list(self.pmus),
        }


_PHRASES = {
    "dip_percent": "dip {:.3g} %",
    "rise_percent": "rise {:.3g} %",
    "step_percent": "settles {:+.2g} %",
    "deviation_mhz": "{:+.0f} mHz",
    "rocof_mhz_per_s": "{:+.1f} mHz/s",
    "frequency_hz": "{:.3f} Hz",
    "amplitude_mw": "±{:.3g} MW",
    "amplitude_pu": "±{:.3g} pu power",
    "amplitude_voltage_percent": "±{:.2g} % voltage",
    "amplitude_mhz": "±{:.3g} mHz",
    "damping_percent": "damping {:z.1f} %",
}
