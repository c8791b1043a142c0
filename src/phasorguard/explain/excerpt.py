"""The stretch of cleaned data that an explanation rests on."""

from dataclasses import dataclass, replace

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.traces import mean, median
from phasorguard.core.windows import F, P, Q, V
from phasorguard.prepare.channels import cleaned, power_unit
from phasorguard.prepare.clean import fill_gaps

LOG_V, ANGLE = V, F
"""In `Excerpt.changes`, these take the places of voltage and frequency."""


@dataclass(frozen=True, eq=False)
class Excerpt:
    pmus: tuple[str, ...]
    power_units: np.ndarray
    rate_hz: float
    nominal_hz: float
    start_s: float
    traces: np.ndarray
    """(PMUs, 4, frames): P, Q, V and F, NaN where unusable."""
    angle_deg: np.ndarray
    """(PMUs, frames), of the voltage."""

    @classmethod
    def of(cls, recording: Recording) -> "Excerpt":
        found = cleaned(recording)
        return cls(
            recording.pmus,
            np.array([power_unit(recording, pmu) for pmu in recording.pmus]),
            recording.rate_hz,
            recording.nominal_hz,
            found.first_frame / recording.rate_hz,
            found.traces,
            found.measured["va"],
        )

    @property
    def frames(self) -> int:
        return self.traces.shape[-1]

    @property
    def end_s(self) -> float:
        return self.start_s + self.frames / self.rate_hz

    def frame(self, time_s: float) -> int:
        return int(np.clip(np.rint((time_s - self.start_s) * self.rate_hz), 0, self.frames))

    def between(self, start_s: float, end_s: float) -> "Excerpt":
        first, stop = self.frame(start_s), self.frame(end_s)
        return replace(
            self,
            start_s=self.start_s + first / self.rate_hz,
            traces=self.traces[..., first:stop],
            angle_deg=self.angle_deg[:, first:stop],
        )

    def turns(self, bridged: int = 0) -> np.ndarray:
        """(PMUs, frames - 1): how far each angle turns from frame to frame, in radians.

        A reported frequency lags by a filter's unknown delay, so it serves only without an angle.
        """
        angle = self.angle_deg
        if bridged and (patchy := np.isnan(angle).any(axis=1)).any():
            parts = np.radians(angle[patchy], dtype=float)
            cosine, sine = np.cos(parts), np.sin(parts)
            fill_gaps(cosine, bridged)
            fill_gaps(sine, bridged)
            angle = angle.copy()
            angle[patchy] = np.degrees(np.arctan2(sine, cosine))
        turns = np.diff(angle) / np.float32(360)
        turns -= np.rint(turns)
        if (lacking := np.isnan(turns).all(axis=1)).any():
            hertz = self.traces[lacking, F] - self.nominal_hz
            turns[lacking] = (hertz[:, 1:] + hertz[:, :-1]) / (2 * self.rate_hz)
        return 2 * np.pi * turns

    def changes(self, bridged: int = 0) -> np.ndarray:
        """(PMUs, 4, frames - 1): from frame to frame, of P, Q, the voltage's logarithm and angle.

        Gaps in the angle of up to `bridged` frames are drawn across.
        """
        changes = np.diff(self.traces)
        changes[:, LOG_V] /= mean(self.traces[:, V])[:, None]
        changes[:, ANGLE] = self.turns(bridged)
        return changes

    def swings(self, block: int) -> np.ndarray:
        """(3, PMUs, samples): frequency in Hz, P and log voltage, as means of `block` frames.

        The first frame is left out, as it has no frequency.
        """
        hertz = self.turns(bridged=block) * (self.rate_hz / (2 * np.pi))
        rows = np.stack([hertz, self.traces[:, P, 1:], np.log(self.traces[:, V, 1:], dtype=float)])
        count = rows.shape[-1] // block
        return rows[..., : count * block].reshape(3, len(hertz), count, block) @ np.full(
            block, 1 / block
        )

    def steady_power(self) -> np.ndarray:
        return median(self.traces[:, P]) + 1j * median(self.traces[:, Q])
