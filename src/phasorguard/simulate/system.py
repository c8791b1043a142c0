"""A case made ready for the engine, and its states at rest."""

from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from phasorguard.core.errors import InputError
from phasorguard.grid.case import Case
from phasorguard.grid.network import NO_OUTAGE, Network
from phasorguard.grid.powerflow import PowerFlow
from phasorguard.grid.topology import islands
from phasorguard.simulate.devices.device import Stage
from phasorguard.simulate.engine.batch import Points
from phasorguard.simulate.engine.signals import SIGNAL_COUNT, SIGNALS
from phasorguard.simulate.engine.workspace import Layout, Workspace
from phasorguard.simulate.equipment import Branches
from phasorguard.simulate.packing import lay_out
from phasorguard.simulate.scenario import LoadModel
from phasorguard.simulate.units import NO_BRANCH, Group, grouped, units_of

_SPEED_TOLERANCE = 0.02
"""Relative to that of angles: swings near 1 Hz turn a speed error into 50 times the angle."""


@dataclass(frozen=True)
class Tolerance:
    """The error that each step may make."""

    angle_rad: float
    control_pu: float
    """In the states of windings and controls, whose errors die away where an angle's add up."""
    voltage_pu: float
    """In the network's solution. Noise that is not well under the others would shorten steps."""


