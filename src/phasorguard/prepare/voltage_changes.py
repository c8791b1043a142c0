"""Finds where a voltage changes quickly, and tells a real change from bad data.

This is the one fault finder: the voltage limit, the repair of spikes and stability verdicts all
start from it. It reads the measurements as they came, at their own rate.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.core.traces import median
from phasorguard.prepare.clean import cells
from phasorguard.prepare.device_groups import device_numbers

LEAST_CHANGE = 0.03
LASTING_FRAMES = 4
"""A change that holds this long needs no witness."""
LONGEST_BRIDGED_GAP_S = 10
"""The voltage after a gap of up to this length is compared with the one before it."""
_MEDIAN_FRAMES = 2 * LASTING_FRAMES - 1
_FEWEST_FRAMES_BEFORE = 10
_ABRUPT = 5
"""In typical changes from frame to frame, which a sine wave never exceeds by more than half."""
_WITNESS_LEAP = 15
"""In the same unit, and higher, because among many PMUs one is always on the move."""
_WITNESS_CHANGE, _WITNESS_JOLT, _LEAST_CURRENT_RISE = 0.005, 2e-4, 0.05
_ALIKE = 0.9
_SPARE_ANGLE_DEG, _LEAST_ANGLE_JUMP_DEG = 10, 0.5
REASONS = ("", "too brief, and nothing else shows it", "its angle or frequency is impossible")


@dataclass(frozen=True, eq=False)
class VoltageChanges:
    """Each array has an entry for every onset at every PMU, in order of time."""

    frame: np.ndarray
    pmu: np.ndarray
    level: np.ndarray
    """The voltage before it."""
    size: np.ndarray
    """As a share of that level, within its first frames. A dip is negative."""
    frames: np.ndarray
    """How long it holds, counted up to LASTING_FRAMES."""
    abrupt: np.ndarray
    """Whether it leaps out of calm data, as a fault or switching does and a swing does not."""
    rejected: np.ndarray
    """A position in REASONS: 0 for a real change, and more for bad data."""

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: Any) -> "VoltageChanges":
        return VoltageChanges(*(values[rows] for values in vars(self).values()))

    def joined(self, later: "VoltageChanges") -> "VoltageChanges":
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return VoltageChanges(*map(np.concatenate, pairs))

    def cells(self, frames: int) -> tuple[np.ndarray, np.ndarray]:
        """The indices of their first frames, in an array of shape (PMUs, frames)."""
        return cells(self.pmu, self.frame, np.minimum(self.frame + self.frames, frames))

    @classmethod
    def none(cls) -> "VoltageChanges":
        return cls(*(np.empty(0, kind) for kind in (int, int, float, float, int, bool, int)))


@np.errstate(invalid="ignore", divide="ignore")
def voltage_changes(
    raw: Mapping[str, np.ndarray], rate_hz: float, least: float = LEAST_CHANGE
) -> VoltageChanges:
    """Every change by the share `least` within a second, in quantities of shape (PMUs, frames).

    Flagged frames must be NaN. Zeros count as missing. A change of four frames or more is real.
    One of two or three needs a second witness: another device, or a current that rises as the
    voltage falls. A single frame needs both.
    """
    if "vm" not in raw or raw["vm"].shape[1] < 3:
        return VoltageChanges.none()
    voltage = raw["vm"]
    lowest = np.fmin.reduce(voltage, axis=1, where=voltage > 0, initial=np.inf)
    pmus = np.flatnonzero(np.fmax.reduce(voltage, axis=1) >= lowest * (1 + least))
    if not pmus.size:
        return VoltageChanges.none()
    found = _onsets(voltage[pmus], rate_hz, least)
    found.pmu[:] = pmus[found.pmu]
    # Noise and fast oscillations cross the limit for a frame or two all the time.
    found = found[found.abrupt | (found.frames == LASTING_FRAMES)]
    brief = np.flatnonzero(found.frames < LASTING_FRAMES)
    for frame in np.unique(found.frame[brief]).tolist():
        same = brief[found.frame[brief] == frame]
        found.rejected[same] = _verdict(raw, found[same], rate_hz)
    # A PMU that shows only a frame or two of a real fault shares in it.
    real = found.frame[found.rejected == 0, None] + np.arange(-2, 3)
    found.rejected[np.isin(found.frame, real)] = 0
    return found[np.argsort(found.frame, kind="stable")]


def _onsets(voltage: np.ndarray, rate_hz: float, least: float) -> VoltageChanges:
    second, valid = max(round(rate_hz), 1), voltage > 0
    # With each PMU's samples moved up over its gaps, no gap can hide a change.
    frame = np.argsort(~valid, axis=1, kind="stable")
    packed = np.take_along_axis(np.where(valid, voltage, np.nan), frame, 1).astype(np.float32)
    high, low = (_of_last(pick, packed, second + 1) for pick in (np.fmax, np.fmin))
    row, place = np.nonzero(high >= low * np.float32(1 + least))
    # Medians are costly, so only the places that could pass get them.
    recent = _recent_levels(packed, valid.sum(axis=1), row, place, second)
    value = packed[row, place]
    high, low = np.fmax.reduce(recent, axis=1), np.fmin.reduce(recent, axis=1)
    sign = np.where(value <= high * (1 - least), -1, 1 * (value >= low * (1 + least)))
    began = sign != 0
    began[1:] &= (np.diff(place) != 1) | (np.diff(row) != 0) | (np.diff(sign) != 0)
    gap_frames = frame[row, place] - frame[row, (place - 1).clip(0)]
    began &= gap_frames <= max(LONGEST_BRIDGED_GAP_S * rate_hz, 2)
    row, place, sign = row[began], place[began], sign[began]
    level = np.where(sign < 0, high[began], low[began])

    reach = LASTING_FRAMES - 1
    change = sign[:, None] * (_around(packed, row, place, -reach, reach + 1) / level[:, None] - 1)
    peak = np.fmax.reduce(change[:, reach:], axis=1)
    before = max(second, _FEWEST_FRAMES_BEFORE)
    jumps = np.abs(np.diff(_around(packed, row, place, -before - 1, reach + 1)))
    calm = np.nan_to_num(median(jumps[:, :before]))
    abrupt = np.fmax.reduce(jumps[:, before - 1 :], axis=1) > _ABRUPT * calm
    # The shoulders of a filtered dip count too, where they stand above the noise.
    held = change >= np.maximum(np.minimum(peak / 3, least), 2 * calm / level)[:, None]
    frames = sum(side.cumprod(axis=1).sum(axis=1) for side in (held[:, reach:], held[:, 2::-1]))
    frames = np.clip(frames, 1, LASTING_FRAMES)
    return VoltageChanges(frame[row, place], row, level, sign * peak, frames, abrupt, 0 * row)


def _of_last(pick: np.ufunc, values: np.ndarray, frames: int) -> np.ndarray:
    """The highest or lowest of each sample and those before it, by doubling the span."""
    picked, span = values.copy(), 1
    while span < frames:
        shift = min(span, frames - span)
        picked[:, shift:] = pick(picked[:, shift:], picked[:, :-shift])
        span += shift
    return picked


def _recent_levels(
    packed: np.ndarray, count: np.ndarray, row: np.ndarray, place: np.ndarray, second: int
) -> np.ndarray:
    """The running median, which no glitch moves, over the second before each of these places."""
    width = min(_MEDIAN_FRAMES, packed.shape[1])
    last = (count[row, None] - width).clip(0)
    first = (place[:, None] - width // 2 - np.arange(1, second + 1)).clip(0, last)
    windows, levels = sliding_window_view(packed, width, axis=1), np.zeros_like(packed)
    levels[row[:, None], first] = 1
    needed = np.nonzero(levels)
    levels[needed] = median(windows[needed])
    return levels[row[:, None], first]


def _around(
    values: np.ndarray, row: np.ndarray, place: np.ndarray, start: int, stop: int
) -> np.ndarray:
    places = place[:, None] + np.arange(start, stop)
    inside = (places >= 0) & (places < values.shape[1])
    return np.where(inside, values[row[:, None], places.clip(0, values.shape[1] - 1)], np.nan)


def _verdict(raw: Mapping[str, np.ndarray], onsets: VoltageChanges, rate_hz: float) -> int:
    """A position in REASONS, for the brief changes that begin in one frame."""
    worst = np.abs(onsets.size).argmax()
    pmu, size, first = onsets.pmu[worst], onsets.size[worst], int(onsets.frame[worst])
    frames = int(onsets.frames.max())
    during, reach = slice(first, first + frames), max(round(rate_hz), _FEWEST_FRAMES_BEFORE)
    near = slice(max(first - reach, 0), during.stop)

    def leap(name: str, sign: float) -> np.ndarray:
        """Each PMU's relative change in this direction, or 0 where it does not stand out."""
        values = np.where(raw[name][:, near] > 0, raw[name][:, near], np.nan)
        before, change = values[:, : first - near.start], values[:, first - near.start :]
        level = median(before[:, -LASTING_FRAMES:])
        change = np.fmax.reduce(sign * (change - level[:, None]), axis=1)
        calm = median(np.abs(np.diff(before)))
        return np.where(change > _WITNESS_LEAP * calm, change / level, 0)

    moved = leap("vm", np.sign(size))
    around = raw["vm"][:, max(first - 3, 0) : during.stop + 2]
    around = np.where(around > 0, around, np.nan)
    sees = (moved >= _WITNESS_CHANGE) & moves_alike(around - median(around[:, :3])[:, None], pmu)
    if "f" in raw:
        # A sensor without a voltage channel feels a fault as a jolt of frequency.
        jolt = np.fmax(leap("f", 1), leap("f", -1)) * np.isnan(raw["vm"][:, near]).all(axis=1)
        sees |= jolt >= _WITNESS_JOLT
    sees[onsets.pmu] = True
    devices = device_numbers(*(raw[name][sees, near] for name in ("vm", "f") if name in raw))
    witnesses = int(len(set(devices.tolist())) > 1)
    if "im" in raw and size < 0:
        rises = leap("im", 1) >= np.maximum(moved / 2, _LEAST_CURRENT_RISE)
        witnesses += int((rises & sees).any())
    if witnesses < (2 if frames == 1 else 1):
        return 1
    if "f" in raw and (with_frequency := moved * np.isfinite(raw["f"][:, first])).any():
        pmu = with_frequency.argmax() if with_frequency.max() > abs(size) / 2 else pmu
    return 2 * _is_garbled({name: values[pmu] for name, values in raw.items()}, during, abs(size))


