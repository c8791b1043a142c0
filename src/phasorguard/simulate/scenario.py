"""An operating point and timed disturbances, as values. Buses are given by number."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from phasorguard.core.errors import InputError

BOLTED_PU = 1e-4j
UNSTABLE_SPREAD_DEG = 360.0

PerCase: TypeAlias = Any
"""One value. In a study of many cases it may be an array with a value for each, and a case that
lacks the disturbance starts it at infinity."""


@dataclass(frozen=True)
class BusFault:
    bus: PerCase
    start_s: PerCase
    end_s: PerCase
    impedance_pu: PerCase = BOLTED_PU


@dataclass(frozen=True)
class LineFault:
    """A fault at `position` (0 to 1) along a line from `from_bus`. Opening the line ends it."""

    from_bus: PerCase
    to_bus: PerCase
    position: PerCase
    start_s: PerCase
    end_s: PerCase
    circuit: PerCase = None
    impedance_pu: PerCase = BOLTED_PU


@dataclass(frozen=True)
class LineTrip:
    """A line or a transformer opens at both ends."""

    from_bus: PerCase
    to_bus: PerCase
    start_s: PerCase
    circuit: PerCase = None


@dataclass(frozen=True)
class GeneratorTrip:
    """A machine or an inverter is disconnected."""

    bus: PerCase
    start_s: PerCase
    id: PerCase = None


@dataclass(frozen=True)
class SetPointStep:
    """A lasting change of a voltage or power set point, in per unit of the machine's base."""

    bus: int
    through: Literal["governor", "exciter", "shaft"]
    start_s: float
    change_pu: float
    id: str | None = None


@dataclass(frozen=True)
class LoadStep:
    """More load, as the P + jQ it draws at 1 pu. A capacitor is a negative Q."""

    bus: int
    start_s: float
    power_pu: complex
    ramp_s: float = 0.0


@dataclass(frozen=True)
class Forcing:
    """A periodic signal added to a set point, in per unit of the machine's base."""

    bus: int
    through: Literal["governor", "exciter", "shaft"]
    frequency_hz: float
    amplitude_pu: float
    start_s: float
    end_s: float = np.inf
    shape: Literal["sine", "square"] = "sine"
    rise_s: float = 0.0
    id: str | None = None

    def wave(self, time_s: np.ndarray) -> np.ndarray:
        elapsed_s = time_s - self.start_s
        wave = np.sin(2 * np.pi * self.frequency_hz * elapsed_s)
        if self.shape == "square":
            # Steep but finite flanks, as true steps would alias at the tick rate.
            wave = np.clip(wave * max(1, 5 / self.frequency_hz), -1, 1)
        return self.amplitude_pu * wave * ramp(elapsed_s, self.rise_s) * (time_s < self.end_s)


@dataclass(frozen=True)
class ShaftNoise:
    """White noise in a turbine's torque, which keeps the machine's own swing ringing."""

    bus: int
    density_pu: float
    """Per root hertz, on the machine's base."""
    seed: int
    start_s: float = 0.0
    id: str | None = None

    def wave(self, time_s: np.ndarray) -> np.ndarray:
        white = np.random.default_rng(self.seed).standard_normal(len(time_s))
        return self.density_pu / np.sqrt(time_s[1] - time_s[0]) * white * (time_s >= self.start_s)


@dataclass(frozen=True)
class DampingChange:
    """A change in a machine's damping of swings, as when its stabiliser fails."""

    bus: int
    start_s: float
    change_pu: float
    id: str | None = None


Fault = BusFault | LineFault
Driven = LoadStep | Forcing | ShaftNoise | DampingChange
"""These may change from each tick to the next."""
Disturbance = Fault | LineTrip | GeneratorTrip | SetPointStep | Driven


@dataclass(frozen=True)
class Outage:
    """A branch that is open from the start. Buses 0 and 0 stand for none."""

    from_bus: PerCase = 0
    to_bus: PerCase = 0
    circuit: PerCase = None


@dataclass(frozen=True)
class UnitOutage:
    """A generator that is out of service, whose power the others make. Bus 0 stands for none."""

    bus: PerCase = 0
    id: PerCase = None


@dataclass(frozen=True)
class Scenario:
    disturbances: tuple[Disturbance, ...] = ()
    load_scale: PerCase = 1.0
    reactive_limits: bool = False
    outage: Outage = Outage()
    unit_outage: UnitOutage = UnitOutage()
    load_spread: PerCase = 0.0
    """Each bus's load varies further, uniformly by up to this share,"""
    dispatch_spread: PerCase = 0.0
    """each unit's output by this, while their total stays,"""
    inertia_spread: PerCase = 0.0
    """and each machine's inertia by this,"""
    load_seed: PerCase = 0
    """as this number decides."""


@dataclass(frozen=True)
class LoadModel:
    """How loads answer voltage and frequency. Each pair is for active and for reactive power.

    What is neither constant current nor constant power is a constant impedance.
    """

    current: tuple[float, float] = (0.0, 0.0)
    power: tuple[float, float] = (0.0, 0.0)
    frequency: tuple[float, float] = (0.0, 0.0)
    """The change in per cent for each per cent of frequency."""

    def __post_init__(self) -> None:
        if not np.shape(self.current) == np.shape(self.power) == np.shape(self.frequency) == (2,):
            raise InputError(f"{self}: give pairs, for active and for reactive power")
        shares = np.array([self.current, self.power])
        if not ((shares >= 0).all() and (shares.sum(axis=0) <= 1 + 1e-9).all()):
            raise InputError(
                "the shares of constant current and constant power must be 0 or more, and at "
                "most 1 together"
            )
        if not (np.abs(self.frequency) <= 10).all():
            raise InputError("a load's slope with frequency must be from -10 to 10")


def ramp(elapsed_s: np.ndarray, length_s: float) -> np.ndarray:
    return np.clip(elapsed_s / length_s, 0, 1) if length_s else 1.0 * (elapsed_s >= 0)