class System:
    """States start with each machine's angle and speed. The fixed values start with each unit's
    signals. The devices' own states and constants follow, group by group."""

    def __init__(self, case: Case, load_model: LoadModel | None = None) -> None:
        self.case, self.network, self.branches = case, Network(case), Branches(case)
        self.units = units_of(case, load_model or LoadModel())
        self.unit_bus = np.array([unit.bus for unit in self.units])
        self.roles = [{device.role for device in unit.models} for unit in self.units]
        self.machines = np.flatnonzero([Stage.MACHINE in roles for roles in self.roles])
        loads = range(len(case.generators), len(self.units))
        self._netted = np.array([k for k in loads if Stage.CONVERTER in self.roles[k]], int)
        self.island = islands(case)
        if (adrift := ~np.isin(self.island, self.island[self.unit_bus[self.machines]])).any():
            raise InputError(
                f"{case.name}: the island of bus {case.bus_numbers[adrift][0]} has only "
                "inverters, which follow a voltage and cannot form one; add a synchronous machine"
            )
        self.state_count, self.fixed_count = 2 * len(self.machines), SIGNAL_COUNT * len(self.units)
        self.groups = grouped(case, self.units, self.fixed_count, self.state_count)
        for group in self.groups:
            self.fixed_count += len(group.device.constants) * len(group.generators)
            self.state_count += len(group.device.states.split()) * len(group.generators)

    @cached_property
    def case_layout(self) -> Layout:
        return lay_out(self.network.pattern, self.units, self.groups, self.machines, packed=False)

    @cached_property
    def packed_layout(self) -> Layout:
        return lay_out(self.network.pattern, self.units, self.groups, self.machines, packed=True)

    def signal_row(self, unit: ArrayLike, signal: str) -> np.ndarray:
        return np.asarray(unit) * SIGNAL_COUNT + SIGNALS.index(signal)

    def signal(self, points: Points, name: str) -> np.ndarray:
        """A view of one signal at rest, shape (points, generators)."""
        return points.fixed[:, SIGNALS.index(name) :: SIGNAL_COUNT][:, : len(self.case.generators)]

    def workspace(self, tolerance: Tolerance, packed: bool = False) -> Workspace:
        """A packed one runs one case at a time, which is the faster way for a single case."""
        errors = np.full(self.state_count, tolerance.control_pu)
        rotors = errors[: 2 * len(self.machines)]
        rotors[0::2], rotors[1::2] = tolerance.angle_rad, _SPEED_TOLERANCE * tolerance.angle_rad
        layout = self.packed_layout if packed else self.case_layout
        return Workspace(layout, errors, tolerance.voltage_pu)

    # Failed power flows pass through as NaN, and np.where computes both of its branches.
    @np.errstate(all="ignore")
    def at_rest(self, flow: PowerFlow, outage: np.ndarray | int = NO_OUTAGE) -> Points:
        """Initialise every device, and turn loads into admittances, at each operating point."""
        count, machines = len(flow.voltage), self.machines
        state, fixed = np.zeros((self.state_count, count)), np.zeros((self.fixed_count, count))
        signals = self._terminal_signals(flow, fixed)
        for group in self.groups:
            device = group.device
            p, x = self._parameters(group, flow, outage), SimpleNamespace()
            g = _GroupSignals(signals, group.generators)
            device.start(p, x, g)
            g.store()
            for k, name in enumerate(device.constants):
                fixed[group.constant_row + k] = getattr(p, name)
            for k, name in enumerate(device.states.split()):
                state[group.state_row + k] = getattr(x, name)
        to_machine_base, inertia = (
            signals["to_machine_base"][machines],
            signals["inertia"][machines],
        )
        stator, stored = (
            1 / (signals["impedance"][machines] * to_machine_base),
            inertia / to_machine_base,
        )
        signals["y_re"][machines], signals["y_im"][machines] = stator.real, stator.imag
        signals["inverse_2h"][machines] = np.where(stored > 0, 0.5 / inertia, 0)
        signals["inertia_share"][machines] = stored / np.maximum(stored.sum(axis=0), 1e-30)
        state[: 2 * len(machines) : 2] = signals["angle"][machines]
        shunt = (flow.load.conjugate() / np.abs(flow.voltage) ** 2).T
        np.add.at(shunt, self.unit_bus[machines], stator)
        # A generator that the power flow has as a load injects its whole current.
        netted = self._netted
        np.add.at(shunt, self.unit_bus[netted], (signals["current"] / signals["voltage"])[netted])
        admittance = flow.admittance.copy()
        admittance[:, self.network.pattern.diagonal] += shunt.T
        return Points(state.T.copy(), fixed.T.copy(), admittance, flow.voltage)

    def _parameters(
        self, group: Group, flow: PowerFlow, outage: np.ndarray | int
    ) -> SimpleNamespace:
        """A group's parameters, and what it measures away from its terminals."""
        values = dict(
            zip(group.device.parameters.split(), group.parameters.T[..., None], strict=True)
        )
        phasors = {name: flow.voltage.T[bus] for name, bus in group.remote_bus.items()}
        if group.device.meter:
            branch, end = np.divmod(group.terminal, 2)
            values["metered"] = (group.terminal != NO_BRANCH)[:, None]
            values["closed"] = branch[:, None] != outage
            phasors["own"] = self.case.branch_admittance[branch, end, end, None]
            phasors["mutual"] = self.case.branch_admittance[branch, end, 1 - end, None]
        for name, phasor in phasors.items():
            values[f"{name}_re"], values[f"{name}_im"] = phasor.real, phasor.imag
        return SimpleNamespace(**values)

    def _terminal_signals(self, flow: PowerFlow, fixed: np.ndarray) -> dict[str, np.ndarray]:
        """What the devices start from, each of shape (units, points). SIGNALS are views of
        `fixed`."""
        case, bus, generators = self.case, self.unit_bus, self.case.generators
        voltage, own = flow.voltage.T[bus], slice(len(generators))
        rows = fixed[: SIGNAL_COUNT * len(bus)].reshape(len(bus), SIGNAL_COUNT, -1)
        signals = dict(zip(SIGNALS, rows.swapaxes(0, 1), strict=True))
        signals["online"][:] = signals["to_machine_base"][:] = 1
        signals["island"][self.machines] = 1 + self.island[bus[self.machines], None]
        signals["nominal_rad_s"][:] = 2 * np.pi * case.nominal_hz
        signals["to_machine_base"][own] = [[case.base_mva / one.base_mva] for one in generators]
        signals["slip_damping"][own] = [[one.slip_damping] for one in generators]
        power = flow.generation.T * signals["to_machine_base"][own]
        if len(bus) > len(generators):
            power = np.vstack([power, -self._drawn(flow)])
        current, impedance = (power / voltage).conjugate(), np.zeros_like(voltage)
        impedance[own] = [[one.source_z] for one in generators]
        signals["v_re"][:], signals["v_im"][:] = voltage.real, voltage.imag
        signals["i_re"][:], signals["i_im"][:] = current.real, current.imag
        signals["pe"][:], signals["qe"][:] = power.real, power.imag
        signals["vt"][:] = np.abs(voltage)
        return signals | {
            "voltage": voltage,
            "current": current,
            "terminal_angle": self.network.unwrapped_angles(flow.voltage).T[bus],
            "impedance": impedance,
            "base_mva": case.base_mva / signals["to_machine_base"],
            "inertia": np.zeros(voltage.shape),
            "angle": np.zeros(voltage.shape),
        }

    def _drawn(self, flow: PowerFlow) -> np.ndarray:
        """The power of each load that is a unit: its part of what its bus draws."""
        first = len(self.case.generators)
        bus = self.unit_bus[first:]
        terms = np.abs(flow.voltage.T[bus, None]) ** np.arange(3)[:, None]
        demand = np.reshape([unit.demand for unit in self.units[first:]], (-1, 3, 1))
        own, whole = (demand * terms).sum(1), (self.case.bus_load.T[bus, :, None] * terms).sum(1)
        return own * np.where(whole != 0, flow.load.T[bus] / whole, 1)


class _GroupSignals:
    """The signals of a group's units. Only those that are read are fetched."""

    def __init__(self, signals: dict[str, np.ndarray], units: np.ndarray) -> None:
        self._signals, self._units = signals, units

    def __getattr__(self, name: str) -> np.ndarray:
        return self._signals[name][self._units]

    def store(self) -> None:
        for name, values in vars(self).items():
            if not name.startswith("_"):
                self._signals[name][self._units] = values
