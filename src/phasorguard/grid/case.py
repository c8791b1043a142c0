"""A validated, immutable grid. Electrical values are per unit on the system base."""

from collections import Counter
from dataclasses import dataclass, field, fields
from functools import cached_property
from hashlib import sha256

import numpy as np
from numpy.typing import ArrayLike

from phasorguard.core.errors import InputError

SMALLEST_REACTANCE_PU = 1e-4
"""Given to closed switches and to lines of no impedance."""


@dataclass(frozen=True)
class Bus:
    number: int
    slack: bool = False
    vm: float = 1.0
    va_deg: float = 0.0
    internal: bool = False
    """A star point, or a terminal behind a generator's own step-up. Results leave these out."""


@dataclass(frozen=True)
class Branch:
    """A pi section behind an ideal transformer at the from end."""

    from_bus: int
    to_bus: int
    r: float
    x: float
    b: float = 0.0
    tap: float = 1.0
    shift_deg: float = 0.0
    transformer: bool = False
    circuit: str = "1"
    from_shunt: complex = 0j
    to_shunt: complex = 0j

    def __str__(self) -> str:
        return f"{self.from_bus}-{self.to_bus} circuit {self.circuit}"


@dataclass(frozen=True)
class Load:
    """Draws `power + current * |V| + impedance * |V|^2`."""

    bus: int
    power: complex
    current: complex = 0j
    impedance: complex = 0j
    held: bool = False
    """It stands for equipment without a model, which is to keep its power during a run."""
    netted: bool = False
    """It stands for a generator without a model, which is to keep its current during a run."""


@dataclass(frozen=True)
class Shunt:
    bus: int
    admittance: complex


@dataclass(frozen=True)
class Model:
    """A dynamic model by its industry name, with parameters in DYR order."""

    name: str
    parameters: tuple[float, ...]
    ids: tuple[str, ...] = ()
    """The circuit or machine ids that the record names. Each is 0 in `parameters`."""
    place: str = field(default="", compare=False, repr=False)
    """The file and line of the record, for messages."""


@dataclass(frozen=True)
class Generator:
    bus: int
    p: float
    v_set: float | None
    """None where the machine holds `q` and does not regulate voltage."""
    base_mva: float = 100.0
    source_z: complex = 0.25j
    """On the machine's base. GENCLS takes its reactance from here."""
    models: tuple[Model, ...] = ()
    id: str = "1"
    q: float = 0.0
    q_min: float = -np.inf
    q_max: float = np.inf
    slip_damping: float = 0.0
    """Torque per unit of speed relative to the centre of inertia, on the machine's base."""
    renewable: bool = False
    """Its record marks it as a wind or solar plant."""
    terminal: int | None = None
    """The internal bus behind a step-up transformer that the generator's own record gives.

    As in PSS/E, `p`, `q` and `v_set` then hold on the far side of that transformer, at `bus`.
    """

    def __str__(self) -> str:
        return f"machine {self.id} at bus {self.bus}"


