"""From any frame rate to the models' rate."""

import numpy as np

from phasorguard.core.windows import RATE_HZ


def resample(traces: np.ndarray, first_frame: int, rate_hz: float) -> tuple[int, np.ndarray]:
    """Resample (..., time) whose first sample is frame `first_frame` of a clock at `rate_hz`.

    Returns the first frame number at RATE_HZ, and the traces. A triangular kernel interpolates
    slower data linearly, and averages faster data so that little of it aliases.
    """
    if rate_hz == RATE_HZ:
        return first_frame, traces
    length, stride = traces.shape[-1], rate_hz / RATE_HZ
    first = round(first_frame / stride)
    # The large frame numbers of a dated recording cancel before anything is rounded.
    lead = (first * rate_hz - first_frame * RATE_HZ) / RATE_HZ
    position = np.round(lead + stride * np.arange(round(length / stride)), 6)
    reach = max(1.0, stride)
    total = np.zeros((*traces.shape[:-1], len(position)), traces.dtype)
    weights = np.zeros(len(position), traces.dtype)
    nearest = np.take(traces, np.rint(position).astype(int), axis=-1, mode="clip")
    for tap in range(1 - int(np.ceil(reach)), 1 + int(np.ceil(reach))):
        source = np.floor(position).astype(int) + tap
        weight = np.maximum(1 - np.abs(source - position) / reach, 0).astype(traces.dtype)
        # Differences from the nearest sample keep single precision's digits for the signal.
        total += weight * np.nan_to_num(np.take(traces, source, axis=-1, mode="clip") - nearest)
        weights += weight
    return first, nearest + total / weights
