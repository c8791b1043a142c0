"""The voltage phasors of a few seconds of a recording, on an even clock."""

from dataclasses import dataclass

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.prepare.frames import Quantities, even_frames


@dataclass(frozen=True)
class PhasorFrames:
    first: int
    """The number of the first frame, counted from the recording's start."""
    rate_hz: float
    raw: Quantities
    """Every quantity as (PMUs, frames), as the fault finder takes them."""
    magnitude: np.ndarray
    angle_deg: np.ndarray
    """(frames, PMUs), NaN where lost, flagged or zero. An angle also needs a sound clock."""

    @classmethod
    def of(cls, recording: Recording) -> "PhasorFrames":
        raw, marks = even_frames(recording, slice(None))
        live = raw["vm"] > 0
        magnitude = np.where(live, raw["vm"], np.nan).T
        angle_deg = np.where(live & ~marks["unsynchronised"], raw["va"], np.nan).T
        first = round(recording.time_s[0] * recording.rate_hz)
        return cls(first, recording.rate_hz, raw, magnitude, angle_deg)

    @property
    def last(self) -> int:
        return self.first + len(self.magnitude) - 1

    def rows(self, first: int, last: int) -> slice:
        """For these frame numbers, both included."""
        return slice(max(first - self.first, 0), max(last + 1 - self.first, 0))
