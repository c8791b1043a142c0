"""Serves a recording as a C37.118 source."""

import select
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from threading import Event
from typing import Any

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import Recording
from phasorguard.core.seeds import choose_seed
from phasorguard.io.c37118.configuration import Configuration, configuration_frames
from phasorguard.io.c37118.data import DataCodec
from phasorguard.io.c37118.frames import (
    LARGEST_BYTES,
    Command,
    FrameError,
    Kind,
    Splitter,
    body_of,
    frame,
    kind_of,
)
from phasorguard.io.c37118.terminals import configuration_of, data_of
from phasorguard.live.listen import listener

MOST_CLIENTS, STALLED_S = 32, 30
_FILLED_GAP_S = 60
_BATCH_FRAMES = 256


def replay(
    recording: Recording,
    port: int,
    *,
    host: str = "127.0.0.1",
    udp: bool = False,
    speed: float = 1.0,
    loss: float = 0.0,
    delay_s: float = 0.0,
    loop: bool = False,
    now: bool = False,
    seed: int | None = None,
    stop: Event | None = None,
    on_ready: Callable[[str], None] = lambda _: None,
) -> None:
    """Play the recording to every client that asks for it, pausing while there is none.

    Each frame is lost with the chance `loss`, and is late by up to `delay_s`, which reorders them.
    Frames keep the recording's time stamps, unless `now` moves them to the present.
    """
    if not (speed > 0 and 0 <= loss < 1 and 0 <= delay_s <= 5):
        raise InputError("give a speed above 0, a loss from 0 to under 1, and a delay of 0 to 5 s")
    configuration, stop = configuration_of(recording), stop or Event()
    if configuration.data_bytes > LARGEST_BYTES - 28 * udp:
        raise InputError(f"{recording.source} has more PMUs than one frame holds: split it by PMU")
    rng = np.random.default_rng(choose_seed(seed))
    with closing(_Server(configuration, host, port, udp)) as server:
        on_ready(f"{'udp' if udp else 'tcp'}://{host}:{server.door.getsockname()[1]}")
        while not (server.listeners or stop.is_set()):
            server.serve(0.1)
        origin_s = time.time() if now else max(recording.origin_s, recording.origin_s % 1)
        began, due = time.monotonic(), list[bytes]()
        for at_s, whole in _timeline(recording, configuration, origin_s, loop, loss, delay_s, rng):
            if began + at_s / speed > time.monotonic() or len(due) * len(whole) > 1 << 16:
                server.send(due)
                server.serve(0)
            while not stop.is_set() and (wait_s := began + at_s / speed - time.monotonic()) > 0:
                server.serve(min(wait_s, 0.1))
            while not (server.listeners or stop.is_set()):
                server.serve(0.1)
                began = time.monotonic() - at_s / speed
            if stop.is_set():
                return
            due.append(whole)
        server.send(due)


def _timeline(
    recording: Recording,
    configuration: Configuration,
    origin_s: float,
    loop: bool,
    loss: float,
    delay_s: float,
    rng: np.random.Generator,
) -> Iterator[tuple[float, bytes]]:
    """When to send each frame. A short gap is sent as absent data, and a long one is skipped."""
    rate, codec = configuration.rate, DataCodec(configuration)
    own = np.unique(np.rint(recording.time_s * rate).astype(np.int64))
    runs = np.split(own, np.flatnonzero(np.diff(own) > _FILLED_GAP_S * rate) + 1)
    frames, sent = np.concatenate([np.arange(run[0], run[-1] + 1) for run in runs]), 0
    for lap in count() if loop else [0]:
        first = round(origin_s * rate) + lap * (int(frames[-1]) + 1)
        for some in np.array_split(frames, len(frames) // _BATCH_FRAMES + 1):
            encoded = codec.encode(data_of(recording, some, first))
            at_s = (sent + np.arange(len(some))) / rate + delay_s * rng.random(len(some))
            sent, kept = sent + len(some), rng.random(len(some)) >= loss
            yield from ((at_s[k], encoded[k]) for k in np.argsort(at_s, kind="stable") if kept[k])


@dataclass
class _Peer:
    send: Callable[[bytes], Any]
    splitter: Splitter = field(default_factory=lambda: Splitter(Counter()))
    listening: bool = False


class _Server:
    """Peers are sockets over TCP and addresses over UDP. Commands for any ID code are answered."""

    def __init__(self, configuration: Configuration, host: str, port: int, udp: bool) -> None:
        self.configuration, self.udp = configuration, udp
        self.peers: dict[Any, _Peer] = {}
        self.door = listener(host, port, udp)

    @property
    def listeners(self) -> list[Any]:
        return [key for key, peer in self.peers.items() if peer.listening]

    def serve(self, timeout_s: float) -> None:
        for link in select.select(
            [self.door, *([] if self.udp else self.peers)], [], [], timeout_s
        )[0]:
            key = link
            try:
                if link is self.door and not self.udp:
                    self._accept()
                    continue
                data, address = link.recvfrom(1 << 16)
                if self.udp:
                    key = address
                    if key not in self.peers and len(self.peers) >= MOST_CLIENTS:
                        self._drop(next(iter(self.peers)))
                    self.peers.setdefault(key, _Peer(partial(self._send_to, key)))
                elif not data:
                    raise ConnectionError
                self._obey(self.peers[key], data)
            except OSError:
                self._drop(key)

    def _send_to(self, address: Any, data: bytes) -> None:
        self.door.sendto(data, address)

    def _accept(self) -> None:
        link, _ = self.door.accept()
        link.settimeout(STALLED_S)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.peers[link] = _Peer(link.sendall)
        if len(self.peers) > MOST_CLIENTS:
            self._drop(link)

    def _obey(self, peer: _Peer, data: bytes) -> None:
        for whole in peer.splitter.feed(data):
            command = int.from_bytes(body_of(whole)[:2]) if kind_of(whole) == Kind.COMMAND else 0
            if command in (Command.START, Command.STOP):
                peer.listening = command == Command.START
            elif command == Command.HEADER:
                peer.send(frame(Kind.HEADER, self.configuration.stream, b"phasorguard replay"))
            elif command in (Command.CFG1, Command.CFG2, Command.CFG3):
                try:
                    answers = configuration_frames(self.configuration, Kind[Command(command).name])
                except FrameError:  # Only CFG-3 can span several frames.
                    answers = configuration_frames(self.configuration, Kind.CFG3)
                for answer in answers:
                    peer.send(answer)

    def send(self, frames: list[bytes]) -> None:
        """Empties the list."""
        for key in self.listeners:
            try:
                for data in frames if self.udp else [b"".join(frames)]:
                    self.peers[key].send(data)
            except OSError:
                self._drop(key)
        frames.clear()

    def _drop(self, key: Any) -> None:
        if self.peers.pop(key, None) and not self.udp:
            key.close()

    def close(self) -> None:
        for link in [] if self.udp else self.peers:
            # Closing with a command unread would reset the connection, and lose its last frames.
            with link, suppress(OSError):
                link.shutdown(socket.SHUT_WR)
                link.settimeout(2)
                while link.recv(1 << 16):
                    pass
        self.door.close()
