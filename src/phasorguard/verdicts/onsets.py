"""Picks the faults among the voltage changes of a recording."""

import numpy as np

from phasorguard.core.traces import median
from phasorguard.prepare.voltage_changes import VoltageChanges, voltage_changes
from phasorguard.stability.clearing import LEAST_DIP, RAMP_S
from phasorguard.stability.swing import wrapped
from phasorguard.stability.swing_model import FEWEST_PMUS
from phasorguard.verdicts.phasor_frames import PhasorFrames

_BEFORE_S = 0.25
_BREAK = 4
"""A fault's steepest fall is this many times the steps before it. A swing's is not."""
_SEARCHED_S = 2.5


def next_onset(frames: PhasorFrames, cleared: int | None, slip: int | None) -> int | None:
    """The frame in which the next fault is first seen.

    `cleared` is the last frame of a recent fault and `slip` that of a recent pole slip. After
    either, the swing itself can pull the voltages down.
    """
    rows = frames.rows(frames.last - round(_SEARCHED_S * frames.rate_hz), frames.last)
    raw, first = {name: v[:, rows] for name, v in frames.raw.items()}, frames.first + rows.start
    ramp = max(round(RAMP_S * frames.rate_hz), 1)
    start = max((frame + 1 - first for frame in (cleared, slip) if frame is not None), default=-1)
    if start >= raw["vm"].shape[1]:
        return None
    if start >= 0:
        # A new dip counts from the voltage since then, however low that has stayed.
        raw["vm"] = raw["vm"].copy()
        raw["vm"][:, : start + 1] = np.fmax.reduce(raw["vm"][:, start : start + ramp], 1)[:, None]
    found = voltage_changes(raw, frames.rate_hz, LEAST_DIP)
    found = found[found.abrupt & (found.frame > start)]
    for frame in np.unique(found.frame[found.size < 0]).tolist():
        if not _is_real(found[found.frame == frame]):
            continue
        same = found[(found.frame >= frame) & (found.frame <= frame + ramp) & (found.size < 0)]
        pmus, onset = same.pmu[np.argsort(same.size)[:3]], first + frame
        since = frames.first if cleared is None or slip is not None else cleared + 1
        if cleared is None and slip is None:
            if onset - frames.first < 2 or _breaks_off(frames, pmus[:1], onset, since, ramp):
                return onset
        elif len(same) > 1 and _breaks_off(frames, pmus, onset, since, ramp):
            return onset
    return None


def _is_real(changes: VoltageChanges) -> bool:
    """A short fault can fill one frame, and many recordings have no currents to bear it out. But
    bad data does not lower several voltages by different amounts while it raises none."""
    graded = len(changes) >= FEWEST_PMUS and np.ptp(changes.size) > LEAST_DIP
    return bool((changes.rejected[changes.size < 0] == 0).any()) or bool(
        graded and changes.size.max() < 0 and changes.rejected.max() == 1
    )


def _breaks_off(frames: PhasorFrames, pmus: np.ndarray, onset: int, since: int, ramp: int) -> bool:
    """Whether these PMUs' voltages leave their course at once, as only switching makes them."""

    def magnitude(first: int, last: int) -> np.ndarray:
        return frames.magnitude[frames.rows(first, last), pmus]

    def steepest(values: np.ndarray) -> np.ndarray:
        return np.fmax.reduce(values, initial=0)

    lead = max(onset - ramp, since)
    level = steepest(magnitude(lead - ramp, onset - 1))
    if np.isnan(magnitude(onset - 1, onset)).any():
        # The fault began in a gap, so its steepness is not known.
        return True
    fall = steepest(-np.diff(magnitude(onset - 1, onset + ramp), axis=0))
    before = magnitude(max(lead - round(_BEFORE_S * frames.rate_hz), since + ramp), lead)
    course = steepest(np.abs(np.diff(before, axis=0))) if len(before) > 2 else 0
    # Between two machines, the voltage falls by at most half the angle that they part by.
    turns = wrapped(
        np.diff(frames.angle_deg[frames.rows(lead - 1, lead + (lead == since))], axis=0)
    )
    turns = np.abs(turns[-1:] - median(turns[-1:].ravel())).ravel()
    parting = np.radians(np.nan_to_num(np.sort(turns[np.isfinite(turns)])[-3:-2].sum()))
    least = np.maximum(_BREAK * course, level * max(LEAST_DIP / 2 / ramp, 3 * parting))
    return bool((fall > least).all())
