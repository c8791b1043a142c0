"""What the page, the health check and the metrics show of a running monitor."""

import time
from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from phasorguard.core.windows import WINDOW_S
from phasorguard.live.alarm_index import AlarmFilter
from phasorguard.live.client import Client
from phasorguard.live.frame_handler import FrameHandler
from phasorguard.live.headline import Health, headline
from phasorguard.live.present import pmu_states, recent_chart, recent_traces

LOST_AFTER_S = 2.0
DEGRADED_SHARE = 0.25
"""With this share of the PMUs out, or any source, the monitor is degraded."""
COUNTERS = [
    "frames",
    "decisions",
    "skipped_decisions",
    "bad_check_words",
    "garbage_bytes",
    "unreadable_frames",
    "late_frames",
    "duplicate_frames",
    "out_of_order_frames",
    "clock_jumps",
    "absent_pmu_frames",
    "unsynchronised_pmu_frames",
    "configuration_changes",
    "silences",
    "reconnections",
    "failed_writes",
    "lost_log_entries",
    "slow_browser_polls",
]
PAGE_ALARMS, _MOST_NOTICES = 50, 8
_BEHIND_S, _PRESENT_S = 2, 3600
"""Data this old is behind. Any older is a replay, whose age means nothing."""


class View:
    """`notice` gives a line for the top of the page."""

    def __init__(
        self, handler: FrameHandler, clients: list[Client], notice: Callable[[], str] = str
    ) -> None:
        self.handler, self.clients, self.notice = handler, clients, notice

    def counts(self) -> dict[str, int]:
        total = Counter(dict.fromkeys(COUNTERS, 0))
        for counts in (self.handler.counts, *(client.counts for client in self.clients)):
            total.update(dict(counts))
        return {name: int(count) for name, count in total.items()}

    def status(self) -> str:
        """Only `watching` means that a quiet page shows a quiet grid."""
        handler, now = self.handler, time.monotonic()
        patience_s = max(client.patience_s(LOST_AFTER_S) for client in self.clients)
        if not (watcher := handler.watcher) or now - handler.heard_at > patience_s:
            return "lost"
        out = sum(cause != "unsynchronised" for cause in handler.outages.causes.values())
        if out >= len(watcher.outline.pmus):
            return "not enough data"
        if self._silent() or out >= DEGRADED_SHARE * len(watcher.outline.pmus):
            return "degraded"
        return "starting" if watcher.now_s - watcher.start_s < WINDOW_S else "watching"

    def _silent(self) -> list[Client]:
        now = time.monotonic()
        return [one for one in self.clients if now - one.heard_at > one.patience_s(LOST_AFTER_S)]

    def decision_ms(self) -> dict[str, float]:
        times = list(self.handler.decision_ms)
        return {
            share: float(np.quantile(times, float(share))) for share in ("0.5", "0.99") if times
        }

    def state(self) -> dict[str, Any]:
        """What is polled. The traces and the log are fetched only when their version changes."""
        handler, index = self.handler, self.handler.journal.index
        with handler.lock:
            status, watcher = self.status(), handler.watcher
            causes = handler.outages.causes
            out = handler.lost_pmus | {pmu for pmu in causes if causes[pmu] != "unsynchronised"}
            health = Health(
                status,
                len(watcher.outline.pmus) if watcher else 0,
                len(out),
                len(self.clients),
                len(self._silent()),
                handler.journal.behind,
            )
            state = headline(health, index.raised.values())._asdict() | {
                "status": status,
                "clock": time.monotonic(),
                "notice": self.notice(),
                "troubles": self._troubles(),
                "unacknowledged": len(index.unacknowledged),
                "log_version": index.version,
                "counts": self.counts(),
            }
            if status == "lost" or not (watcher and watcher.history):
                return state
            outline, latest, delay_s = watcher.outline, watcher.latest, handler.delay_s or 0
            state |= {
                "traces_version": self.traces_version(),
                "data_utc": outline.timestamp(watcher.now_s),
                "behind_s": delay_s if _BEHIND_S < delay_s < _PRESENT_S else None,
                "modes": [(one.frequency_hz, one.damping_percent) for one in watcher.tracker.modes],
                "limits": self._limits(),
            }
        if len(latest) and status in ("watching", "degraded"):
            chances = np.exp(latest.class_logits[0]).tolist()
            state["classes"] = dict(zip(handler.settings.model.classes, chances, strict=True))
        return state

    def _troubles(self) -> list[str]:
        """What is wrong with the data now."""
        journal = self.handler.journal
        troubles = [
            entry["summary"]
            + (f": {', '.join(entry['pmus'][:5])}" if entry.get("pmus") else "")
            + " and others" * (len(entry.get("pmus", ())) > 5)
            for entry in journal.index.raised.values()
            if entry["kind"] == "data_quality"
        ]
        if more := troubles[_MOST_NOTICES:]:
            troubles[_MOST_NOTICES:] = [f"{len(more)} more, under data quality in the log"]
        return troubles + [f"{journal.behind} entries wait to be written"] * bool(journal.behind)

    def _limits(self) -> list[str]:
        """What the monitor does not judge."""
        assert self.handler.watcher is not None
        coverage, outline = self.handler.watcher.detector.coverage, self.handler.watcher.outline
        limits = ["No stability verdicts are given"] * (not self.handler.gives_verdicts)
        if coverage.end_s > coverage.start_s:
            limits.append(f"Not judged: {'; '.join(coverage.not_judged)}")
        if coverage.rejected:
            listed = (
                f"{one.change_percent:+.0f} % at {one.pmus[0]}, "
                + (outline.timestamp(one.time_s) or f"{one.time_s + self.handler.shift_s:.2f} s")
                for one in coverage.rejected[-3:]
            )
            limits.append(
                f"Voltage excursions taken for bad data: {coverage.rejected_count:,}, among them "
                + "; ".join(listed)
            )
        return limits

    def traces_version(self) -> str | None:
        if not ((watcher := self.handler.watcher) and (history := watcher.history)):
            return None
        return f"{watcher.outline.origin_s} {history.origin + history.end}"

    def present(self) -> dict[str, Any]:
        """The last half minute, and the state of every PMU."""
        handler = self.handler
        with handler.lock:
            if not ((watcher := handler.watcher) and watcher.history):
                return {}
            pmus, shift_s = pmu_states(handler, watcher), handler.shift_s
            findings = [one for one in handler.journal.index.raised.values() if "confidence" in one]
            onsets_s = [one["start_s"] - shift_s for one in findings]
            part, before = recent_traces(watcher.history, onsets_s)
        chart = recent_chart(watcher.outline, part, before, findings, shift_s)
        return {"pmus": pmus, "chart": chart}

    def log(self, wanted: AlarmFilter, page: int) -> dict[str, Any]:
        index, first = self.handler.journal.index, page * PAGE_ALARMS
        found = list(islice(index.matching(wanted), first, first + PAGE_ALARMS + 1))
        return {
            "alarms": [one.entry for one in found[:PAGE_ALARMS]],
            "older": len(found) > PAGE_ALARMS,
            "is_whole": index.is_whole,
        }

    def acknowledge(self, alarm_ids: list[str]) -> None:
        with self.handler.lock:
            self.handler.journal.acknowledge(alarm_ids)

    def alarm(self, alarm_id: str) -> dict[str, Any] | None:
        alarm = self.handler.journal.index.alarms.get(alarm_id)
        return alarm.entry if alarm else None

    def waveform(self, alarm_id: str) -> bytes | None:
        """As JSON. Only of an alarm in the log, so that no request names a file."""
        journal = self.handler.journal
        if alarm_id not in journal.index.alarms or not journal.chart_path(alarm_id).is_file():
            return None
        return journal.chart_path(alarm_id).read_bytes()
