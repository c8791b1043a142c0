"""What all frames share: the envelope, the check word, and finding them in a stream of bytes."""

import re
import struct
from binascii import crc_hqx
from collections import Counter
from enum import IntEnum

LARGEST_BYTES, SMALLEST_BYTES = 65_535, 16
ENVELOPE = struct.Struct(">BBHHII")
"""Sync, type and version, size, stream, second of century, and fraction with time quality."""
_SYNC = re.compile(rb"\xaa[\x01-\x03\x11-\x13\x21-\x23\x31-\x33\x41-\x43\x51-\x53]")
_MOST_FAILED_BYTES = 1 << 20


class Kind(IntEnum):
    DATA, HEADER, CFG1, CFG2, COMMAND, CFG3 = range(6)


class Command(IntEnum):
    STOP, START, HEADER, CFG1, CFG2, CFG3 = range(1, 7)


class FrameError(ValueError):
    """A frame whose check word is right and whose contents are not."""


def frame(kind: Kind, stream: int, body: bytes, second: int = 0, version: int = 2) -> bytes:
    if (size := SMALLEST_BYTES + len(body)) > LARGEST_BYTES:
        raise FrameError(f"a frame holds at most {LARGEST_BYTES:,} bytes, and this needs {size:,}")
    return checked(ENVELOPE.pack(0xAA, kind << 4 | version, size, stream, second, 0) + body)


def checked(contents: bytes) -> bytes:
    return contents + crc_hqx(contents, 0xFFFF).to_bytes(2)


def command_frame(stream: int, command: Command, second: int = 0) -> bytes:
    # Version 1, which every device accepts, except for the one command that it lacks.
    return frame(Kind.COMMAND, stream, command.to_bytes(2), second, 1 + (command == Command.CFG3))


def kind_of(whole: bytes) -> int:
    return whole[1] >> 4


def stream_of(whole: bytes) -> int:
    return int.from_bytes(whole[4:6])


def body_of(whole: bytes) -> bytes:
    return whole[ENVELOPE.size : -2]


class Splitter:
    """Takes bytes as they are read, split or merged, and gives whole frames with right check words.

    It never holds more than one frame's worth, and counts what it drops.
    """

    def __init__(self, counts: Counter[str]) -> None:
        self.counts, self._held, self._usual = counts, b"", b""

    def feed(self, data: bytes) -> list[bytes]:
        data, frames = self._held + data, []
        done = search = failed = 0
        waiting = None
        while found := _SYNC.search(data, search):
            start = found.start()
            end, search = start + int.from_bytes(data[start + 2 : start + 4]), start + 1
            if end > len(data) or start + 4 > len(data):
                waiting = start if waiting is None else waiting
                # Garbage can claim to be long, so look past any frame unlike the last good one.
                if data[start : start + 4] == self._usual:
                    break
            elif end - start >= SMALLEST_BYTES and not crc_hqx(whole := data[start:end], 0xFFFF):
                frames.append(whole)
                if start > done:
                    self.counts["garbage_bytes"] += start - done
                done, search, waiting, self._usual = end, end, None, whole[:4]
            elif waiting is None:
                self.counts["bad_check_words"] += (
                    start == done or data[start : start + 4] == self._usual
                )
                if (failed := failed + end - start) > _MOST_FAILED_BYTES + 4 * len(data):
                    break
        if waiting is None:
            waiting = max(len(data) - data.endswith(b"\xaa"), done)
        if waiting > done:
            self.counts["garbage_bytes"] += waiting - done
        self._held = data[waiting:]
        return frames
