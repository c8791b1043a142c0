"""Data frames to arrays and back, any number at once, whatever mix of formats the PMUs use."""

from typing import NamedTuple

import numpy as np

from phasorguard.io.c37118.configuration import (
    FLOAT_ANALOGS,
    FLOAT_FREQUENCY,
    FLOAT_PHASORS,
    POLAR,
    Configuration,
    Station,
)
from phasorguard.io.c37118.frames import ENVELOPE, checked

ABSENT, CONFIGURATION_CHANGE = 0x8000, 0x0400
_FLOAT, _SIGNED, _UNSIGNED = range(3)
_FIELDS = ("magnitude", "angle_deg", "frequency_hz", "rocof_hz_per_s", "analog")


class Data(NamedTuple):
    """A row for each frame. Channels follow the configuration's order, and are NaN where absent."""

    second: np.ndarray
    fraction_s: np.ndarray
    time_quality: np.ndarray
    status: np.ndarray
    digital: np.ndarray
    magnitude: np.ndarray
    angle_deg: np.ndarray
    frequency_hz: np.ndarray
    rocof_hz_per_s: np.ndarray
    analog: np.ndarray


def _numbers(station: Station) -> list[tuple[int, int, float, float]]:
    """Each number in the order sent: its place in _FIELDS, its type, its scale and its offset."""
    phasor, analog, frequency = (
        _FLOAT if station.format & flag else _SIGNED
        for flag in (FLOAT_PHASORS, FLOAT_ANALOGS, FLOAT_FREQUENCY)
    )
    numbers = []
    for one in station.phasors:
        if station.format & POLAR:
            per_unit = np.degrees(1e-4 if phasor == _SIGNED else 1)
            numbers += [(0, phasor and _UNSIGNED, one.scale, 0.0)]
            numbers += [(1, phasor, per_unit, -np.degrees(one.angle_offset_rad))]
        else:
            numbers += [(0, phasor, one.scale, 0.0), (1, phasor, one.scale, 0.0)]
    if frequency == _SIGNED:
        numbers += [(2, _SIGNED, 1e-3, station.nominal_hz), (3, _SIGNED, 1e-2, 0.0)]
    else:
        numbers += [(2, _FLOAT, 1.0, 0.0), (3, _FLOAT, 1.0, 0.0)]
    return numbers + [(4, analog, one.scale, one.offset) for one in station.analogs]


class DataCodec:
    """Works out once where each number lies, so that decoding is a few gathers."""

    def __init__(self, configuration: Configuration) -> None:
        self.configuration, self.frame_bytes = configuration, configuration.data_bytes
        word, rows, status, digital = ENVELOPE.size // 2, [], list[int](), list[int]()
        for station in configuration.stations:
            status.append(word)
            word += 1
            for number in _numbers(station):
                rows.append((*number, word))
                word += 1 + (number[1] == _FLOAT)
            digital += range(word, word + station.digital_words)
            word += station.digital_words
        field, kind, self._scale, self._offset, place = np.array(
            sorted(rows, key=lambda r: r[0])
        ).T.copy()
        edges = np.searchsorted(field, range(len(_FIELDS) + 1))
        self._fields = [slice(*edges[k : k + 2]) for k in range(len(_FIELDS))]
        self._stations, self._flags = len(status), np.array(status + digital)
        self._floats, self._whole = np.flatnonzero(kind == _FLOAT), np.flatnonzero(kind != _FLOAT)
        self._float_words = (place[self._floats, None].astype(int) + np.arange(2)).ravel()
        self._whole_words, self._signed = (
            place[self._whole].astype(int),
            kind[self._whole] == _SIGNED,
        )
        phasors = [(s, one) for s in configuration.stations for one in s.phasors]
        self._rectangular = np.flatnonzero([not s.format & POLAR for s, _ in phasors])
        self._turn = np.exp([-1j * phasors[k][1].angle_offset_rad for k in self._rectangular])

    def decode(self, frames: bytes) -> Data:
        words = np.frombuffer(frames, ">u2").reshape(-1, self.frame_bytes // 2)
        with np.errstate(invalid="ignore"):
            numbers = words.take(self._float_words, axis=1).view(">f4").astype(float)
            if self._whole.size:
                floats, numbers = numbers, np.empty((len(words), len(self._scale)))
                whole = words.take(self._whole_words, axis=1)
                signed = np.where(whole == ABSENT, np.nan, whole.view(">i2"))
                numbers[:, self._whole] = np.where(self._signed, signed, whole)
                numbers[:, self._floats] = floats
            numbers *= self._scale
            numbers += self._offset
            magnitude, angle, *others = [numbers[:, own] for own in self._fields]
            if self._rectangular.size:
                own = self._rectangular
                phasor = (magnitude[:, own] + 1j * angle[:, own]) * self._turn
                magnitude[:, own], angle[:, own] = np.abs(phasor), np.angle(phasor, deg=True)
        if self._whole.size:
            # An unsigned magnitude has no mark of its own for "absent": its angle carries it.
            magnitude[np.isnan(angle) & (magnitude == ABSENT * self._scale[self._fields[0]])] = (
                np.nan
            )
        flags, stamp = words.take(self._flags, axis=1), words[:, 3:7].view(">u4").astype(np.int64)
        return Data(
            stamp[:, 0],
            (stamp[:, 1] & 0xFFFFFF) / self.configuration.time_base,
            stamp[:, 1] >> 24,
            flags[:, : self._stations],
            flags[:, self._stations :],
            magnitude,
            angle,
            *others,
        )

    def encode(self, data: Data) -> list[bytes]:
        numbers = np.concatenate([getattr(data, name) for name in _FIELDS], axis=1, dtype=float)
        magnitude, angle, own = (
            numbers[:, self._fields[0]],
            numbers[:, self._fields[1]],
            self._rectangular,
        )
        phasor = magnitude[:, own] * np.exp(1j * np.radians(angle[:, own])) / self._turn
        angle[:] = (
            (angle - self._offset[self._fields[1]] + 180) % 360
            - 180
            + self._offset[self._fields[1]]
        )
        magnitude[:, own], angle[:, own] = phasor.real, phasor.imag
        numbers = (numbers - self._offset) / self._scale
        words = np.zeros((len(numbers), self.frame_bytes // 2 - 1), ">u2")
        words[:, :3] = 0xAA02, self.frame_bytes, self.configuration.stream
        fraction = np.rint(data.fraction_s * self.configuration.time_base).astype(np.int64)
        words[:, 3:7].view(">u4")[:] = np.stack(
            [data.second, data.time_quality << 24 | fraction], 1
        )
        words[:, self._flags] = np.concatenate([data.status, data.digital], axis=1)
        words[:, self._float_words] = numbers.take(self._floats, axis=1).astype(">f4").view(">u2")
        limits = np.where(self._signed, -0x7FFF, 0), np.where(self._signed, 0x7FFF, 0xFFFF)
        whole = np.nan_to_num(np.rint(numbers[:, self._whole]).clip(*limits), nan=ABSENT)
        words[:, self._whole_words] = whole.astype(np.int64) & 0xFFFF
        return [checked(row.tobytes()) for row in words]
