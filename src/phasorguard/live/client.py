"""Keeps one source connected, and hands on what it sends."""

import select
import socket
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from threading import Event

from phasorguard.io.c37118.decoder import Block, Decoder
from phasorguard.io.c37118.frames import Command, Kind, command_frame
from phasorguard.io.channel_map import ChannelMap
from phasorguard.live.address import Address

SILENCE_S, ASK_EVERY_S = 5.0, 1.0
BACK_OFF_S = (0.2, 10.0)
_POLL_S, _READ_BYTES = 0.2, 1 << 17


class Client:
    def __init__(
        self,
        address: Address,
        deliver: Callable[[Block], None],
        stop: Event,
        stated: ChannelMap | None = None,
    ) -> None:
        self.address, self.deliver, self.stop, self.stated = address, deliver, stop, stated
        self.counts: Counter[str] = Counter()
        self.problem = "connecting"
        """Why no data is coming; empty while it is."""
        self.delivered = self.ended = False
        self.heard_at = float("-inf")
        self.interval_s = 0.0
        """Between frames, once the source has said."""

    def patience_s(self, usual_s: float) -> float:
        """A time limit on silence, made longer for a slow source."""
        return max(usual_s, 2.5 * self.interval_s)

    def run(self, once: bool = False) -> None:
        """Until told to stop or, with `once`, until a stream that has begun ends."""
        pause_s = BACK_OFF_S[0]
        while not self.stop.is_set():
            before = self.counts["frames"]
            try:
                with ExitStack() as stack:
                    self._follow(self.address.open(stack))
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

    def _follow(self, links: list[socket.socket]) -> None:
        decoder = Decoder(self.counts, self.stated, f"{self.address.host}:{self.address.port}")
        link, heard_at, asked_at = links[0], time.monotonic(), -ASK_EVERY_S
        started = flowing = False
        while not self.stop.is_set():
            now = time.monotonic()
            # A spontaneous source may repeat its configuration only once a minute.
            patient = self.address.spontaneous and not flowing
            if now - heard_at > (limit_s := self.patience_s(SILENCE_S)) and not patient:
                self.counts["silences"] += 1
                hint = "&udp=PORT, if its data comes over UDP" if decoder.layouts else "?id="
                raise TimeoutError(f"no data for {limit_s:g} s" + f"; check {hint}" * (not flowing))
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
            for ready in select.select(links, [], [], _POLL_S)[0]:
                if not (data := ready.recv(_READ_BYTES)) and ready.type == socket.SOCK_STREAM:
                    # The last datagrams may still be waiting on the other socket.
                    if links[1:] and select.select(links[1:], [], [], 0)[0]:
                        continue
                    raise ConnectionError("the source closed the connection")
                for block in decoder.feed(data, links.index(ready)):
                    self.counts["frames"] += len(block.data.second)
                    self.deliver(block)
                    self.problem, self.delivered, flowing = "", True, True
                    self.heard_at = heard_at = time.monotonic()
            rates_hz = (one.codec.configuration.rate_hz for one in decoder.layouts.values())
            self.interval_s = 1 / max(rates_hz) if decoder.layouts else self.interval_s
        self._send(link, Command.STOP)

    def _send(self, link: socket.socket, *commands: Command) -> None:
        for command in () if self.address.spontaneous else commands:
            # A source that has closed may have left frames to read, and reading will tell.
            with suppress(ConnectionError):
                link.sendall(command_frame(self.address.stream, command, int(time.time())))
