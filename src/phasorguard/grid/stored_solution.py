"""The power flow solution that a network file stores, and how far ours is from it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from phasorguard.grid.case import Case
from phasorguard.grid.network import Network
from phasorguard.grid.powerflow import PowerFlow


@dataclass(frozen=True)
class StoredSolutionGap:
    """The largest differences between a power flow and the voltages that its file stores."""

    vm_pu: float
    vm_bus: int
    va_deg: float
    va_bus: int

    def __str__(self) -> str:
        return (
            f"the power flow differs from the stored solution by at most {self.vm_pu:.5f} pu "
            f"(bus {self.vm_bus}) and {self.va_deg:.3f} degrees (bus {self.va_bus})"
        )


def stored_solution_gap(flow: PowerFlow) -> StoredSolutionGap | None:
    """For the first operating point. None if the case stores no solution."""
    case = flow.case
    if not case.stores_solution:
        return None
    ours, stored = flow.voltage[0, case.external], case.stored_voltage[case.external]
    vm, va = np.abs(np.abs(ours) - np.abs(stored)), np.abs(np.angle(ours / stored, deg=True))
    numbers = case.bus_numbers[case.external].tolist()
    return StoredSolutionGap(
        float(vm.max()), numbers[vm.argmax()], float(va.max()), numbers[va.argmax()]
    )


def stored_mismatch(case: Case) -> np.ndarray:
    """The power left over at each bus, at the stored voltages and generator outputs."""
    network = Network(case)
    y = csr_array((network.intact, network.pattern.column, network.pattern.start))
    # Files store no voltage for the internal buses, but no current enters there.
    internal = np.array([bus.internal for bus in case.buses])
    voltage = case.stored_voltage * ~internal
    voltage[internal] = -(y @ voltage)[internal] / y.diagonal()[internal]
    drawn = np.polynomial.polynomial.polyval(np.abs(voltage), case.bus_load, tensor=False)
    spare = -drawn - voltage * (y @ voltage).conjugate()
    np.add.at(spare, case.connection_bus, [complex(unit.p, unit.q) for unit in case.generators])
    return spare
