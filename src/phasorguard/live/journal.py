"""The append-only log of alarms, and the waveform around each. A full disk never stops it."""

import json
import os
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from phasorguard.core.files import PathLike
from phasorguard.core.recording import Recording
from phasorguard.io.write import write_recording

MOST_UNWRITTEN, RECALLED = 10_000, 200
_TAIL_BYTES = 4 << 20
Entry = dict[str, Any]


class Journal:
    def __init__(self, folder: PathLike, counts: Counter[str]) -> None:
        self.folder, self.counts = Path(folder), counts
        self.path = self.folder / "findings.jsonl"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._file = self.path.open("ab", buffering=0)
        self._unwritten: deque[bytes] = deque(maxlen=MOST_UNWRITTEN)
        self.latest: dict[str, Entry] = {}
        """The last word on each recent alarm, by its id, from earlier runs too."""
        for entry in self._earlier():
            self._remember(entry)
        for entry in [one for one in self.latest.values() if one.get("state") == "raised"]:
            self.append(entry | {"state": "ended", "interrupted": True})

    def _earlier(self) -> Iterator[Entry]:
        with self.path.open("rb") as file:
            start = file.seek(max(self.path.stat().st_size - _TAIL_BYTES, 0))
            whole, _, torn = file.read(_TAIL_BYTES).rpartition(b"\n")
        if torn:
            # A kill during a write leaves part of a line, which never was an entry.
            self._file.truncate(start + len(whole) + bool(whole))
        for line in whole.splitlines():
            with suppress(ValueError, RecursionError):
                if isinstance(entry := json.loads(line), dict) and isinstance(entry.get("id"), str):
                    yield entry

    def _remember(self, entry: Entry) -> None:
        self.latest[entry["id"]] = (
            entry | {"state": "raised"} if entry.get("state") == "updated" else entry
        )
        if len(self.latest) > RECALLED:
            over = (key for key, one in self.latest.items() if one.get("state") != "raised")
            del self.latest[next(over, next(iter(self.latest)))]

    def refresh(self, entry: Entry) -> None:
        """Keep a raised alarm current on the page, without a line in the log."""
        if entry["id"] in self.latest:
            self.latest[entry["id"]] = self.latest[entry["id"]] | entry

    def append(self, entry: Entry) -> None:
        self._remember(entry)
        self.counts["lost_log_entries"] += len(self._unwritten) == MOST_UNWRITTEN
        self._unwritten.append(json.dumps(entry).encode() + b"\n")
        self.flush()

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

    def waveform_path(self, alarm_id: str) -> Path:
        return self.folder / "waveforms" / f"{alarm_id}.parquet"

    def save_waveform(self, alarm_id: str, waveform: Recording) -> None:
        try:
            write_recording(waveform, self.waveform_path(alarm_id))
        except (OSError, pl.exceptions.PolarsError):
            self.counts["failed_writes"] += 1

    def close(self) -> None:
        self.flush()
        self._file.close()
