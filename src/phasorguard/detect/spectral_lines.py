"""Watches every trace's spectrum for lines that are new, or that near the oscillation limit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from phasorguard.core.traces import mean, median
from phasorguard.core.windows import CHANNELS, F, P, V
from phasorguard.detect.history import History
from phasorguard.detect.limits import TOLERANCE, Limits

LOWEST_HZ, HIGHEST_SHARE = 0.05, 0.4
"""Oscillations are sought from this frequency up to this share of the frame rate."""
BASE_MVA = 100
"""Assumed for power in per unit."""
_BANDS = ((4, 2, 0.95, np.inf), (16, 5, 0.12, 1.2), (64, 10, 0.9 * LOWEST_HZ, 0.27))
"""Seconds in a window, seconds between windows, and the lowest and highest frequency."""
_NEAR_LIMIT = 0.3
"""Five cycles at the limit reach more than this share of it, in some window."""
_PROMINENT, _SIDE_BINS = 3.0, 8
_AMBIENT_S, _MOST_LINES = 180, 6
_RESOLUTION = np.array([2e-5, 2e-5, 4e-6, 5e-7], np.float32)
"""Of each channel, relative to its level."""


class Line(NamedTuple):
    frequency_hz: float
    resolution_hz: float
    start_s: float
    end_s: float
    traces: np.ndarray
    """Those that show it most clearly, as positions in (PMUs x channels)."""
    strength: np.ndarray


def limit_amplitudes(history: History, limits: Limits) -> np.ndarray:
    """The amplitude (PMUs, 4) at which each trace passes the limit; infinite where none applies."""
    amplitude = np.full((len(history.pmus), len(CHANNELS)), np.inf, np.float32)
    amplitude[history.power_units == "MW", P] = limits.oscillation_mw
    amplitude[history.power_units == "pu", P] = limits.oscillation_mw / BASE_MVA
    amplitude[:, V] = (
        np.nan_to_num(history.level, nan=np.inf) * limits.oscillation_voltage_percent / 100
    )
    amplitude[:, F] = limits.oscillation_mhz / 1000
    return TOLERANCE * amplitude


def resolution_of(level: np.ndarray) -> np.ndarray:
    """The smallest amplitude that means anything in each trace, from their levels (PMUs, 4)."""
    level = np.nan_to_num(np.abs(level))
    level[:, :V] = np.hypot(*level[:, :V].T)[:, None]
    return level * _RESOLUTION + np.float32(1e-12)


def amplitude_spectra(values: np.ndarray, size: int | None = None) -> np.ndarray:
    """Of each row, so that a sine that fills `size` samples gives its amplitude."""
    # Only with a scale does NumPy stay in single precision, which is many times as fast.
    return 2 * np.abs(np.fft.rfft(values, size, norm="forward"))


def peak_offset(heights: np.ndarray) -> float:
    """Where the top of a spectral peak lies, in bins from the middle one of three."""
    below, at, above = np.log(heights + 1e-30)
    return float(np.clip(0.5 * (below - above) / min(below - 2 * at + above, -1e-9), -1, 1))


@dataclass(eq=False)
class _Band:
    coarse: bool
    rate_hz: float
    window: int
    hop: int
    bins: range
    taper: np.ndarray
    ambient: np.ndarray
    """(traces, bins): the running mean of the power."""
    windows: np.ndarray
    """How many went into each trace's mean."""


