"""Cleans a span of data and summarises each second. Workers can share this between them."""

from dataclasses import dataclass, replace

import numpy as np

from phasorguard.core.traces import mean, median
from phasorguard.core.windows import CHANNELS, F, V
from phasorguard.detect.clock import Clock
from phasorguard.detect.leaps import step_sizes
from phasorguard.detect.limits import TOLERANCE, Limits
from phasorguard.detect.spans import Span
from phasorguard.prepare.channels import Cleaned, cleaned
from phasorguard.prepare.clean import lone_spikes
from phasorguard.prepare.quality import problem_counts
from phasorguard.prepare.voltage_changes import LASTING_FRAMES, VoltageChanges

_SLOW_SPIKE_HZ = 0.05


@dataclass(frozen=True, eq=False)
class Segment:
    """Time is the last axis of every array, and PMUs the first."""

    origin: int
    frames: range
    ends_run: bool
    """These three are the span's."""
    arrays: dict[str, np.ndarray]
    """As `History` describes them, for the span's frames alone."""
    lead_in: np.ndarray
    """The traces of the margin before the span."""
    changes: VoltageChanges
    """Their frames count from the span's origin."""
    problems: dict[str, np.ndarray]
    """For each PMU, how many frames had each problem."""


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def segment_of(span: Span, limits: Limits) -> Segment:
    clock, found = Clock(span.recording.rate_hz), _cleaned(span, limits)
    traces, measured, second = found.traces, found.measured, clock.second
    first, count = span.origin + span.frames.start - found.first_frame, len(span.frames)

    def own(values: np.ndarray, absent: float = np.nan, margin: int = 0) -> np.ndarray:
        """The span's frames, filled up to whole seconds."""
        return cut(values, first - margin, first + count + -count % second + margin, absent)

    def by_second(values: np.ndarray, absent: float = np.nan, margin: int = 0) -> np.ndarray:
        return own(values, absent, margin).reshape(len(values), -1, second)

    zero = measured["vm"] <= 0
    measured["vm"][zero] = measured["im"][zero] = np.nan
    glitches = found.changes[found.changes.rejected > 0].cells(zero.shape[1])
    measured["vm"][glitches] = traces[:, V][glitches] = np.nan
    hertz, roughness = np.where(found.problems["frozen"], measured["f"], traces[:, F]), None
    if second < LASTING_FRAMES:
        hertz = _without_lone_spikes(measured["f"])
    else:
        jumps = mean(by_second(np.abs(np.diff(measured["f"], prepend=np.nan)), margin=second))
        roughness = np.fmax(np.fmax(jumps[:, :-2], jumps[:, 2:]), jumps[:, 1:-1])
    present = by_second(np.ones_like(zero), False).sum(axis=-1)
    usable = by_second(np.isfinite(traces[:, V : F + 1]).any(axis=1), False).sum(axis=-1)
    flowing = np.isfinite(measured["im"]) & ~found.problems["frozen"]
    half = np.where(present, present, second) / 2
    coarse = own(traces).reshape(len(traces), len(CHANNELS), -1, clock.coarse)
    arrays = {
        "traces": own(traces)[..., :count],
        "angle": own(measured["va"])[:, :count],
        "voltage": own(measured["vm"])[:, :count],
        "current": own(measured["im"])[:, :count],
        "coarse": np.einsum("...k->...", coarse) / np.float32(clock.coarse),
        "second_voltage": _level(by_second(measured["vm"])),
        "zero_frames": by_second(zero, False).sum(axis=-1),
        "second_frequency": _level(by_second(hertz)),
        "roughness": 0 * present if roughness is None else np.nan_to_num(roughness),
        "angle_frequency": _level(by_second(measured["angle_f"])),
        "voltage_step": np.fmax.reduce(
            by_second(step_sizes(traces[:, V], clock) / traces[:, V]), axis=-1
        ),
        "usable": usable >= half,
        "reporting": np.maximum(usable, by_second(flowing, False).sum(axis=-1)) >= half,
        "unsynchronised": by_second(found.problems["unsynchronised"], False).any(axis=-1),
    }
    changes = found.changes[(found.changes.frame >= first) & (found.changes.frame < first + count)]
    return Segment(
        span.origin,
        span.frames,
        span.ends_run,
        arrays,
        traces[..., : max(first, 0)],
        replace(changes, frame=changes.frame - first + span.frames.start),
        problem_counts(found.problems, slice(max(first, 0), max(first + count, 0))),
    )


def _cleaned(span: Span, limits: Limits) -> Cleaned:
    recording, rows = span.recording, span.rows
    if rows.start == rows.stop:
        time_s = np.array([(span.origin + span.frames.start) / recording.rate_hz])
        recording, rows = (
            replace(recording, time_s=time_s, values=recording.values * np.nan),
            slice(1),
        )
    return cleaned(recording, rows, TOLERANCE * limits.voltage_step_percent / 100)


def cut(values: np.ndarray, first: int, stop: int, absent: float) -> np.ndarray:
    """These samples of the last axis, with `absent` for any that lie outside it."""
    if first >= 0 and stop <= values.shape[-1]:
        return values[..., first:stop]
    part = np.full((*values.shape[:-1], stop - first), absent, values.dtype)
    low, high = np.clip([first, stop], 0, values.shape[-1])
    if high > low:
        part[..., low - first : high - first] = values[..., low:high]
    return part


def _level(seconds: np.ndarray) -> np.ndarray:
    """The median of each second that has enough frames to outvote a glitch."""
    enough = np.isfinite(seconds).sum(axis=-1) >= min(LASTING_FRAMES, -(-seconds.shape[-1] // 2))
    return np.where(enough, median(seconds), np.nan)


def _without_lone_spikes(hertz: np.ndarray) -> np.ndarray:
    """In slow data a whole event may fill one row, so only one PMU's odd row is bad data."""
    odd = lone_spikes(hertz, np.full_like(hertz, _SLOW_SPIKE_HZ))
    return np.where(odd & (odd.sum(axis=0) == 1), np.nan, hertz)
