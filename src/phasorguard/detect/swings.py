"""The swings of every trace over a span of time: their spectral lines and their envelopes."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.core.traces import median
from phasorguard.detect.history import History
from phasorguard.detect.segments import cut
from phasorguard.detect.spectral_lines import (
    HIGHEST_SHARE,
    LOWEST_HZ,
    amplitude_spectra,
    peak_offset,
    resolution_of,
)
from phasorguard.prepare.clean import fill_gaps

LEADING_TRACES = 8
"""So many of the traces that show a line best stand for it."""
_COARSE_BELOW_HZ, _MOST_LINES, _FEWEST_SAMPLES = 0.3, 3, 8


class Swings:
    """Every trace over a span of time, less its level. Rows are PMUs x channels."""

    def __init__(self, history: History, start_s: float, about_hz: float) -> None:
        clock, slow = history.clock, about_hz < _COARSE_BELOW_HZ
        series = history.coarse if slow else history.traces
        self.history, self.averaged = history, clock.coarse if slow else 1
        self.rate_hz = clock.rate_hz / self.averaged
        first = max(int(start_s * self.rate_hz), 0)
        values = history.live(series, first, series.end)
        self.level = median(values[..., :: max(values.shape[-1] // 50, 1)])
        self.values = (values - self.level[..., None]).reshape(-1, values.shape[-1])
        for fault_s in history.faults_s:
            begins, ends = (max(at_s * self.rate_hz - first, 0) for at_s in fault_s)
            if ends:
                self.values[:, max(int(begins) - 1, 0) : int(ends) + 2] = np.nan
        self.start_s, self.floor = first / self.rate_hz, resolution_of(self.level).ravel()
        self.patchy = np.isnan(self.values.sum(axis=1))
        self.bridged = self.values.copy() if self.patchy.any() else self.values
        self.bridged[self.patchy] = bridge_gaps(self.values[self.patchy])
        self.resolution_hz = self.rate_hz / values.shape[-1]

    def between(self, start_s: float, end_s: float) -> slice:
        """The samples of these times, with a margin for the spectrum's taper."""
        margin_s = (end_s - start_s) / 10
        edges_s = np.array([start_s - margin_s, end_s + margin_s]) - self.start_s
        return slice(*np.rint(edges_s * self.rate_hz).astype(int).clip(0, self.values.shape[1]))

    def lines(
        self, rows: np.ndarray, low_hz: float, high_hz: float, samples: slice = slice(None)
    ) -> list[tuple[float, np.ndarray]]:
        """The separate lines in these rows, strongest first, each with its best rows."""
        if (count := len(self.values[0, samples])) < _FEWEST_SAMPLES:
            return []
        hertz, share, inside = self._shares(rows, low_hz, high_hz, samples)
        height = share.max(axis=0)
        found: list[tuple[float, np.ndarray]] = []
        peaks = _peaks(height, inside)
        for k in peaks[height[peaks] > 0.15 * height[peaks[:1]]].tolist():
            gaps_hz = [
                abs(hertz[k] - hz) - max(0.06 * hz, 3 * self.rate_hz / count) for hz, _ in found
            ]
            if min(gaps_hz, default=1) > 0 and len(found) < _MOST_LINES:
                found.append(_line_at(k, hertz, share, rows))
        return found

    def dominant_line(self, low_hz: float, high_hz: float) -> list[tuple[float, np.ndarray]]:
        """The one line, if any, that carries most of some traces' variance."""
        rows = np.flatnonzero(np.isfinite(self.values).mean(axis=1) > 0.5)
        if not rows.size:
            return []
        hertz, share, inside = self._shares(rows, low_hz, high_hz)
        height = np.sort(share, axis=0)[-LEADING_TRACES:].mean(axis=0)
        # Drift and ambient swings are broad: only what stands above its surroundings counts.
        reach = round(5 * self.resolution_hz / hertz[1])
        height -= 3 * median(sliding_window_view(np.pad(height, reach, "reflect"), 2 * reach + 1))
        return [_line_at(k, hertz, share, rows) for k in _peaks(height, inside)[:1]]

    def peak_near(self, hertz: float, rows: np.ndarray, samples: slice, reach_hz: float) -> float:
        """The frequency at which these rows really swing most, in these samples."""
        frequencies, share, _ = self._shares(rows, hertz, hertz, samples)
        peaks = _peaks(share.sum(axis=0), np.abs(frequencies - hertz) <= reach_hz)
        return _line_at(peaks[0], frequencies, share, rows)[0] if peaks.size else hertz

    def _shares(
        self, rows: np.ndarray, low_hz: float, high_hz: float, samples: slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Frequencies, each row's share of power at each, and which lie in the range sought."""
        hertz, spectra = self._spectra(rows, samples)
        low_hz = max(low_hz, 0.9 * LOWEST_HZ, 2 * self.resolution_hz)
        high_hz = min(high_hz, 1.05 * HIGHEST_SHARE * self.history.clock.rate_hz)
        total = (spectra**2).sum(axis=1, keepdims=True, where=hertz >= low_hz / 2)
        return hertz, spectra**2 / (total + 1e-30), (hertz >= low_hz) & (hertz <= high_hz)

    def _spectra(self, rows: np.ndarray, samples: slice) -> tuple[np.ndarray, np.ndarray]:
        values = self.bridged[rows, samples]
        count = values.shape[1]
        # Changes, and not levels, so that a step or a drift has no more weight than a spike.
        values = np.diff(values, prepend=values[:, :1])
        largest = 3 * np.sort(np.abs(values))[:, int(0.97 * count), None]
        values = np.clip(values, -largest, largest)
        edge = np.minimum(np.arange(count) + 1, count - np.arange(count)) / (0.2 * count)
        taper = np.sin(np.pi / 2 * edge.clip(max=1)) ** 2
        size = 1 << int(np.ceil(np.log2(4 * count)))
        spectra = amplitude_spectra(
            (values - values.mean(axis=1, keepdims=True)) * taper.astype("f"), size
        )
        hertz = np.fft.rfftfreq(size, 1 / self.rate_hz)
        gain = np.maximum(2 * np.sin(np.pi * hertz / self.rate_hz), 2 * np.pi / count)
        return hertz, spectra * (size / taper.sum() / gain).astype("f")

    def heights(self, hertz: float, samples: slice) -> np.ndarray:
        """Every row's mean amplitude at one frequency."""
        count = len(self.values[0, samples])
        return self.envelopes(slice(None), hertz, count, samples, count)[:, 0]

    def prominence(self, rows: np.ndarray, hertz: float, samples: slice) -> np.ndarray:
        """The height of a line over the median of the spectrum around it, in each of these rows."""
        frequencies, spectra = self._spectra(rows, samples)
        resolution_hz = self.rate_hz / len(self.values[0, samples])
        apart = np.abs(frequencies - hertz)
        around = apart < max(10 * resolution_hz, 0.3 * hertz)
        # Ambient falls with frequency, so a tilt is taken out before they are compared.
        tilted = spectra * np.sqrt(frequencies / hertz).astype("f")
        height = tilted[:, apart <= max(resolution_hz, 0.02 * hertz)].max(axis=1)
        return height / (median(tilted[:, around]) + self.floor[rows] / 10)

    def envelopes(
        self, rows: np.ndarray | slice, hertz: float, width: int, samples: slice, hop: int
    ) -> np.ndarray:
        """The amplitude in windows of `width` samples, by a weighted fit of a sine and a line."""
        time = np.arange(width) - width / 2
        taper, turn = np.hanning(width + 2)[1:-1], 2 * np.pi * hertz / self.rate_hz
        basis = np.stack([np.cos(turn * time), np.sin(turn * time), time**0, time / width], axis=1)
        kernel = (np.linalg.pinv(basis.T * taper @ basis) @ basis.T)[:2] * taper

        def filtered(series: np.ndarray, weights: np.ndarray) -> np.ndarray:
            """Block by block, so that overlapping windows need no copies."""
            blocks, count = -(-width // hop), (series.shape[1] - width) // hop + 1
            series = cut(series, 0, (count + blocks - 1) * hop, 0).reshape(len(series), -1, hop)
            weights = cut(weights.astype(np.float32), 0, blocks * hop, 0).reshape(-1, hop)
            parts = (series @ weights.T).reshape(*series.shape[:2], -1, blocks)
            return np.sum([parts[:, k : k + count, :, k] for k in range(blocks)], axis=0)

        amplitude = np.linalg.norm(filtered(self.bridged[rows, samples], kernel), axis=-1)
        if (patchy := self.patchy[rows]).any():
            known = np.isfinite(self.values[rows, samples][patchy]).astype(np.float32)
            share = filtered(known, taper[None] / taper.sum())[..., 0]
            amplitude[patchy] = np.where(share > 0.7, amplitude[patchy] / share.clip(0.7), np.nan)
        # Averaging frames into coarse samples weakens a sine by a known factor.
        return (
            amplitude * np.sinc(hertz / self.history.clock.rate_hz) / np.sinc(hertz / self.rate_hz)
        )


def _peaks(height: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The local maxima, highest first."""
    middle = height[1:-1]
    peaks = 1 + np.flatnonzero((middle >= height[:-2]) & (middle > height[2:]) & inside[1:-1])
    return peaks[np.argsort(-height[peaks])]


def _line_at(
    k: int, hertz: np.ndarray, share: np.ndarray, rows: np.ndarray
) -> tuple[float, np.ndarray]:
    best = np.argsort(-share[:, k])[:LEADING_TRACES]
    best = best[share[best, k] >= 0.2 * share[best[0], k]]
    return float(hertz[k] + hertz[1] * peak_offset(share[best, k - 1 : k + 2].sum(axis=0))), rows[
        best
    ]


def bridge_gaps(values: np.ndarray) -> np.ndarray:
    """Without NaN: a straight line across each gap, and level at both ends."""
    if np.isfinite(values).all():
        return values
    known, rows = np.isfinite(values), np.arange(len(values))
    values = values.copy()
    values[:, 0] = values[rows, known.argmax(axis=1)]
    values[:, -1] = values[rows, -1 - known[:, ::-1].argmax(axis=1)]
    fill_gaps(values, values.shape[1])
    return np.nan_to_num(values, copy=False)
