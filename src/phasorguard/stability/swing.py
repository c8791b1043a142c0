"""Follows the swing after a fault in PMU frames, and describes it with a token for each PMU.

Nothing here needs a bus name or a model of the grid.
"""

from typing import NamedTuple

import numpy as np

from phasorguard.core.traces import median
from phasorguard.prepare.clean import fill_gaps
from phasorguard.stability.clearing import FIRST_LOOK_S, Timing, frames_in, last_present

LOOKS_S = (FIRST_LOOK_S, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0, 2.5)
"""The times after a clearing at which the swing is judged."""
SLIP_DEG = 360.0
"""Two PMUs whose angles have moved this far apart have slipped a pole."""
LEAST_VOLTAGE = 0.3
"""Under this share of its usual voltage, a bus's angle says little about any machine."""
TOKENS, FEATURES = 16, 41
_LAGS_S = np.array([0, 0.034, 0.067, 0.1, 0.15, 0.2, 0.3, 0.45, 0.65, 0.9, 1.3])
_SETTLED_S = 0.03
"""After the clearing, when a protection-class PMU's filter has let go of the fault."""
_SPREAD_TOKENS = 4


class Swing(NamedTuple):
    voltage: np.ndarray
    """(cases, frames, PMUs), as a share of each PMU's level before the fault."""
    moved_deg: np.ndarray
    """In that shape: how far each angle has moved from the centre since the first frame."""
    centre_deg: np.ndarray
    """(cases, frames): how far the centre has moved, by the median step of the angles."""
    standing_deg: np.ndarray
    """(cases, PMUs): each angle from the centre, in the first frame."""
    rate_hz: float


def wrapped(angle_deg: np.ndarray) -> np.ndarray:
    return angle_deg - 360 * np.rint(angle_deg / 360)


