"""Reads a file of raw frames."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import is_likely_date
from phasorguard.io.c37118.data import Data
from phasorguard.io.c37118.decoder import Decoder, Layout
from phasorguard.io.channel_map import ChannelMap
from phasorguard.io.columns import meaning_of
from phasorguard.io.merge import merge
from phasorguard.io.series import Channel, Channels
from phasorguard.io.units import in_known_unit


def _blocks(
    file: Path, stated: ChannelMap, part_bytes: int | None
) -> Iterator[dict[Layout, list[Data]]]:
    decoder, found = Decoder(stated=stated, source=str(file)), False
    with file.open("rb") as stream:
        while contents := stream.read(part_bytes or -1):
            parts: dict[Layout, list[Data]] = defaultdict(list)
            for layout, data in decoder.feed(contents):
                parts[layout].append(data)
            if parts:
                found = True
                yield parts
    if not found:
        raise InputError(
            f"{file} holds no C37.118 data frames after a configuration (CFG-2 or CFG-3): record "
            "the stream from its start"
        )


def dump_parts(file: Path, stated: ChannelMap, part_bytes: int | None) -> Iterator[Channels]:
    for parts in _blocks(file, stated, part_bytes):
        yield merge([_channels(str(file), *part) for part in parts.items()])


def dump_columns(file: Path) -> dict[str, Channel | None]:
    layouts = next(_blocks(file, ChannelMap(), 8 << 20))
    return {name: one for layout in layouts for name, one in layout.terminals.channels.columns}


def _channels(source: str, layout: Layout, parts: list[Data]) -> Channels:
    data = Data(*map(np.concatenate, zip(*parts, strict=True)))
    configuration, channels = layout.codec.configuration, layout.terminals.channels
    seconds = configuration.on_frames(data.second + data.fraction_s)
    kept = np.flatnonzero(~_strays(seconds, configuration.rate_hz))
    seconds, rows = np.unique(seconds[kept], return_index=True)
    values = channels.rows(data)
    in_order = len(rows) == values.shape[1] and (np.diff(rows) == 1).all()
    return Channels(
        source,
        seconds,
        configuration.rate_hz,
        is_likely_date(seconds[0]),
        list(map(in_known_unit, channels.holding(values if in_order else values[:, kept[rows]]))),
        tuple((name, meaning_of(one)) for name, one in channels.columns),
        nominal_hz=configuration.stations[0].nominal_hz,
    )


def _strays(seconds: np.ndarray, rate_hz: float) -> np.ndarray:
    """Lone stamps far from every other, which would stretch the recording to reach them."""
    order, stray = np.argsort(seconds), np.zeros(len(seconds), bool)
    far = np.diff(seconds[order], prepend=-np.inf, append=np.inf) > max(5, 5 / rate_hz)
    stray[order] = far[:-1] & far[1:]
    return stray if 2 * stray.sum() < len(stray) else np.zeros_like(stray)
