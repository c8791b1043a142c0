"""Everything that the monitor does with frames, apart from sockets: decisions, alarms, health."""

import secrets
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from threading import Lock
from typing import Any

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import Recording
from phasorguard.core.windows import RATE_HZ
from phasorguard.detect.analyze import RATE_RANGE_HZ
from phasorguard.detect.limits import Limits
from phasorguard.detect.overview import finding_chart
from phasorguard.events.model import EventModel
from phasorguard.explain.explainer import GridFacts
from phasorguard.live.journal import Entry, Journal
from phasorguard.live.outages import CAUSES, HEALTH_S, Outages, PmuOutage
from phasorguard.live.stability_alarms import StabilityAlarms
from phasorguard.live.watcher import CUT_OFF, Alarm, Update, Watcher
from phasorguard.models import AnyStabilityModel
from phasorguard.prepare.stretches import as_recording
from phasorguard.prepare.usable import check_rate
from phasorguard.report.chart_data import finding_json

_LISTED_PMUS = 50


@dataclass(frozen=True)
class MonitorSettings:
    model: EventModel
    seed: int
    stability: AnyStabilityModel | None = None
    """Without one, the shipped models judge the faults of any stream that has angles."""
    limits: Limits = field(default_factory=Limits)
    least: int = 0
    """The position in SEVERITIES from which a finding is an alarm."""
    decisions_per_s: float | None = None
    facts: GridFacts = field(default_factory=GridFacts)


