"""A stability verdict after each fault in a stream."""

from dataclasses import asdict
from typing import Any

from phasorguard.core.recording import Recording
from phasorguard.models import AnyStabilityModel
from phasorguard.verdicts import fault_watcher


class FaultWatcher:
    def __init__(self, model: AnyStabilityModel) -> None:
        self._watcher = fault_watcher.FaultWatcher(model)

    def feed(self, piece: Recording) -> list[dict[str, Any]]:
        verdicts = []
        for record in self._watcher.feed(piece):
            start_s = record.fault_start_s or record.slip_s or 0.0
            times = {"start_s": start_s, "end_s": record.fault_clear_s}
            verdicts.append(asdict(record) | times | {"start_utc": piece.timestamp(start_s)})
        return verdicts
