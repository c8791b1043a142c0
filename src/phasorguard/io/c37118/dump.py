"""Reads a file of raw frames."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import DATED_FROM_S, FIXED_UNITS, QUANTITIES
from phasorguard.io.c37118.data import Data
from phasorguard.io.c37118.decoder import Decoder, Layout
from phasorguard.io.merge import merge
from phasorguard.io.series import Channels, Series


def dump_parts(file: Path, part_bytes: int | None) -> Iterator[Channels]:
    decoder, found = Decoder(), False
    with file.open("rb") as stream:
        while contents := stream.read(part_bytes or -1):
            parts: dict[Layout, list[Data]] = defaultdict(list)
            for layout, data in decoder.feed(contents):
                parts[layout].append(data)
            if parts:
                found = True
                yield merge([_channels(str(file), *part) for part in parts.items()])
    if not found:
        raise InputError(
            f"{file} holds no C37.118 data frames after a configuration (CFG-2 or CFG-3): record "
            "the stream from its start"
        )


def _channels(source: str, layout: Layout, parts: list[Data]) -> Channels:
    data = Data(*map(np.concatenate, zip(*parts, strict=True)))
    terminals, rate_hz = layout.terminals, layout.codec.configuration.rate_hz
    frames, rows = np.unique(np.rint((data.second + data.fraction_s) * rate_hz), return_index=True)
    values, status = (part[rows] for part in terminals.values(data))
    series, nominal_hz = [], layout.codec.configuration.stations[0].nominal_hz
    for k, pmu in enumerate(terminals.pmus):
        for own, name in zip(values[:, k].T, terminals.quantities, strict=True):
            if name == "f":  # A device with nothing to measure sends any number.
                own[np.abs(own - nominal_hz) > 5] = np.nan
            unit = FIXED_UNITS.get(name) or terminals.units.get((pmu, name), "")
            if unit or not np.isnan(own).all():
                series.append(Series(pmu, name, unit, "", own, f"{source}, {pmu}"))
        series.append(Series(pmu, "status", "", "", 1.0 * status[:, k], source))
    columns = tuple((one.pmu, QUANTITIES.get(one.quantity, one.quantity)) for one in series)
    return Channels(
        source, frames / rate_hz, rate_hz, bool(data.second[0] > DATED_FROM_S), series, columns
    )
