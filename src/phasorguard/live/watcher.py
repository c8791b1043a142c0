"""The path of `analyze`, a few frames at a time, with alarms raised as early as they can be.

Each second, data that later frames can no longer change is prepared and judged exactly as a file's
is, and goes to the tracker. In between, a decision looks at the very latest window.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.recording import Recording
from phasorguard.core.windows import RATE_HZ, WINDOW_FRAMES
from phasorguard.detect.detect import SEPARATION_S, Detection
from phasorguard.detect.episodes import measure
from phasorguard.detect.history import History
from phasorguard.detect.overview import waveform
from phasorguard.detect.scan import TRACKS, Scan, scan, window_starts
from phasorguard.detect.tracker import Tracker
from phasorguard.events.model import EventModel
from phasorguard.prepare.stretches import MARGIN_S, Stretch, frame_count, frame_zero, stretch
from phasorguard.purify.noise import keyed_noise

EARLY_LOGIT = {"voltage": 3.0, "frequency": 2.2, "oscillation": 3.2, "other": 4.0, "tampering": 3.0}
"""Enough to raise an alarm before the usual number of windows has seen the event."""
RIPE_S = {"voltage": 8, "frequency": 11, "oscillation": 16, "other": 8, "tampering": 22}
_SETTLED_FRAMES = 5 * RATE_HZ // 2
"""Spikes are judged in blocks of 2 s, and gaps of 0.5 s are bridged."""
_HEAD_S, _HEAD_FRAMES = 0.8, 16
_REMEASURE_S = {"voltage": 0.15, "frequency": 0.3}
_LONG_GAP_S = 30
_KNOWN_LATER = ("step_percent", "damping_percent")


class Update(NamedTuple):
    state: str
    """`raised`, `ended`, or `withdrawn` if an early alarm was not borne out."""
    alarm: "Alarm"
    waveform: Stretch | None


@dataclass(eq=False)
class Alarm:
    finding: Finding
    raised_s: float


class Watcher:
    def __init__(self, first: Recording, model: EventModel, seed: int) -> None:
        self.outline, self.model, self.seed = first.outline(), model, seed
        self.history = History(first)
        self.tracker = Tracker(self.history, model)
        self.latest = self._previews = Scan.empty(model, len(first.pmus))
        """The verdict on the newest window; empty if that has too little data."""
        self.start = round(first.time_s[0] * RATE_HZ)
        self.end = self._settled = self._next_window = self._decided = self.start
        self._pieces: list[Recording] = []
        self._head: Recording | None = None
        self._alarms: list[Alarm] = []
        self._measured_s = dict.fromkeys(TRACKS, -np.inf)
        self._noise_first, self._noise = 0, np.empty(0)

    def is_continued_by(self, piece: Recording) -> bool:
        layouts = {
            (one.origin_s, one.pmus, one.quantities, one.rate_hz) for one in (self.outline, piece)
        }
        return len(layouts) == 1 and piece.time_s[0] > self._pieces[-1].time_s[-1]

    def feed(self, piece: Recording) -> list[Update]:
        updates = []
        edges = np.flatnonzero(np.diff(piece.time_s) > _LONG_GAP_S) + 1
        for first, stop in zip([0, *edges], [*edges, None], strict=True):
            part = piece.rows(slice(first, stop))
            if (start := round(part.time_s[0] * RATE_HZ)) - self.end > _LONG_GAP_S * RATE_HZ:
                updates += self._settle(self.end + WINDOW_FRAMES, np.inf)
                self._settled = self._next_window = start - WINDOW_FRAMES
            self._pieces.append(part)
            head = Recording.joined([self._head, part]) if self._head else part
            self._head = head.since(part.time_s[-1] - _HEAD_S)
            self.end = frame_count(part)
        return updates

    def settle(self) -> list[Update]:
        """Judge for good what has become final, if that is a second or more."""
        due = self.end - _SETTLED_FRAMES >= self._settled + RATE_HZ
        return self._settle(self.end - _SETTLED_FRAMES, np.inf) if due else []

    def finish(self) -> list[Update]:
        return self._settle(self.end, self.end - WINDOW_FRAMES)

    def _settle(self, until: int, last_window: float) -> list[Update]:
        self._prepare(self._settled)
        frames = range(self._next_window, max(until - WINDOW_FRAMES + 1, self._next_window))
        windows = self._judge(window_starts(frames, frame_zero(self.outline), last_window))
        self._settled, self._next_window = until, frames.stop
        self._pieces = [self._pieces[0].since(min(until, self.end - 1) / RATE_HZ - MARGIN_S)]
        horizon_s = frames.stop / RATE_HZ if last_window == np.inf else np.inf
        updates = [
            one for found in self.tracker.add(windows, horizon_s) for one in self._end(found)
        ]
        for alarm in list(self._alarms):
            if alarm.raised_s < min(horizon_s, self.tracker.open_since_s(alarm.finding.kind)):
                self._alarms.remove(alarm)
                updates.append(Update("withdrawn", alarm, None))
        self.tracker.forget(horizon_s)
        return updates

    def _prepare(self, first: int) -> None:
        self._pieces = [Recording.joined(self._pieces)]
        self.history.put(first, stretch(self._pieces[0], range(first, self.end)).traces)
        self._decided = self.end

    def _judge(self, starts: np.ndarray) -> Scan:
        if not starts.size:
            return self.latest[:0]
        first, stop = int(starts[0]), int(starts[-1]) + WINDOW_FRAMES
        if not self._noise_first <= first < stop <= self._noise_first + self._noise.shape[-1]:
            self._noise_first = first - 2 * _SETTLED_FRAMES
            frames = stop - self._noise_first + 2 * WINDOW_FRAMES
            origin = frame_zero(self.outline) + self._noise_first
            self._noise = keyed_noise(self.seed, self.outline.pmus, origin, frames)
        noise = self._noise[..., first - self._noise_first : stop - self._noise_first]
        return scan(self.model, self.history.frames(first, stop), noise, first, starts)

    def decide(self) -> list[Update]:
        """Purify and classify the window that ends with the newest frame."""
        if self._head is None or self.end - self.start < WINDOW_FRAMES:
            return []
        if self.end - self._decided > _HEAD_FRAMES:
            self._prepare(max(self._decided - _HEAD_FRAMES, self._settled))
        elif self.end > self._decided:
            frames = range(self.end - _HEAD_FRAMES, self.end)
            self.history.put(frames.start, stretch(self._head, frames).traces)
            self._decided = self.end
        self.latest = self._judge(np.array([self.end - WINDOW_FRAMES]))
        if not len(self.latest):
            return []
        # About one a second, as the final windows will be.
        self._previews = self._previews.between(self._next_window / RATE_HZ, np.inf)
        recent = Scan.joined([self._previews.between(-np.inf, self.latest.start_s[0]), self.latest])
        if len(recent) < 2 or recent.start_s[-1] - recent.start_s[-2] > 0.98:
            self._previews = recent
        likely = np.flatnonzero((recent.present > 0).any(axis=0))
        return [update for k in likely for update in self._early(TRACKS[k], recent)]

    def _early(self, kind: str, recent: Scan) -> list[Update]:
        now_s, updates = self.end / RATE_HZ, []
        if now_s - self._measured_s[kind] < _REMEASURE_S.get(kind, 1.0):
            return []
        windows, detections = self.tracker.forming(kind, recent)
        for one in detections:
            if self._alarm_for(kind, one.onset_s, np.inf) or not self._is_clear(one, now_s):
                continue
            self._measured_s[kind] = now_s
            (candidate,) = measure(self.history, windows, [one], self.model.classes)
            if candidate.confirmed:
                size = {k: v for k, v in candidate.finding.size.items() if k not in _KNOWN_LATER}
                updates.append(self._raise(replace(candidate.finding, size=size)))
        return updates

    def _is_clear(self, one: Detection, now_s: float) -> bool:
        # For its first seconds a loss of generation looks like switching, and a fault like a loss.
        rival = {"voltage": "frequency", "frequency": "voltage"}.get(one.kind)
        unrivalled = not rival or self.latest.present[0, TRACKS.index(rival)] < 0
        return now_s - one.onset_s > RIPE_S[one.kind] or (
            one.logit > EARLY_LOGIT[one.kind] and unrivalled
        )

    def _alarm_for(self, kind: str, start_s: float, end_s: float) -> Alarm | None:
        def matches(raised: Finding) -> bool:
            if kind in SEPARATION_S:
                return abs(raised.start_s - start_s) < SEPARATION_S[kind]
            return raised.start_s < end_s

        return next(
            (a for a in self._alarms if a.finding.kind == kind and matches(a.finding)), None
        )

    def _raise(self, finding: Finding) -> Update:
        self._alarms.append(Alarm(finding, self.end / RATE_HZ))
        return Update("raised", self._alarms[-1], waveform(self.history, finding))

    def _end(self, finding: Finding) -> list[Update]:
        known = self._alarm_for(finding.kind, finding.start_s, finding.end_s)
        updates = [] if known else [self._raise(finding)]
        self._alarms.remove(alarm := known or updates[0].alarm)
        alarm.finding, whole = finding, waveform(self.history, finding)
        # The start of a very long finding is gone by now; what was saved when it was raised stays.
        return [
            *updates,
            Update("ended", alarm, whole if np.isfinite(whole.traces[..., 0]).any() else None),
        ]
