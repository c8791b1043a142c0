"""What only the classifier can see: suspected tampering, and events of a user's own classes."""

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.windows import WINDOW_S
from phasorguard.detect.confirmation import Judge
from phasorguard.detect.history import History
from phasorguard.detect.window_verdicts import NOISE_SPREAD, SPARSE_SECONDS, WindowVerdicts

_HOP_SECONDS, _FEWEST_WINDOWS, _LONGEST_LOOK_S = 2, 4, 90
_LIKELY_LOGIT = {"tampering": 1.0, "other": 2.0}


class Spells:
    """Windows are judged densely around a suspicious one, and around an uncorroborated event."""

    def __init__(self, history: History, judge: Judge, track: str) -> None:
        self.history, self.judge, self.track = history, judge, track
        self._judged, self._doubted_s = 0, np.inf
        self._run: list[tuple[int, float]] = []
        """The end and the logit of each window in the present run of likely ones."""
        self._suspected = np.zeros(len(history.pmus))

    @property
    def open(self) -> list[Finding]:
        logits = [logit for _, logit in self._run]
        if len(logits) < _FEWEST_WINDOWS:
            return []
        held = np.median(
            np.lib.stride_tricks.sliding_window_view(logits, _FEWEST_WINDOWS), axis=1
        ).max()
        if held <= _LIKELY_LOGIT[self.track]:
            return []
        first_s, last_s = (self._run[k][0] / self.history.clock.rate_hz for k in (0, -1))
        # The first window to see it has it near its end, unless nothing precedes that window.
        start_s = first_s - 1.5 if first_s > WINDOW_S + _HOP_SECONDS else 0.0
        chosen = np.flatnonzero(self._suspected >= 0.5 * self._suspected.max())
        ranked = sorted((-self._suspected[k], self.history.pmus[k]) for k in chosen)
        pmus = tuple(name for _, name in ranked) if self.track == "tampering" else ()
        return [Finding(self.track, start_s, last_s, float(1 / (1 + np.exp(-held))), pmus)]

    def step(self, windows: WindowVerdicts) -> list[Finding]:
        history, closed = self.history, []
        clock, first = history.clock, history.end
        if self._run or self._is_suspicious(windows):
            first = (history.newest.start - SPARSE_SECONDS) * clock.second
        if (
            self.track == "tampering"
            and clock.has_model
            and self._doubted_s != history.doubted_s < np.inf
        ):
            self._doubted_s = history.doubted_s
            first = min(
                first, clock.frames(max(history.doubted_s, history.end_s - _LONGEST_LOOK_S))
            )
        if first < history.end:
            hop = _HOP_SECONDS * clock.second
            stops = range(max(first, self._judged) // hop * hop + hop, history.end + 1, hop)
            found = self.judge.classifier.steady(history, stops)
            self._judged = history.end
            for stop, logit, suspicion in zip(
                found.stop.tolist(), found.of(self.track), found.suspicion, strict=True
            ):
                if logit > 0:
                    self._run.append((stop, float(logit)))
                    self._suspected += suspicion > 0
                elif self._run and stop - self._run[-1][0] > hop:
                    closed += self._close()
            if not len(found):
                closed += self._close()
        return closed + self.open * history.last_step

    def _is_suspicious(self, windows: WindowVerdicts) -> bool:
        likely, logits = _LIKELY_LOGIT[self.track], windows.of(self.track)
        stops = windows.stop[logits > likely - NOISE_SPREAD].tolist()
        steady = self.judge.classifier.steady
        return any((steady(self.history, [stop]).of(self.track) > likely).any() for stop in stops)

    def _close(self) -> list[Finding]:
        closed, self._run, self._suspected = self.open, [], 0 * self._suspected
        return closed
