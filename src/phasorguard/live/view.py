"""What the page, the health check and the metrics show of a running monitor."""

import time
from collections import Counter
from typing import Any

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.traces import median
from phasorguard.core.windows import RATE_HZ, WINDOW_FRAMES
from phasorguard.detect.panels import moving_most, panels_of
from phasorguard.io.read import read
from phasorguard.live.client import Client
from phasorguard.live.station import Station
from phasorguard.prepare.stretches import frame_count, stretch

LOST_AFTER_S = 2.0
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
    def __init__(self, station: Station, clients: list[Client]) -> None:
        self.station, self.clients = station, clients

    def counts(self) -> dict[str, int]:
        total = Counter(dict.fromkeys(COUNTERS, 0))
        for counts in (self.station.counts, *(client.counts for client in self.clients)):
            total.update(dict(counts))
        return {name: int(count) for name, count in total.items()}

    def status(self) -> str:
        """Only `watching` means that a quiet page shows a quiet grid."""
        watcher = self.station.watcher
        if not watcher or time.monotonic() - self.station.heard_at > LOST_AFTER_S:
            return "lost"
        if watcher.end - watcher.start < WINDOW_FRAMES:
            return "starting"
        return "watching" if len(watcher.latest) else "not enough data"

    def decision_ms(self) -> dict[str, float]:
        times = list(self.station.decision_ms)
        return {
            share: float(np.quantile(times, float(share))) for share in ("0.5", "0.99") if times
        }

    def state(self) -> dict[str, Any]:
        station, now = self.station, time.monotonic()
        with station.lock:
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
                "alarms": list(station.journal.latest.values())[::-1],
                "unwritten": station.journal.behind,
                "overloaded": station.overloaded,
                "decision_ms": self.decision_ms(),
                "delay_s": station.delay_s,
                "counts": self.counts(),
            }
            if not (watcher := station.watcher):
                return state
            traces = watcher.history.frames(
                watcher.history.end - _SHOWN_S * RATE_HZ, watcher.history.end
            )
            latest, availability = watcher.latest, station.availability
        if len(latest) and state["status"] == "watching":
            chances = np.exp(latest.class_logits[0]).tolist()
            state["classes"] = dict(zip(station.model.classes, chances, strict=True))
        suspected = latest.suspicion.max(axis=0, initial=0) > 0
        worst = np.argsort(availability - suspected, kind="stable")[:_LISTED_PMUS]
        state["pmus"] = [
            [watcher.outline.pmus[k], availability[k], bool(suspected[k])] for k in worst
        ]
        return state | {"plots": _plots(watcher.outline, traces)}

    def waveform(self, alarm_id: str) -> list[dict[str, Any]] | None:
        """Only of an alarm in the log, so that no request names a file."""
        journal = self.station.journal
        if alarm_id not in journal.latest or not journal.waveform_path(alarm_id).is_file():
            return None
        saved = read(journal.waveform_path(alarm_id))
        return _plots(saved, stretch(saved, range(frame_count(saved))).traces)


def _plots(recording: Recording, traces: np.ndarray) -> list[dict[str, Any]]:
    return [
        {
            "title": title,
            "seconds": values.shape[1] / RATE_HZ,
            "lines": np.ma.masked_invalid(
                moving_most(values, _SHOWN_PMUS).astype(float).round(5)
            ).tolist(),
        }
        for title, values in panels_of(recording, traces, median(traces[..., ::10])).items()
    ]
