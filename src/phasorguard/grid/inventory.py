"""What a reader finds in a network file, before it is made a case."""

from dataclasses import dataclass, field
from typing import NamedTuple

from phasorguard.grid.case import Branch, Bus, Generator, Load, Shunt

_MOST_LISTED = 10


@dataclass(frozen=True)
class Unmodelled:
    """Equipment in service that the simulator has no model for."""

    name: str
    drawn_mva: tuple[tuple[int, complex], ...] = ()
    """Each of its buses, with the power that it is set to draw there."""


class RemoteControl(NamedTuple):
    regulated_bus: int
    vm: float


@dataclass
class Inventory:
    """The equipment in service."""

    name: str
    base_mva: float
    nominal_hz: float
    buses: list[Bus] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    generators: list[Generator] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)
    shunts: list[Shunt] = field(default_factory=list)
    unmodelled: list[Unmodelled] = field(default_factory=list)
    remote_control: dict[int, RemoteControl] = field(default_factory=dict)
    """By the bus of the plant that regulates."""
    idle_units: list[tuple[int, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def held_voltage(
    scheduled: float, stored: float, remote: bool, mvar: float, limits: tuple[float, float]
) -> float:
    """A solved case stores the terminal voltage that meets a remote set point, or a limit."""
    limited = min(abs(mvar - limit) for limit in limits) < 0.01 and stored != 1
    return stored if remote or limited else scheduled


def listed(names: list[str]) -> str:
    """For a message, which names the first few and counts the rest."""
    more = f" and {len(names) - _MOST_LISTED} more" if names[_MOST_LISTED:] else ""
    return ", ".join(names[:_MOST_LISTED]) + more
