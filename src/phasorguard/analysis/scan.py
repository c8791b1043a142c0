"""Slides the model's window along a recording."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.core.recording import Recording
from phasorguard.core.windows import KINDS, RATE_HZ, WINDOW_FRAMES, F, V
from phasorguard.core.workers import Progress, no_progress, ordered_map
from phasorguard.events.model import PATCH_FRAMES, EventModel
from phasorguard.prepare.stretches import chunks, frame_count, frame_zero, stretch
from phasorguard.prepare.usable import usable
from phasorguard.purify.noise import keyed_noise

STEP_FRAMES = RATE_HZ


@dataclass(frozen=True, eq=False)
class Scan:
    """The model's verdict on every window that has enough data."""

    start_s: np.ndarray
    present: np.ndarray
    """(windows, kinds) logits."""
    onset: np.ndarray
    """(windows, kinds, 1 + patches), as in `Verdicts`."""
    problems: list[dict[str, np.ndarray]]
    observed_s: np.ndarray
    """The whole seconds in which some PMU reported a voltage or a frequency."""


def scan(
    recording: Recording,
    model: EventModel,
    seed: int,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> Scan:
    zero, last = frame_zero(recording), frame_count(recording) - WINDOW_FRAMES

    def scan_chunk(frames: range) -> Scan:
        # Windows start on the clock's whole seconds, and flush with both ends of the recording.
        starts = np.arange(frames.start, frames.stop)
        starts = starts[
            (((starts + zero) % STEP_FRAMES == 0) | (starts == 0) | (starts == last))
            & (starts <= last)
        ]
        span = range(frames.start, frames.stop + WINDOW_FRAMES)
        part = stretch(recording, span, counted=frames)
        noise = keyed_noise(seed, recording.pmus, zero + span.start, len(span))
        windows, noises = (
            np.moveaxis(sliding_window_view(values, WINDOW_FRAMES, axis=-1), 2, 0)
            for values in (part.traces, noise)
        )
        kept, present = [], [np.empty((0, len(KINDS)), np.float32)]
        onset = [np.empty((0, len(KINDS), 1 + WINDOW_FRAMES // PATCH_FRAMES), np.float32)]
        for some in np.array_split(
            starts - span.start, len(starts) * len(recording.pmus) // 400 + 1
        ):
            traces = windows[some]
            if (enough := usable(traces)).any():
                verdicts = model.judge(traces[enough], noises[some[enough]])
                kept += (some[enough] + span.start).tolist()
                present.append(verdicts.present)
                onset.append(verdicts.onset)
        seen = np.isfinite(part.traces[:, V : F + 1, : len(frames)]).any(axis=(0, 1))
        observed_s = np.unique(part.time_s[: len(frames)][seen].astype(np.int64))
        return Scan(
            np.array(kept) / RATE_HZ,
            np.concatenate(present),
            np.concatenate(onset),
            [part.problems],
            observed_s,
        )

    pieces, parts = list(chunks(recording)), []
    for part in ordered_map(scan_chunk, pieces, workers):
        parts.append(part)
        progress(len(parts), len(pieces))
    return Scan(
        np.concatenate([part.start_s for part in parts]),
        np.concatenate([part.present for part in parts]),
        np.concatenate([part.onset for part in parts]),
        [part.problems[0] for part in parts],
        np.concatenate([part.observed_s for part in parts]),
    )