def _steps(angle_deg: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Each frame's change since the last frame that was present, or NaN."""
    held = np.take_along_axis(angle_deg, last_present(present), axis=1)
    return np.where(present, wrapped(np.diff(held, axis=1, prepend=held[:, :1])), np.nan)


def followed(relative: np.ndarray, angle_deg: np.ndarray, rate_hz: float) -> Swing:
    """From (cases, frames, PMUs), NaN where lost. The first frame is whole and undisturbed."""
    lost = np.isnan(relative + angle_deg)
    present = ~lost & (relative > LEAST_VOLTAGE)
    centre = np.nan_to_num(median(_steps(angle_deg, present))).cumsum(axis=1)
    moved = np.nan_to_num(_steps(angle_deg - centre[..., None], present)).cumsum(axis=1)
    if lost.any():
        relative, moved = (_bridged(np.where(lost, np.nan, part)) for part in (relative, moved))
    first = np.radians(angle_deg[:, 0])
    middle = np.arctan2(np.sin(first).sum(axis=1), np.cos(first).sum(axis=1))[:, None]
    standing = wrapped(np.degrees(first - middle))
    return Swing(relative, moved, centre, standing - median(standing)[:, None], rate_hz)


def _bridged(values: np.ndarray) -> np.ndarray:
    """With straight lines across gaps, and the last value held to the end."""
    traces = values.transpose(0, 2, 1).reshape(-1, values.shape[1]).copy()
    fill_gaps(traces, values.shape[1])
    values = traces.reshape(len(values), -1, values.shape[1]).transpose(0, 2, 1)
    return np.take_along_axis(values, last_present(np.isfinite(values)), axis=1)


def look_frame(timing: Timing, look_s: np.ndarray | float, rate_hz: float) -> np.ndarray:
    return timing.last + frames_in(look_s, rate_hz)


def swing_tokens(swing: Swing, timing: Timing, now: np.ndarray) -> np.ndarray:
    """(cases, TOKENS, FEATURES) from the frames up to `now`, for any number of PMUs."""
    rate_hz, case = swing.rate_hz, np.arange(len(now))[:, None]
    settled = np.minimum(timing.last + 1 + _SETTLED_S * rate_hz, now - 1)
    frames = np.column_stack([
        np.maximum(now[:, None] - _LAGS_S * rate_hz, settled[:, None]),
        settled,
        np.minimum(settled + 0.034 * rate_hz, now),
        np.minimum(timing.first + round(rate_hz / 30), (timing.first + timing.last) / 2),
        np.maximum(timing.last - round(rate_hz / 30), (timing.first + timing.last) / 2),
    ])  # fmt: skip
    recent, (start, next_to_start, early, late) = len(_LAGS_S), range(len(_LAGS_S), len(frames.T))

    def sampled(values: np.ndarray) -> np.ndarray:
        low, part = frames.astype(int), (frames % 1)[..., None].astype(np.float32)
        high = np.minimum(low + 1, now[:, None])
        return values[case, low] * (1 - part) + values[case, high] * part

    voltage, moved = sampled(swing.voltage), sampled(swing.moved_deg)
    middle = median(moved)[..., None]
    moved, centre = moved - middle, sampled(swing.centre_deg[..., None]) + middle
    later = np.array([*range(recent - 1), next_to_start])
    earlier = np.array([*range(1, recent), start])
    span_s = np.maximum(frames[:, later] - frames[:, earlier], 0.5)[..., None] / rate_hz
    speed_hz, voltage_rate, centre_hz = (
        (values[:, later] - values[:, earlier]) / (unit * span_s)
        for values, unit in ((moved, 360), (voltage, 1), (centre, 360))
    )
    chosen = _telling_pmus(moved[:, 0], speed_hz[:, 0], voltage[:, 0], voltage[:, early])

    def own(values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, chosen[:, None], axis=2)

    moved, voltage, stop = own(moved), own(voltage), now.max() + 1
    frame = np.arange(stop)[:, None]
    since = (frame >= settled[:, None, None]) & (frame <= now[:, None, None])
    path, low_voltage = own(swing.moved_deg[:, :stop]), own(swing.voltage[:, :stop])
    reach = [
        pick(path, axis=1, where=since, initial=edge, keepdims=True) / 60
        for pick, edge in ((np.max, -SLIP_DEG), (np.min, SLIP_DEG))
    ]
    low_voltage = low_voltage.min(axis=1, where=since, initial=2, keepdims=True)
    shared = np.column_stack([
        4 * (timing.last - timing.first + 1) / rate_hz,
        np.log((now - timing.last) / rate_hz) + 1,
        np.full(len(now), np.log(min(swing.voltage.shape[2], TOKENS) / TOKENS)),
        3 * centre_hz[:, [0, 4, -1], 0],
    ])  # fmt: skip
    features = np.concatenate(
        [
            own(swing.standing_deg[:, None]) / 30,
            moved[:, [0, start, early, late]] / 20,
            *reach,
            6 * (1 - voltage[:, [0, start]]),
            3 * voltage[:, [early, late]] - 1.5,
            6 * (1 - low_voltage),
            5 * own(speed_hz),
            4 * own(voltage_rate),
            8 * (voltage[:, [early]] - voltage[:, [late]]),
            np.broadcast_to(shared[..., None], (*shared.shape, TOKENS)),
        ],
        axis=1,
        dtype=np.float32,
    )
    return np.arcsinh(features).transpose(0, 2, 1)


def _telling_pmus(
    moved: np.ndarray, speed: np.ndarray, voltage: np.ndarray, in_fault: np.ndarray
) -> np.ndarray:
    """(cases, TOKENS): the PMUs at the extremes of the swing, and a few from across the rest.
    Where there are too few, they repeat."""
    count = moved.shape[1]
    if count <= TOKENS:
        return np.broadcast_to(np.arange(TOKENS) % count, (len(moved), TOKENS))
    orders = np.argsort([moved, -moved, speed, -speed, voltage, in_fault], axis=2)
    # Machines that run ahead matter more than those left behind.
    pace = np.array([2.5, 0.8, 3.1, 1.1, 1.3, 1.2])[:, None, None]
    priority = (pace * np.argsort(orders, axis=2)).min(axis=0)
    across = orders[0][:, np.linspace(0, count - 1, _SPREAD_TOKENS + 2)[1:-1].round().astype(int)]
    np.put_along_axis(priority, across, -1, axis=1)
    return np.argsort(priority, axis=1, kind="stable")[:, :TOKENS]
