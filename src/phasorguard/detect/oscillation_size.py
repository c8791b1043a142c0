"""Measures an oscillation: its frequency, when it ran, its amplitude and its damping."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasorguard.core.traces import deviation, mean, median
from phasorguard.core.windows import CHANNELS, F, P, Q, V
from phasorguard.detect.swings import LEADING_TRACES, Swings, bridge_gaps
from phasorguard.prepare.clean import runs

RINGDOWN_S = 10
"""For this long after a voltage or frequency event, the swings are that event's own."""
REJOIN_S = 20
"""An oscillation that fades and returns within this time is one finding."""
_CYCLES, _SHORTEST_WINDOW_S, _LONG_WINDOW_S = 4, 1.5, 12
"""The envelope's window. A slow oscillation gets half as many cycles, to keep it short."""
_HELD_CYCLES, _HELD_S = 2, 1.8
"""What the window's edges and the repair of spikes leave of five cycles and five seconds."""
_FEWEST_CYCLES, _LEAST_DAMPING_PERCENT, _NEW_IN_PER_UNIT = 4, 0.2, 5
_GROWING = 1.15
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
    running: bool = False
    """Whether the line was found before, so that it is no event's ringdown."""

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
        if self.running and clear.sum() >= self.hold:
            return clear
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
        shape = bridge_gaps(shape[None])[0]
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
        passing = np.argsort(-ratio.ravel())[: min((ratio >= 1).sum(), LEADING_TRACES)]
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
        if stop == len(self.shape) and self.shape[-1] > max(
            _GROWING, self.shape[:-1].max(initial=0)
        ):
            # What is still growing is as large as its latest swings.
            latest = slice(-min(shortest, self.width), None)
            held = np.fmax(
                held, swings.envelopes(slice(None), hertz, -latest.start, latest, hop)[:, 0]
            )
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
