"""Serves a recording as a C37.118 source."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count
from threading import Event

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import Recording
from phasorguard.core.seeds import choose_seed
from phasorguard.io.c37118.configuration import Configuration
from phasorguard.io.c37118.data import DataCodec
from phasorguard.io.c37118.frames import (
    LARGEST_BYTES,
)
from phasorguard.io.c37118.outgoing import at_stream_rate, configuration_of, data_of
from phasorguard.live.server import Server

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
    recording = at_stream_rate(recording)
    configuration, stop = configuration_of(recording), stop or Event()
    if configuration.data_bytes > LARGEST_BYTES - 28 * udp:
        raise InputError(f"{recording.source} has more PMUs than one frame holds: split it by PMU")
    rng = np.random.default_rng(choose_seed(seed))
    with closing(Server(configuration, host, port, udp)) as server:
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
    rate, codec = configuration.rate_hz, DataCodec(configuration)
    own = np.unique(np.rint(recording.time_s * rate).astype(np.int64))
    runs = np.split(own, np.flatnonzero(np.diff(own) > max(_FILLED_GAP_S * rate, 1)) + 1)
    frames, sent = np.concatenate([np.arange(run[0], run[-1] + 1) for run in runs]), 0
    for lap in count() if loop else [0]:
        # Slow frames fall on any whole second, and not only on multiples of their interval.
        first = round(origin_s * max(rate, 1)) * min(rate, 1) + lap * (int(frames[-1]) + 1)
        for some in np.array_split(frames, len(frames) // _BATCH_FRAMES + 1):
            encoded = codec.encode(data_of(recording, some, first))
            at_s = (sent + np.arange(len(some))) / rate + delay_s * rng.random(len(some))
            sent, kept = sent + len(some), rng.random(len(some)) >= loss
            yield from ((at_s[k], encoded[k]) for k in np.argsort(at_s, kind="stable") if kept[k])
