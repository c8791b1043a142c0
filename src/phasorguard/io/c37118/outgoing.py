"""A recording as the configuration and the data of a stream."""

from dataclasses import replace
from math import ceil

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import Recording, status_marks
from phasorguard.io.c37118.configuration import Analog, Configuration, Phasor, Station
from phasorguard.io.c37118.data import ABSENT, Data
from phasorguard.io.c37118.terminals import volts_per_unit


def configuration_of(recording: Recording, stream: int = 1) -> Configuration:
    """A station for each PMU, in floats. The recording is `at_stream_rate`."""

    def label(pmu: str, quantity: str) -> str:
        unit = recording.units.get((pmu, quantity), "-")
        return quantity[0].upper() + f" [{unit}]" * (unit not in ("kV", "A"))

    phasors, powers = _sent(recording)
    stations = (
        Station(
            pmu,
            k + 1,
            tuple(Phasor(label(pmu, name), name == "im", component="1") for name in phasors),
            tuple(Analog(label(pmu, name)) for name in powers),
            nominal_hz=recording.nominal_hz,
        )
        for k, pmu in enumerate(recording.pmus)
    )
    return Configuration(stream, tuple(stations), round(_data_rate(recording.rate_hz)))


def _data_rate(rate_hz: float) -> float:
    """Frames a second or, if negative, seconds a frame."""
    return rate_hz if rate_hz >= 1 else -1 / rate_hz


def at_stream_rate(recording: Recording) -> Recording:
    """A stream has a whole number of frames a second, or of seconds a frame. Any other rate is
    interpolated to the next faster one, across no gap."""
    rate = _data_rate(recording.rate_hz)
    if abs(rate) >= 2**15:
        raise InputError(f"{recording.source} has {recording.rate_hz:g} frames/s: no stream can")
    if abs(rate - round(rate)) < 1e-6:
        return recording
    rate_hz, own_s = ceil(rate) if rate > 0 else -1 / ceil(rate), recording.time_s
    time_s = np.unique(np.ceil(own_s * rate_hz - 1e-9)[:, None] + [0, 1]) / rate_hz
    time_s = time_s[time_s <= own_s[-1]]
    before = (np.searchsorted(own_s, time_s, "right") - 1).clip(0, len(own_s) - 2)
    steps = (time_s - own_s[before]) * recording.rate_hz
    kept = own_s[before + 1] - own_s[before] < 1.5 / recording.rate_hz
    time_s, before, steps = time_s[kept], before[kept], steps[kept]
    change = recording.values[before + 1] - recording.values[before]
    angles = np.isin(recording.quantities, ("va", "ia"))
    change[..., angles] = (change[..., angles] + 180) % 360 - 180
    return replace(
        recording,
        time_s=time_s,
        values=recording.values[before] + steps[:, None, None] * change,
        rate_hz=rate_hz,
        **status_marks(recording.status[before] | recording.status[before + 1]),
    )


def _sent(recording: Recording) -> tuple[list[str], list[str]]:
    has = set(recording.quantities)
    return [m for m in ("vm", "im") if has & {m, m[0] + "a"}], [
        name for name in "pq" if name in has
    ]


def data_of(recording: Recording, frames: np.ndarray, first_frame: float) -> Data:
    """These frames of the recording, whose first is `first_frame` since 1970. Those that it lacks
    are marked absent, as a concentrator marks them."""
    rate, (phasors, powers) = recording.rate_hz, _sent(recording)
    rows = (np.searchsorted(recording.time_s, (frames + 0.5) / rate) - 1).clip(0)
    there = (np.rint(recording.time_s[rows] * rate) == frames)[:, None]

    def columns(names: list[str]) -> np.ndarray:
        values = np.full((len(frames), len(recording.pmus), len(names)), np.nan)
        for k, name in enumerate(names):
            if name in recording.quantities:
                factor = volts_per_unit(recording.units, recording.pmus) if name == "vm" else 1
                values[..., k] = np.where(there, recording[name][rows] * factor, np.nan)
        return values.reshape(len(frames), -1)

    status = recording.rows(slice(rows[0], rows[-1] + 1)).status[rows - rows[0]]
    per_second = max(round(rate), 1)
    ticks = np.rint((first_frame + frames) * (per_second / rate)).astype(np.int64)
    second, within = np.divmod(ticks, per_second)
    return Data(
        second,
        within / per_second,
        0 * second,
        np.where(there, status, ABSENT),
        np.empty((len(frames), 0), int),
        *map(columns, (phasors, [name[0] + "a" for name in phasors], ["f"], ["rocof"], powers)),
    )
