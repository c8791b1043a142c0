"""Decides which detections become findings.

A window shows the model 12 s, so it cannot know how quiet this grid usually is. A detection that
the model is less than sure of is therefore weighed against the recording just before it.
"""

import numpy as np

from phasorguard.core.traces import mean, median
from phasorguard.core.windows import RATE_HZ, WINDOW_S, F, P, Q, V
from phasorguard.detect.detect import Detection
from phasorguard.detect.history import History

# These were set on simulated ambient data from the training grids.
STANDS_OUT = {"voltage": 7.0, "frequency": 9.0, "oscillation": 4.5}
"""In standard deviations of the trace before the onset."""
SURE_LOGIT = {"voltage": 5.0, "frequency": 3.5, "oscillation": 4.0}
"""Enough even where the event does not stand out."""
UNOPPOSED_LOGIT = 3.0
"""Enough where nothing precedes the event to compare it with."""
SMALLEST_OSCILLATION = {
    "amplitude_mhz": 2.5,
    "amplitude_voltage_percent": 0.07,
    "amplitude_mw": 5.0,
}
"""Every grid carries steady oscillations below all of these, and the model does see them."""
_FEWEST_FRAMES = 4 * RATE_HZ
_RESOLUTION = {P: 1e-4, Q: 1e-4, V: 2e-5, F: 5e-6}


def ambient_before(history: History, onset_s: float) -> np.ndarray:
    """Each trace's standard deviation (PMUs, 4); NaN where too little precedes the onset."""
    traces = history.between(onset_s - WINDOW_S - 1, max(onset_s - 1, 0)).traces.astype(float)
    level = np.abs(median(traces))
    deviation = np.sqrt(mean((traces - mean(traces)[..., None]) ** 2))
    deviation = np.maximum(deviation, level * [_RESOLUTION[k] for k in sorted(_RESOLUTION)] + 1e-12)
    return np.where(np.isfinite(traces).sum(axis=-1) >= _FEWEST_FRAMES, deviation, np.nan)


def is_confirmed(detection: Detection, size: dict[str, float], standing: float) -> bool:
    kind, logit = detection.kind, detection.logit
    if kind == "oscillation" and not any(
        size.get(name, 0) > least for name, least in SMALLEST_OSCILLATION.items()
    ):
        return False
    if np.isnan(standing):
        return logit > UNOPPOSED_LOGIT
    return logit > SURE_LOGIT[kind] or standing > STANDS_OUT[kind]