class SpectralLines:
    def __init__(self, history: History) -> None:
        self.history, self._bands, clock = history, [], history.clock
        traces = len(history.pmus) * len(CHANNELS)
        for window_s, hop_s, low_hz, high_hz in _BANDS:
            coarse = np.isfinite(high_hz)
            rate_hz = clock.rate_hz / (clock.coarse if coarse else 1)
            window, hop = round(window_s * rate_hz), max(round(hop_s * rate_hz), 1)
            top_hz = min(high_hz, HIGHEST_SHARE * clock.rate_hz)
            bins = range(round(low_hz * window_s), min(round(top_hz * window_s) + 1, window // 2))
            if len(bins) and top_hz >= low_hz:
                taper = np.hanning(window + 2)[1:-1].astype(np.float32)
                state = np.zeros((traces, len(bins) + 2), np.float32), np.zeros(traces, np.float32)
                self._bands.append(
                    _Band(coarse, rate_hz, window, hop, bins, taper / taper.mean(), *state)
                )

    def step(self, limit: np.ndarray, stands_out: float) -> list[Line]:
        """The lines of the newest step. `stands_out` is a ratio of amplitudes."""
        history, lines = self.history, []
        for band in self._bands:
            series = history.coarse if band.coarse else history.traces
            first = history.newest.start * series.per_second // band.hop * band.hop + band.hop
            stops = {*range(first, series.end + 1, band.hop), *[series.end] * history.last_step}
            if stops := {stop for stop in stops if stop >= 0.6 * band.window}:
                start = min(stops) - band.window
                values = history.live(series, start, series.end)
                windows = np.stack(
                    [values[..., k - start - band.window : k - start] for k in sorted(stops)]
                )
                lines += self._lines(band, windows, sorted(stops), limit.ravel(), stands_out)
        return lines

    def _lines(
        self,
        band: _Band,
        windows: np.ndarray,
        stops: list[int],
        limit: np.ndarray,
        stands_out: float,
    ) -> list[Line]:
        level = windows.mean(axis=-1)
        whole = np.isfinite(level)
        if not whole.all():
            level[~whole] = mean(windows[~whole])
        windows -= level[..., None]
        if not whole.all():
            windows[np.isnan(windows)] = 0
        windows *= band.taper
        spectrum = amplitude_spectra(windows.reshape(len(stops), -1, band.window))
        amplitude = spectrum[..., band.bins.start - 1 : band.bins.stop + 1]
        floor = resolution_of(np.fmax.reduce(np.abs(level))).reshape(-1, 1)
        # Neighbouring bins steady an estimate that may rest on a few windows.
        ambient = (band.ambient[:, :-2] + band.ambient[:, 1:-1] + band.ambient[:, 2:]) / 3
        ambient = np.sqrt(ambient) + floor
        new = (
            stands_out * ambient * np.where(band.windows > 0, 1 + 1 / band.windows, np.inf)[:, None]
        )
        inner = amplitude[..., 1:-1]
        high = np.flatnonzero(inner > np.minimum(new, _NEAR_LIMIT * limit[:, None]))
        window, trace, place = np.unravel_index(high, inner.shape)
        self._learn(band, amplitude**2, whole.reshape(len(stops), -1), floor)
        if not trace.size:
            return []
        height, own = inner[window, trace, place], place + band.bins.start
        # The first bin holds the trace's drift, and may be higher than a line beside it.
        peaks = ((height >= spectrum[window, trace, own - 1]) | (own == 2)) & (
            height > spectrum[window, trace, own + 1]
        )
        window, trace, place, height, own = (v[peaks] for v in (window, trace, place, height, own))
        sides = (own[:, None] + np.arange(-_SIDE_BINS, _SIDE_BINS + 1)).clip(
            1, spectrum.shape[-1] - 1
        )
        prominence = height / (
            median(spectrum[window[:, None], trace[:, None], sides]) + floor[trace, 0]
        )
        strength = np.minimum(prominence, 10) * np.maximum(
            height / new[trace, place], 3 * height / limit[trace]
        )
        strength[prominence < _PROMINENT] = 0
        lines = []
        for k in np.unique(window[strength > 0]).tolist():
            left = np.where(window == k, strength, 0)
            for _ in range(_MOST_LINES):
                if not left[best := left.argmax()]:
                    break
                same = np.flatnonzero((np.abs(own - own[best]) <= 1) & (left > 0))
                shift = peak_offset(spectrum[k, trace[best], own[best] - 1 : own[best] + 2])
                bin_hz, end_s = band.rate_hz / band.window, stops[k] / band.rate_hz
                hertz = float((own[best] + shift) * bin_hz)
                lines.append(
                    Line(hertz, bin_hz, end_s - 1 / bin_hz, end_s, trace[same], left[same])
                )
                left[same] = 0
        return lines

    def _learn(self, band: _Band, power: np.ndarray, whole: np.ndarray, floor: np.ndarray) -> None:
        """An event may raise the ambient only slowly, so that it goes on standing out."""
        count = whole.sum(axis=0, dtype=np.float32)
        most = np.where(band.windows[:, None] >= 2, 6 * band.ambient + floor**2, np.inf)
        total = np.minimum(power, most).sum(axis=0, where=whole[..., None])
        band.windows = np.minimum(band.windows + count, _AMBIENT_S * band.rate_hz / band.hop)
        band.ambient += (total - count[:, None] * band.ambient) / np.maximum(band.windows, 1)[
            :, None
        ]
