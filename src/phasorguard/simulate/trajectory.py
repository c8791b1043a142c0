"""The result of one run, and its summary."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from phasorguard.core.display import frame_html
from phasorguard.grid.case import Case
from phasorguard.simulate.scenario import UNSTABLE_SPREAD_DEG

METERED_VOLTAGE_PU = 0.7
"""The frequency's extremes leave out buses below this voltage, as a frequency relay would."""
SAFE_FREQUENCY_SHARE, SETTLED_FREQUENCY_SHARE = 0.025, 0.01
"""The deviations, at any time and at the end, that the summary objects to."""
SAFE_VOLTAGE_PU = (0.9, 1.1)
_MOVED_PU = 0.02
"""The summary objects to a final voltage outside the range that has also moved by this much."""


@dataclass(frozen=True, repr=False)
class Trajectory:
    """Arrays have a row for each sample, and a column for each of `buses`, `machines` or `units`.

    A tripped machine's angle, speed and field voltage are NaN. So are a dead bus's angle and
    frequency, and the field voltage of a classical machine.
    """

    case: Case
    time_s: np.ndarray
    vm_pu: np.ndarray
    va_deg: np.ndarray
    frequency_hz: np.ndarray
    rotor_angle_deg: np.ndarray
    speed_pu: np.ndarray
    field_voltage_pu: np.ndarray
    p_mw: np.ndarray
    q_mvar: np.ndarray
    max_spread_deg: float
    """The largest angle between two rotors in one island."""
    synchronous: np.ndarray
    """The positions of the machines among the units."""
    island: np.ndarray
    """The number of each machine's island at the end."""
    separation_notes: tuple[str, ...] = ()

    @property
    def buses(self) -> np.ndarray:
        return self.case.bus_numbers[self.case.external]

    @property
    def units(self) -> list[str]:
        """Each machine's or inverter's bus, with its id where the bus has several."""
        count = Counter(unit.bus for unit in self.case.generators)
        return [f"{u.bus}_{u.id}" if count[u.bus] > 1 else str(u.bus) for u in self.case.generators]

    @property
    def machines(self) -> list[str]:
        units = self.units
        return [units[k] for k in self.synchronous]

    @property
    def frequency_range_hz(self) -> tuple[float, float]:
        metered = self.frequency_hz[self.vm_pu > METERED_VOLTAGE_PU]
        nominal_hz = self.case.nominal_hz
        return float(metered.min(initial=nominal_hz)), float(metered.max(initial=nominal_hz))

    @property
    def concerns(self) -> list[str]:
        """What a run that keeps synchronism may still have done wrong."""
        nominal_hz, found = self.case.nominal_hz, []
        final_hz = self.frequency_hz[-1, self.vm_pu[-1] > METERED_VOLTAGE_PU]
        for verb, values_hz, share in (
            ("ends at", final_hz, SETTLED_FREQUENCY_SHARE),
            ("reaches", np.array(self.frequency_range_hz), SAFE_FREQUENCY_SHARE),
        ):
            if (off_hz := np.abs(values_hz - nominal_hz)).max(initial=0) > share * nominal_hz:
                found.append(f"the frequency {verb} {values_hz[off_hz.argmax()]:.2f} Hz")
                break
        (low, high), first, final = SAFE_VOLTAGE_PU, self.vm_pu[0], self.vm_pu[-1]
        for state, buses in (
            (f"below {low:g} pu", (final > 0) & (final < np.minimum(low, first - _MOVED_PU))),
            (f"above {high:g} pu", final > np.maximum(high, first + _MOVED_PU)),
            ("dead", final == 0),
        ):
            if count := buses.sum():
                found.append(f"{count} bus{' ends' if count == 1 else 'es end'} {state}")
        return found

    @property
    def notes(self) -> list[str]:
        """What the disturbances cut off, and when each island loses synchronism."""
        notes = list(self.separation_notes)
        for number in np.unique(self.island):
            own = np.where(self.island == number, self.rotor_angle_deg, np.nan)
            apart = np.fmax.reduce(own, axis=1) - np.fmin.reduce(own, axis=1) > UNSTABLE_SPREAD_DEG
            if apart.any():
                row = apart.argmax()
                ends = self.synchronous[[np.nanargmax(own[row]), np.nanargmin(own[row])]]
                ahead, behind = (self.case.generators[k] for k in ends)
                notes.append(f"by {self.time_s[row]:.2f} s {ahead} is a turn ahead of {behind}")
        return notes

    def __repr__(self) -> str:
        lost = self.max_spread_deg > UNSTABLE_SPREAD_DEG
        but = f", but {', and '.join(self.concerns)}" if self.concerns and not lost else ""
        lowest_hz, highest_hz = self.frequency_range_hz
        lowest = np.where(self.vm_pu[-1] > 0, self.vm_pu[-1], np.inf).argmin()
        return (
            f"{self.case.name} {'loses' if lost else 'stays in'} synchronism over "
            f"{self.time_s[-1]:g} s{but}: largest rotor spread {self.max_spread_deg:.1f} degrees, "
            f"frequency from {lowest_hz:.2f} to {highest_hz:.2f} Hz, "
            f"lowest final voltage {self.vm_pu[-1, lowest]:.3f} pu (bus {self.buses[lowest]})"
        )

    def _repr_html_(self) -> str:
        return frame_html(repr(self), self.to_frame())

    def to_frame(self) -> pl.DataFrame:
        columns = {"time_s": self.time_s}
        wound = np.isfinite(self.field_voltage_pu[0])
        for prefix, names, values in (
            ("vm", self.buses, self.vm_pu),
            ("va", self.buses, self.va_deg),
            ("delta", self.machines, self.rotor_angle_deg),
            ("speed", self.machines, self.speed_pu),
            ("hz", self.buses, self.frequency_hz),
            ("pgen", self.units, self.p_mw),
            ("qgen", self.units, self.q_mvar),
            ("efd", np.array(self.machines)[wound], self.field_voltage_pu[:, wound]),
        ):
            columns |= {f"{prefix}_{name}": v for name, v in zip(names, values.T, strict=True)}
        return pl.DataFrame(columns)


def island_angles(rotor_angle: np.ndarray, island: np.ndarray, of: np.ndarray) -> np.ndarray:
    """(samples, len(of)): the mean angle of the machines that run to the end in these islands."""
    running = np.isfinite(rotor_angle[-1])
    numbers, position = np.unique(of, return_inverse=True)
    member = island[running, None] == numbers
    return (rotor_angle[:, running] @ (member / np.maximum(member.sum(axis=0), 1)))[:, position]
