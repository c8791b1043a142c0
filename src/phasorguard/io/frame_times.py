"""The frames, and the frame rate, that rounded time stamps imply."""

import numpy as np

from phasorguard.core.errors import InputError

FASTEST_HZ = 20_000
_SETTLING_STAMPS = 6


def frame_times(source: str, seconds: np.ndarray, known_hz: float = 0) -> tuple[np.ndarray, float]:
    """Sorted stamps moved onto the frames that they were rounded from, and the frame rate.

    `known_hz` is the rate as stated, or as the file's earlier rows had it.
    """
    first = np.flatnonzero(np.diff(seconds, prepend=-np.inf))
    stamps, repeats = seconds[first], np.diff(first, append=len(seconds))
    if len(stamps) < 2:
        if known_hz and len(seconds) == 1:
            return seconds, known_hz
        raise InputError(f"{source} holds a single instant: a recording needs a time that advances")
    steps = np.diff(stamps)
    tick_s = np.median(steps)
    usual = steps <= 1.6 * tick_s
    coarse = repeats.mean() > 1.15
    rate_hz = _whole(1 / steps[usual].mean())
    if coarse:
        # The first and last stamp of a stretch may each hold only some of their rows.
        inner = repeats[1:-1][usual[1:] & usual[:-1]]
        rate_hz = _whole(_full(inner if inner.size else repeats).mean() / steps[usual].mean(), 0.03)
    if known_hz and abs(rate_hz / known_hz - 1) < 0.1:
        rate_hz = known_hz
    if rate_hz > FASTEST_HZ:
        raise InputError(
            f"{source}: the times are {1 / rate_hz:.2g} s apart, so they cannot be seconds; write "
            "them as seconds or as dates, or delete the column and give --rate"
        )
    if coarse:
        seconds = _counted(seconds, first, usual, rate_hz, tick_s)
    frames = (seconds - seconds[0]) * rate_hz
    phase = np.angle(np.exp(2j * np.pi * frames[:1000]).sum()) / (2 * np.pi)
    return seconds[0] + np.rint(frames - phase) / rate_hz, rate_hz


def _whole(rate_hz: float, tolerance: float = 0.01) -> float:
    """A whole number of frames a second, or of seconds a frame, if one is near."""
    if rate_hz < 1 - tolerance:
        interval_s = round(1 / rate_hz)
        return 1 / interval_s if abs(rate_hz * interval_s - 1) < tolerance else float(rate_hz)
    usual = min(
        (10, 12, 15, 20, 25, 30, 50, 60, 100, 120, 200, 240), key=lambda r: abs(r - rate_hz)
    )
    near = (one for one in (usual, round(rate_hz)) if abs(rate_hz - one) < tolerance * rate_hz)
    return float(next(near, rate_hz))


def _full(repeats: np.ndarray) -> np.ndarray:
    """The rows of each stamp, without the stamps that have clearly lost some."""
    counts = np.bincount(repeats)
    most = np.flatnonzero(counts >= 0.15 * counts.max())[-1]
    return repeats[(repeats == most) | ((repeats == most - 1) & (most < 10))]


def _counted(
    seconds: np.ndarray, first: np.ndarray, usual: np.ndarray, rate_hz: float, tick_s: float
) -> np.ndarray:
    """Rows that share a stamp follow each other, and a row is never earlier than its stamp."""
    own = np.arange(len(seconds))
    earliest = np.ceil((seconds - seconds[0]) * rate_hz - 0.01 - 1e-6 * rate_hz)
    ahead = np.maximum.accumulate(earliest - own)
    # A stretch may start late within its first stamp, and takes a few stamps to show by how much.
    starts = np.flatnonzero(np.append(True, ~usual))
    rows = np.append(first, len(seconds))
    for start, stop in zip(starts, np.append(starts[1:], len(first)), strict=True):
        settled = rows[min(start + _SETTLING_STAMPS, stop)]
        ahead[rows[start] : settled] = ahead[settled - 1]
    frames = ahead + own
    if (frames - earliest).max() > 2 * tick_s * rate_hz + 1:
        # More rows than frames, as when a simulator repeats an instant.
        within = own - np.repeat(first, np.diff(first, append=len(seconds)))
        return np.sort(seconds + within / rate_hz)
    return seconds[0] + frames / rate_hz
