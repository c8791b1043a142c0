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
        recovery = raw["vm"][:, start : start + ramp][:, ::-1]
        recovery[:] = np.fmax.accumulate(recovery, axis=1)
        raw["vm"][:, :start] = raw["vm"][:, start, None]
    found = voltage_changes(raw, frames.rate_hz, LEAST_DIP)
    found = found[found.abrupt & (found.frame > start)]
    for frame in np.unique(found.frame[found.size < 0]).tolist():
        if not _is_real(found[found.frame == frame]):
            continue
        same = found[(found.frame >= frame) & (found.frame <= frame + ramp) & (found.size < 0)]
        pmus, onset = same.pmu[np.argsort(same.size)[:3]], first + frame
        since = frames.first if cleared is None or slip is not None else cleared + 1
        breaks = [_breaks_off(frames, pmu, onset, since, ramp) for pmu in pmus.tolist()]
        if breaks[0] if cleared is None and slip is None else len(same) > 1 and all(breaks):
            return onset
    return None


def _is_real(changes: VoltageChanges) -> bool:
    """A short fault can fill one frame, and many recordings have no currents to bear it out. But
    bad data does not lower several voltages by different amounts while it raises none."""
    graded = len(changes) >= FEWEST_PMUS and np.ptp(changes.size) > LEAST_DIP
    return bool((changes.rejected[changes.size < 0] == 0).any()) or bool(
        graded and changes.size.max() < 0 and changes.rejected.max() == 1
    )


def _breaks_off(frames: PhasorFrames, pmu: int, onset: int, since: int, ramp: int) -> bool:
    """Whether this PMU's voltage leaves its course at once, as only switching makes it."""
    frame = np.flatnonzero(np.isfinite(frames.magnitude[:, pmu]))
    voltage, frame = frames.magnitude[frame, pmu], frames.first + frame
    step, span, end = np.diff(voltage), np.diff(frame), frame[1:]
    falling = (end >= onset) & (end <= onset + ramp)
    if not falling.any():
        return False
    lead = min(onset - ramp, frame[:-1][falling][0])
    before = (end <= lead) & (end > max(lead - _BEFORE_S * frames.rate_hz, since + ramp))
    course = np.abs(step / span)[before].max() if before.sum() > 1 else 0
    # Between two machines, a swing lowers the voltage by less than the angle that they part by.
    turned = max(lead, since + 1)
    turns = wrapped(np.diff(frames.angle_deg[frames.rows(turned - 1, turned)], axis=0)).ravel()
    parting = np.sort(np.nan_to_num(np.abs(turns - median(turns))))[-3:-2].sum()
    level = voltage[(frame >= lead - ramp) & (frame < onset)].max(initial=0)
    swing = max(_BREAK * course, 3 * level * np.radians(parting)) * span
    return bool((-step > np.maximum(swing, level * LEAST_DIP / 2 / ramp))[falling].any())
