"""Slides the model's window along prepared traces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.core.windows import CLASSES, KINDS, PATCH_FRAMES, RATE_HZ, WINDOW_FRAMES
from phasorguard.events.model import EventModel, Verdicts
from phasorguard.prepare.usable import usable

STEP_FRAMES = RATE_HZ
TRACKS = (*KINDS, "other", "tampering")
"""`other` is a class that a fine-tuned model knows, where it sees none of the three kinds."""
_NEVER = -30.0


@dataclass(frozen=True, eq=False)
class Scan:
    """The model's verdict on windows that have enough data. The rest is as in `Verdicts`."""

    start_s: np.ndarray
    present: np.ndarray
    """(windows, tracks) logits."""
    onset: np.ndarray
    backed: np.ndarray
    class_logits: np.ndarray
    suspicion: np.ndarray
    """(windows, PMUs), above 0 past the model's threshold for tampering."""

    def __len__(self) -> int:
        return len(self.start_s)

    def __getitem__(self, rows: Any) -> "Scan":
        return Scan(*(values[rows] for values in vars(self).values()))

    def between(self, start_s: float, end_s: float) -> "Scan":
        return self[slice(*np.searchsorted(self.start_s, [start_s, end_s]))]

    @classmethod
    def joined(cls, parts: Sequence["Scan"]) -> "Scan":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @classmethod
    def empty(cls, model: EventModel, pmus: int) -> "Scan":
        places = (len(KINDS), 1 + WINDOW_FRAMES // PATCH_FRAMES)
        shapes = [(len(TRACKS),), places, (len(KINDS),), (len(model.classes),), (pmus,)]
        return cls(np.empty(0), *(np.empty((0, *shape), np.float32) for shape in shapes))


def window_starts(frames: range, zero: int, last: float) -> np.ndarray:
    """On the clock's whole seconds, and flush with both ends of the recording."""
    starts = np.arange(frames.start, frames.stop)
    flush = (starts == 0) | (starts == last)
    return starts[(((starts + zero) % STEP_FRAMES == 0) | flush) & (starts <= last)]


def scan(
    model: EventModel, traces: np.ndarray, noise: np.ndarray, first: int, starts: np.ndarray
) -> Scan:
    """Judge the windows at frames `starts`, in traces and noise that begin at frame `first`."""
    windows, noises = (
        np.moveaxis(sliding_window_view(values, WINDOW_FRAMES, axis=-1), 2, 0)
        for values in (traces, noise)
    )
    parts = [Scan.empty(model, len(traces))]
    for some in np.array_split(starts, len(starts) * len(traces) // 100 + 1):
        chosen = windows[some - first]
        if (enough := usable(chosen)).any():
            rows = slice(None) if enough.all() else enough
            parts.append(
                _tracked(model, some[rows], model.judge(chosen[rows], noises[some[rows] - first]))
            )
    return Scan.joined(parts)


def _tracked(model: EventModel, starts: np.ndarray, found: Verdicts) -> Scan:
    suspicion = found.suspicion - np.float32(model.card["tampering"]["threshold"])
    other = np.full(len(starts), _NEVER, np.float32)
    if any(own := [name not in CLASSES for name in model.classes]):
        chance = np.exp(found.class_logits[:, own]).sum(axis=1).clip(1e-6, 1 - 1e-6)
        other = np.minimum(np.log(chance / (1 - chance)), 3 - 3 * found.present.max(axis=1))
    present = np.column_stack([found.present, other, suspicion.max(axis=1)])
    return Scan(starts / RATE_HZ, present, found.onset, found.backed, found.class_logits, suspicion)
