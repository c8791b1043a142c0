"""Configuration frames, which say what the data frames hold: CFG-1, CFG-2 and CFG-3."""

import struct
from dataclasses import dataclass
from io import BytesIO
from math import inf, isfinite

import numpy as np

from phasorguard.io.c37118.frames import LARGEST_BYTES, SMALLEST_BYTES, FrameError, Kind, frame

POLAR, FLOAT_PHASORS, FLOAT_ANALOGS, FLOAT_FREQUENCY = 1, 2, 4, 8
LAST_FRAGMENT = 0xFFFF
_COMPONENTS = ("0", "1", "2", "", "a", "b", "c", "")
_NAME_BYTES = 16


@dataclass(frozen=True)
class Phasor:
    name: str
    is_current: bool = False
    scale: float = 1.0
    """Volts or amperes for each unit sent."""
    angle_offset_rad: float = 0.0
    component: str = ""
    """A phase (a, b, c) or a sequence (0, 1, 2). Only CFG-3 states it."""


@dataclass(frozen=True)
class Analog:
    name: str
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Station:
    name: str
    id: int
    phasors: tuple[Phasor, ...]
    analogs: tuple[Analog, ...] = ()
    digital_words: int = 0
    format: int = POLAR | FLOAT_PHASORS | FLOAT_ANALOGS | FLOAT_FREQUENCY
    nominal_hz: float = 60.0
    changes: int = 0

    @property
    def words(self) -> int:
        """Of 16 bits, in a data frame."""
        phasor, analog, frequency = (
            1 + bool(self.format & flag) for flag in (FLOAT_PHASORS, FLOAT_ANALOGS, FLOAT_FREQUENCY)
        )
        numbers = 2 * phasor * len(self.phasors) + 2 * frequency + analog * len(self.analogs)
        return 1 + numbers + self.digital_words


@dataclass(frozen=True)
class Configuration:
    stream: int
    stations: tuple[Station, ...]
    rate: int
    """Frames a second or, if negative, seconds a frame."""
    time_base: int = 1_000_000

    @property
    def rate_hz(self) -> float:
        return float(self.rate) if self.rate > 0 else -1 / self.rate

    def on_frames(self, seconds: np.ndarray) -> np.ndarray:
        """Stamps moved onto their frames. Slow frames may fall on any whole second."""
        return np.rint(seconds * max(self.rate, 1)) / max(self.rate, 1)

    @property
    def data_bytes(self) -> int:
        return SMALLEST_BYTES + 2 * sum(station.words for station in self.stations)


class _Fields:
    def __init__(self, body: bytes, third: bool, encoding: str) -> None:
        self.stream, self.third, self.encoding = BytesIO(body), third, encoding

    def take(self, layout: str) -> tuple:
        try:
            return struct.unpack(f">{layout}", self.stream.read(struct.calcsize(f">{layout}")))
        except struct.error as error:
            raise FrameError("a configuration ends before all that it declares") from error

    def name(self) -> str:
        (text,) = self.take(f"{self.take('B')[0] if self.third else _NAME_BYTES}s")
        # The standard asks for ASCII. Other bytes show as escapes, so that names stay distinct.
        return text.decode(self.encoding, "backslashreplace").strip("\0 ")


def parse_configuration(stream: int, body: bytes, kind: int, encoding: str = "") -> Configuration:
    """For CFG-3, `body` is its fragments joined, without their numbers."""
    fields = _Fields(body, kind == Kind.CFG3, encoding or "utf-8")
    time_base, count = fields.take("IH")
    stations = tuple(_station(fields) for _ in range(count))
    found = Configuration(stream, stations, fields.take("h")[0], time_base & 0xFFFFFF)
    if not (stations and found.rate and found.time_base) or found.data_bytes > LARGEST_BYTES:
        raise FrameError("a configuration has no PMU, no rate, no time base, or too many channels")
    return found


