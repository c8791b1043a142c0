"""A recording's frames on an even clock, without those that are flagged, dropped or frozen."""

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.prepare import clean

FREQUENCY_RANGE = 0.1
"""A frequency further than this share from nominal is no measurement."""
FROZEN_S = 0.5
FROZEN_WITHOUT_ANGLE_S = 5.0
"""Rounded magnitudes and frequencies can truly stand still for a while; angles cannot."""
FEWEST_FROZEN_FRAMES = 5
LONGEST_REST_S = 120
"""For this long, a simulator's motionless start is not taken for frozen data."""
CHANNEL_MEMORY_S = 10
"""A channel that has been silent for longer says nothing about the PMU's other channels."""
Quantities = dict[str, np.ndarray]


def even_frames(recording: Recording, rows: slice) -> tuple[Quantities, dict[str, np.ndarray]]:
    """Each quantity as (PMUs, frames), NaN where flagged or absent; and the status word's marks.

    Of several rows in one frame, the last counts.
    """
    frame = np.rint(recording.time_s[rows] * recording.rate_hz).astype(np.int64)
    row = np.full(frame[-1] - frame[0] + 1, -1)
    row[frame - frame[0]] = np.arange(len(frame))
    unbroken = len(row) == len(frame) and row.min() == 0

    def on_clock(values: np.ndarray, absent: float) -> np.ndarray:
        if unbroken:
            return values[rows].T.copy()
        taken = np.take(values[rows].T, row, axis=1)
        taken[:, row < 0] = absent
        return taken

    raw = {name: on_clock(recording[name], np.nan) for name in recording.quantities}
    marks = {
        name: np.zeros((len(recording.pmus), len(row)), bool)
        if (own := getattr(recording, name)) is None
        else on_clock(own, False)
        for name in ("flagged", "unsynchronised")
    }
    for values in raw.values():
        values[marks["flagged"] | np.isinf(values)] = np.nan
    return raw, marks


def drop_unsound(
    raw: Quantities, marks: dict[str, np.ndarray], recording: Recording, rows: slice
) -> dict[str, np.ndarray]:
    """Blank dropouts and frozen frames in place. Returns which frames have each problem."""
    missing = _drop_dropouts(raw, recording)
    frozen = _frozen(raw, recording, rows)
    if frozen.any():
        for values in raw.values():
            values[frozen] = np.nan
    return marks | {"sound": ~(missing | frozen), "frozen": frozen}


def recently(reported: np.ndarray, rate_hz: float) -> np.ndarray:
    """The frames (PMUs, frames) at or shortly after one in which a channel reported."""
    recent = reported.copy()
    patchy = np.flatnonzero(reported.any(axis=1) & ~reported.all(axis=1))
    row, start, stop = clean.runs(~reported[patchy])
    stop = np.minimum(stop, start + max(round(CHANNEL_MEMORY_S * rate_hz), 1))
    recent[clean.cells(patchy[row[start > 0]], start[start > 0], stop[start > 0])] = True
    return recent


def _drop_dropouts(raw: Quantities, recording: Recording) -> np.ndarray:
    """Blank zeros and impossible values; return the frames that lack something."""
    absent = np.zeros(next(iter(raw.values())).shape, bool)
    for name in ("vm", "f"):
        if name in raw and (zero := raw[name] <= 0).any():
            absent |= zero & recently(raw[name] > 0, recording.rate_hz)
            raw[name][zero] = np.nan
    if "f" in raw:
        low, high = recording.nominal_hz * (1 + FREQUENCY_RANGE * np.array([-1, 1]))
        raw["f"][(raw["f"] < low) | (raw["f"] > high)] = np.nan
    if "im" in raw:
        raw["im"][raw["im"] <= 0] = np.nan
    lacking, empty = np.zeros_like(absent), np.ones_like(absent)
    for values in raw.values():
        values[absent] = np.nan
        blank = np.isnan(values)
        lacking |= blank & ~blank.all(axis=1, keepdims=True)
        empty &= blank
    return lacking | empty


def _as_first(recording: Recording, rows: slice) -> np.ndarray:
    """Whether each PMU repeats its first frame in all of these rows."""
    first = recording.values[0]
    # To within single precision, in which a stream carries it.
    moved = np.abs(recording.values[rows] - first) > 3e-7 * np.fmax(np.abs(first), 1)
    return ~moved.any(axis=(0, 2))


def starts_still(recording: Recording) -> bool:
    """Whether it begins as a simulation does: every PMU motionless, at nominal frequency."""
    off_nominal = (
        "f" in recording.quantities
        and (np.abs(recording["f"][0] - recording.nominal_hz) > 1e-4).any()
    )
    return bool(
        recording.time_s[0] == 0 and not off_nominal and _as_first(recording, slice(5)).all()
    )


def moves_in_time(recording: Recording) -> bool:
    """Whether anything moves within LONGEST_REST_S. If not, a still start is frozen data."""
    return not _as_first(recording, slice(np.searchsorted(recording.time_s, LONGEST_REST_S))).all()


def _frozen(raw: Quantities, recording: Recording, rows: slice) -> np.ndarray:
    """Frames in which a PMU only repeats its last one."""
    pmus, frames = next(iter(raw.values())).shape
    moved, repeated = np.zeros((2, pmus, frames - 1), bool)
    for values in raw.values():
        earlier, later = values[:, :-1], values[:, 1:]
        moved |= (later > earlier) | (later < earlier)
        repeated |= later == earlier
    pmu, start, stop = clean.runs(repeated & ~moved)
    has_angle = np.isfinite(raw["va"][pmu, start]) if "va" in raw else np.zeros(len(pmu), bool)
    shortest = np.where(has_angle, FROZEN_S, FROZEN_WITHOUT_ANGLE_S) * recording.rate_hz
    stuck = stop - start >= np.maximum(shortest, FEWEST_FROZEN_FRAMES)
    if stuck.any() and starts_still(recording) and moves_in_time(recording):
        first = rows.start or 0
        stuck &= (start > 0) | ~_as_first(recording, slice(first, first + 1))[pmu]
    frozen = np.zeros((pmus, frames), bool)
    frozen[clean.cells(pmu[stuck], start[stuck] + 1, stop[stuck] + 1)] = True
    return frozen
