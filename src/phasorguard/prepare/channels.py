"""A recording's P, Q, |V| and F on an even clock, with bad samples removed."""

from dataclasses import dataclass

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.windows import CHANNELS, F, P, Q, V
from phasorguard.prepare import clean
from phasorguard.prepare.resample import resample

LONGEST_FILLED_GAP_S = 0.5
FREQUENCY_RANGE = 0.1
"""A frequency further than this share from nominal is no measurement."""
FROZEN_S = 0.5
FROZEN_WITHOUT_ANGLE_S = 5.0
"""Rounded magnitudes and frequencies can truly stand still for a while; angles cannot."""
SPIKE_BLOCK_S = 2
_LEAST_CHANGE = {V: 2e-5, P: 1e-4, Q: 1e-4, F: 5e-6}
"""Relative to a channel's level, so that rounding steps are never spikes."""
_LARGEST_VALUE = 1e13
"""Beyond any measurement. One PMU could otherwise overflow the model, and so blind it."""
MEGAWATTS_PER_KV_AMP = 3e-3
"""Three phases, with the voltage taken from phase to neutral."""


@dataclass(frozen=True, eq=False)
class Prepared:
    traces: np.ndarray
    """(PMUs, 4, frames) at RATE_HZ, NaN where unusable."""
    first_frame: int
    """Counted at RATE_HZ on the source's own clock."""
    problems: dict[str, np.ndarray]
    """(PMUs, frames at the recording's rate): which were sound, flagged, frozen or spiked."""


@np.errstate(invalid="ignore", over="ignore")
def prepare(recording: Recording, rows: slice = slice(None)) -> Prepared:
    """Prepare a stretch of the recording. Every step looks only a few seconds around a sample."""
    rate_hz = recording.rate_hz
    first_frame = round(recording.origin_s * rate_hz) + round(recording.time_s[rows][0] * rate_hz)
    raw, problems = sound_frames(recording, rows)
    traces = power_voltage_frequency(raw, rate_hz, recording.nominal_hz, _power_scale(recording))
    traces[np.abs(traces) > _LARGEST_VALUE] = np.nan
    problems["spike"] = drop_spikes(traces, first_frame, rate_hz)
    first, traces = resample(traces, first_frame, rate_hz)
    return Prepared(traces, first, problems)


