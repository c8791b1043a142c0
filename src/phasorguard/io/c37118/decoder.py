"""From a stream's bytes to its measurements, following its configuration."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from phasorguard.io.c37118.configuration import LAST_FRAGMENT, Configuration, parse_configuration
from phasorguard.io.c37118.data import CONFIGURATION_CHANGE, Data, DataCodec
from phasorguard.io.c37118.frames import FrameError, Kind, Splitter, body_of, kind_of, stream_of
from phasorguard.io.c37118.terminals import Terminals
from phasorguard.io.channel_map import ChannelMap

MOST_STREAMS, LARGEST_CONFIGURATION_BYTES = 256, 4 << 20


@dataclass(eq=False)
class Layout:
    codec: DataCodec
    terminals: Terminals
    kind: int
    version: int
    changing: bool | None = None


class Block(NamedTuple):
    layout: Layout
    data: Data


class Decoder:
    """No input makes it raise or grow: what it cannot use goes into `counts`."""

    def __init__(
        self,
        counts: Counter[str] | None = None,
        stated: ChannelMap | None = None,
        source: str = "stream",
    ) -> None:
        self.stated, self.source = stated or ChannelMap(), source
        self.counts: Counter[str] = Counter() if counts is None else counts
        self.layouts: dict[int, Layout] = {}
        self.header = ""
        self.capabilities: Configuration | None = None
        """From CFG-1, which says what a device could send and not what it does."""
        self.wants_configuration = True
        self._splitters = [Splitter(self.counts), Splitter(self.counts)]
        self._fragments = list[bytes]()

    def feed(self, data: bytes, link: int = 0) -> list[Block]:
        """`link` is 1 for a second socket, whose bytes come between those of the first."""
        blocks = []
        for _, alike in groupby(self._splitters[link].feed(data), lambda whole: whole[1:6]):
            frames = list(alike)
            if kind_of(frames[0]) == Kind.DATA:
                blocks += self._data(frames)
                continue
            for whole in frames:
                try:
                    self._describe(whole)
                except FrameError:
                    self.counts["unreadable_frames"] += 1
        return blocks

    def _data(self, frames: list[bytes]) -> list[Block]:
        layout = self.layouts.get(stream_of(frames[0]))
        if not layout or layout.codec.frame_bytes != len(frames[0]):
            self.counts["unreadable_frames"] += len(frames)
            self.wants_configuration = True
            return []
        data = layout.codec.decode(b"".join(frames))
        # One edition sets this bit before a change and the other after, so either edge counts.
        changing = bool((data.status[-1] & CONFIGURATION_CHANGE).any())
        self.wants_configuration |= layout.changing not in (None, changing)
        layout.changing = changing
        return [Block(layout, data)]

    def _describe(self, whole: bytes) -> None:
        kind, stream, body = kind_of(whole), stream_of(whole), body_of(whole)
        if kind == Kind.HEADER:
            self.header = body.decode("utf-8", "backslashreplace")
        elif kind == Kind.CFG1:
            self.capabilities = parse_configuration(stream, body, kind)
        elif kind == Kind.CFG2 or (kind == Kind.CFG3 and (body := self._whole(body))):
            self._adopt(
                parse_configuration(stream, body, kind, self.stated.encoding), kind, whole[1] & 15
            )

    def _whole(self, fragment: bytes) -> bytes:
        """A CFG-3 once its last fragment is in."""
        number, earlier = int.from_bytes(fragment[:2]), self._fragments
        parts, self._fragments = [*earlier * (number > 1), fragment[2:]], []
        if (
            number not in (0, LAST_FRAGMENT, len(parts))
            or sum(map(len, parts)) > LARGEST_CONFIGURATION_BYTES
        ):
            raise FrameError("a fragment of a configuration is out of place")
        if number in (0, LAST_FRAGMENT):
            return b"".join(parts)
        self._fragments = parts
        return b""

    def _adopt(self, configuration: Configuration, kind: int, version: int) -> None:
        def essence(one: Configuration) -> tuple:
            return one.rate, one.time_base, [(s.id, s.words, s.changes) for s in one.stations]

        self.wants_configuration, old = False, self.layouts.get(configuration.stream)
        if old and old.codec.configuration == configuration:
            return
        if old and essence(old.codec.configuration) == essence(configuration) and kind < old.kind:
            return  # The same again, with its names cut short.
        if not old and len(self.layouts) >= MOST_STREAMS:
            raise FrameError("too many streams")
        self.counts["configuration_changes"] += bool(old and old.kind == kind)
        layout = Layout(
            DataCodec(configuration),
            Terminals(configuration, self.stated, self.source),
            kind,
            version,
        )
        self.layouts[configuration.stream] = layout
