"""Measures an oscillation: its frequency, when it ran, its amplitude and its damping."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.core.traces import deviation, mean, median
from phasorguard.core.windows import CHANNELS, F, P, Q, V
from phasorguard.detect.history import History
from phasorguard.detect.segments import cut
from phasorguard.detect.spectral_lines import (
    HIGHEST_SHARE,
    LOWEST_HZ,
    amplitude_spectra,
    peak_offset,
    resolution_of,
)
from phasorguard.prepare.clean import fill_gaps, runs

RINGDOWN_S = 10
"""For this long after a voltage or frequency event, the swings are that event's own."""
REJOIN_S = 20
"""An oscillation that fades and returns within this time is one finding."""
_COARSE_BELOW_HZ, _LEADING_TRACES, _MOST_LINES = 0.3, 8, 3
_CYCLES, _SHORTEST_WINDOW_S, _LONG_WINDOW_S = 4, 1.5, 12
"""The envelope's window. A slow oscillation gets half as many cycles, to keep it short."""
_HELD_CYCLES, _HELD_S = 2, 1.8
"""What the window's edges and the repair of spikes leave of five cycles and five seconds."""
_FEWEST_CYCLES, _LEAST_DAMPING_PERCENT, _NEW_IN_PER_UNIT = 4, 0.2, 5
_PROMINENT = 4.5
"""A line's height over its surroundings. Noise reaches it in about one bin in a million."""
_LOGGED = np.array([0.05, 0.05, 7e-4, 2.5e-3])
"""Amplitudes of P and Q in per unit, V as a share, and F in Hz, below which every grid swings."""


