"""How much of each PMU's data can be used, and why the rest cannot."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from phasorguard.core.recording import Recording


@dataclass(frozen=True)
class PmuQuality:
    """Counts are of frames, at the recording's own rate."""

    pmu: str
    channels: tuple[str, ...]
    availability: float
    """The share of frames that are whole, not flagged and not frozen."""
    missing: int
    gaps: int
    """The number of times that its usable frames stop."""
    flagged: int
    frozen: int
    spikes: int


def summarise_quality(
    recording: Recording, parts: Iterable[dict[str, np.ndarray]]
) -> list[PmuQuality]:
    """From the problem counts of every chunk."""
    totals = {
        name: np.zeros(len(recording.pmus), int)
        for name in ("sound", "flagged", "frozen", "spike", "gap")
    }
    for part in parts:
        for name in totals.keys() & part.keys():
            totals[name] += part[name]
    frames = round(recording.duration_s * recording.rate_hz)
    exists = np.isfinite(np.fmax.reduce(recording.values, axis=0))
    return [
        PmuQuality(
            pmu,
            tuple(np.array(recording.quantities)[has].tolist()),
            sound / frames,
            frames - sound - flagged - frozen,
            gaps,
            flagged,
            frozen,
            spikes,
        )
        for pmu, has, (sound, flagged, frozen, spikes, gaps) in zip(
            recording.pmus, exists, np.transpose(list(totals.values())).tolist(), strict=True
        )
    ]