class FrameHandler:
    def __init__(
        self, settings: MonitorSettings, journal: Journal, on_alarm: Callable[[Entry], None]
    ) -> None:
        self.settings, self.journal, self.on_alarm = settings, journal, on_alarm
        self.counts: Counter[str] = journal.counts
        self.lock = Lock()
        """Held while frames are handled, and by whoever reads from another thread."""
        self.watcher: Watcher | None = None
        self.outages = Outages()
        self.lost_pmus: set[str] = set()
        """Those of sources that have their own alarm."""
        self.late_pmus: set[str] = set()
        self.decision_ms: deque[float] = deque(maxlen=1000)
        self.heard_at, self.delay_s = -np.inf, None
        self.overloaded, self._skipped_share = False, 0.0
        self._earlier: Watcher | None = None
        """Of the stream before it was lost, whose voltages the next one is compared with."""
        self._stability: StabilityAlarms | None = None
        self._ids: dict[Alarm, str] = {}
        self._conditions: dict[str | PmuOutage, Entry] = {}
        self._origin_s, self._decided_s = np.inf, 0.0

    def take(self, pieces: list[Recording], hurried: bool = False) -> None:
        """Every sample is used. When `hurried`, the decision on the newest window is skipped."""
        began = time.perf_counter()
        for piece in pieces:
            self._feed(piece)
        if not (pieces and (watcher := self.watcher)):
            return
        self.heard_at = time.monotonic()
        self.delay_s = time.time() - watcher.outline.origin_s - pieces[-1].time_s[-1]
        pace = min(self.settings.decisions_per_s or RATE_HZ, RATE_HZ, watcher.outline.rate_hz)
        if due := int((watcher.now_s - self._decided_s) * pace + 0.01):
            self._decided_s = watcher.now_s
            if not hurried:
                watcher.decide()
                self.decision_ms.extend(
                    [1000 * (time.perf_counter() - began)] * len(watcher.latest)
                )
            self.counts["decisions"] += not hurried
            frames = sum(len(piece.time_s) for piece in pieces)
            skipped = min(due, frames) - (not hurried)
            self.counts["skipped_decisions"] += skipped
            weight = min(due / (pace * HEALTH_S), 1)
            self._skipped_share += weight * (skipped / min(due, frames) - self._skipped_share)
            self.overloaded = self._skipped_share > (0.1 if self.overloaded else 0.25)
        if (updates := watcher.preview(hurried)) is not None:
            self._publish(updates)
            self._check_health(watcher)

    def _feed(self, piece: Recording) -> None:
        if not (self.watcher and self.watcher.is_continued_by(piece)):
            self.finish()
            try:
                check_rate(piece, RATE_RANGE_HZ)
            except InputError:
                self.counts["unreadable_frames"] += len(piece.time_s)
                if self._origin_s == np.inf:
                    raise
                return
            self._start(piece)
        assert self.watcher is not None
        self._publish(self.watcher.feed(piece))
        try:
            if self._stability:
                self._stability.feed(piece)
        except InputError as error:
            self._stability = None
            self.condition("stability", f"No stability verdicts: {error}")

    def _start(self, piece: Recording) -> None:
        settings = self.settings
        self.watcher = Watcher(
            piece, settings.model, settings.seed, settings.limits, settings.least, settings.facts
        )
        if self._earlier:
            self.watcher.take_levels_from(self._earlier)
            self._earlier = None
        if settings.stability or {"vm", "va"} <= set(piece.quantities):
            self._stability = StabilityAlarms(
                settings.stability, piece, lambda entry: self._emit(self._shifted(entry))
            )
        self._origin_s, self._decided_s = min(self._origin_s, piece.origin_s), piece.time_s[0]

    def finish(self) -> None:
        """End the stream so far, and every finding in it."""
        if self.watcher:
            self._publish(self.watcher.finish())
            self._earlier = self.watcher
            if self._stability:
                self._stability.finish()
        self.watcher = self._stability = None

    def close(self) -> None:
        self.finish()
        for name in list(self._conditions):
            self._emit(self._conditions.pop(name) | {"state": "ended", "interrupted": True})

    def _check_health(self, watcher: Watcher) -> None:
        assert watcher.history is not None
        outline = watcher.outline
        for outage in self.outages.check(watcher.history, outline.origin_s, self.lost_pmus):
            count, start_s = len(outage.pmus), round(outage.start_s - outline.origin_s, 3)
            summary = f"{CAUSES[outage.cause]} from {count} of {len(outline.pmus)} PMUs"
            facts = {
                "cause": outage.cause,
                "start_s": start_s,
                "start_utc": outline.timestamp(start_s),
            }
            if count:
                self.condition(
                    outage, summary, **self._shifted(facts), pmus=outage.pmus[:_LISTED_PMUS]
                )
            else:
                self.condition(outage, None, **self._shifted({"end_s": watcher.now_s}))
        self.condition("damping", watcher.tracker.alarm, kind="low_damping")

    def condition(self, name: str | PmuOutage, summary: str | None, **facts: Any) -> None:
        """Raise an alarm while there is a summary, and end it once there is none. It is of data
        quality, unless `facts` give another kind.

        A change of its PMUs is announced, and any other change only shown.
        """
        earlier = self._conditions.get(name)
        if summary and not earlier:
            entry = {"state": "raised", "kind": "data_quality", "summary": summary} | facts
            self._conditions[name] = self._emit(entry)
        elif summary and earlier:
            self._conditions[name] = entry = (
                earlier
                | {"summary": summary}
                | {key: facts[key] for key in facts.keys() & {"pmus"}}
            )
            if "pmus" in facts and entry != earlier:
                self._emit(entry | {"state": "updated"})
            else:
                self.journal.refresh(entry)
        elif earlier:
            self._emit(self._conditions.pop(name) | facts | {"state": "ended"})

    @property
    def gives_verdicts(self) -> bool:
        return self._stability is not None

    @property
    def shift_s(self) -> float:
        """Of the watcher's clock, from the first sample of all."""
        assert self.watcher is not None
        return self.watcher.outline.origin_s - self._origin_s

    def is_raised(self, name: str) -> bool:
        return name in self._conditions

    def _shifted(self, entry: Entry) -> Entry:
        """Seconds count from the first sample, also after the stream has started afresh."""
        times = (
            key
            for key in ("start_s", "end_s", "extreme_s", "raised_s", "decided_s", "slip_s")
            if entry.get(key) is not None
        )
        return entry | {key: round(entry[key] + self.shift_s, 3) for key in times}

    def _publish(self, updates: list[Update]) -> None:
        for state, alarm, waveform in updates:
            assert self.watcher is not None
            finding = alarm.finding
            entry: Entry = {
                "state": {"withdrawn": "ended", "refreshed": "raised"}.get(state, state)
            }
            entry |= finding.to_dict()
            entry |= {
                "summary": finding.summary,
                "raised_s": alarm.raised_s,
                "seed": self.settings.seed,
            }
            marks = {
                "withdrawn": state == "withdrawn",
                "merged": state == "withdrawn" and finding.past_limit,
                "cut_off": state == "ended" and CUT_OFF in finding.notes,
            }
            entry = self._shifted(entry | {name: True for name, holds in marks.items() if holds})
            entry |= {"id": self._ids[alarm]} if alarm in self._ids else {}
            if state == "refreshed":
                self.journal.refresh(entry)
                continue
            alarm_id = self._ids[alarm] = self._emit(entry)["id"]
            if entry["state"] == "ended":
                del self._ids[alarm]
            if waveform and np.isfinite(waveform.traces).any():
                outline = self.watcher.outline
                chart = finding_json(finding_chart(outline, waveform, finding), finding)
                self.journal.save_waveform(
                    alarm_id, as_recording(waveform, outline, outline.rate_hz), chart
                )

    def _emit(self, entry: Entry) -> Entry:
        now = datetime.now(UTC)
        entry = {"id": f"{now:%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"} | entry
        entry["logged_utc"] = now.isoformat(timespec="milliseconds")
        self.journal.append(entry)
        self.counts[f"{entry['kind']}_alarms"] += entry["state"] == "raised"
        self.on_alarm(entry)
        return entry
