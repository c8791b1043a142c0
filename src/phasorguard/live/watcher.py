"""The detector of `analyze`, fed a few frames at a time, with alarms raised as early as can be.

A finding ends only when the detector has settled it, exactly as for a file. Until then, a preview
of what the detector would find if the stream ended now raises its alarm and keeps that current.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.recording import Recording
from phasorguard.core.windows import CHANNELS, KINDS, RATE_HZ, WINDOW_FRAMES, WINDOW_S
from phasorguard.detect.explaining import excerpt
from phasorguard.detect.history import History, Rolling
from phasorguard.detect.limits import TOLERANCE, Limits
from phasorguard.detect.overview import LONGEST_DETAIL_S, waveform
from phasorguard.detect.pipeline import Detector
from phasorguard.detect.spans import LONGEST_GAP_S
from phasorguard.events.model import EventModel
from phasorguard.explain.explainer import GridFacts
from phasorguard.explain.mode_tracker import ModeTracker
from phasorguard.prepare.frames import even_frames
from phasorguard.prepare.stretches import Stretch, frame_count, stretch
from phasorguard.prepare.voltage_changes import voltage_changes

CUT_OFF = "the stream ended before it was over"
DIP_DELAY_S = 0.1
"""A dip's alarm waits this long, so that it has its depth."""
_PREVIEW_S, _HURRIED_PREVIEW_S, _SOON_S = 1.0, 5.0, 0.4
_SAMPLES_PER_PREVIEW_S = 15_000
"""With more frames times PMUs than this each second, previews come further apart."""
_WITHDRAWN_AFTER_S = 4
_HEAD_S, _HEAD_FRAMES = 1.6, 16
_SAME_ONSET_S = {"voltage": 0.65}
_MAIN_SIZES = ("dip_percent", "rise_percent", "deviation_mhz", "frequency_hz", "amplitude")
_NOTABLE_CHANGE = 0.25


@dataclass(eq=False)
class Alarm:
    finding: Finding
    raised_s: float
    seen_s: float
    announced: Finding


class Update(NamedTuple):
    state: str
    """`raised`, `updated`, `refreshed` (a change too small to announce), `ended` or `withdrawn`."""
    alarm: Alarm
    waveform: Stretch | None = None


