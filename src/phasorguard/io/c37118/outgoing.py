"""A recording as the configuration and the data of a stream."""

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import Recording
from phasorguard.io.c37118.configuration import Analog, Configuration, Phasor, Station
from phasorguard.io.c37118.data import ABSENT, Data
from phasorguard.io.c37118.terminals import volts_per_unit


def configuration_of(recording: Recording, stream: int = 1) -> Configuration:
    """A station for each PMU, in floats."""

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
    return Configuration(stream, tuple(stations), _data_rate(recording))


def _data_rate(recording: Recording) -> int:
    """Frames a second or, if negative, seconds a frame."""
    rate = recording.rate_hz if recording.rate_hz >= 1 else -1 / recording.rate_hz
    if abs(rate - round(rate)) > 1e-6 or abs(rate) >= 2**15:
        raise InputError(
            f"{recording.source} has {recording.rate_hz:g} frames/s: a stream needs a whole number "
            "of frames a second, or of seconds a frame"
        )
    return round(rate)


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
