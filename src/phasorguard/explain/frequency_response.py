"""How fast the frequency moved, who felt it first, when it came back, and the power behind it."""

from dataclasses import replace

import numpy as np

from phasorguard.core.explanation import Arrival, FrequencyResponse, Rocof
from phasorguard.core.finding import Finding
from phasorguard.core.traces import deviation, mean, median, moving_mean
from phasorguard.core.windows import F
from phasorguard.explain.excerpt import Excerpt

ROCOF_WINDOWS_S = (0.5, 1.0, 2.0)
_SMOOTH_S, _FELT_SHARE, _FELT_WITHIN_S, _MOST_ARRIVALS = 0.1, 0.15, 10, 10
_INERTIA_WINDOWS_S, _INERTIA_ERROR, _RESPONSE_ERROR = (2.0, 3.0, 4.0), 0.25, 0.2


def frequency_response(data: Excerpt, finding: Finding) -> FrequencyResponse:
    sign = np.sign(finding.size["deviation_mhz"])
    if finding.members:
        own = np.isin(data.pmus, finding.members)
        data = replace(data, traces=np.where(own[:, None, None], data.traces, np.nan))
    event = data.between(finding.start_s - 2, max(finding.end_s, finding.start_s + 4))
    system = median(_smoothed(event), axis=0)
    rocof = []
    for window_s in ROCOF_WINDOWS_S:
        lag = round(window_s * data.rate_hz)
        if window_s * data.rate_hz >= 1 and lag < len(system):
            steepest = np.fmax.reduce(sign * (system[lag:] - system[:-lag]))
            rocof.append(Rocof(window_s, 1000 * sign * steepest * data.rate_hz / lag))
    return FrequencyResponse(
        tuple(one for one in rocof if np.isfinite(one.mhz_per_s)),
        _arrivals(data, finding, sign),
        _recovery_s(data, finding, sign),
    )


def _smoothed(data: Excerpt) -> np.ndarray:
    offset_hz = data.traces[:, F].astype(float) - data.nominal_hz
    return moving_mean(offset_hz, max(round(_SMOOTH_S * data.rate_hz), 1))


def _arrivals(data: Excerpt, finding: Finding, sign: float) -> tuple[Arrival, ...]:
    """In the order in which they pass one threshold, which is clear of most PMUs' noise."""
    before = _smoothed(data.between(finding.start_s - 4, finding.start_s - 0.7))
    after = _smoothed(data.between(finding.start_s - 0.7, finding.start_s + _FELT_WITHIN_S))
    if len(after) < 2 or not (before.size and after.size):
        return ()
    moved, noise = sign * (after - mean(before)[:, None]), deviation(before)
    threshold = np.fmax(_FELT_SHARE * abs(finding.size["deviation_mhz"]) / 1000, 4 * median(noise))
    felt = np.flatnonzero((moved > threshold).any(axis=1) & (3 * noise < threshold))
    frame = (moved[felt] > threshold).argmax(axis=1)
    now, earlier = moved[felt, frame], moved[felt, np.maximum(frame - 1, 0)]
    time_s = (frame - np.nan_to_num((now - threshold) / (now - earlier), posinf=0)) / data.rate_hz
    order = sorted(zip(time_s.round(3).tolist(), (data.pmus[k] for k in felt), strict=True))
    return tuple(Arrival(pmu, at - order[0][0]) for at, pmu in order[:_MOST_ARRIVALS])


def _recovery_s(data: Excerpt, finding: Finding, sign: float) -> float | None:
    """Until the mean of 5 s is back at the earlier level or at nominal, whichever is nearer."""
    later = data.between(finding.size["extreme_s"], np.inf)
    if not later.frames:
        return None
    levels = np.array([finding.size["before_hz"], data.nominal_hz])
    beyond = sign * (finding.size["extreme_hz"] - levels)
    level = levels[1] if 0 < beyond[1] < beyond[0] and beyond[1] > beyond[0] / 2 else levels[0]
    offset = median(later.traces[:, F], axis=0).astype(float) - level
    back = np.flatnonzero(sign * moving_mean(offset, max(round(5 * data.rate_hz), 1)) <= 0)
    return later.start_s + back[0] / data.rate_hz - finding.start_s if back.size else None


def loss_from_inertia(
    data: Excerpt, onset_s: float, inertia_mws: float
) -> tuple[float, float] | None:
    """MW and its half interval, from the swing equation of the whole system.

    The mean over PMUs stands for the centre of inertia. A parabola through its first seconds gives
    the slope at the onset, before governors have acted.
    """
    level = mean(data.between(onset_s - 2, onset_s - 0.1).traces[:, F])
    hertz = data.between(onset_s, onset_s + max(_INERTIA_WINDOWS_S)).traces[:, F] - level[:, None]
    hertz = np.unique(hertz[np.isfinite(hertz).sum(axis=1) > 0.8 * hertz.shape[1]], axis=0)
    time_s, system = (np.arange(hertz.shape[1]) + 0.5) / data.rate_hz, mean(hertz.T)
    slopes = []
    for window_s in _INERTIA_WINDOWS_S:
        # The angles jump at the onset, which PMUs report as a spike of frequency.
        used = np.isfinite(system) & (time_s > 0.15) & (time_s < window_s)
        if used.sum() >= 4:
            slopes.append(np.linalg.lstsq(time_s[used, None] ** [1, 2], system[used])[0][0])
    if not slopes:
        return None
    lost_mw = -2 * inertia_mws * np.array(slopes) / data.nominal_hz
    middle = float(np.median(lost_mw))
    return middle, float(np.hypot(_INERTIA_ERROR * middle, np.ptp(lost_mw)))


def loss_from_response(finding: Finding, mw_per_100_mhz: float) -> tuple[float, float] | None:
    """MW and its half interval, from the settled frequency as BAL-003 defines it."""
    if "settled_hz" not in finding.size:
        return None
    lost_mw = 10 * abs(mw_per_100_mhz) * (finding.size["before_hz"] - finding.size["settled_hz"])
    return lost_mw, _RESPONSE_ERROR * abs(lost_mw)
