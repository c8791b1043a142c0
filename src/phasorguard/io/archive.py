"""Any number of files as one recording, read a piece at a time in order of time."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import accumulate, islice
from pathlib import Path

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.recording import Recording
from phasorguard.core.workers import Progress, no_progress
from phasorguard.io.assemble import assemble, wiring_of
from phasorguard.io.channel_map import ChannelMap
from phasorguard.io.formats import TableLike, unpacked_bytes
from phasorguard.io.merge import device_name, merge, other_devices
from phasorguard.io.read import channel_parts, files_of, read
from phasorguard.io.records import Span, separate_records
from phasorguard.io.series import Channels, keys_of

WHOLE_BYTES = 48 << 20
"""Files that together are no larger are read at once, so that their rows may be in any order."""
PART_BYTES, _HEAD_BYTES = 24 << 20, 1 << 19
_RECORD_BYTES, _LONG_FILES = 16 << 20, 3


@dataclass
class _File:
    path: Path
    start_s: float
    clock: tuple[float, bool, str]
    layout: int
    """Files with the same channel names have the same number."""
    device: str = ""


class Archive:
    """A file that cannot be read is left out, from the place of its fault, and `skipped` says
    why."""

    def __init__(
        self,
        *paths: PathLike,
        channel_map: PathLike | None = None,
        nominal_hz: float | None = None,
        timezone: str = "",
        encoding: str = "",
        rate_hz: float | None = None,
    ) -> None:
        self.stated, self.nominal_hz = (
            ChannelMap.load(channel_map, timezone, encoding, rate_hz),
            nominal_hz,
        )
        self.paths, self.files = paths, files_of(paths) if paths else []
        self.skipped: list[str] = []
        self._held: dict[Path, list[Channels]] = {}
        self.recording: Recording
        """Once read: the whole recording or, if it was streamed, its outline."""
        sizes = accumulate(map(unpacked_bytes, self.files))
        self.streamed = any(total > WHOLE_BYTES for total in sizes)

    @classmethod
    def of(cls, source: "Source") -> "Archive":
        if isinstance(source, Archive):
            return source
        if isinstance(source, str | os.PathLike):
            return cls(source)
        if isinstance(source, Sequence | Iterator):
            return cls(*source)
        archive = cls()
        archive.recording = source if isinstance(source, Recording) else read(source)
        return archive

    @property
    def fingerprint(self) -> str:
        stats = [(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in self.files if f.exists()]
        return sha256(repr((stats, self.stated, self.nominal_hz)).encode()).hexdigest()

    def pieces(self, progress: Progress = no_progress) -> Iterator[Recording]:
        """All have the same PMUs and quantities, and count time from the first frame of the
        first."""
        self.skipped.clear()
        if self.streamed:
            yield from self._streamed(progress)
            return
        if self.files:
            parts = [part for file in self.files for part in self._whole(file)]
            self.recording = self._assembled(self._some(parts))
            self._held.clear()
        yield self.recording

    def records(self, progress: Progress = no_progress) -> Iterator[Recording] | None:
        """One recording for each record, where the files are separate short records, and None
        where they make one recording. Records may differ in channels, rate and kind of time."""
        if len(self.files) < 2:
            return None
        self.skipped.clear()
        spans, longer = list[Span](), 0
        for file in self.files:
            parts = islice(self._parts(file, _RECORD_BYTES), 2) if self.streamed else None
            found = list(parts or self._whole(file))
            spans += [Span.of(file, found[0], whole=not found[1:])] if found else []
            longer += bool(found) and not spans[-1].short
            if longer > max(len(spans) - longer, _LONG_FILES):
                return None
        groups = separate_records(spans)
        return self._records(groups, progress) if groups else None

    def _records(self, groups: list[list[Path]], progress: Progress) -> Iterator[Recording]:
        read_any = False
        for done, files in enumerate(groups, 1):
            try:
                if parts := [part for file in files for part in self._whole(file)]:
                    self.recording, read_any = self._assembled(parts), True
                    yield self.recording
            except InputError as error:
                self.skipped.append(str(error))
            self._held = {} if self.streamed else self._held
            progress(done, len(groups))
        if not read_any:
            raise InputError(self.skipped[0])

    def _assembled(self, parts: list[Channels]) -> Recording:
        channels = merge(parts)
        return assemble(channels, wiring_of(channels, self.nominal_hz, self.stated.angles))

    def _whole(self, file: Path) -> list[Channels]:
        """A file that `records` has read is not read again."""
        if not self._held.get(file):
            self._held[file] = list(self._parts(file, None))
        return self._held[file]

    def _some(self, found: list) -> list:
        if not found:
            raise InputError(self.skipped[0])
        return found

    def _parts(self, file: Path, part_bytes: int | None, device: str = "") -> Iterator[Channels]:
        try:
            for part in channel_parts(file, self.stated, part_bytes):
                yield part.of_device(device)
        except (InputError, OSError) as error:
            self.skipped.append(str(error))

    def _survey(self) -> list[_File]:
        layouts: dict[tuple, int] = {}
        files = []
        for path in self.files:
            for head in islice(self._parts(path, _HEAD_BYTES), 1):
                names = tuple(keys_of(head.series))
                number = layouts.setdefault(names, len(layouts))
                files.append(_File(path, head.seconds[0], head.clock, number))
        ((usual, _),) = Counter(file.clock[:2] for file in self._some(files)).most_common(1)
        self.skipped += [
            f"{file.path} has another frame rate or kind of time than the rest: analyse it apart"
            for file in files
            if file.clock[:2] != usual
        ]
        return sorted((f for f in files if f.clock[:2] == usual), key=lambda file: file.start_s)

    def _heads(self, files: list[_File]) -> list[Channels]:
        """The start of one file for each layout and device. It also tells the devices apart."""

        def head(file: _File) -> list[Channels]:
            parts = islice(self._parts(file.path, PART_BYTES, file.device), 1)
            return [part[:20_000].copy() for part in parts]

        by_layout: dict[int, list[_File]] = defaultdict(list)
        for file in files:
            by_layout[file.layout].append(file)
        for alike in by_layout.values():
            together = len(alike) > 1 and alike[1].start_s < alike[0].start_s + 60
            if together and any(other_devices(head(alike[0]) + head(alike[1]))):
                for file in alike:
                    file.device = device_name(file.path)
        firsts = {(file.layout, file.device): file for file in reversed(files)}
        return self._some([part for file in reversed(firsts.values()) for part in head(file)])

    def _streamed(self, progress: Progress) -> Iterator[Recording]:
        files = self._survey()
        sample = merge(self._heads(files))
        wiring = wiring_of(sample, self.nominal_hz, self.stated.angles)
        more = f" and {len(files) - 1} more" * (len(files) > 1)
        layout = assemble(sample, wiring).outline()
        self.recording = layout = replace(layout, source=f"{files[0].path}{more}")
        del sample
        total, done = sum(file.path.stat().st_size for file in files), 0
        for slab in self._slabs(deque(files)):
            try:
                piece = assemble(merge(slab), wiring).laid_out_as(layout)
            except InputError as error:
                self.skipped.append(str(error))
                continue
            self.recording = Recording.joined([self.recording, piece.outline()]).outline()
            done += sum(8 * len(part.seconds) * len(part.series) for part in slab)
            progress(min(done, total), total)
            yield piece

    def _slabs(self, waiting: deque[_File]) -> Iterator[list[Channels]]:
        """What every open file holds, up to the time that all of them have reached."""
        half_frame_s, done_s = 0.5 / waiting[0].clock[0], -np.inf
        sharing = max(Counter(round(file.start_s / 60) for file in waiting).values())
        reading: list[tuple[Channels, Iterator[Channels]]] = []

        def take_next(parts: Iterator[Channels]) -> None:
            for part in islice(parts, 1):
                if part.seconds[0] < done_s - 1:
                    self.skipped.append(
                        f"{part.source} is not in order of time, and too large to sort here: sort "
                        "it, or split it into files by time"
                    )
                else:
                    reading.append((part, parts))

        def reached_s() -> float:
            return min((part.seconds[-1] + half_frame_s for part, _ in reading), default=np.inf)

        while waiting or reading:
            while waiting and waiting[0].start_s < reached_s():
                file = waiting.popleft()
                take_next(
                    self._parts(file.path, max(PART_BYTES // sharing, _HEAD_BYTES), file.device)
                )
            until_s, slab, earlier, reading = reached_s(), [], reading, []
            for part, parts in earlier:
                cut = np.searchsorted(part.seconds, until_s)
                slab += [part[:cut]] * bool(cut)
                if cut < len(part.seconds):
                    reading.append((part[cut:], parts))
                else:
                    take_next(parts)
            done_s = until_s
            if slab:
                yield slab


Source = Recording | Archive | TableLike | Sequence[PathLike]
