"""What a dynamic model declares.

Its functions see four namespaces: `p` parameters, `x` states, `dx` their rates, and `g` the
unit's signals (`engine.signals`). `start(p, x, g)` runs once on arrays and sets the states
at rest; `equations(p, x, dx, g)` is compiled.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

from numba import cfunc, types

from phasorguard.core.compiled import OPTIONS
from phasorguard.simulate.engine.lanes import Rows, RowsType
from phasorguard.simulate.engine.signals import SIGNALS

Equations = Callable[[Rows, Rows, Rows, Rows], None]


class Stage(IntEnum):
    """The order in which equations run, and the roles of devices.

    The network is solved after SOURCE. INJECTION runs within that solution, as often as it takes:
    a device without a rotor sets `source_re` and `source_im` there from its terminal voltage.
    """

    SOURCE = 0
    INJECTION = 1
    MACHINE = 2
    CONVERTER = 3
    LOAD = 4
    GOVERNOR = 5
    STABILISER = 6
    EXCITER = 7
    PLANT_CONTROL = 8
    ELECTRICAL_CONTROL = 9
    FIELD = 10
    """The last: a machine's field winding or a converter's currents follow their controls."""

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


_SIGNED = ("THETAP", "Thld", "TO")
"""Parameters that look like time constants and may be negative."""
_METER = ("metered", "closed", "own_re", "own_im", "mutual_re", "mutual_im")


@dataclass(frozen=True, eq=False)
class Device:
    name: str
    role: Stage
    parameters: str
    """Names in DYR order, separated by spaces."""
    states: str
    start: Callable[[Rows, Rows, Rows], None]
    equations: Mapping[Stage, Equations]
    derived: str = ""
    """Further constants, which `start` computes."""
    positive: str = ""
    """Parameters that the equations divide by."""
    choices: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """The supported values of parameters that select a variant."""
    remote: str = ""
    """Parameters that name a bus to measure, or hold 0 for the terminal. For a parameter BUS, the
    engine keeps that bus's voltage in `p.BUS_re` and `p.BUS_im`."""
    meter: str = ""
    """The two remote parameters that name a branch whose flow is measured at the first. Then
    `p.metered` says whether they name one, `p.closed` whether it is closed, and `p.own_re` to
    `p.mutual_im` are the admittances that give its current on the system base."""

    @cached_property
    def constants(self) -> tuple[str, ...]:
        measured = [f"{name}_{part}" for name in self.remote.split() for part in ("re", "im")]
        metered = _METER if self.meter else ()
        return (*self.parameters.split(), *self.derived.split(), *measured, *metered)

    @cached_property
    def compiled(self) -> dict[Stage, Any]:
        states = RowsType(tuple(self.states.split()))
        signature = types.void(RowsType(self.constants), states, states, RowsType(SIGNALS))
        compile_one = cfunc(signature, **OPTIONS)
        return {stage: compile_one(function) for stage, function in self.equations.items()}

    def problem(self, values: tuple[float, ...]) -> str | None:
        """Why these parameters cannot be simulated, if they cannot."""
        names = self.parameters.split()
        if len(values) != len(names):
            return f"{self.name} takes {len(names)} values ({self.parameters}), not {len(values)}"
        for name, value in zip(names, values, strict=True):
            if name in self.positive.split() and value <= 0:
                return f"{self.name} needs {name} above 0, not {value:g}"
            if name[0] in "TH" and name not in _SIGNED and value < 0:
                return f"{self.name} needs {name} of 0 or more, not {value:g}"
        if "Xl" in names and values[names.index("Xl")] >= values[names.index("Xd1")]:
            return f"{self.name} needs Xl below Xd1"
        return None

    def unsupported_variant(self, values: tuple[float, ...]) -> str | None:
        for name, value in zip(self.parameters.split(), values, strict=True):
            if value not in self.choices.get(name, (value,)):
                allowed = " or ".join(map(str, self.choices[name]))
                return f"{self.name} with {name} other than {allowed}"
        return None
