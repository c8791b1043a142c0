"""A stability verdict after each fault in a stream. An unstable one is an alarm."""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.live.journal import Entry
from phasorguard.models import AnyStabilityModel
from phasorguard.verdicts.fault_watcher import FaultWatcher
from phasorguard.verdicts.record import FaultVerdict

UNSTABLE_ALARM_S = 60
"""How long an unstable verdict stays raised."""


class StabilityAlarms:
    """`emit` logs an entry and returns it with its id. A revised verdict keeps its fault's id."""

    def __init__(
        self, model: AnyStabilityModel | None, first: Recording, emit: Callable[[Entry], Entry]
    ) -> None:
        self._watcher, self._timestamp, self._emit = (
            FaultWatcher(model),
            first.outline().timestamp,
            emit,
        )
        self._ids: dict[int, str] = {}
        self._said = 0, ""
        self._raised: dict[int, tuple[float, Entry]] = {}

    def feed(self, piece: Recording) -> None:
        """Raises InputError if the stream cannot be assessed at all."""
        self._announce(self._watcher.feed(piece), piece.duration_s)

    def finish(self) -> None:
        self._announce(self._watcher.finish(), np.inf)

    def _announce(self, verdicts: list[FaultVerdict], now_s: float) -> None:
        for verdict in verdicts:
            if self._said == (said := (verdict.fault, verdict.summary)):
                continue
            self._said = said
            fault, unstable = verdict.fault, verdict.verdict == "unstable"
            start_s = verdict.slip_s if verdict.fault_start_s is None else verdict.fault_start_s
            state = ("updated" if fault in self._raised else "raised") if unstable else "ended"
            entry = {"state": state, "kind": "stability", "summary": verdict.summary} | asdict(
                verdict
            )
            entry["start_s"], entry["end_s"] = (
                entry.pop("fault_start_s"),
                entry.pop("fault_clear_s"),
            )
            entry |= {"start_s": start_s, "start_utc": self._timestamp(start_s or 0.0)}
            entry |= {"severity": "critical"} if unstable else {}
            entry |= {"id": self._ids[fault]} if fault in self._ids else {}
            self._ids = {fault: self._emit(entry)["id"]}
            since_s, _ = self._raised.pop(fault, (now_s, entry))
            if unstable:
                self._raised[fault] = since_s, entry | {"id": self._ids[fault]}
        for fault, (since_s, entry) in list(self._raised.items()):
            if now_s >= since_s + UNSTABLE_ALARM_S:
                del self._raised[fault]
                self._emit(entry | {"state": "ended"})
