"""Runs the purifier and the classifier on 12 s windows of a run of data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.windows import CLASSES, KINDS, RATE_HZ, WINDOW_FRAMES, WINDOW_S
from phasorguard.detect.clock import Clock
from phasorguard.detect.history import History
from phasorguard.detect.segments import Segment, cut
from phasorguard.events.model import EventModel
from phasorguard.prepare.resample import resample
from phasorguard.prepare.stretches import frame_zero
from phasorguard.prepare.usable import usable
from phasorguard.purify.noise import keyed_noise

TRACKS = (*KINDS, "other", "tampering")
"""`other` is any class of a user's own that a fine-tuned model knows."""
SPARSE_SECONDS = 20
"""Away from proposals, a window ends this often."""
NOISE_SPREAD = 1.5
"""In logits: more than another draw of the purifier's noise changes on untouched data."""
_NOISE_FRAMES, _NEVER = 1021, -30.0


@dataclass(frozen=True, eq=False)
class WindowVerdicts:
    """Of the windows that have enough data."""

    stop: np.ndarray
    """The frame before which each window ends."""
    logits: np.ndarray
    """(windows, TRACKS)"""
    class_logits: np.ndarray
    suspicion: np.ndarray
    """(windows, PMUs): above 0 past the model's threshold for tampering."""

    def __len__(self) -> int:
        return len(self.stop)

    def __getitem__(self, rows: Any) -> "WindowVerdicts":
        return WindowVerdicts(*(values[rows] for values in vars(self).values()))

    def of(self, track: str) -> np.ndarray:
        return self.logits[:, TRACKS.index(track)]


class WindowClassifier:
    def __init__(self, model: EventModel, seed: int, recording: Recording) -> None:
        self.model, self.seed, self.pmus = model, seed, recording.pmus
        self.clock, self._zero = Clock(recording.rate_hz), frame_zero(recording)
        self.frames = self.clock.frames(WINDOW_S)
        self._own = np.array([name not in CLASSES for name in model.classes])

    @cached_property
    def _seeded_noise(self) -> np.ndarray:
        """One draw serves again and again, as drawing costs as much as the network."""
        noise = keyed_noise(self.seed, self.pmus, 0, _NOISE_FRAMES)
        return np.concatenate([noise, noise[..., :WINDOW_FRAMES]], axis=-1)

    @cached_property
    def _fixed_noise(self) -> np.ndarray:
        return keyed_noise(0, self.pmus, -_NOISE_FRAMES, WINDOW_FRAMES)

    def sparse(self, segment: Segment) -> WindowVerdicts:
        """A look at a few windows of a segment, or at all if a user's classes may be in any."""
        each = self.clock.second * (1 if self._own.any() else SPARSE_SECONDS)
        stops = {*range(segment.frames.start // each * each + each, segment.frames.stop + 1, each)}
        stops |= {segment.frames.stop} if segment.ends_run else set()
        traces, lead = segment.arrays["traces"], segment.lead_in
        windows = {}
        for stop in sorted(stops) if self.clock.has_model else ():
            first = stop - segment.frames.start - self.frames
            windows[stop] = cut(traces, first, first + self.frames, np.nan)
            if first < 0:
                earlier = cut(lead, lead.shape[-1] + first, lead.shape[-1], np.nan)
                windows[stop][..., :-first] = earlier
        return self.seeded(
            {stop: self.at_model_rate(one) for stop, one in windows.items()}, segment.origin
        )

    def steady(self, history: History, stops: Sequence[int]) -> WindowVerdicts:
        """Verdicts that no seed changes, unless the data was made to fool the purifier.

        They come from one fixed draw of noise, so that a recording always gives the same findings.
        An attacker could know that draw, so they are held close to those of the seeded one.
        """
        windows = {
            stop: self.at_model_rate(history.live(history.traces, stop - self.frames, stop))
            for stop in stops
        }
        seeded = self.seeded(windows, history.origin)
        fixed = self._judged(windows, dict.fromkeys(windows, self._fixed_noise))
        held = (
            np.clip(own, other - NOISE_SPREAD, other + NOISE_SPREAD)
            for own, other in ((fixed.logits, seeded.logits), (fixed.suspicion, seeded.suspicion))
        )
        return WindowVerdicts(fixed.stop, next(held), fixed.class_logits, next(held))

    def seeded(self, windows: dict[int, np.ndarray], origin: int) -> WindowVerdicts:
        """Of windows (PMUs, 4, 360), by the frame before which each ends."""
        noise = {}
        for stop in windows:
            first = (
                self._zero + round((origin + stop) / self.clock.rate_hz * RATE_HZ) - WINDOW_FRAMES
            )
            noise[stop] = self._seeded_noise[..., first % _NOISE_FRAMES :][..., :WINDOW_FRAMES]
        return self._judged(windows, noise)

    def at_model_rate(self, traces: np.ndarray) -> np.ndarray:
        return cut(resample(traces, 0, self.clock.rate_hz)[1], 0, WINDOW_FRAMES, np.nan)

    def _judged(
        self, windows: dict[int, np.ndarray], noise: dict[int, np.ndarray]
    ) -> WindowVerdicts:
        stops = np.array([stop for stop, window in windows.items() if usable(window)], int)
        if not stops.size:
            widths = len(TRACKS), len(self._own), len(self.pmus)
            return WindowVerdicts(stops, *(np.empty((0, width), np.float32) for width in widths))
        found = self.model.judge(*(np.stack([one[k] for k in stops]) for one in (windows, noise)))
        suspicion = found.suspicion - np.float32(self.model.card["tampering"]["threshold"])
        other = np.full(len(stops), _NEVER, np.float32)
        if self._own.any():
            chance = np.exp(found.class_logits[:, self._own]).sum(axis=1).clip(1e-6, 1 - 1e-6)
            other = np.log(chance / (1 - chance))
        logits = np.column_stack([found.present, other, suspicion.max(axis=1)])
        return WindowVerdicts(stops, logits, found.class_logits, suspicion)
