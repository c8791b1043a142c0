"""Tells a forced oscillation from a natural one."""

import numpy as np

from phasorguard.core.traces import median, moving_mean
from phasorguard.explain.amplitudes import Pattern, channel_weights, line_pattern, without_leaps
from phasorguard.explain.excerpt import Excerpt
from phasorguard.explain.jumps import is_switched

FEWEST_CYCLES = 10
_HARMONIC_SHARES = {2: 0.25, 3: 0.04}
"""A grid's own curvature makes a second harmonic of any large swing, but hardly a third."""
_QUIET, _STEADY, _STEADY_RAD, _WANDERING, _WANDERING_RAD = 0.3, 0.1, 0.2, 0.3, 0.6


def origin_of(data: Excerpt, hertz: float, start_s: float, end_s: float) -> str:
    """`forced`, `natural` or `unknown`. The data should begin some cycles before the start."""
    during = data.between(start_s, end_s)
    if during.frames * hertz < FEWEST_CYCLES * data.rate_hz:
        return "unknown"
    pattern = line_pattern(during, hertz)
    envelope = _envelope(data, pattern)
    first, stop, cycle = data.frame(start_s), data.frame(end_s), data.rate_hz / hertz
    size = np.abs(envelope)
    inside = envelope[first:stop][int(cycle) : -int(cycle) - 1]
    if np.isfinite(inside).mean() < 0.7 or not np.nanmax(size) > 0:
        return "unknown"
    inside = inside[np.isfinite(inside)]
    level = np.median(np.abs(inside))
    earlier = size[: max(first - round(2 * cycle), 0)]
    from_quiet = bool(median(earlier) < _QUIET * level / 2)
    rise = np.nan_to_num(size[len(earlier) :])
    # A switching sets a mode ringing at once. A driven one builds up, or lasts.
    builds_up = (rise > 0.85 * rise.max()).argmax() - (rise > 0.25 * rise.max()).argmax() > (
        1.5 * _averaged_frames(hertz, data.rate_hz)
    )
    stops = np.fmin.reduce(size[stop:], initial=np.inf) < _QUIET * np.abs(inside[-1])
    if _grows_by_itself(size[:stop], cycle):
        return "natural"
    if _fades(np.abs(inside)) and not (stops or (from_quiet and builds_up)):
        return "natural"
    if _has_harmonics(during, pattern):
        return "forced"
    # A resonance takes a while to build up, and the finding may run on into its decay.
    variation, wander_rad = _unsteadiness(inside[int(0.25 * len(inside)) : int(0.9 * len(inside))])
    # A source may change its strength. A mode that noise stirs does not rise out of quiet.
    steady = variation < (_WANDERING if from_quiet else _STEADY) and wander_rad < _STEADY_RAD
    risen_s = data.start_s + (len(earlier) + (rise > 0.5 * level).argmax()) / data.rate_hz
    kicked = not builds_up and is_switched(data, risen_s - 2 - 2 / hertz, risen_s + 2 + 2 / hertz)
    # An undamped mode that a fault sets ringing looks just like a line that begins with the fault.
    if kicked and variation < _STEADY:
        return "unknown"
    if steady and during.frames > 10 * data.rate_hz:
        return "forced"
    if from_quiet:
        # The source may have stopped, or moved to another frequency, before the finding's end.
        own = inside[_coherent(inside)]
        variation, wander_rad = _unsteadiness(own[len(own) // 4 : -len(own) // 8])
        lasts = len(own) > 1.5 * FEWEST_CYCLES * cycle and not kicked
        return "forced" if lasts and variation < _STEADY and wander_rad < _STEADY_RAD else "unknown"
    variation, wander_rad = _unsteadiness(inside)
    wanders = variation > _WANDERING and wander_rad > _WANDERING_RAD
    return "natural" if wanders and len(inside) > 3 * FEWEST_CYCLES * cycle else "unknown"


def steadiest(data: Excerpt, hertz: float) -> Excerpt:
    """The stretch in which the line keeps its phase, if that is long enough to measure it."""
    own = _coherent(np.nan_to_num(_envelope(data, line_pattern(data, hertz))))
    if (own.stop - own.start) * hertz < FEWEST_CYCLES * data.rate_hz:
        return data
    return data.between(*(data.start_s + frame / data.rate_hz for frame in (own.start, own.stop)))


def _coherent(envelope: np.ndarray) -> slice:
    """Where one sinusoid explains the most. Its frequency may be a little off the envelope's."""
    count = len(envelope)
    edges, time = np.linspace(0, count, 41).astype(int), np.arange(count) / count
    turned = envelope * np.exp(2j * np.pi * np.outer(np.linspace(-1, 1, 9), time))
    total = np.pad(np.cumsum(turned, axis=1), [(0, 0), (1, 0)])[:, edges]
    length = edges - edges[:, None]
    gain = (np.abs(total[:, None] - total[..., None]) ** 2).max(axis=0) / np.maximum(length, 1)
    first, stop = np.unravel_index((gain * (length > count // 5)).argmax(), gain.shape)
    return slice(edges[first], edges[stop])


def _averaged_frames(hertz: float, rate_hz: float) -> int:
    """Whole cycles: two, or about a second of them."""
    return round(max(round(hertz), 2) * rate_hz / hertz)


def _envelope(data: Excerpt, pattern: Pattern) -> np.ndarray:
    """The line's complex amplitude through time, in all channels together."""
    values = np.nan_to_num(pattern.values)
    weights = values.conj() * channel_weights(np.abs(values) ** 2)
    changes = without_leaps(data.changes())
    present = np.einsum("pq,pqt->t", (weights * values).real, np.isfinite(changes))
    series = np.einsum("pq,pqt->t", weights, np.nan_to_num(changes))
    series = np.where(present > present.max() / 2, series / present, np.nan)
    series *= np.exp(-pattern.s * np.arange(len(series)) / data.rate_hz)
    frames = _averaged_frames(pattern.s.imag / (2 * np.pi), data.rate_hz)
    return moving_mean(moving_mean(series, frames), frames)


def _grows_by_itself(size: np.ndarray, cycle: float) -> bool:
    """An unstable mode grows ever faster. A driven one grows fastest at first."""
    size = np.nan_to_num(size)
    top = int((size > 0.9 * size.max()).argmax())
    rising = size[: top + 1]
    # A record may hold only the latter part of the growth.
    low = max(0.1 * rising[-1], 1.05 * rising[rising > 0].min())
    if low > 0.6 * rising[-1]:
        return False
    # Limits bend the last part of the growth, so the first is judged.
    levels = np.linspace(low, min(5 * low, rising[-1]), 3)
    top = int((rising >= levels[2]).argmax())
    first, middle = (np.flatnonzero(rising[:top] < level).max(initial=0) for level in levels[:2])
    exponential = np.log(levels[1] / levels[0]) / np.log(levels[2] / levels[1])
    slower_first = (middle - first) > (1 + exponential) / 2 * (top - middle)
    return bool(slower_first and top - first > 6 * cycle)


def _fades(size: np.ndarray) -> bool:
    """Whether it falls by a third or more, at one rate from its start."""
    time, level = np.linspace(0, 1, len(size)), np.log(size + 1e-300)
    line = np.polyfit(time, level, 1)
    return bool(line[0] < -0.4 and np.std(level - np.polyval(line, time)) < 0.08 * -line[0])


def _has_harmonics(data: Excerpt, pattern: Pattern) -> bool:
    hertz, weights = pattern.s.imag / (2 * np.pi), channel_weights(np.abs(pattern.values) ** 2)
    whole = np.nansum(weights * np.abs(pattern.values) ** 2)
    for order, share in _HARMONIC_SHARES.items():
        if order * hertz < 0.45 * data.rate_hz:
            harmonic = line_pattern(data, order * hertz, search=False)
            power = np.nansum(weights * np.abs(harmonic.values) ** 2)
            if power > share**2 * whole and power > 25 * np.nansum(weights * harmonic.beside):
                return True
    return False


def _unsteadiness(envelope: np.ndarray) -> tuple[float, float]:
    """The relative deviation of the size, and that of the phase from a steady drift."""
    time, phase = np.linspace(-1, 1, len(envelope)), np.unwrap(np.angle(envelope))
    wander = phase - np.polyval(np.polyfit(time, phase, 2), time)
    return float(np.abs(envelope).std() / np.abs(envelope).mean()), float(wander.std())