def moves_alike(change: np.ndarray, pmu: int) -> np.ndarray:
    """Whether each row has the shape of one PMU's. Two glitches that coincide seldom do."""
    change = np.nan_to_num(change) * np.isfinite(change[pmu])
    norms = np.linalg.norm(change, axis=1)
    return change @ change[pmu] >= _ALIKE * norms * norms[pmu]


def _is_garbled(own: Mapping[str, np.ndarray], during: slice, depth: float) -> bool:
    """Whether every number in these frames is wrong at once, which only looks like a witness."""
    if "va" not in own or during.start < 3:
        return False
    angle = own["va"][during.start - 3 : during.stop]
    turned = angle[2:] - angle[1] - (angle[1] - angle[0]) * np.arange(1, len(angle) - 1)
    jump_deg = np.fmax.reduce(np.abs((turned + 180) % 360 - 180))
    # A fault divides the voltage over two impedances that are under 90 degrees apart.
    if depth < 0.7 and jump_deg > np.degrees(np.arccos(1 - depth)) + _SPARE_ANGLE_DEG:
        return True
    if "f" not in own or during.stop >= len(own["f"]) or not jump_deg > _LEAST_ANGLE_JUMP_DEG:
        return False
    # Frequency is the angle's slope, so an angle that leaps and returns moves it both ways.
    hertz = own["f"][during.start - 2 : during.stop + 2] - own["f"][during.start - 3]
    peak = hertz[np.abs(np.nan_to_num(hertz)).argmax()]
    share = hertz / peak
    one_way = (share > -0.05).all() and (share[2 : 2 + during.stop - during.start] > 0).all()
    return bool(
        abs(peak) > 0.005
        and one_way
        and (share[[0, -1]] < 0.2).all()
        and (share > 0.2).sum() < LASTING_FRAMES
    )
