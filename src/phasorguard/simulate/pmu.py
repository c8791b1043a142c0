"""Virtual PMUs: where they are, and how they filter, estimate and err."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import convolve1d

from phasorguard.core.recording import Recording
from phasorguard.grid.case import Case
from phasorguard.simulate.scenario import Disturbance, LineTrip

PHASORS = ("vm", "va", "im", "ia")
REPORTED = (*PHASORS, "f")


@dataclass(frozen=True, eq=False)
class Fleet:
    """PMUs that sample the grid once a cycle. Arrays have an entry for each PMU."""

    terminals: np.ndarray
    """Twice a branch's position, plus 1 for its to end."""
    cycles_per_frame: int = 2
    filter_cycles: int = 3
    """The length of the reporting filter: about 3 for protection class, more for measurement."""
    frequency_cycles: int = 3
    """The length over which frequency is averaged."""
    voltage_noise: np.ndarray | float = 0.0
    """Standard deviation of each part of the phasor, in pu."""
    current_noise: np.ndarray | float = 0.0
    """Relative to the current, or to a fifth of the fleet's typical one if that is more."""
    frequency_noise_hz: np.ndarray | float = 0.0
    noise_memory: float = 0.0
    """The share of each frame's noise that the next repeats."""
    voltage_step: float = 0.0
    frequency_step_hz: float = 0.0
    reports: np.ndarray | bool = True
    """(PMUs, REPORTED): the channels that exist."""

    def buses(self, case: Case) -> np.ndarray:
        return case.branch_ends.ravel()[self.terminals]


def smoothed(signal: np.ndarray, taps: int, axis: int = -1) -> np.ndarray:
    """A reporting filter: a Hann window, centred on the frame's time stamp."""
    window = np.hanning(taps + 2)[1:-1]
    return convolve1d(signal, window / window.sum(), axis=axis, mode="nearest")


def measure(
    case: Case,
    fleet: Fleet,
    voltage: np.ndarray,
    disturbances: Sequence[Disturbance] = (),
    rng: np.random.Generator | None = None,
    offset_hz: float = 0.0,
) -> dict[str, np.ndarray]:
    """Each reported quantity, (PMUs, frames), from bus voltages (cycles, buses).

    Without `rng` the PMUs filter but do not err. `offset_hz` is the grid's standing deviation.
    """
    branch, end = np.divmod(fleet.terminals, 2)
    near, far = (
        voltage.T[case.branch_ends[branch, end]],
        voltage.T[case.branch_ends[branch, 1 - end]],
    )
    admittance = case.branch_admittance[branch, end]
    pmu = np.arange(len(branch))
    current = admittance[pmu, end, None] * near + admittance[pmu, 1 - end, None] * far
    for event in disturbances:
        if isinstance(event, LineTrip):
            opened = case.find_branch(event.from_bus, event.to_bus, event.circuit)
            current[branch == opened, int(event.start_s * case.nominal_hz) + 1 :] = 0
    near, current = smoothed(near, fleet.filter_cycles), smoothed(current, fleet.filter_cycles)
    turned = np.pad(np.angle(near[:, 1:] * near[:, :-1].conjugate()), [(0, 0), (1, 0)], "edge")
    frames = np.s_[:, :: fleet.cycles_per_frame]
    frequency = smoothed(turned, fleet.frequency_cycles)[frames] * case.nominal_hz / (2 * np.pi)
    near, current = near[frames], current[frames]
    if rng is not None:
        white = rng.standard_normal((5, len(pmu), near.shape[1] + 1), np.float32)
        noise = white[..., 1:] + fleet.noise_memory * white[..., :-1]
        load = np.abs(current[:, 0])
        range_of_current = np.maximum(load, 0.2 * np.median(load))
        near = near + np.reshape(fleet.voltage_noise, (-1, 1)) * (noise[0] + 1j * noise[1])
        current += (fleet.current_noise * range_of_current)[:, None] * (noise[2] + 1j * noise[3])
        frequency = frequency + np.reshape(fleet.frequency_noise_hz, (-1, 1)) * noise[4]
    drift_deg = (
        360 * offset_hz * fleet.cycles_per_frame / case.nominal_hz * np.arange(near.shape[1])
    )
    values = {
        "vm": np.abs(near),
        "va": _wrapped(np.angle(near, deg=True) + drift_deg),
        "im": np.abs(current),
        "ia": _wrapped(np.angle(current, deg=True) + drift_deg),
        "f": frequency + (case.nominal_hz + offset_hz),
    }
    for name, step in (("vm", fleet.voltage_step), ("f", fleet.frequency_step_hz)):
        if step and rng is not None:
            values[name] = step * np.rint(values[name] / step)
    reports = np.broadcast_to(fleet.reports, (len(pmu), len(REPORTED)))
    for name, exists in zip(REPORTED, reports.T, strict=True):
        values[name][~exists] = np.nan
    return values


def _wrapped(angle_deg: np.ndarray) -> np.ndarray:
    return angle_deg - 360 * np.rint(angle_deg / 360)


def as_recording(case: Case, fleet: Fleet, values: dict[str, np.ndarray]) -> Recording:
    names = []
    for k, terminal in enumerate(fleet.terminals):
        ends = case.bus_numbers[case.branch_ends[terminal // 2]]
        names.append(f"PMU {k + 1} (bus {ends[terminal % 2]} to {ends[1 - terminal % 2]})")
    rate_hz = case.nominal_hz / fleet.cycles_per_frame
    return Recording(
        time_s=np.arange(values["f"].shape[1]) / rate_hz,
        pmus=tuple(names),
        quantities=REPORTED,
        values=np.stack([values[name] for name in REPORTED]).T,
        rate_hz=rate_hz,
        nominal_hz=case.nominal_hz,
        units={(name, magnitude): "pu" for name in names for magnitude in ("vm", "im")},
        source=f"simulated {case.name}",
    )