@dataclass(frozen=True, repr=False)
class Case:
    """The equipment in service, and a starting point for the power flow."""

    name: str
    buses: tuple[Bus, ...]
    branches: tuple[Branch, ...]
    generators: tuple[Generator, ...]
    loads: tuple[Load, ...] = ()
    shunts: tuple[Shunt, ...] = ()
    base_mva: float = 100.0
    nominal_hz: float = 60.0
    notes: tuple[str, ...] = ()
    """What was left out or approximated in reading it."""
    idle_units: tuple[tuple[int, str], ...] = ()
    """The bus and id of each generator that the file has out of service."""

    def __post_init__(self) -> None:
        for number, count in Counter(bus.number for bus in self.buses).items():
            if count > 1:
                raise InputError(f"{self.name}: bus {number} is defined {count} times")
        self.index([item.bus for group in (self.loads, self.shunts) for item in group])
        for branch in self.branches:
            if branch.r == branch.x == 0 or branch.tap <= 0 or branch.from_bus == branch.to_bus:
                raise InputError(
                    f"{self.name}: branch {branch} needs two different buses, "
                    "an impedance and a positive tap"
                )
        if not self.slack[self.connection_bus].any():
            raise InputError(
                f"{self.name}: no generator in service is on a slack bus; make one of type 3"
            )
        _ = self.branch_ends

    def __repr__(self) -> str:
        return (
            f"Case({self.name!r}: {len(self.buses)} buses, {len(self.branches)} branches, "
            f"{len(self.generators)} generators)"
        )

    @cached_property
    def fingerprint(self) -> str:
        """Differs between cases that differ in anything but their name."""
        remarks = "name", "notes", "idle_units"
        contents = [getattr(self, part.name) for part in fields(self) if part.name not in remarks]
        return sha256(repr(contents).encode()).hexdigest()[:16]

    @cached_property
    def bus_numbers(self) -> np.ndarray:
        return np.array([bus.number for bus in self.buses], dtype=np.int64)

    @cached_property
    def external(self) -> np.ndarray:
        """Positions of the buses that results show."""
        return np.flatnonzero([not bus.internal for bus in self.buses])

    @cached_property
    def slack(self) -> np.ndarray:
        return np.array([bus.slack for bus in self.buses], dtype=bool)

    def index(self, numbers: ArrayLike) -> np.ndarray:
        """Positions of buses given by number."""
        wanted = np.asarray(numbers, dtype=np.int64)
        unknown = wanted[~np.isin(wanted, self.bus_numbers)]
        if unknown.size:
            raise InputError(f"{self.name} has no bus {unknown[0]} in service")
        order = np.argsort(self.bus_numbers)
        return order[np.searchsorted(self.bus_numbers, wanted, sorter=order)]

    @cached_property
    def generator_bus(self) -> np.ndarray:
        """The position of each generator's terminal."""
        return self.index([generator.terminal or generator.bus for generator in self.generators])

    @cached_property
    def connection_bus(self) -> np.ndarray:
        """The position of the bus at which each generator's power and voltage are scheduled."""
        return self.index([generator.bus for generator in self.generators])

    @cached_property
    def stores_solution(self) -> bool:
        """A file that was never solved has all its angles alike."""
        return len({bus.va_deg for bus in self.buses if not bus.internal}) > 1

    @cached_property
    def stored_voltage(self) -> np.ndarray:
        return np.array([bus.vm for bus in self.buses]) * np.exp(
            1j * np.radians([bus.va_deg for bus in self.buses])
        )

    @cached_property
    def branch_ends(self) -> np.ndarray:
        """Bus positions, shape (branches, 2)."""
        return self.index([(b.from_bus, b.to_bus) for b in self.branches]).reshape(-1, 2)

    @cached_property
    def branch_admittance(self) -> np.ndarray:
        """Terminal currents per terminal voltage, shape (branches, 2, 2)."""
        stamps = np.empty((len(self.branches), 2, 2), dtype=complex)
        for stamp, branch in zip(stamps, self.branches, strict=True):
            series = 1 / complex(branch.r, branch.x)
            own = series + 0.5j * branch.b
            ratio = branch.tap * np.exp(1j * np.radians(branch.shift_deg))
            stamp[0] = own / branch.tap**2 + branch.from_shunt, -series / ratio.conjugate()
            stamp[1] = -series / ratio, own + branch.to_shunt
        return stamps

    @cached_property
    def bus_load(self) -> np.ndarray:
        """Constant power, current and impedance load at 1 pu, shape (3, buses)."""
        total = np.zeros((len(self.buses), 3), dtype=complex)
        parts = np.array([(load.power, load.current, load.impedance) for load in self.loads])
        np.add.at(total, self.index([load.bus for load in self.loads]), parts.reshape(-1, 3))
        return np.ascontiguousarray(total.T)

    def find_branch(self, from_bus: int, to_bus: int, circuit: str | None = None) -> int:
        between = {
            k: branch.circuit
            for k, branch in enumerate(self.branches)
            if {branch.from_bus, branch.to_bus} == {from_bus, to_bus}
        }
        return self._only(between, circuit, f"between buses {from_bus} and {to_bus}", "circuit")

    def find_generator(self, bus: int, id: str | None = None) -> int:
        at_bus = {k: machine.id for k, machine in enumerate(self.generators) if machine.bus == bus}
        return self._only(at_bus, id, f"at bus {bus}", "machine")

    def _only(self, ids: dict[int, str], wanted: str | None, where: str, kind: str) -> int:
        matches = [k for k, id in ids.items() if wanted is None or id.upper() == wanted.upper()]
        if len(matches) == 1:
            return matches[0]
        if not ids:
            raise InputError(f"{self.name} has no {kind} in service {where}")
        raise InputError(
            f"{self.name}: name one {kind} {where} by its id: {', '.join(ids.values())}"
        )
