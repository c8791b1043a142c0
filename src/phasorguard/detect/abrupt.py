"""Times and sizes voltage and frequency events, on the measurements as they were before
purifying."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.core.traces import median, most_affected, moving_mean, peak
from phasorguard.core.windows import RATE_HZ, WINDOW_S, F, V
from phasorguard.detect.confirm import ambient_before
from phasorguard.detect.detect import Detection
from phasorguard.detect.history import History

_SEARCH_S = 0.6
_VOLTAGE_SPAN_S = 2.0
_LONGEST_FREQUENCY_EVENT_S = 60
_GLITCH_FRAMES, _WITNESS_SHARE = 3, 0.1
_QUIETEST_MHZ = 2.0
"""A calm spell is no measure of how far the frequency wanders in the 10 s that follow."""
_ROCOF_FRAMES = RATE_HZ // 2


@dataclass(frozen=True)
class Measurement:
    start_s: float
    end_s: float
    pmus: tuple[str, ...]
    size: dict[str, float]
    standing: float
    """The size in standard deviations of the same trace before the onset; NaN if unknown."""


def _baseline(traces: np.ndarray, time_s: np.ndarray, onset_s: float) -> np.ndarray:
    """The level just before the onset or, after a gap, the first that was seen."""
    before = median(traces[..., (time_s < onset_s - 0.1) & (time_s > onset_s - 1.1)])
    first = np.take_along_axis(traces, np.isfinite(traces).argmax(axis=-1)[..., None], -1)[..., 0]
    return np.where(np.isnan(before), first, before)[..., None]


def _glitch_frames(peaks: np.ndarray, source_rate_hz: float) -> int:
    """The longest excursion that may be a device's glitch. Resampling draws out a slow source's."""
    alone = np.count_nonzero(peaks > _WITNESS_SHARE * peaks.max()) < 2
    if alone and source_rate_hz < RATE_HZ:
        return int(np.ceil((_GLITCH_FRAMES + 1) * RATE_HZ / source_rate_hz))
    return _GLITCH_FRAMES


def measure_voltage(history: History, detection: Detection) -> Measurement:
    part = history.between(detection.onset_s - 3, detection.onset_s + _VOLTAGE_SPAN_S + _SEARCH_S)
    time_s, has_voltage = part.time_s, np.isfinite(part.traces[:, V]).any()
    # Frequency-only sensors feel a fault as a jolt, which times it but gives no depth.
    traces = part.traces[:, V if has_voltage else F].astype(float)
    level = median(traces)
    traces /= level[:, None]
    jolt = peak(np.diff(traces, prepend=np.nan).T) * (
        np.abs(time_s - detection.onset_s) <= _SEARCH_S
    )
    first = (
        int((jolt >= 0.3 * jolt.max()).argmax())
        if jolt.any()
        else int(np.searchsorted(time_s, detection.onset_s))
    )
    first = min(first, len(time_s) - 1)
    change = (100 * (traces / _baseline(traces, time_s, time_s[first]) - 1))[:, first:]
    change = change[:, : int(_VOLTAGE_SPAN_S * RATE_HZ)]
    worst = np.nan_to_num(change[peak(change).argmax()])
    extreme = int(np.abs(worst).argmax())
    settled = float(worst[-RATE_HZ // 2 :].mean())
    near = np.abs(worst[extreme:] - settled) <= 0.15 * abs(worst[extreme])
    end_s = time_s[first] + max(extreme + near.argmax(), 1) / RATE_HZ
    glitch = _glitch_frames(peak(change), history.source_rate_hz)
    held = np.abs(np.median(sliding_window_view(np.pad(worst, glitch), 2 * glitch + 1), 1)).max()
    ambient = ambient_before(history, time_s[first])[:, V] / level
    size = {
        "dip_percent" if worst[extreme] < 0 else "rise_percent": abs(worst[extreme]),
        "step_percent": settled,
    }
    return Measurement(
        time_s[first],
        end_s,
        most_affected(history.pmus, peak(change)),
        size if has_voltage else {},
        held / (100 * ambient[peak(change).argmax()]) if has_voltage else np.nan,
    )


def measure_frequency(history: History, detection: Detection, next_onset_s: float) -> Measurement:
    onset_s = detection.onset_s
    until_s = max(detection.last_window_s + WINDOW_S, onset_s + 20)
    part = history.between(
        onset_s - 4, min(until_s, onset_s + _LONGEST_FREQUENCY_EVENT_S, next_onset_s)
    )
    time_s, traces = part.time_s, part.traces[:, F].astype(float)
    change = moving_mean(
        1000 * (traces - _baseline(traces, time_s, onset_s - 0.3)), _ROCOF_FRAMES // 2
    )
    common = np.where(time_s >= onset_s, median(change, axis=0), np.nan)
    extreme = int(np.nan_to_num(np.abs(common)).argmax())
    slope = (change[:, _ROCOF_FRAMES:] - change[:, :-_ROCOF_FRAMES]) * RATE_HZ / _ROCOF_FRAMES
    centre_s = time_s[: slope.shape[1]] + 0.5 * _ROCOF_FRAMES / RATE_HZ
    slope = slope[:, (centre_s >= onset_s - 0.3) & (centre_s <= max(time_s[extreme], onset_s + 1))]
    direction = np.sign(common[extreme])
    steepest = np.nan_to_num(direction * median(slope, axis=0)).max(initial=0)
    size = {"deviation_mhz": common[extreme], "rocof_mhz_per_s": direction * steepest}
    end_s = max(time_s[extreme], onset_s + 1 / RATE_HZ)
    ambient_mhz = 1000 * median(ambient_before(history, onset_s)[:, F])
    lasting = median(common[(time_s > onset_s + 2) & (time_s < onset_s + 10)])
    standing = abs(float(lasting)) / max(ambient_mhz, _QUIETEST_MHZ)
    # The PMUs nearest the loss move first and fastest.
    return Measurement(onset_s, end_s, most_affected(history.pmus, peak(slope)), size, standing)
