"""Turns verdicts into findings as they arrive, in bounded memory. Files and streams share it.

Each kind's likely windows form episodes. An episode is judged once nothing later can change it,
from a fixed span around it, so the findings do not depend on how the verdicts were handed over.
"""

from collections.abc import Iterator

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.windows import WINDOW_S
from phasorguard.detect.detect import RUN_GAP_S, SEPARATION_S, Detection, detect
from phasorguard.detect.episodes import REJOIN_S, Candidate, continues, extended, measure
from phasorguard.detect.history import History
from phasorguard.detect.scan import TRACKS, Scan
from phasorguard.events.model import EventModel

LONGEST_EPISODE_S = 180
"""A longer oscillation is measured in parts of this length, which are then joined."""
_BEFORE_S = 2 * WINDOW_S + 2
_GAP_S = dict.fromkeys(TRACKS, RUN_GAP_S) | {"oscillation": REJOIN_S + WINDOW_S}
_WAIT_S = dict.fromkeys(TRACKS, WINDOW_S + 0.5) | {"frequency": 21, "oscillation": 32.5}
"""After an episode's last window: for the windows and the data that measuring it needs."""


class Tracker:
    def __init__(self, history: History, model: EventModel) -> None:
        self.history, self.classes = history, model.classes
        self.windows = Scan.empty(model, len(history.pmus))
        self._settled_s = dict.fromkeys(TRACKS, -np.inf)
        self._last_onset_s = dict.fromkeys(TRACKS, -np.inf)
        self.unfinished: dict[str, Finding] = {}
        """Findings whose episode was cut for its length."""

    def add(self, windows: Scan, horizon_s: float) -> list[Finding]:
        """The findings that are now final, given every window that starts before `horizon_s`."""
        self.windows = Scan.joined([self.windows, windows])
        return [finding for kind in TRACKS for finding in self._settle(kind, horizon_s)]

    def forget(self, horizon_s: float) -> None:
        """Drop what no open episode needs."""
        oldest_s = min(horizon_s, *map(self._likely_since_s, TRACKS)) - _BEFORE_S
        self.windows = self.windows.between(oldest_s, np.inf)
        self.history.forget_before(oldest_s)

    def open_since_s(self, kind: str) -> float:
        """The earliest time from which a finding of this kind may still come."""
        unfinished = self.unfinished.get(kind)
        return unfinished.start_s if unfinished else self._likely_since_s(kind)

    def _likely_since_s(self, kind: str) -> float:
        return self._likely(kind, self.windows).min(initial=np.inf)

    def forming(self, kind: str, latest: Scan) -> tuple[Scan, list[Detection]]:
        """What the open episodes hold so far, with `latest` as a preview of the newest windows."""
        after_s = self.windows.start_s[-1] + 1e-6 if len(self.windows) else -np.inf
        windows = Scan.joined([self.windows, latest.between(after_s, np.inf)])
        likely = self._likely(kind, windows)
        return windows, detect(windows, kind, likely[0], np.inf, True) if likely.size else []

    def _likely(self, kind: str, windows: Scan) -> np.ndarray:
        fresh = windows.start_s > self._settled_s[kind]
        return windows.start_s[fresh & (windows.present[:, TRACKS.index(kind)] > 0)]

    def _settle(self, kind: str, horizon_s: float) -> Iterator[Finding]:
        while (likely := self._likely(kind, self.windows)).size:
            ends = np.diff(likely, append=np.inf) > _GAP_S[kind]
            last = (ends | np.append(likely[1:] >= likely[0] + LONGEST_EPISODE_S, True)).argmax()
            if horizon_s <= likely[last] + _WAIT_S[kind]:
                return
            self._settled_s[kind] = likely[last]
            around = self.windows.between(likely[0] - _BEFORE_S, likely[last] + WINDOW_S + 0.5)
            detections = [
                one
                for one in detect(around, kind, likely[0], likely[last])
                if one.onset_s >= self._last_onset_s[kind] + SEPARATION_S.get(kind, 0) / 2
            ]
            self._last_onset_s[kind] = max(
                [self._last_onset_s[kind], *(d.onset_s for d in detections)]
            )
            yield from self._joined(
                kind, measure(self.history, around, detections, self.classes), not ends[last]
            )

    def _joined(self, kind: str, candidates: list[Candidate], cut: bool) -> list[Finding]:
        findings = [self.unfinished.pop(kind)] if kind in self.unfinished else []
        if findings and candidates and continues(findings[0], candidates[0].finding):
            findings[0] = extended(findings[0], candidates.pop(0).finding)
        findings += [one.finding for one in candidates if one.confirmed]
        if cut and findings and kind not in SEPARATION_S:
            self.unfinished[kind] = findings.pop()
        return findings