class Watcher:
    def __init__(
        self,
        first: Recording,
        model: EventModel,
        seed: int,
        limits: Limits | None = None,
        least: int = 0,
        facts: GridFacts | None = None,
    ) -> None:
        self.detector = Detector(first, model, seed, limits, facts=facts)
        self.tracker = ModeTracker()
        self.outline, self._least = self.detector.outline, least
        self.history: History | None = None
        """As of the latest preview."""
        self.latest = self.detector.judge.classifier.seeded({}, 0)
        """The verdict on the newest window; empty if that has too little data."""
        self.start_s = self.now_s = float(first.time_s[0])
        self._head: Recording | None = None
        self._window = Rolling((len(first.pmus), len(CHANNELS)), RATE_HZ, WINDOW_S + 2, np.nan)
        self._alarms: list[Alarm] = []
        self._decided, self._dip_s = 0, -np.inf
        self._previewed_s, self._due_s = -np.inf, self.start_s
        samples = len(first.pmus) * first.rate_hz
        self._period_s = max(_PREVIEW_S, samples / _SAMPLES_PER_PREVIEW_S)
        self.detector.on_step = self._on_step
        self._settled: list[Update] = []

    def take_levels_from(self, earlier: "Watcher") -> None:
        """A voltage that changed while the stream was lost must not become the new normal."""
        gap_s = self.outline.origin_s + self.start_s - earlier.outline.origin_s - earlier.now_s
        if earlier.history and 0 <= gap_s < LONGEST_GAP_S:
            level = dict(zip(earlier.outline.pmus, earlier.history.level, strict=True))
            for k, pmu in enumerate(self.outline.pmus):
                if earlier.outline.units.get((pmu, "vm")) == self.outline.units.get((pmu, "vm")):
                    self.detector.level[k] = level.get(pmu, np.nan)

    def is_continued_by(self, piece: Recording) -> bool:
        layouts = {
            (one.origin_s, one.pmus, one.quantities, one.rate_hz) for one in (self.outline, piece)
        }
        return len(layouts) == 1 and (not self._head or piece.time_s[0] > self._head.time_s[-1])

    def feed(self, piece: Recording) -> list[Update]:
        """Take frames, and end the alarms of the findings that they settle."""
        head = Recording.joined([self._head, piece]) if self._head else piece
        self.now_s = piece.duration_s
        wanted_s = max(self._decided / RATE_HZ - 1, self.now_s - WINDOW_S)
        self._head = head.since(
            min(self.now_s - _HEAD_S, wanted_s) if self._decided else self.now_s - _HEAD_S
        )
        self.detector.feed(piece)
        self._watch_for_dip(head.since(piece.time_s[0] - _HEAD_S))
        settled, self._settled = self._settled, []
        return settled

    def finish(self) -> list[Update]:
        self.detector.finish()
        running = [
            one
            for one in self._settled
            if one.state == "ended"
            and one.alarm.finding.end_s > self.now_s - 1.5 / min(self.outline.rate_hz, 1)
        ]
        for one in running:
            if one.alarm.finding.subtype not in ("fault", "swell", "line_open"):
                one.alarm.finding = replace(
                    one.alarm.finding, notes=(*one.alarm.finding.notes, CUT_OFF)
                )
        return [*self._settled, *(Update("withdrawn", alarm) for alarm in self._alarms)]

    def _on_step(self, released: list[Finding]) -> None:
        self._due_s, shown = self.now_s, [one for one in released if self._counts(one)]
        history = self.detector.history
        first = history.newest.start * history.clock.second
        self.tracker.add(excerpt(history, first - 1, history.end))
        rivals = self.detector.unreleased
        for finding, alarm in zip(shown, _matched([*shown, *rivals], self._alarms), strict=False):
            data = self._waveform(self.detector.history, finding)
            if not alarm:
                alarm = Alarm(finding, self.now_s, self.now_s, finding)
                self._settled.append(Update("raised", alarm))
            else:
                self._alarms.remove(alarm)
            alarm.finding = finding
            self._settled.append(Update("ended", alarm, data))

    def _counts(self, finding: Finding) -> bool:
        return finding.rank >= self._least or finding.kind == "tampering"

    def _waveform(self, history: History, finding: Finding) -> Stretch | None:
        """None once its start has left the history. What was saved earlier then stays."""
        young = self.now_s - finding.start_s < 2 * LONGEST_DETAIL_S * history.clock.second_s
        return waveform(history, finding) if young else None

    def _watch_for_dip(self, recent: Recording) -> None:
        """Bring the next preview forward if a voltage has just passed the limit."""
        if "vm" not in recent.quantities or self._due_s <= self.now_s:
            return
        least = TOLERANCE * self.detector.limits.voltage_step_percent / 100
        voltage = recent["vm"]
        if not (np.fmax.reduce(voltage) > np.fmin.reduce(voltage) * (1 + least)).any():
            return
        changes = voltage_changes(even_frames(recent, slice(None))[0], recent.rate_hz, least)
        onsets_s = recent.time_s[0] + changes.frame[changes.rejected == 0] / recent.rate_hz
        # The first frames have no second before them to compare with.
        if (
            fresh := onsets_s[(onsets_s > self._dip_s + _SOON_S) & (onsets_s > self.now_s - 1)]
        ).size:
            self._dip_s = fresh[0]
            self._due_s = min(self._due_s, fresh[0] + DIP_DELAY_S)

    def decide(self) -> None:
        """Purify and classify the window that ends with the newest frame."""
        classifier, head = self.detector.judge.classifier, self._head
        if head is None or not classifier.clock.has_model:
            return
        end = frame_count(head)
        first = max(min(self._decided, end - _HEAD_FRAMES), end - WINDOW_FRAMES, 0)
        if first > self._window.end:
            self._window = Rolling(
                (len(head.pmus), len(CHANNELS)), RATE_HZ, WINDOW_S + 2, np.nan, first
            )
        self._window.put(
            first, stretch(head.since(first / RATE_HZ - 0.3), range(first, end)).traces
        )
        self._decided = end
        stop = round(self.now_s * head.rate_hz)
        self.latest = classifier.seeded({stop: self._window[end - WINDOW_FRAMES : end]}, 0)
        unraised = [
            KINDS.index(kind) for kind in set(KINDS) - {one.finding.kind for one in self._alarms}
        ]
        if (self.latest.logits[:, unraised] > 2).any():
            self._due_s = min(self._due_s, self._previewed_s + _SOON_S * self._period_s)

    def preview(self, hurried: bool = False) -> list[Update] | None:
        """Raise, update and withdraw alarms, or return None if that is not due yet."""
        late_s = _HURRIED_PREVIEW_S * (hurried and self._dip_s < self._previewed_s)
        if self.now_s < self._due_s + late_s - 1e-6:
            return None
        found, self.history = self.detector.preview()
        found, updates = [one for one in found if self._counts(one)], []
        fresh_dip = self.now_s - self._dip_s < _SOON_S
        self._previewed_s, self._due_s = (
            self.now_s,
            self.now_s + (_SOON_S if fresh_dip else self._period_s),
        )
        for finding, alarm in zip(found, _matched(found, self._alarms), strict=True):
            assert self.history is not None
            if not alarm:
                self._alarms.append(alarm := Alarm(finding, self.now_s, self.now_s, finding))
                updates.append(Update("raised", alarm, self._waveform(self.history, finding)))
            elif finding != alarm.finding:
                notable = _differs(finding, alarm.announced)
                alarm.announced = finding if notable else alarm.announced
                alarm.finding, data = (
                    finding,
                    self._waveform(self.history, finding) if notable else None,
                )
                updates.append(Update("updated" if notable else "refreshed", alarm, data))
            alarm.seen_s = self.now_s
        for alarm in [one for one in self._alarms if self.now_s - one.seen_s > _WITHDRAWN_AFTER_S]:
            self._alarms.remove(alarm)
            updates.append(Update("withdrawn", alarm))
        return updates