def sound_frames(
    recording: Recording, rows: slice
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Each quantity as (PMUs, frames), without flagged, frozen or dropped frames; and which those
    were."""
    frame = np.rint(recording.time_s[rows] * recording.rate_hz).astype(np.int64)
    raw, flagged = _on_even_clock(recording, rows, frame - frame[0])
    missing = _drop_dropouts(raw, recording.nominal_hz)
    frozen = _frozen(raw, recording, _starts_at_rest(recording, rows)) & ~flagged
    for values in raw.values():
        values[flagged | frozen] = np.nan
    return raw, {"sound": ~(missing | flagged | frozen), "flagged": flagged, "frozen": frozen}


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
        turns = np.diff(raw["va"]) / 360
        traces[:, F, 1:] = nominal_hz + (turns - np.rint(turns)) * rate_hz
    for channel, quantity in {P: "p", Q: "q", V: "vm", F: "f"}.items():
        if quantity in raw:
            reported = np.isfinite(raw[quantity]).any(axis=1)
            traces[reported, channel] = raw[quantity][reported]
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


def _on_even_clock(
    recording: Recording, rows: slice, frame: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each quantity, and the flags, as (PMUs, frames). Of rows in one frame the last counts."""
    row = np.full(frame[-1] + 1, -1)
    row[frame] = np.arange(len(frame))
    raw = {name: np.take(recording[name][rows].T, row, axis=1) for name in recording.quantities}
    for values in raw.values():
        values[:, row < 0] = np.nan
    if recording.flagged is None:
        return raw, np.zeros((len(recording.pmus), len(row)), bool)
    return raw, recording.flagged[rows].T[:, row] & (row >= 0)


def _drop_dropouts(raw: dict[str, np.ndarray], nominal_hz: float) -> np.ndarray:
    """Blank zeros and impossible values; return the frames that lack something."""
    absent = np.zeros(next(iter(raw.values())).shape, bool)
    for name in ("vm", "f"):
        if name in raw:
            # A channel that is never filled in says nothing about the PMU's other channels.
            absent |= (raw[name] <= 0) & (raw[name] > 0).any(axis=1, keepdims=True)
            raw[name][raw[name] <= 0] = np.nan
    if "f" in raw:
        raw["f"][np.abs(raw["f"] / nominal_hz - 1) > FREQUENCY_RANGE] = np.nan
    if "im" in raw:
        raw["im"][raw["im"] <= 0] = np.nan
    lacking = np.zeros_like(absent)
    for values in raw.values():
        values[absent | np.isinf(values)] = np.nan
        blank = np.isnan(values)
        lacking |= blank & ~blank.all(axis=1, keepdims=True)
    return lacking | np.logical_and.reduce([np.isnan(values) for values in raw.values()])


def _starts_at_rest(recording: Recording, rows: slice) -> bool:
    """Whether these rows begin in a simulator's still start: every PMU motionless at nominal
    frequency since the first frame, and moving by the last."""
    values = recording.values
    if recording.time_s[0] > 0:
        return False

    def as_first(frames: np.ndarray) -> bool:
        # To within single precision, in which a stream carries it.
        return not (np.abs(frames - values[0]) > 3e-7 * np.fmax(np.abs(values[0]), 1)).any()

    off_nominal = (
        "f" in recording.quantities
        and (np.abs(recording["f"][0] - recording.nominal_hz) > 1e-4).any()
    )
    return (
        not off_nominal
        and as_first(values[:5])
        and as_first(values[rows][0])
        and not as_first(values[-1])
    )


def _frozen(raw: dict[str, np.ndarray], recording: Recording, at_rest: bool) -> np.ndarray:
    """Frames in which a PMU only repeats its last one."""
    moved = repeated = np.zeros(next(iter(raw.values())).shape, bool)[:, 1:]
    for values in raw.values():
        change = np.abs(np.diff(values))
        moved, repeated = moved | (change > 0), repeated | (change == 0)
    still = repeated & ~moved
    pmu, start, stop = clean.runs(still)
    has_angle = np.isfinite(raw["va"]).any(axis=1) if "va" in raw else np.zeros(len(still), bool)
    shortest_s = np.where(has_angle[pmu], FROZEN_S, FROZEN_WITHOUT_ANGLE_S)
    stuck = stop - start >= shortest_s * recording.rate_hz
    if at_rest:
        stuck &= start > 0
    frozen = np.zeros((len(still), still.shape[1] + 1), bool)
    frozen[clean.cells(pmu[stuck], start[stuck] + 1, stop[stuck] + 1)] = True
    return frozen


def drop_spikes(traces: np.ndarray, first_frame: int, rate_hz: float) -> np.ndarray:
    """Remove spikes and bridge short gaps, in place; return the frames that had a spike."""
    block = round(SPIKE_BLOCK_S * rate_hz)
    apparent = np.fmax(np.abs(traces[:, P]), np.abs(traces[:, Q]))
    spiked, voltage_jumps = np.zeros((2, *apparent.shape), bool)
    for channel, least in _LEAST_CHANGE.items():
        trace = traces[:, channel]
        if np.isnan(trace).all():
            continue
        level = apparent if channel in (P, Q) else trace
        change = np.fmax(clean.typical_change(trace, block, first_frame % block), least * level)
        threshold = clean.SPIKE_SCALES * change
        if channel == V:
            spikes = clean.lone_spikes(trace, threshold)
            voltage_jumps = clean.near_jumps(np.where(spikes, np.nan, trace), threshold)
        else:
            # Power that leaps together with the voltage is a fault's, however briefly.
            suspect = ~voltage_jumps | (channel == F)
            spikes = clean.short_spikes(trace, threshold) & suspect
            spikes |= clean.bursts(trace, threshold, spikes) & suspect
        trace[spikes] = np.nan
        clean.fill_gaps(trace, int(LONGEST_FILLED_GAP_S * rate_hz))
        spiked |= spikes
    return spiked
