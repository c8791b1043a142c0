"""Keeps one source connected, and hands on what it sends."""

import socket
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from threading import Event
from urllib.parse import parse_qsl, urlsplit

from phasorguard.core.errors import InputError
from phasorguard.io.c37118.decoder import Block, Decoder
from phasorguard.io.c37118.frames import Command, Kind, command_frame

SILENCE_S, ASK_EVERY_S = 5.0, 1.0
BACK_OFF_S = (0.2, 10.0)
_PORTS = {"tcp": 4712, "udp": 4713}
_POLL_S, _READ_BYTES = 0.2, 1 << 17


@dataclass(frozen=True)
class Address:
    url: str
    host: str
    port: int
    udp: bool
    stream: int
    spontaneous: bool
    """Send no commands. Over UDP, listen at the address."""

    @classmethod
    def parse(cls, url: str) -> "Address":
        try:
            parts = urlsplit(url)
            options = dict(parse_qsl(parts.query, keep_blank_values=True))
            stream, spontaneous = int(options.pop("id", 1)), options.pop("spontaneous", None)
            if (
                parts.scheme not in _PORTS
                or not parts.hostname
                or options
                or not 0 <= stream < 2**16
            ):
                raise ValueError
            parts.hostname.encode("idna")
            port = parts.port or _PORTS[parts.scheme]
        except ValueError as error:
            raise InputError(
                f"{url} is not a source: write tcp://HOST:PORT or udp://HOST:PORT, with ?id=N for "
                "the stream's ID code, and &spontaneous if it takes no commands"
            ) from error
        return cls(
            url, parts.hostname, port, parts.scheme == "udp", stream, spontaneous is not None
        )

    def open(self) -> socket.socket:
        if not self.udp:
            return socket.create_connection((self.host, self.port), SILENCE_S / 2)
        family, kind, _, _, place = socket.getaddrinfo(
            self.host, self.port, type=socket.SOCK_DGRAM
        )[0]
        link = socket.socket(family, kind)
        try:
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
            (link.bind if self.spontaneous else link.connect)(place)
        except OSError:
            link.close()
            raise
        return link


class Client:
    def __init__(self, address: Address, deliver: Callable[[Block], None], stop: Event) -> None:
        self.address, self.deliver, self.stop = address, deliver, stop
        self.counts: Counter[str] = Counter()
        self.problem = "connecting"
        """Why no data is coming; empty while it is."""
        self.delivered = self.ended = False
        self.heard_at = float("-inf")

    def run(self, once: bool = False) -> None:
        """Until told to stop or, with `once`, until a stream that has begun ends."""
        pause_s = BACK_OFF_S[0]
        while not self.stop.is_set():
            before = self.counts["frames"]
            try:
                with self.address.open() as link:
                    self._follow(link)
            except OSError as error:
                self.problem = error.strerror or str(error)
            if once and self.delivered:
                break
            self.counts["reconnections"] += 1
            pause_s = (
                BACK_OFF_S[0] if self.counts["frames"] > before else min(2 * pause_s, BACK_OFF_S[1])
            )
            self.stop.wait(pause_s)
        self.ended = True

    def _follow(self, link: socket.socket) -> None:
        decoder, heard_at, asked_at = Decoder(self.counts), time.monotonic(), -ASK_EVERY_S
        started = flowing = False
        link.settimeout(_POLL_S)
        while not self.stop.is_set():
            now = time.monotonic()
            # A spontaneous source may repeat its configuration only once a minute.
            patient = self.address.spontaneous and not flowing
            if now - heard_at > SILENCE_S and not patient:
                self.counts["silences"] += 1
                raise TimeoutError(f"no data for {SILENCE_S:g} s" + "; check ?id=" * (not flowing))
            if (decoder.wants_configuration or not flowing) and now - asked_at > ASK_EVERY_S:
                self._send(link, Command.CFG2)
                asked_at, started = now, False
            if decoder.layouts and not (started or decoder.wants_configuration):
                # CFG-3 has the whole names. A device that lacks it ignores the request.
                newer = any(
                    one.version > 1 and one.kind != Kind.CFG3 for one in decoder.layouts.values()
                )
                self._send(link, *[Command.CFG3] * newer, Command.START)
                started = True
            try:
                data = link.recv(_READ_BYTES)
            except TimeoutError:
                continue
            if not data and not self.address.udp:
                raise ConnectionError("the source closed the connection")
            for block in decoder.feed(data):
                self.counts["frames"] += len(block.data.second)
                self.deliver(block)
                self.problem, self.delivered, flowing = "", True, True
                self.heard_at = heard_at = time.monotonic()
        self._send(link, Command.STOP)

    def _send(self, link: socket.socket, *commands: Command) -> None:
        for command in () if self.address.spontaneous else commands:
            # A source that has closed may have left frames to read, and reading will tell.
            with suppress(ConnectionError):
                link.sendall(command_frame(self.address.stream, command, int(time.time())))
