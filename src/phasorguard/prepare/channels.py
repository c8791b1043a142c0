"""A recording's P, Q, |V| and F on an even clock, with bad samples removed."""

from dataclasses import dataclass

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.windows import CHANNELS, F, P, Q, V
from phasorguard.prepare.clean import drop_spikes
from phasorguard.prepare.frames import FREQUENCY_RANGE, drop_unsound, even_frames, recently
from phasorguard.prepare.resample import resample
from phasorguard.prepare.voltage_changes import (
    LASTING_FRAMES,
    LEAST_CHANGE,
    VoltageChanges,
    voltage_changes,
)

_LARGEST_VALUE = 1e13
"""Beyond any measurement. One PMU could otherwise overflow the model, and so blind it."""
_SLOWEST_ANGLES_HZ = 2
"""Between slower frames an angle may turn by over half a circle, which hides the frequency."""
MEGAWATTS_PER_KV_AMP = 3e-3
"""Three phases, with the voltage taken from phase to neutral."""


@dataclass(frozen=True, eq=False)
class Cleaned:
    """Some rows of a recording at their own rate. Arrays are (PMUs, frames) unless stated."""

    traces: np.ndarray
    """(PMUs, 4, frames), without spikes, and NaN where unusable."""
    first_frame: int
    """Counted from the recording's first."""
    measured: dict[str, np.ndarray]
    """What the limits judge: `vm`, `im` and `f` with their spikes and repeats, zeros too, and
    `angle_f`, the frequency that the angle implies. `va` is that angle."""
    changes: VoltageChanges
    """Its frames count from `first_frame`."""
    problems: dict[str, np.ndarray]
    """Which frames were sound, flagged, unsynchronised, frozen or spiked."""


@dataclass(frozen=True, eq=False)
class Prepared:
    traces: np.ndarray
    """(PMUs, 4, frames) at RATE_HZ, NaN where unusable."""
    first_frame: int
    """Counted at RATE_HZ on the source's own clock."""
    problems: dict[str, np.ndarray]
    """As in `Cleaned`, at the recording's rate."""


def prepare(recording: Recording, rows: slice = slice(None)) -> Prepared:
    """Clean some rows of the recording, and bring them to the models' rate."""
    found, rate_hz = cleaned(recording, rows), recording.rate_hz
    first_frame = round(recording.origin_s * rate_hz) + found.first_frame
    first, traces = resample(found.traces, first_frame, rate_hz)
    return Prepared(traces, first, found.problems)


@np.errstate(invalid="ignore", over="ignore")
def cleaned(
    recording: Recording, rows: slice = slice(None), least_change: float = LEAST_CHANGE
) -> Cleaned:
    """Every step looks only a few seconds around a sample, so pieces agree with the whole."""
    rate_hz, nominal_hz = recording.rate_hz, recording.nominal_hz
    first_frame = round(recording.time_s[rows][0] * rate_hz)
    raw, marks = even_frames(recording, rows)
    changes = voltage_changes(raw, rate_hz, least_change)
    blank = np.full(marks["flagged"].shape, np.nan, np.float32)
    measured = {name: raw.get(name, blank).astype(np.float32) for name in ("vm", "im", "f")}
    problems = drop_unsound(raw, marks, recording, rows)
    traces = power_voltage_frequency(raw, rate_hz, nominal_hz, _power_scale(recording))
    traces[np.abs(traces) > _LARGEST_VALUE] = np.nan
    if "im" not in raw:
        measured["im"] = np.hypot(traces[:, P], traces[:, Q])
    repeated = problems["frozen"] & (np.abs(measured["f"] / nominal_hz - 1) <= FREQUENCY_RANGE)
    measured["f"] = np.where(repeated, measured["f"], traces[:, F])
    measured["angle_f"] = _from_angle(raw["va"], rate_hz, nominal_hz) if "va" in raw else blank
    # The frame after the clock returns holds the angle's jump back.
    lost = marks["unsynchronised"].copy()
    lost[:, 1:] |= marks["unsynchronised"][:, :-1]
    measured["va"] = raw["va"].astype(np.float32) if "va" in raw else blank
    for timed in (traces[:, F], measured["f"], measured["angle_f"], measured["va"]):
        timed[lost] = np.nan
    brief = changes[(changes.frames < LASTING_FRAMES) & (changes.rejected == 0)]
    faulted = np.zeros(traces.shape[-1], bool)
    faulted[brief.cells(len(faulted))[1]] = True
    clock_frame = round(recording.origin_s * rate_hz) + first_frame
    problems["spike"] = drop_spikes(traces, clock_frame, rate_hz, faulted)
    return Cleaned(traces, first_frame, measured, changes, problems)


def _from_angle(angle_deg: np.ndarray, rate_hz: float, nominal_hz: float) -> np.ndarray:
    hertz = np.full(angle_deg.shape, np.nan, np.float32)
    if rate_hz >= _SLOWEST_ANGLES_HZ:
        turns = np.diff(angle_deg) / 360
        hertz[:, 1:] = nominal_hz + (turns - np.rint(turns)) * rate_hz
    return hertz


def power_voltage_frequency(
    raw: dict[str, np.ndarray], rate_hz: float, nominal_hz: float, power_scale: np.ndarray | float
) -> np.ndarray:
    """(PMUs, 4, frames) from (PMUs, frames) quantities. Reported P, Q and F are preferred."""
    pmus, frames = next(iter(raw.values())).shape
    traces = np.full((pmus, len(CHANNELS), frames), np.nan, np.float32)
    if {"vm", "va", "im", "ia"} <= raw.keys():
        apparent = raw["vm"] * raw["im"] * power_scale
        lag = np.radians(raw["va"] - raw["ia"], dtype=np.float32)
        traces[:, P], traces[:, Q] = apparent * np.cos(lag), apparent * np.sin(lag)
    if "va" in raw:
        traces[:, F] = _from_angle(raw["va"], rate_hz, nominal_hz)
    for channel, quantity in {P: "p", Q: "q", V: "vm", F: "f"}.items():
        if quantity in raw:
            reported = recently(np.isfinite(raw[quantity]), rate_hz)
            np.copyto(traces[:, channel], raw[quantity], "same_kind", where=reported)
    return traces


def _power_scale(recording: Recording) -> np.ndarray:
    in_megawatts = [power_unit(recording, pmu) == "MW" for pmu in recording.pmus]
    return np.where(in_megawatts, MEGAWATTS_PER_KV_AMP, 1.0)[:, None]


def power_unit(recording: Recording, pmu: str) -> str:
    """The unit of a PMU's prepared P: MW, pu, or empty where the source does not say."""
    units = recording.units
    from_phasors = {("kV", "A"): "MW", ("pu", "pu"): "pu"}.get(
        (units.get((pmu, "vm"), ""), units.get((pmu, "im"), "")), ""
    )
    return units.get((pmu, "p"), from_phasors)
