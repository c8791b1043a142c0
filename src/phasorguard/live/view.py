"""What the page, the health check and the metrics show of a running monitor."""

import time
from collections import Counter
from typing import Any

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.traces import median
from phasorguard.core.windows import RATE_HZ, WINDOW_S
from phasorguard.detect.panels import moving_most, panels_of
from phasorguard.io.read import read
from phasorguard.live.client import Client
from phasorguard.live.frame_handler import FrameHandler
from phasorguard.prepare.channels import cleaned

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
_SHOWN_S, _SHOWN_PMUS, _LISTED_PMUS = 30, 12, 200


class View:
    def __init__(self, handler: FrameHandler, clients: list[Client]) -> None:
        self.handler, self.clients = handler, clients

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
        silent = any(now - one.heard_at > one.patience_s(LOST_AFTER_S) for one in self.clients)
        if silent or out >= DEGRADED_SHARE * len(watcher.outline.pmus):
            return "degraded"
        return "starting" if watcher.now_s - watcher.start_s < WINDOW_S else "watching"

    def decision_ms(self) -> dict[str, float]:
        times = list(self.handler.decision_ms)
        return {
            share: float(np.quantile(times, float(share))) for share in ("0.5", "0.99") if times
        }

    def state(self) -> dict[str, Any]:
        handler, now = self.handler, time.monotonic()
        with handler.lock:
            state: dict[str, Any] = {
                "status": self.status(),
                "clock": now,
                "sources": [
                    {
                        "url": c.address.url,
                        "problem": c.problem or "silent" * (now - c.heard_at > LOST_AFTER_S),
                    }
                    for c in self.clients
                ],
                "alarms": list(handler.journal.latest.values())[::-1],
                "unwritten": handler.journal.behind,
                "overloaded": handler.overloaded,
                "decision_ms": self.decision_ms(),
                "delay_s": handler.delay_s,
                "counts": self.counts(),
            }
            if not ((watcher := handler.watcher) and (history := watcher.history)):
                return state
            rate_hz = history.clock.rate_hz
            traces = history.traces[history.end - history.clock.frames(_SHOWN_S, 30) : history.end]
            every = max(round(rate_hz / RATE_HZ), 1)
            traces, latest, outages = traces[..., ::every].copy(), watcher.latest, handler.outages
            health = [
                (outages.availability.get(k, 1.0), outages.causes.get(k)) for k in history.pmus
            ]
        if len(latest) and state["status"] in ("watching", "degraded"):
            chances = np.exp(latest.class_logits[0]).tolist()
            state["classes"] = dict(zip(handler.settings.model.classes, chances, strict=True))
        suspected = latest.suspicion.max(axis=0, initial=0) > 0
        worst = np.argsort([share for share, _ in health] - 1.0 * suspected, kind="stable")
        state["pmus"] = [
            [history.pmus[k], health[k][0], bool(suspected[k]), health[k][1]]
            for k in worst[:_LISTED_PMUS]
        ]
        return state | {"plots": _plots(watcher.outline, traces, rate_hz / every)}

    def waveform(self, alarm_id: str) -> list[dict[str, Any]] | None:
        """Only of an alarm in the log, so that no request names a file."""
        journal = self.handler.journal
        if alarm_id not in journal.latest or not journal.waveform_path(alarm_id).is_file():
            return None
        saved = read(journal.waveform_path(alarm_id))
        return _plots(saved, cleaned(saved).traces, saved.rate_hz)


def _plots(recording: Recording, traces: np.ndarray, rate_hz: float) -> list[dict[str, Any]]:
    return [
        {
            "title": title,
            "seconds": values.shape[1] / rate_hz,
            "lines": np.ma.masked_invalid(
                moving_most(values, _SHOWN_PMUS).astype(float).round(5)
            ).tolist(),
        }
        for title, values in panels_of(recording, traces, median(traces[..., ::10])).items()
    ]
