"""Finding bad samples and bridging short gaps. Time is the last axis, and NaN is missing."""

import numpy as np

from phasorguard.core.windows import F, P, Q, V

SPIKE_SCALES = 10
"""A spike stands this many typical frame-to-frame changes from its neighbours."""
BURST_REACH = 10
SHOULDER_SHARE = 0.15
"""A voltage excursion whose next frames hold this share of it is a fault, not a spike."""
LONGEST_FILLED_GAP_S = 0.5
SPIKE_BLOCK_S, FEWEST_BLOCK_FRAMES = 2, 10
_LEAST_CHANGE = {V: 2e-5, P: 1e-4, Q: 1e-4, F: 5e-6}
"""Relative to a channel's level, so that rounding steps are never spikes."""


def runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row, start and stop of each run of True in a (rows, time) mask."""
    width = mask.shape[1] + 1
    edges = np.flatnonzero(np.diff(mask, axis=1, prepend=False, append=False))
    return edges[::2] // width, edges[::2] % width, edges[1::2] % width


def cells(row: np.ndarray, start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of every sample in these runs."""
    length = stop - start
    before = np.cumsum(length) - length
    return np.repeat(row, length), np.arange(length.sum()) + np.repeat(start - before, length)


def fill_gaps(traces: np.ndarray, longest: int) -> None:
    """Draw a straight line across each gap of up to `longest` samples, in place."""
    row, start, stop = runs(np.isnan(traces))
    short = (stop - start <= longest) & (start > 0) & (stop < traces.shape[1])
    row, start, stop = row[short], start[short], stop[short]
    rows, times = cells(row, start, stop)
    left, right = np.repeat(start - 1, stop - start), np.repeat(stop, stop - start)
    slope = (traces[rows, right] - traces[rows, left]) / (right - left)
    traces[rows, times] = traces[rows, left] + slope * (times - left)


def typical_change(traces: np.ndarray, block: int, offset: int) -> np.ndarray:
    """The median frame-to-frame change in each block, the first of which lacks `offset` samples."""
    rows, length = traces.shape
    padded = np.full((rows, -(-(offset + length) // block) * block), np.nan, traces.dtype)
    np.abs(np.diff(traces), out=padded[:, offset + 1 : offset + length])
    blocks = np.sort(padded.reshape(rows, -1, block))
    middle = np.count_nonzero(blocks == blocks, axis=2, keepdims=True) // 2
    median = np.take_along_axis(blocks, middle, axis=2)[..., 0]
    return np.repeat(median, block, axis=1)[:, offset : offset + length]


def _neighbours(traces: np.ndarray) -> list[np.ndarray]:
    """Two samples before to two after. Beside a gap, the other side stands in."""
    padded = np.full((len(traces), traces.shape[1] + 4), np.nan, traces.dtype)
    padded[:, 2:-2] = traces
    shifted = [padded[:, k : k + traces.shape[1]] for k in range(5)]
    return [np.where(np.isnan(shifted[k]), shifted[4 - k], shifted[k]) for k in (0, 1, 3, 4)]


def short_spikes(traces: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """Excursions of one or two samples from the median of five."""
    a, b, c, d = _neighbours(traces)
    low = np.maximum(np.minimum(a, b), np.minimum(c, d))
    high = np.minimum(np.maximum(a, b), np.maximum(c, d))
    return (traces < np.minimum(low, high) - threshold) | (
        traces > np.maximum(low, high) + threshold
    )


def lone_spikes(traces: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """Excursions of one sample that leave no trace on either side, as no real fault does."""
    a, b, c, d = _neighbours(traces)
    height = np.maximum(np.minimum(b, c) - traces, traces - np.maximum(b, c))
    shoulder = np.maximum(np.abs(a - b), np.abs(c - d))
    return (height > threshold) & ~(shoulder > np.maximum(SHOULDER_SHARE * height, threshold))


def bursts(traces: np.ndarray, threshold: np.ndarray, spikes: np.ndarray) -> np.ndarray:
    """Near known spikes, the samples far from a wider median. Spikes often come in bursts."""
    row, start, stop = runs(spikes)
    row, time = cells(
        row, (start - BURST_REACH).clip(0), (stop + BURST_REACH).clip(max=traces.shape[1])
    )
    around = (time[:, None] + np.arange(-BURST_REACH, BURST_REACH + 1)).clip(0, traces.shape[1] - 1)
    middle = np.sort(traces[row[:, None], around])[:, BURST_REACH]
    found = np.zeros_like(spikes)
    found[row, time] = np.abs(traces[row, time] - middle) > threshold[row, time]
    return found


def near_jumps(traces: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """The samples on both sides of a change larger than the threshold."""
    jump = np.abs(np.diff(traces)) > threshold[:, 1:]
    return np.pad(jump, [(0, 0), (1, 0)]) | np.pad(jump, [(0, 0), (0, 1)])


def drop_spikes(
    traces: np.ndarray, first_frame: int, rate_hz: float, faulted: np.ndarray | bool = False
) -> np.ndarray:
    """Remove spikes and bridge short gaps, in place; return the frames that had a spike.

    Voltage and power are left as they are in the frames that `faulted` marks.
    """
    block = max(round(SPIKE_BLOCK_S * rate_hz), FEWEST_BLOCK_FRAMES)
    apparent = np.fmax(np.abs(traces[:, P]), np.abs(traces[:, Q]))
    spiked, voltage_jumps = np.zeros((2, *apparent.shape), bool)
    for channel, least in _LEAST_CHANGE.items():
        trace = traces[:, channel]
        if np.isnan(trace).all():
            continue
        level = apparent if channel in (P, Q) else trace
        change = np.fmax(typical_change(trace, block, first_frame % block), least * level)
        threshold = SPIKE_SCALES * change
        if channel == V:
            spikes = lone_spikes(trace, threshold) & np.logical_not(faulted)
            voltage_jumps = near_jumps(np.where(spikes, np.nan, trace), threshold)
        else:
            # Power that leaps together with the voltage is a fault's, however briefly.
            suspect = ~voltage_jumps | (channel == F)
            spikes = short_spikes(trace, threshold) & suspect
            spikes |= bursts(trace, threshold, spikes) & suspect
        trace[spikes] = np.nan
        fill_gaps(trace, int(LONGEST_FILLED_GAP_S * rate_hz))
        spiked |= spikes
    return spiked
