"""Times a fault's start and clearing in PMU frames, for training and for use alike."""

from typing import NamedTuple

import numpy as np

LEAST_DIP = 0.08
LONGEST_FAULT_S = 1.0
LEAD_S = 0.1
"""From the last frame taken as undisturbed to the fault, which a reporting filter smears ahead."""
FIRST_LOOK_S = 0.1
"""After the clearing. The timing needs no frame later than this."""
RAMP_S = 0.07
"""The longest that a PMU takes to show most of a step."""
_WATCHED_PMUS = 4


class Timing(NamedTuple):
    """An entry for each fault. Where frames are lost, the fault is given its greatest length."""

    first: np.ndarray
    last: np.ndarray
    """The first and last frame of the fault."""
    cleared: np.ndarray
    """Whether a clearing is seen, with the frames of the first look after it."""
    exact: np.ndarray
    """Whether no lost frame hides the start or the clearing."""


def frames_in(seconds: np.ndarray | float, rate_hz: float) -> np.ndarray:
    return np.floor(seconds * rate_hz + 1e-6).astype(int)


def last_present(present: np.ndarray) -> np.ndarray:
    """For each of (cases, frames, PMUs), the latest frame so far that has a value, or 0."""
    frame = np.arange(present.shape[1], dtype=np.int32)[:, None]
    return np.maximum.accumulate(present * frame, axis=1)


def fault_timing(relative: np.ndarray, onset: np.ndarray, rate_hz: float) -> Timing:
    """From magnitudes (cases, frames, PMUs) as shares of their levels before the fault, NaN where
    lost, and the frame in which each dip is first seen."""
    case, frame = np.arange(len(relative)), np.arange(relative.shape[1])
    reach = max(round(RAMP_S * rate_hz), 1)
    early = relative[case[:, None], np.minimum(onset[:, None] + np.arange(reach + 1), frame[-1])]
    full = np.nan_to_num(1 - np.fmin.reduce(early, axis=1))
    # The deepest dip shows the clearing best. The next ones stand in while its PMU is lost.
    watched = np.argsort(-full, axis=1, kind="stable")[:, None, :_WATCHED_PMUS]
    full = np.take_along_axis(full[:, None], watched, axis=2)
    depth = 1 - np.take_along_axis(relative, watched, axis=2)
    present = np.isfinite(depth) & (full > LEAST_DIP / 2)
    previous = last_present(present)
    depth = np.take_along_axis(depth, previous, axis=1)
    weight = full * present[:, 1:] * np.where(present[:, :-1], 1, 0.01)
    best = weight.argmax(axis=2)[..., None]
    before, after, full, previous = (
        np.take_along_axis(np.broadcast_to(values, weight.shape), best, axis=2)[..., 0]
        for values in (depth[:, :-1], depth[:, 1:], full, previous[:, :-1])
    )
    # Entry k of these is the step from frame k to the next.
    step = frame[:-1]
    began = ((after > 0.5 * full) & (step + 1 >= onset[:, None] - 1)).argmax(axis=1)
    # The fault holds the nearest bus still, so its first sharp rise is the clearing. Later and
    # larger ones are pole slips.
    rise = np.nan_to_num(np.where(step > began[:, None], before - after, 0))
    sharp = rise > np.minimum(0.02 + 0.1 * (1 - before), 0.25 * full.clip(LEAST_DIP / 2)) * min(
        1, 30 / rate_hz
    )
    since = step - sharp.argmax(axis=1)[:, None]
    last = np.where((since >= 0) & (since <= reach // 2), rise, -1).argmax(axis=1)
    first = previous[case, began] + 1
    cleared = (
        sharp.any(axis=1)
        & (last + frames_in(FIRST_LOOK_S, rate_hz) <= frame[-1])
        & (last - first < LONGEST_FAULT_S * rate_hz)
    )
    return Timing(first, last, cleared, (first == began + 1) & (previous[case, last] == last))
