"""Measures an oscillation's frequency, amplitude and damping over its whole length."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.core.traces import mean, median, most_affected, moving_mean
from phasorguard.core.windows import RATE_HZ, WINDOW_S, F, P, Q, V
from phasorguard.detect.abrupt import Measurement
from phasorguard.detect.confirm import ambient_before
from phasorguard.detect.history import History

LOWEST_HZ = 0.05
_SEGMENT_FRAMES = 120 * RATE_HZ
_FFT_SIZE = 1 << 13
_LEADING_TRACES = 8
_ENVELOPE_CYCLES = 3


def measure_oscillation(history: History, start_s: float, last_window_s: float) -> Measurement:
    window_end_s = last_window_s + WINDOW_S
    traces = history.between(start_s, window_end_s).traces
    level = median(traces)
    swing = traces - level[..., None]
    # A fault or a burst of bad data inside the finding must not outweigh the steady swing.
    limit = 5 * np.fmax(median(np.abs(swing)), 0.5 * mean(np.abs(swing)))[..., None]
    swing = np.clip(swing, -limit, limit)
    frequency_hz, leading = _dominant(swing.reshape(-1, swing.shape[-1]))

    period = RATE_HZ / frequency_hz
    frames = min(
        round(period * max(_ENVELOPE_CYCLES, round(2 * frequency_hz))), max(swing.shape[-1] // 2, 1)
    )
    turning = np.exp(-2j * np.pi * np.arange(swing.shape[-1]) / period)

    def envelope(values: np.ndarray) -> np.ndarray:
        return 2 * np.abs(moving_mean((values - moving_mean(values, frames)) * turning, frames))

    envelopes = envelope(swing.reshape(-1, swing.shape[-1])[leading])
    shape = np.nan_to_num(mean((envelopes / (mean(envelopes)[:, None] + 1e-30)).T))
    first, stop = _extent(shape)
    amplitude = np.array(
        [np.quantile(np.nan_to_num(envelope(own)[:, first:stop]), 0.9, axis=-1) for own in swing]
    )
    size = {"frequency_hz": frequency_hz} | _amplitudes(history, amplitude, level)
    size["damping_percent"] = (
        100 * _decay_rate(shape[first:stop], frames) / (2 * np.pi * frequency_hz)
    )
    ambient = ambient_before(history, start_s + first / RATE_HZ)
    worst = (
        np.nan_to_num(amplitude / np.where(np.arange(4) == V, level, 1)).argmax(axis=0),
        np.arange(4),
    )
    standing = float(np.fmax.reduce(amplitude[worst] / ambient[worst]))
    same_units = len(set(history.power_units)) == 1
    effects = [
        np.hypot(amplitude[:, P], amplitude[:, Q]) * same_units,
        amplitude[:, F],
        amplitude[:, V] / level[:, V],
    ]
    effect = next(
        (np.nan_to_num(effect) for effect in effects if np.nan_to_num(effect).any()), effects[0]
    )
    return Measurement(
        start_s + first / RATE_HZ,
        start_s + stop / RATE_HZ,
        most_affected(history.pmus, effect),
        size,
        standing,
    )


def _extent(envelope: np.ndarray) -> tuple[int, int]:
    """The frames from where the envelope last leaves the background to where it fades to a third.

    The classifier's windows can flag the ambient swings around an oscillation along with it.
    """
    usual = np.median(envelope)
    stop = int(np.flatnonzero(envelope >= usual / 3)[-1]) + 1
    risen = int((envelope >= 0.7 * usual).argmax())
    quiet = np.flatnonzero(envelope[:risen] < 0.25 * usual)
    return int(quiet[-1]) if quiet.size and quiet[-1] < stop else 0, stop


def _dominant(swing: np.ndarray) -> tuple[float, np.ndarray]:
    """The spectral line that carries most of some traces' variance, and those traces."""
    length = min(swing.shape[-1], _SEGMENT_FRAMES)
    ramp = np.linspace(-1, 1, length, dtype=np.float32)
    taper = np.sqrt(np.hanning(length + 2)[1:-1]).astype(np.float32)
    power = np.zeros((len(swing), _FFT_SIZE // 2 + 1), np.float32)
    for first in np.linspace(0, swing.shape[-1] - length, -(-swing.shape[-1] // length)).astype(
        int
    ):
        part = np.nan_to_num(swing[:, first : first + length])
        part = part - part.mean(axis=1, keepdims=True) - np.outer(part @ ramp / (ramp @ ramp), ramp)
        power += np.abs(np.fft.rfft(part * taper, _FFT_SIZE)) ** 2
    share = power / (power.sum(axis=1, keepdims=True) + 1e-30)
    count = min(_LEADING_TRACES, max(int(power.any(axis=1).sum()) // 4, 1))
    line = np.partition(share, -count, axis=0)[-count:].mean(axis=0)
    # Drift and ambient swings are broad: only what stands above its surroundings counts.
    reach = 5 * _FFT_SIZE // length
    floor = np.median(sliding_window_view(np.pad(line, reach, "reflect"), 2 * reach + 1), axis=1)
    hertz = np.fft.rfftfreq(_FFT_SIZE, 1 / RATE_HZ)
    standing = np.where(hertz >= max(LOWEST_HZ, 1.2 * RATE_HZ / length), line - 3 * floor, -np.inf)
    best = int(standing[:-1].argmax())
    below, at, above = np.log(line[best - 1 : best + 2] + 1e-30)
    shift = np.clip(0.5 * (below - above) / min(below - 2 * at + above, -1e-9), -0.5, 0.5)
    return float(hertz[best] + shift * hertz[1]), np.argsort(-share[:, best])[:count]


def _amplitudes(history: History, amplitude: np.ndarray, level: np.ndarray) -> dict[str, float]:
    units = history.power_units
    largest = {
        "amplitude_mw": amplitude[units == "MW", P],
        "amplitude_pu": amplitude[units == "pu", P],
        "amplitude_voltage_percent": np.nan_to_num(100 * amplitude[:, V] / level[:, V]),
        "amplitude_mhz": 1000 * amplitude[:, F],
    }
    return {name: float(values.max()) for name, values in largest.items() if values.any()}


def _decay_rate(envelope: np.ndarray, edge: int) -> float:
    """Per second, from a line through the envelope's logarithm. Negative if it grows."""
    inner = np.arange(edge // 2, len(envelope) - edge // 2)
    inner = inner[envelope[inner] > 0]
    if len(inner) < RATE_HZ:
        return np.nan
    return -float(np.polyfit(inner / RATE_HZ, np.log(envelope[inner]), 1, w=envelope[inner])[0])
