"""The append-only log of alarms, and the waveform around each. A full disk never stops it."""

import json
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from phasorguard.core.files import PathLike, atomic
from phasorguard.core.recording import Recording
from phasorguard.io.write import write_recording
from phasorguard.live.alarm_index import AlarmIndex, Entry

MOST_UNWRITTEN = 10_000
_TAIL_BYTES = 128 << 20
"""At a start, this much of the log is read back."""


class Journal:
    def __init__(self, folder: PathLike, counts: Counter[str]) -> None:
        self.folder, self.counts = Path(folder), counts
        self.path = self.folder / "findings.jsonl"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._file = self.path.open("ab", buffering=0)
        self._unwritten: deque[bytes] = deque(maxlen=MOST_UNWRITTEN)
        self.index = AlarmIndex()
        for entry in self._earlier():
            self.index.add(entry)
        for entry in list(self.index.raised.values()):
            self.append(entry | {"state": "ended", "interrupted": True})

    def _earlier(self) -> Iterator[Entry]:
        with self.path.open("rb") as file:
            size = self.path.stat().st_size
            self.index.is_whole = not file.seek(max(size - _TAIL_BYTES, 0))
            while file.tell() < size and (line := file.readline()):
                if not line.endswith(b"\n"):
                    # A kill during a write leaves part of a line, which never was an entry.
                    self._file.truncate(size - len(line))
                    return
                with suppress(ValueError, RecursionError):
                    entry = json.loads(line)
                    if isinstance(entry, dict) and isinstance(entry.get("id"), str):
                        yield entry

    def refresh(self, entry: Entry) -> None:
        """Keep a raised alarm current on the page, without a line in the log."""
        if earlier := self.index.raised.get(entry["id"]):
            self.index.add(earlier | entry)

    def append(self, *entries: Entry) -> None:
        for entry in entries:
            self.index.add(entry)
            self.counts["lost_log_entries"] += len(self._unwritten) == MOST_UNWRITTEN
            self._unwritten.append(json.dumps(entry).encode() + b"\n")
        self.flush()

    def acknowledge(self, alarm_ids: Iterable[str]) -> None:
        """Log that someone has seen these alarms. Unknown and acknowledged ones are passed over."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        self.append(
            *(
                {"id": key, "state": "acknowledged", "kind": alarm.kind, "logged_utc": now}
                for key in dict.fromkeys(alarm_ids)
                if (alarm := self.index.alarms.get(key)) and not alarm.acknowledged_utc
            )
        )

    def flush(self) -> None:
        """What cannot be written now is kept, and tried again."""
        if not self._unwritten:
            return
        size, lines = os.fstat(self._file.fileno()).st_size, b"".join(self._unwritten)
        try:
            if self._file.write(lines) < len(lines):
                raise OSError("the disk is full")
            os.fsync(self._file.fileno())
            self._unwritten.clear()
        except OSError:
            self.counts["failed_writes"] += 1
            with suppress(OSError):
                self._file.truncate(size)

    @property
    def behind(self) -> int:
        return len(self._unwritten)

    def chart_path(self, alarm_id: str) -> Path:
        return self.folder / "charts" / f"{alarm_id}.json"

    def save_waveform(self, alarm_id: str, waveform: Recording, chart: dict[str, Any]) -> None:
        """Every PMU's data, and the few lines of it that the page draws."""
        try:
            write_recording(waveform, self.folder / "waveforms" / f"{alarm_id}.parquet")
            with atomic(self.chart_path(alarm_id)) as scratch:
                scratch.write_text(json.dumps(chart, separators=(",", ":")), "utf-8")
        except (OSError, pl.exceptions.PolarsError):
            self.counts["failed_writes"] += 1
        self.index.version += 1

    def close(self) -> None:
        self.flush()
        self._file.close()