def _matched(findings: list[Finding], alarms: list[Alarm]) -> list[Alarm | None]:
    """The alarm, if any, that each finding continues. The closest pairs are made first."""
    pairs = sorted(
        (distance, k, n)
        for k, finding in enumerate(findings)
        for n, alarm in enumerate(alarms)
        if (distance := _distance(finding, alarm.finding)) < np.inf
    )
    matches: list[Alarm | None] = [None] * len(findings)
    for _, k, n in pairs:
        if matches[k] is None and alarms[n] not in matches:
            matches[k] = alarms[n]
    return matches


def _distance(finding: Finding, raised: Finding) -> float:
    apart_s = abs(finding.start_s - raised.start_s)
    overlap = finding.start_s <= raised.end_s and raised.start_s <= finding.end_s
    sudden = {finding.subtype, raised.subtype} & {"fault", "swell", "line_open"}
    if finding.kind != raised.kind or not (
        apart_s < _SAME_ONSET_S.get(finding.kind, 5) or (overlap and not sudden)
    ):
        return np.inf
    if finding.frequency_hz and raised.frequency_hz:
        ratio = abs(np.log(finding.frequency_hz / raised.frequency_hz))
        return apart_s / 100 + ratio if ratio < 0.15 else np.inf
    return apart_s + (finding.subtype != raised.subtype)


def _differs(finding: Finding, announced: Finding) -> bool:
    if (finding.severity, finding.subtype) != (announced.severity, announced.subtype):
        return True
    return any(
        abs(value - announced.size.get(name, 0)) > _NOTABLE_CHANGE * abs(value)
        for name, value in finding.size.items()
        if name.startswith(_MAIN_SIZES)
    )
