"""Follows spectral lines through time, and turns those that count into findings."""

from dataclasses import dataclass, replace

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.windows import WINDOW_S, F, P, Q, V
from phasorguard.detect.confirmation import Judge
from phasorguard.detect.history import TRACE_SECONDS, History
from phasorguard.detect.limits import Limits
from phasorguard.detect.oscillation_size import REJOIN_S, Envelope, Oscillation
from phasorguard.detect.spectral_lines import Line, SpectralLines, limit_amplitudes
from phasorguard.detect.swings import Swings
from phasorguard.detect.window_verdicts import NOISE_SPREAD, WindowVerdicts
from phasorguard.detect.witnesses import witnesses

SAME_FREQUENCY = 0.04
MODEL_RANGE_HZ = (0.08, 6)
"""The classifier was shown no oscillation outside this range, and is not asked about one."""
_AMBIENT_S, _FIRST_LOOK_S, _NEXT_LOOK_S, _ONSET_WAIT_S = 30, 60, 30, 10
_NEW = 1.5
_LIKELY_LOGIT, _MOST_TRACKS, _LEADING_TRACES = 1.5, 16, 12


@dataclass(eq=False)
class _Track:
    """A place in the spectrum where lines keep showing. The classifier's proposal has none."""

    low_hz: float
    high_hz: float
    resolution_hz: float
    first_s: float
    last_s: float
    strength: np.ndarray | None
    """For each trace, summed over the lines."""
    looked_s: float
    lines: int = 1


@dataclass(eq=False)
class _Running:
    finding: Finding
    oscillation: Oscillation
    looked_s: float


