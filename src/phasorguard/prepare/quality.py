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


def problem_counts(problems: dict[str, np.ndarray], frames: slice) -> dict[str, np.ndarray]:
    """For each PMU, how many of these frames have each problem, and how many begin a gap."""
    sound = problems["sound"]
    marks = problems | {"gap": np.pad(sound[:, :-1] & ~sound[:, 1:], [(0, 0), (1, 0)])}
    return {name: np.count_nonzero(where[:, frames], axis=1) for name, where in marks.items()}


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
