"""Finds the faults in a recording, and takes a stability model's inputs from each."""

import re

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.recording import Recording
from phasorguard.core.traces import median
from phasorguard.prepare.clean import fill_gaps
from phasorguard.prepare.frames import sound_frames
from phasorguard.stability.frames import (
    LATEST_FRAME_S,
    LEAD_S,
    LEAST_DIP,
    LONGEST_FAULT_S,
    fault_inputs,
)

SLOWEST_HZ = 24
_CALM = 0.02
"""The most that voltages move from frame to frame before a fault."""
SETTLING_S = 3.0
_DRIFT_S = 0.5


def fault_onsets(recording: Recording, buses: list[int]) -> list[float]:
    if not {"vm", "va"} <= set(recording.quantities) or recording.rate_hz < SLOWEST_HZ:
        raise InputError(
            f"{recording.source}: assessment needs voltage magnitudes and angles at {SLOWEST_HZ} "
            "frames/s or more"
        )
    return _onsets(recording, [pmu for pmu in _pmu_of_each_bus(recording, buses) if pmu >= 0])


def faults_in(recording: Recording, buses: list[int]) -> tuple[np.ndarray, dict[str, pl.Series]]:
    """Inputs (faults, columns), and each fault's start and clearing."""
    onsets_s, rate_hz = fault_onsets(recording, buses), recording.rate_hz
    pmus, inputs, times = _pmu_of_each_bus(recording, buses), [], []
    for onset_s in onsets_s:
        span_s = onset_s - LEAD_S - _DRIFT_S, onset_s + LONGEST_FAULT_S + 2 * LATEST_FRAME_S
        rows = slice(*np.searchsorted(recording.time_s, span_s))
        raw, first_s = sound_frames(recording, rows)[0], recording.time_s[rows.start]
        magnitude, angle = (
            np.where(np.array(pmus)[:, None] >= 0, raw[name][pmus], np.nan) for name in ("vm", "va")
        )
        calm = max(round((onset_s - LEAD_S - first_s) * rate_hz) - 1, 0)
        # Off nominal frequency every angle turns steadily, which is no part of the fault.
        turns = np.diff(angle[:, : calm + 1]).ravel() / 360
        angle = angle - 360 * np.nan_to_num(median(turns - np.rint(turns))) * np.arange(
            angle.shape[1]
        )
        fill_gaps(magnitude[:, : calm + 2], calm)
        x, first, last = fault_inputs(magnitude.T[None, calm:], angle.T[None, calm:], rate_hz)
        inputs.append(x[0])
        cleared = last[0] + 0.5 if np.isfinite(x).any() else np.nan
        times.append(first_s + (calm + np.array([first[0] - 0.5, cleared])) / rate_hz)
    if not inputs:
        raise InputError(
            f"{recording.source} shows no fault to assess: no two buses dip by {LEAST_DIP:.0%} "
            "after a calm moment. 'phasorguard analyze' finds smaller events"
        )
    start_s, clear_s = np.round(times, 3).T
    return np.array(inputs), {
        "fault_start_s": pl.Series(start_s),
        "fault_clear_s": pl.Series(clear_s, nan_to_null=True),
    }


def _pmu_of_each_bus(recording: Recording, buses: list[int]) -> list[int]:
    """-1 where a bus has none. A PMU's bus is the number after "bus" in its name, or its only
    number."""
    at_bus: dict[int, int] = {}
    has_angle = np.isfinite(recording["va"]).any(axis=0)
    for k in np.argsort(~has_angle, kind="stable").tolist():
        pmu = recording.pmus[k]
        numbers = re.findall(r"(?i)bus[\s_:-]*(\d+)", pmu)[:1] or re.findall(r"\d+", pmu)
        if len(numbers) == 1 and (has_angle[k] or not has_angle.any()):
            at_bus.setdefault(int(numbers[0]), k)
    if not at_bus:
        raise InputError(
            f"{recording.source}: no PMU's name gives its bus; name them like 'Bus 16'"
        )
    if foreign := sorted(at_bus.keys() - set(buses)):
        raise InputError(
            f"{recording.source} is of another grid: the model has no bus {foreign[0]}. "
            "Train one with 'phasorguard train stability --case CASE'"
        )
    return [at_bus.get(bus, -1) for bus in buses]


def _onsets(recording: Recording, pmus: list[int]) -> list[float]:
    """When two or more buses dip after a calm moment. One alone is bad data."""
    magnitude = recording["vm"][:, pmus]
    usable = (
        magnitude > 0
        if recording.flagged is None
        else (magnitude > 0) & ~recording.flagged[:, pmus]
    )
    magnitude, time_s = np.where(usable, magnitude, np.nan), recording.time_s
    lead = max(round(LEAD_S * recording.rate_hz), 1)
    before = magnitude[np.maximum(np.arange(len(time_s)) - lead, 0)]
    onsets: list[float] = []
    for frame in np.flatnonzero((1 - magnitude / before > LEAST_DIP).sum(axis=1) >= 2).tolist():
        earlier = magnitude[max(frame - 3 * lead, 0) : max(frame - lead, 0) + 1]
        moved = median(np.abs(np.diff(earlier, axis=0) / earlier[:-1]), axis=1)
        if (not onsets or time_s[frame] - onsets[-1] > SETTLING_S) and not (
            moved > _CALM / lead
        ).any():
            onsets.append(float(time_s[frame]))
    return onsets