def _station(fields: _Fields) -> Station:
    name = fields.name()
    number, form, *counts = fields.take("H16xHHHH" if fields.third else "HHHHH")
    phasor_names, analog_names = ([fields.name() for _ in range(count)] for count in counts[:2])
    for _ in range(16 * counts[2]):
        fields.name()
    phasors = tuple(_phasor(fields, own, bool(form & FLOAT_PHASORS)) for own in phasor_names)
    # Before CFG-3 an analog's factor has no stated meaning, so its values stay as sent.
    analogs = tuple(
        Analog(own, *fields.take("ff" if fields.third else "4x")) for own in analog_names
    )
    nominal, changes = fields.take(f"{4 * counts[2] + 21 * fields.third}xHH")
    factors = [(p.scale, p.angle_offset_rad) for p in phasors] + [
        (a.scale, a.offset) for a in analogs
    ]
    if not isfinite(sum(map(sum, factors))):
        raise FrameError("a configuration has a scale that is no number")
    return Station(
        name, number, phasors, analogs, counts[2], form & 15, 60.0 - 10 * (nominal & 1), changes
    )


def _phasor(fields: _Fields, name: str, floats: bool) -> Phasor:
    if fields.third:
        flags, scale, offset = fields.take("2xBxff")
        return Phasor(name, bool(flags & 8), scale, offset, _COMPONENTS[flags & 7])
    (unit,) = fields.take("I")
    return Phasor(name, bool(unit >> 24), 1.0 if floats else (unit & 0xFFFFFF) * 1e-5)


def configuration_frames(configuration: Configuration, kind: Kind, second: int = 0) -> list[bytes]:
    """One frame, or the fragments of a long CFG-3."""
    stations = (_station_bytes(station, kind == Kind.CFG3) for station in configuration.stations)
    body = struct.pack(">IH", configuration.time_base, len(configuration.stations))
    body += b"".join(stations) + struct.pack(">h", configuration.rate)
    if kind != Kind.CFG3:
        return [frame(kind, configuration.stream, body, second)]
    room = LARGEST_BYTES - SMALLEST_BYTES - 100
    parts = [body[first : first + room] for first in range(0, len(body), room)]
    numbers = [*range(1, len(parts)), LAST_FRAGMENT] if parts[1:] else [0]
    return [
        frame(kind, configuration.stream, number.to_bytes(2) + part, second)
        for number, part in zip(numbers, parts, strict=True)
    ]


def _station_bytes(station: Station, third: bool) -> bytes:
    def name(text: str) -> bytes:
        cut = text.encode()[: 255 if third else _NAME_BYTES].decode(errors="ignore").encode()
        return bytes([len(cut)]) + cut if third else cut.ljust(_NAME_BYTES)

    counts = len(station.phasors), len(station.analogs), station.digital_words
    parts = [name(station.name)]
    parts += [struct.pack(">H16xHHHH" if third else ">HHHHH", station.id, station.format, *counts)]
    parts += [name(channel.name) for channel in station.phasors] + [
        name(a.name) for a in station.analogs
    ]
    parts += [name(f"D{bit}") for bit in range(16 * station.digital_words)]
    for one in station.phasors:
        flags = 8 * one.is_current + _COMPONENTS.index(one.component)
        parts.append(
            struct.pack(">2xBxff", flags, one.scale, one.angle_offset_rad)
            if third
            else struct.pack(">I", one.is_current << 24 | round(one.scale * 1e5))
        )
    parts += [
        struct.pack(">ff", a.scale, a.offset) if third else b"\0\0\0\1" for a in station.analogs
    ]
    parts += [b"\0\0\xff\xff" * station.digital_words]
    # Infinity says that the place is not given.
    parts += [struct.pack(">fffcii", inf, inf, inf, b"P", 0, 0) * third]
    return b"".join(parts) + struct.pack(">HH", station.nominal_hz == 50, station.changes)
