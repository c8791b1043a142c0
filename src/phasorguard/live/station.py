"""Everything that the monitor does with frames, apart from sockets: decisions, alarms and
health."""

import secrets
import time
from collections import Counter, deque
from collections.abc import Callable
from datetime import UTC, datetime
from threading import Lock
from typing import Any

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import Recording
from phasorguard.core.windows import RATE_HZ, F, V
from phasorguard.events.model import EventModel
from phasorguard.live.faults import FaultWatcher
from phasorguard.live.journal import Entry, Journal
from phasorguard.live.watcher import Alarm, Update, Watcher
from phasorguard.models import AnyStabilityModel
from phasorguard.prepare.stretches import as_recording
from phasorguard.prepare.usable import check_rate

HEALTH_S, POOR, RECOVERED = 10, 0.5, 0.9
"""A PMU is poor once it fills under half of the last 10 s, and until it fills nine tenths."""


class Station:
    def __init__(
        self,
        model: EventModel,
        stability: AnyStabilityModel | None,
        journal: Journal,
        seed: int,
        decisions_per_s: float | None,
        on_alarm: Callable[[Entry], None],
    ) -> None:
        self.model, self.stability, self.journal, self.seed = model, stability, journal, seed
        self.decisions_per_s, self.on_alarm = decisions_per_s, on_alarm
        self.counts: Counter[str] = journal.counts
        self.lock = Lock()
        """Held while frames are handled, and by whoever reads from another thread."""
        self.watcher: Watcher | None = None
        self.availability = self._poor = np.empty(0)
        self.decision_ms: deque[float] = deque(maxlen=1000)
        self.heard_at, self.delay_s = -np.inf, None
        self.overloaded, self._skipped_share = False, 0.0
        self._faults: FaultWatcher | None = None
        self._ids: dict[Alarm, str] = {}
        self._conditions: dict[str, Entry] = {}
        self._origin_s, self._decided_s, self._checked_s = np.inf, 0.0, 0.0

    def take(self, pieces: list[Recording], hurried: bool = False) -> None:
        """Every sample is used. When `hurried`, the decision on the newest window is skipped."""
        began = time.perf_counter()
        for piece in pieces:
            self._feed(piece)
        if not (pieces and (watcher := self.watcher)):
            return
        now_s = pieces[-1].duration_s
        self.heard_at = time.monotonic()
        self.delay_s = time.time() - watcher.outline.origin_s - pieces[-1].time_s[-1]
        pace = min(self.decisions_per_s or RATE_HZ, RATE_HZ, watcher.outline.rate_hz)
        if due := int((now_s - self._decided_s) * pace + 0.01):
            self._decided_s = now_s
            if not hurried:
                self._publish(watcher.decide())
                self.decision_ms.append(1000 * (time.perf_counter() - began))
            self.counts["decisions"] += not hurried
            frames = sum(len(piece.time_s) for piece in pieces)
            skipped = min(due, frames) - (not hurried)
            self.counts["skipped_decisions"] += skipped
            weight = min(due / (pace * HEALTH_S), 1)
            self._skipped_share += weight * (skipped / min(due, frames) - self._skipped_share)
            self.overloaded = self._skipped_share > (0.1 if self.overloaded else 0.25)
        self._publish(watcher.settle())
        if now_s - self._checked_s >= 1:
            self._checked_s = now_s
            self._check_health(watcher)

    def _feed(self, piece: Recording) -> None:
        if not (self.watcher and self.watcher.is_continued_by(piece)):
            self.finish()
            try:
                check_rate(piece)
            except InputError:
                self.counts["unreadable_frames"] += len(piece.time_s)
                if self._origin_s == np.inf:
                    raise
                return
            self._start(piece)
        assert self.watcher is not None
        self._publish(self.watcher.feed(piece))
        try:
            verdicts = self._faults.feed(piece) if self._faults else []
        except InputError as error:
            self._faults, verdicts = None, []
            self.condition("stability", f"No stability verdicts: {error}")
        for verdict in verdicts:
            summary = f"{verdict['verdict']} {verdict['reason'] or ''}".strip()
            self._emit(
                {"state": "ended", "kind": "stability", "summary": summary} | self._shifted(verdict)
            )

    def _start(self, piece: Recording) -> None:
        self.watcher = Watcher(piece, self.model, self.seed)
        self._faults = FaultWatcher(self.stability) if self.stability else None
        self._origin_s, self._decided_s, self._checked_s = (
            min(self._origin_s, piece.origin_s),
            piece.time_s[0],
            0,
        )
        self.availability, self._poor = np.ones(len(piece.pmus)), np.zeros(len(piece.pmus), bool)

    def finish(self) -> None:
        """End the stream so far, and every finding in it."""
        if self.watcher:
            self._publish(self.watcher.finish())
        self.watcher = None

    def close(self) -> None:
        self.finish()
        for name in list(self._conditions):
            self.condition(name, None)

    def _check_health(self, watcher: Watcher) -> None:
        end = watcher.history.end
        if end - watcher.start >= 3 * RATE_HZ:
            recent = watcher.history.frames(max(end - HEALTH_S * RATE_HZ, watcher.start), end)
            self.availability = np.isfinite(recent[:, V : F + 1]).any(axis=1).mean(axis=1)
            self._poor = self.availability < np.where(self._poor, RECOVERED, POOR)
            names = np.array(watcher.outline.pmus)[self._poor].tolist()
            summary = f"Too little usable data from {len(names)} of {len(self._poor)} PMUs"
            self.condition("quality", summary if names else None, pmus=names[:50])

    def condition(self, name: str, summary: str | None, **more: Any) -> None:
        """Raise a data-quality alarm while there is a summary, and end it once there is none."""
        if summary and name not in self._conditions:
            entry = {"state": "raised", "kind": "data_quality", "summary": summary} | more
            self._conditions[name] = self._emit(entry)
        elif not summary and name in self._conditions:
            self._emit(self._conditions.pop(name) | {"state": "ended"})

    def _shifted(self, entry: Entry) -> Entry:
        """Seconds count from the first sample, also after the stream has started afresh."""
        assert self.watcher is not None
        shift_s = self.watcher.outline.origin_s - self._origin_s
        times = (key for key in ("start_s", "end_s", "raised_s") if entry.get(key) is not None)
        return entry | {key: round(entry[key] + shift_s, 3) for key in times}

    def _publish(self, updates: list[Update]) -> None:
        for state, alarm, waveform in updates:
            assert self.watcher is not None
            entry = {"state": "raised" if state == "raised" else "ended", **alarm.finding.to_dict()}
            entry |= {
                "summary": alarm.finding.summary,
                "raised_s": alarm.raised_s,
                "seed": self.seed,
            }
            entry |= {"withdrawn": True} if state == "withdrawn" else {}
            entry |= {"id": self._ids.pop(alarm)} if alarm in self._ids else {}
            alarm_id = self._emit(self._shifted(entry))["id"]
            if state == "raised":
                self._ids[alarm] = alarm_id
            if waveform and np.isfinite(waveform.traces).any():
                self.journal.save_waveform(alarm_id, as_recording(waveform, self.watcher.outline))

    def _emit(self, entry: Entry) -> Entry:
        now = datetime.now(UTC)
        entry = {"id": f"{now:%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"} | entry
        entry["logged_utc"] = now.isoformat(timespec="milliseconds")
        self.journal.append(entry)
        self.counts[f"{entry['kind']}_alarms"] += entry["state"] == "raised"
        self.on_alarm(entry)
        return entry
