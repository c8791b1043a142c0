"""What explains a finding: its modes, its sources and the grid's frequency response."""

from dataclasses import asdict, dataclass, is_dataclass, replace
from typing import Any, TypeVar

_Record = TypeVar("_Record")


@dataclass(frozen=True)
class ShapePoint:
    """How one PMU's frequency, or one machine's speed, swings in a mode."""

    name: str
    amplitude: float
    """Relative to the largest."""
    phase_deg: float
    """Its lead on the largest."""


@dataclass(frozen=True)
class Mode:
    frequency_hz: float
    damping_percent: float
    method: str
    """`ringdown`, `ambient` or `case`."""
    shape: tuple[ShapePoint, ...] = ()
    """Largest first."""
    frequency_interval_hz: tuple[float, float] | None = None
    damping_interval_percent: tuple[float, float] | None = None
    """An eigenvalue of a case has no intervals."""
    share: float | None = None
    """Of the measured swing's energy."""
    start_s: float | None = None
    end_s: float | None = None
    """The data that it was estimated from."""

    def shifted(self, by_s: float) -> "Mode":
        if self.start_s is None or self.end_s is None:
            return self
        return replace(self, start_s=self.start_s + by_s, end_s=self.end_s + by_s)


@dataclass(frozen=True)
class Source:
    """A place that a disturbance may have come from."""

    name: str
    """A PMU's name, or with a case a device's."""
    kind: str
    """`pmu`; or `governor`, `exciter`, `inverter`, `load`, `dc terminal`, `generator`, `fault`."""
    confidence: float
    """With a case, the probability. Without, its share of the energy that enters the grid."""
    bus: int | None = None
    beyond: bool = False
    """The energy comes in over this PMU's line, so the source is at its far end or further."""

    def __str__(self) -> str:
        place = {False: "at or behind ", True: "beyond "}[self.beyond] * (self.kind == "pmu")
        return f"{place}{self.name} ({self.confidence:.0%})"


@dataclass(frozen=True)
class EnergyFlow:
    """The dissipating energy of an oscillation that passes one PMU."""

    pmu: str
    flow: float
    """Relative to the largest. It is positive from the PMU's bus into its line."""


@dataclass(frozen=True)
class Rocof:
    """The steepest mean rate of change of the system's frequency over a window."""

    window_s: float
    mhz_per_s: float


@dataclass(frozen=True)
class Arrival:
    pmu: str
    delay_s: float
    """After the first PMU."""


@dataclass(frozen=True)
class FrequencyResponse:
    """What a frequency finding has besides the levels in its `size`."""

    rocof: tuple[Rocof, ...] = ()
    first_felt: tuple[Arrival, ...] = ()
    recovery_s: float | None = None
    """From the onset until the frequency is back at its earlier level or at nominal."""
    power_lost_mw: float | None = None
    """Negative for a loss of load."""
    power_lost_interval_mw: tuple[float, float] | None = None
    power_basis: str | None = None
    """`case`, `inertia` or `frequency response`."""


def rounded(record: _Record) -> _Record:
    """With every number cut to four decimals, so that the last bits of arithmetic do not show."""
    value: Any = record
    if is_dataclass(value) and not isinstance(value, type):
        value = replace(value, **{name: rounded(part) for name, part in vars(value).items()})
    elif isinstance(value, tuple):
        value = tuple(map(rounded, value))
    elif isinstance(value, float):
        value = round(float(value), 4) + 0.0
    return value


def as_json(record: Any) -> dict[str, Any]:
    """A record as JSON holds it, without the fields that are unknown."""
    return asdict(
        record,
        dict_factory=lambda fields: {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in fields
            if value is not None
        },
    )
