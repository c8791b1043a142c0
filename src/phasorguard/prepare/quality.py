"""How much of each PMU's data can be used, and why the rest cannot."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.workers import ordered_map
from phasorguard.prepare.stretches import chunks, stretch


@dataclass(frozen=True)
class PmuQuality:
    """Counts are of frames, at the recording's own rate."""

    pmu: str
    channels: tuple[str, ...]
    availability: float
    """The share of frames that are whole, not flagged and not frozen."""
    missing: int
    flagged: int
    frozen: int
    spikes: int


def summarise_quality(
    recording: Recording, parts: Iterable[dict[str, np.ndarray]]
) -> list[PmuQuality]:
    """From the problem counts of every chunk."""
    totals = {
        name: np.zeros(len(recording.pmus), int) for name in ("sound", "flagged", "frozen", "spike")
    }
    for part in parts:
        for name, counts in part.items():
            totals[name] += counts
    frames = round(recording.duration_s * recording.rate_hz)
    exists = np.isfinite(np.fmax.reduce(recording.values, axis=0))
    return [
        PmuQuality(
            pmu,
            tuple(np.array(recording.quantities)[has].tolist()),
            sound / frames,
            frames - sound - flagged - frozen,
            flagged,
            frozen,
            spikes,
        )
        for pmu, has, (sound, flagged, frozen, spikes) in zip(
            recording.pmus, exists, np.transpose(list(totals.values())).tolist(), strict=True
        )
    ]


def quality(recording: Recording) -> list[PmuQuality]:
    parts = ordered_map(lambda frames: stretch(recording, frames).problems, chunks(recording))
    return summarise_quality(recording, parts)


def info(recording: Recording) -> dict[str, Any]:
    """What the recording holds, how its columns were understood, and each PMU's data quality."""
    return {
        "source": recording.source,
        "pmus": len(recording.pmus),
        "frames": len(recording.time_s),
        "rate_hz": recording.rate_hz,
        "nominal_hz": recording.nominal_hz,
        "duration_s": round(recording.duration_s, 3),
        "start_utc": recording.timestamp(),
        "channels": [{"column": name, "meaning": meaning} for name, meaning in recording.columns],
        "quality": [asdict(pmu) for pmu in quality(recording)],
    }