@dataclass(frozen=True, eq=False)
class Oscillation:
    frequency_hz: float
    start_s: float
    end_s: float
    ongoing: bool
    ringdown: bool
    past_limit: bool
    amplitude: np.ndarray
    """(PMUs, 4), in the traces' units."""
    sees: np.ndarray
    leading: np.ndarray
    damping: dict[str, float]
    statistics: dict[str, float]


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
        self.start_s, self.floor = first / self.rate_hz, resolution_of(self.level).ravel()
        self.patchy = np.isnan(self.values.sum(axis=1))
        self.bridged = self.values.copy() if self.patchy.any() else self.values
        self.bridged[self.patchy] = _bridged(self.values[self.patchy])
        self.resolution_hz = self.rate_hz / values.shape[-1]

    def lines(
        self, rows: np.ndarray, low_hz: float, high_hz: float
    ) -> list[tuple[float, np.ndarray]]:
        """The separate lines in these rows, strongest first, each with its best rows."""
        hertz, share, inside = self._shares(rows, low_hz, high_hz)
        height = share.max(axis=0)
        found: list[tuple[float, np.ndarray]] = []
        peaks = _peaks(height, inside)
        for k in peaks[height[peaks] > 0.1 * height[peaks[:1]]].tolist():
            gaps_hz = [
                abs(hertz[k] - hz) - max(0.06 * hz, 4 * self.resolution_hz) for hz, _ in found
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
        height = np.sort(share, axis=0)[-_LEADING_TRACES:].mean(axis=0)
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
    best = np.argsort(-share[:, k])[:_LEADING_TRACES]
    best = best[share[best, k] >= 0.2 * share[best[0], k]]
    return float(hertz[k] + hertz[1] * peak_offset(share[best, k - 1 : k + 2].sum(axis=0))), rows[
        best
    ]


def _bridged(values: np.ndarray) -> np.ndarray:
    """Without NaN: a straight line across each gap, and level at both ends."""
    if np.isfinite(values).all():
        return values
    known, rows = np.isfinite(values), np.arange(len(values))
    values = values.copy()
    values[:, 0] = values[rows, known.argmax(axis=1)]
    values[:, -1] = values[rows, -1 - known[:, ::-1].argmax(axis=1)]
    fill_gaps(values, values.shape[1])
    return np.nan_to_num(values, copy=False)


def _held(envelopes: np.ndarray, points: int) -> np.ndarray:
    """The highest amplitude that each row keeps up for this many points."""
    if not envelopes.shape[-1]:
        return np.zeros(envelopes.shape[:-1])
    windows = sliding_window_view(
        np.nan_to_num(envelopes), min(points, envelopes.shape[-1]), axis=-1
    )
    return windows.min(axis=-1).max(axis=-1)


@dataclass(eq=False)
class Envelope:
    """How one line's amplitude goes over time, in the traces that show it best."""

    swings: Swings
    hertz: float
    leading: np.ndarray
    limit: np.ndarray
    """The amplitude at which each row passes the limit."""
    nearest_hz: float = np.inf
    """The distance to the next line, which the window must be long enough to shut out."""

    def __post_init__(self) -> None:
        swings, count = self.swings, self.swings.values.shape[1]
        window_s = float(np.clip(_CYCLES / self.hertz, _SHORTEST_WINDOW_S, _LONG_WINDOW_S))
        window_s = max(window_s, _CYCLES / 2 / self.hertz)
        window_s = max(window_s, min(2 / self.nearest_hz, count / swings.rate_hz / 3))
        self.width = min(round(window_s * swings.rate_hz), round(0.8 * count))
        self.hop = max(self.width // 8, 1)
        self.own = swings.envelopes(self.leading, self.hertz, self.width, slice(None), self.hop)
        self.time_s = (
            swings.start_s
            + (self.hop * np.arange(self.own.shape[1]) + self.width / 2) / swings.rate_hz
        )
        self.point_s, self.window_s = self.hop / swings.rate_hz, self.width / swings.rate_hz
        self.hold_s = max(_HELD_CYCLES / self.hertz, _HELD_S)
        self.hold = min(round(self.hold_s / self.point_s), len(self.time_s) // 4) + 1

    def undisturbed(self, time_s: np.ndarray, window_s: float) -> np.ndarray:
        since_s = time_s[:, None] - self.swings.history.onsets_s
        return ~((since_s > -window_s / 2) & (since_s < RINGDOWN_S + window_s / 4)).any(axis=1)

    @cached_property
    def counted(self) -> np.ndarray:
        """The points that give the size: all, unless the line outlives an event's ringdown."""
        clear = self.undisturbed(self.time_s, self.window_s)
        if (
            clear.all()
            or not (after := self.own[:, clear & (np.arange(len(clear)) > clear.argmin())]).size
        ):
            return np.ones_like(clear)
        third = -(-after.shape[1] // 3)
        steady = median(after[:, -third:]) > 0.6 * median(after[:, :third])
        level = _held(after, self.hold) / _held(self.own, 1)
        outlives = (level > 0.4) | (steady & (level > 0.05) & (after.shape[1] > 2 * self.hold))
        return clear if 2 * outlives.sum() >= len(outlives) else np.ones_like(clear)

    @cached_property
    def shape(self) -> np.ndarray:
        """The leading traces' mean envelope, which holds 1 at its highest."""
        top = _held(self.own * self.counted, self.hold) + self.swings.floor[self.leading]
        shape = median(self.own / top[:, None], axis=0)
        shape = _bridged(shape[None])[0]
        return shape / (_held(shape * self.counted, self.hold) + 1e-30)

    def extent(self) -> tuple[int, int]:
        """The points from where the envelope rises out of the background to where it fades."""
        shape = self.shape
        past = (_held(self.own * self.counted, self.hold) / self.limit[self.leading]).max()
        gain = np.minimum(shape, 1) - min(0.45, 0.8 / max(past, 1))
        total = np.concatenate([[0], gain.cumsum()])
        stop = int((total - np.minimum.accumulate(total)).argmax())
        first = int(total[: stop + 1].argmin())
        _, starts, stops = runs(gain[None] > 0)
        reach = max(REJOIN_S, 2 / self.hertz) / self.point_s
        strong = [
            (a, b)
            for a, b in zip(starts, stops, strict=True)
            if b - a >= 2 * self.hold and _held(shape[a:b], self.hold) > min(0.7, 1 / max(past, 1))
        ]
        for a, b in [*strong, *strong[::-1]]:
            if a - stop < reach and first - b < reach:
                first, stop = min(first, a), max(stop, b)
        return first, max(stop, first + 1)

    def measure(self) -> Oscillation | None:
        swings, shape, hertz = self.swings, self.shape, self.hertz
        if self.width < 1.5 * swings.rate_hz / hertz or not shape.any():
            return None
        first, stop = self.extent()
        samples = slice(first * self.hop, (stop - 1) * self.hop + self.width)
        # The envelope's window lets in neighbouring frequencies, so it may have followed one.
        hertz = swings.peak_near(
            hertz,
            self.leading,
            samples,
            min(1, self.nearest_hz * self.window_s / 2) / self.window_s,
        )
        amplitude = self._amplitudes(hertz, first, stop, samples)
        if self.nearest_hz * self.window_s < 1.9:
            # The window is too short to shut out the next line, but the spectrum does.
            amplitude = np.minimum(amplitude, 1.2 * swings.heights(hertz, samples))
        cut_off = (first == 0) + (stop == len(shape))
        cycles = ((stop - first) * self.point_s + self.window_s / 2 * cut_off) * hertz
        start_s, damping = self._start_s(first), self._damping(first, stop)
        growth = amplitude / (self._ambient(hertz, start_s) + swings.floor)
        past_limit = cycles >= _FEWEST_CYCLES and self._passes(amplitude, growth, hertz, samples)
        amplitude, growth = (one.reshape(-1, len(CHANNELS)) for one in (amplitude, growth))
        share = np.nan_to_num(amplitude / np.fmax.reduce(amplitude, axis=0))
        faded_s = (len(shape) - stop) * self.point_s
        return Oscillation(
            frequency_hz=hertz,
            start_s=start_s,
            end_s=float(self.time_s[stop - 1]) if faded_s else swings.history.end_s,
            ongoing=faded_s < max(REJOIN_S - self.window_s / 2, self.window_s / 2),
            ringdown=self._dies_away(first)
            and damping.get("damping_percent", np.inf) > _LEAST_DAMPING_PERCENT,
            past_limit=past_limit,
            amplitude=amplitude,
            sees=np.where(np.isnan(growth), share > 0.2, (growth > 3) | (share > 0.5)).any(axis=1),
            leading=self.leading,
            damping=damping,
            statistics=self._statistics(amplitude, growth.ravel(), samples, cycles),
        )

    def _passes(
        self, amplitude: np.ndarray, growth: np.ndarray, hertz: float, samples: slice
    ) -> bool:
        """Whether some trace is past the limit with a true line, and not with noise."""
        ratio = np.nan_to_num(amplitude / self.limit).reshape(-1, len(CHANNELS))
        # Per unit gives no MW for certain, so such a swing must also be new.
        in_per_unit = self.swings.history.power_units == "pu"
        ratio[:, P] *= ~in_per_unit | (growth[P :: len(CHANNELS)] >= _NEW_IN_PER_UNIT)
        passing = np.argsort(-ratio.ravel())[: min((ratio >= 1).sum(), _LEADING_TRACES)]
        return bool(
            passing.size and self.swings.prominence(passing, hertz, samples).max() >= _PROMINENT
        )

    def _ambient(self, hertz: float, start_s: float) -> np.ndarray:
        """Every row's amplitude at this frequency before the start; NaN where that is unknown."""
        swings = self.swings
        before_s = start_s - swings.start_s
        count = max(round((before_s - min(self.window_s / 8, before_s / 4)) * swings.rate_hz), 0)
        width = min(self.width, count)
        if width < 0.8 * swings.rate_hz / hertz:
            # Under a cycle shows no line, and the whole of the trace's movement must stand in.
            enough = count >= 0.5 * swings.rate_hz
            return 2 * deviation(swings.values[:, : count * enough])
        before = swings.envelopes(slice(None), hertz, width, slice(count), max(width // 4, 1))
        # One or two windows may happen to be quiet.
        moves = np.ptp(swings.bridged[:, :count], axis=1) > 0
        return np.where(moves, np.sqrt(mean(before**2)) * (1 + width / count / 2), np.nan)

    def _amplitudes(self, hertz: float, first: int, stop: int, samples: slice) -> np.ndarray:
        """Of every row. The window is fitted to the oscillation: a longer one lets in less else."""
        swings, steady = self.swings, (self.shape[first:stop] > 0.8).sum() * self.hop
        shortest = round(max(_CYCLES / 2 / hertz, _SHORTEST_WINDOW_S) * swings.rate_hz)
        brief = np.isinf(self.nearest_hz) and (stop - first) * self.hop < self.width
        width = int(
            np.clip(steady // 3, min(shortest, self.width) if brief else self.width, 3 * self.width)
        )
        hop = max(width // 8, 1)
        every = swings.envelopes(slice(None), hertz, width, samples, hop)
        time_s = (
            swings.start_s
            + (samples.start + hop * np.arange(every.shape[1]) + width / 2) / swings.rate_hz
        )
        clear = self.undisturbed(time_s, width / swings.rate_hz)
        if not self.counted.all() and clear.any():
            every = every[:, clear]
        held = _held(every, min(round(self.hold_s * swings.rate_hz / hop), every.shape[1] // 2) + 1)
        return np.where(np.isfinite(every).any(axis=1), held, np.nan)

    def _start_s(self, first: int) -> float:
        """Where the envelope is half way up or, if it rises slowly, where it leaves the ground."""
        shape = self.shape
        if (half := int((shape[first:] >= 0.45).argmax())) * self.point_s < self.window_s / 2:
            first += half
        start_s = float(self.time_s[first]) if first else self.swings.start_s
        low = np.flatnonzero(shape[:first] < max(0.15, 1.3 * np.nan_to_num(median(shape[:first]))))
        if (
            low.size
            and ((shape[first:] > 0.85).argmax() + first - low[-1]) * self.point_s > self.window_s
        ):
            start_s = min(float(self.time_s[low[-1]]) + self.window_s / 4, start_s)
        # The window smears an event's first swing into the time before it.
        onsets_s = self.swings.history.onsets_s
        return min((at for at in onsets_s if 0 < at - start_s < self.window_s / 2), default=start_s)

    def _dies_away(self, first: int) -> bool:
        """Whether it falls from an early peak, as a free swing does, and holds no plateau."""
        shape = self.shape[first:][self.counted[first:]]
        if not shape.size:
            return True
        top = int(shape.argmax())
        share = shape / shape[top]
        after = share[top:]
        after = after[: np.append(after < 0.2, True).argmax() + 1]
        plateau_s, decay_s = (share >= 0.7).sum() * self.point_s, (after < 0.7).sum() * self.point_s
        faded = median(after[-max(len(after) // 5, 1) :]) < 0.4
        early = top * self.point_s < max(1.5 * self.window_s, len(after) * self.point_s / 4)
        return bool(
            faded and (plateau_s < 0.6 * self.window_s or (early and decay_s > 0.6 * plateau_s))
        )

    def _damping(self, first: int, stop: int) -> dict[str, float]:
        """Over the whole, while it grows, and while it decays. An edge that is sharper than the
        window says nothing."""
        shape, edge = (
            np.where(self.counted, self.shape, np.nan),
            round(self.window_s / self.point_s),
        )
        high = np.flatnonzero(shape >= 0.9 * np.fmax.reduce(shape[first:stop]))
        if not high.size:
            return {}
        faint = np.flatnonzero(self.shape < 0.25)
        spans = {
            "damping_percent": (
                first + edge // 3 * (first > 0),
                stop - edge // 3 * (stop < len(shape)),
            ),
            "growth_damping_percent": (faint[faint < high[0]].max(initial=-1) + 1, high[0]),
            "decay_damping_percent": (high[-1], faint[faint > high[-1]].min(initial=len(shape))),
        }
        damping = {}
        for name, (a, b) in spans.items():
            points = a + np.flatnonzero(shape[a:b] > 0)
            whole = name == "damping_percent"
            if len(points) >= (3 if whole else 0.6 * edge) and (
                whole or np.ptp(shape[points]) > 0.3
            ):
                slope = np.polyfit(self.time_s[points], np.log(shape[points]), 1, w=shape[points])[
                    0
                ]
                damping[name] = float(-100 * slope / (2 * np.pi * self.hertz))
        return damping

    def _statistics(
        self, amplitude: np.ndarray, growth: np.ndarray, samples: slice, cycles: float
    ) -> dict[str, float]:
        swings, units = self.swings, self.swings.history.power_units
        scaled = amplitude / _LOGGED
        own = self.own[:, samples.start // self.hop : (samples.stop - self.width) // self.hop + 1]
        own = own[:, own.shape[1] // 4 : own.shape[1] - own.shape[1] // 8]
        scaled[:, V] /= swings.level[:, V]
        scaled[:, [P, Q]] *= np.select([units == "MW", units == "pu"], [0.01, 1], 0)[:, None]
        grown = float(median(growth[self.leading]))
        prominence = float(median(swings.prominence(self.leading, self.hertz, samples)))
        return {
            "size": float(np.fmax.reduce(scaled[:, [P, V, F]], axis=None)),
            "against_last_minutes": grown,
            "new_line": min(np.nan_to_num(grown, nan=1), prominence),
            "widespread": float(median(growth)),
            "at_its_largest": float(
                median(
                    growth.reshape(scaled.shape)[
                        np.nan_to_num(scaled).argmax(axis=0), range(len(CHANNELS))
                    ]
                )
            ),
            "prominence": prominence,
            "cycles": min(cycles, 20) / 10,
            "length": min(cycles / self.hertz, 20) / 10,
            "steadiness": 0.1 / (float(median(deviation(own) / mean(own))) + 0.03),
        }