class Oscillations:
    def __init__(self, history: History, limits: Limits, judge: Judge) -> None:
        self.history, self.limits, self.judge = history, limits, judge
        self._spectra = SpectralLines(history)
        self._tracks: list[_Track] = []
        self._running: list[_Running] = []
        self._ended: list[Finding] = []

    @property
    def open(self) -> list[Finding]:
        return [one.finding for one in self._running]

    @property
    def undecided_since_s(self) -> float:
        """The start of the oldest line that has not been measured yet."""
        waiting = (
            one.first_s for one in self._tracks if one.looked_s < one.first_s + _FIRST_LOOK_S
        )
        return min(waiting, default=np.inf)

    def step(self, windows: WindowVerdicts) -> list[Finding]:
        history, closed = self.history, []
        limit, now_s = limit_amplitudes(history, self.limits).ravel(), history.end_s
        for line in self._spectra.step(limit, self.judge.proposes("oscillation")):
            self._follow(line)
        self._listen_to_model(windows)
        wait_s = _ONSET_WAIT_S * history.sudden_change_waits
        for one in list(self._running):
            due_s = one.looked_s + max(_NEXT_LOOK_S, 2 / one.oscillation.frequency_hz)
            if (history.last_step or now_s >= due_s + wait_s) and not self._goes_on(one, limit):
                self._running.remove(one)
                closed.append(one.finding)
                self._ended = [*self._ended[-20:], one.finding]
        for track in sorted(self._tracks, key=_weight, reverse=True):
            over = history.last_step or now_s - track.last_s >= REJOIN_S
            if over or now_s - track.looked_s >= _FIRST_LOOK_S + wait_s:
                closed += self._look(track, limit)
            if over:
                self._tracks.remove(track)
        return closed + self.open * history.last_step

    def _follow(self, line: Line) -> None:
        hertz, reach = line.frequency_hz, 0.6 * line.resolution_hz
        for track in self._tracks:
            if (
                track.strength is not None
                and track.resolution_hz == line.resolution_hz
                and track.low_hz - reach < hertz < track.high_hz + reach
                and track.high_hz - track.low_hz < 6 * reach
            ):
                break
        else:
            strength = np.zeros(self.history.traces[0:0].shape[:2]).ravel()
            track = _Track(
                hertz, hertz, line.resolution_hz, line.start_s, 0, strength, line.end_s, 0
            )
            self._tracks.append(track)
        assert track.strength is not None
        track.low_hz, track.high_hz = min(track.low_hz, hertz), max(track.high_hz, hertz)
        track.last_s, track.lines = line.end_s, track.lines + 1
        np.add.at(track.strength, line.traces, line.strength)
        if len(self._tracks) > _MOST_TRACKS:
            self._tracks.remove(min(self._tracks, key=_weight))

    def _listen_to_model(self, windows: WindowVerdicts) -> None:
        """The classifier proposes what has too little ambient before it for the statistics."""
        likely = windows.stop[windows.of("oscillation") > _LIKELY_LOGIT - NOISE_SPREAD][-1:]
        if not likely.size or self._running or any(one.strength is None for one in self._tracks):
            return
        steady = self.judge.classifier.steady(self.history, likely.tolist())
        if (steady.of("oscillation") > _LIKELY_LOGIT).any():
            end_s = likely[0] / self.history.clock.rate_hz
            self._tracks.append(
                _Track(*MODEL_RANGE_HZ, 0, end_s - 2 * WINDOW_S, end_s, None, end_s)
            )

    def _swings(self, start_s: float, about_hz: float) -> Swings:
        history = self.history
        return Swings(
            history,
            max(start_s, history.end_s - (TRACE_SECONDS - 2) * history.clock.second_s),
            about_hz,
        )

    def _look(self, track: _Track, limit: np.ndarray) -> list[Finding]:
        since_s = max(
            track.first_s - _AMBIENT_S, track.looked_s - _overlap_s(track.low_hz) - _AMBIENT_S
        )
        track.looked_s, closed = self.history.end_s, []
        # A line in one short window alone is a transient's, or noise.
        if track.lines < 2 and track.resolution_hz > 0.1 and not self.history.last_step:
            return []
        reach = 1.2 * track.resolution_hz
        low_hz, high_hz = track.low_hz - reach, track.high_hz + reach
        swings = self._swings(since_s, track.high_hz)
        if track.strength is None:
            found = swings.dominant_line(low_hz, high_hz)
        else:
            leading = np.argsort(-track.strength)[:_LEADING_TRACES]
            # A stronger line nearby would otherwise pass its skirts off as this one.
            leading, seen = (
                leading[track.strength[leading] > 0],
                swings.between(track.first_s, track.last_s),
            )
            found = swings.lines(leading, low_hz / 1.4, high_hz * 1.4, seen)
        for hertz, rows in found:
            if not low_hz <= hertz <= high_hz or any(_same(hertz, one) for one in self.open):
                continue
            others = [other for other, _ in found if other != hertz]
            # What is already reported at this frequency is left out.
            reported = [
                one.end_s for one in self._ended if _same(hertz, one) and one.end_s > since_s
            ]
            if reported and self.history.end_s - max(reported) < 5 / hertz + 2:
                continue
            own = self._swings(max(reported), track.high_hz) if reported else swings
            measured = Envelope(own, hertz, rows, limit, self._nearest_hz(hertz, others)).measure()
            if measured and (finding := self._confirmed(measured)):
                if measured.ongoing and not self.history.last_step:
                    self._running.append(_Running(finding, measured, self.history.end_s))
                else:
                    closed.append(finding)
                    self._ended = [*self._ended[-20:], finding]
        return closed

    def _nearest_hz(self, hertz: float, others: list[float]) -> float:
        others = others + [one.oscillation.frequency_hz for one in self._running]
        gaps = [abs(other - hertz) for other in others]
        return min((gap for gap in gaps if gap > SAME_FREQUENCY * hertz), default=np.inf)

    def _confirmed(self, measured: Oscillation) -> Finding | None:
        hertz, length_s = measured.frequency_hz, measured.end_s - measured.start_s
        for one in (*self._ended, *self.open):
            shared_s = min(one.end_s, measured.end_s) - max(one.start_s, measured.start_s)
            if (
                _same(hertz, one)
                and shared_s > length_s / 2
                and one.past_limit >= measured.past_limit
            ):
                return None
        confidence: float | None = 1.0
        if not measured.past_limit:
            # Every grid carries faint steady lines. One counts only if it is new or sizeable.
            if not (measured.statistics["new_line"] > _NEW or measured.statistics["size"] >= 1):
                return None
            known = MODEL_RANGE_HZ[0] <= hertz <= MODEL_RANGE_HZ[1] and self.history.clock.has_model
            # A ringdown after an event will only be a note on that event's finding.
            caused = any(abs(at - measured.start_s) < 3 for at in self.history.onsets_s)
            known &= not (measured.ringdown and caused)
            after_s = [min(length_s, WINDOW_S), min(length_s, 2 * WINDOW_S)] * known
            confidence = self.judge.confirm(
                "oscillation", self.history, measured.statistics, measured.start_s, after_s
            )
        return self._finding(measured, confidence) if confidence else None

    def _goes_on(self, one: _Running, limit: np.ndarray) -> bool:
        """Measure the time since the last look, and add it if the line is still there."""
        earlier = one.oscillation
        hertz = earlier.frequency_hz
        swings = self._swings(min(one.looked_s, one.finding.end_s) - _overlap_s(hertz), hertz)
        one.looked_s = self.history.end_s
        lines = [line for line, _ in swings.lines(earlier.leading, hertz / 1.4, hertz * 1.4)]
        hertz = next((line for line in lines if _same(line, one.finding)), hertz)
        later = Envelope(
            swings, hertz, earlier.leading, limit, self._nearest_hz(hertz, lines), running=True
        ).measure()
        if not (
            later and later.end_s > one.finding.end_s and _same(later.frequency_hz, one.finding)
        ):
            return False
        if later.start_s - one.finding.end_s > max(REJOIN_S, 2 / hertz):
            return False
        kept = np.nanmedian(
            np.append((later.amplitude / earlier.amplitude).ravel()[earlier.leading], 0.5)
        )
        if not (later.past_limit or (kept > 0.35 and later.statistics["prominence"] > 2.5)):
            return False
        lengths_s = [earlier.end_s - earlier.start_s, later.end_s - earlier.end_s]
        damping = later.damping | {
            k: v for k, v in earlier.damping.items() if k.startswith("growth")
        }
        if all("damping_percent" in part.damping for part in (earlier, later)):
            both = [part.damping["damping_percent"] for part in (earlier, later)]
            damping["damping_percent"] = float(np.average(both, weights=lengths_s))
        one.oscillation = replace(
            later,
            frequency_hz=float(
                np.average([earlier.frequency_hz, later.frequency_hz], weights=lengths_s)
            ),
            start_s=earlier.start_s,
            ringdown=earlier.ringdown and (later.ringdown or kept < 0.7),
            past_limit=earlier.past_limit or later.past_limit,
            amplitude=np.fmax(earlier.amplitude, later.amplitude),
            sees=earlier.sees | later.sees,
            damping=damping,
        )
        finding = self._finding(one.oscillation, one.finding.confidence)
        one.finding = replace(
            finding, corroborated=one.finding.corroborated, pmus_out=one.finding.pmus_out
        )
        return later.ongoing

    def _finding(self, measured: Oscillation, confidence: float) -> Finding:
        history, amplitude, units = self.history, measured.amplitude, self.history.power_units
        largest = {
            "amplitude_mw": amplitude[units == "MW", P],
            "amplitude_pu": amplitude[units == "pu", P],
            "amplitude_voltage_percent": 100 * amplitude[:, V] / history.level,
            "amplitude_mhz": 1000 * amplitude[:, F],
        }
        size = {name: float(np.fmax.reduce(own)) for name, own in largest.items() if own.size}
        effects = (
            np.hypot(amplitude[:, P], amplitude[:, Q]) * (len(set(units)) == 1),
            amplitude[:, F],
            amplitude[:, V] / history.level,
        )
        effect = next((one for one in effects if (one > 0).any()), effects[0])
        return Finding(
            "oscillation",
            measured.start_s,
            measured.end_s,
            1.0 if measured.past_limit else confidence,
            size={"frequency_hz": measured.frequency_hz} | size | measured.damping,
            subtype="ringdown" if measured.ringdown else "unknown",
            severity="major" if measured.past_limit else "minor",
            past_limit=measured.past_limit,
            **witnesses(history, measured.start_s, effect, measured.sees),
        )


def _weight(track: _Track) -> float:
    return 0.0 if track.strength is None else float(track.strength.max())


def _overlap_s(hertz: float) -> float:
    """Enough that five cycles across two looks lie whole in the second."""
    return min(6 / hertz + 10, 130)


def _same(hertz: float, finding: Finding) -> bool:
    return abs(hertz / finding.size["frequency_hz"] - 1) < SAME_FREQUENCY
