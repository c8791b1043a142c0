"""A case laid out for the engine, and its states at rest."""

from collections import defaultdict
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.grid.case import Case, Generator
from phasorguard.grid.network import Network
from phasorguard.grid.powerflow import PowerFlow
from phasorguard.simulate.devices import DEVICES
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.engine.rates import Program
from phasorguard.simulate.engine.schedule import Points
from phasorguard.simulate.engine.signals import SIGNAL_COUNT, SIGNALS
from phasorguard.simulate.engine.workspace import Workspace

_START_ORDER = (Stage.MACHINE, Stage.EXCITER, Stage.GOVERNOR, Stage.STABILISER)
_SPEED_TOLERANCE = 0.02
"""Relative to that of angles: swings near 1 Hz turn a speed error into 50 times the angle."""
_CONTROL_TOLERANCE = 3.0


@dataclass(frozen=True)
class _Group:
    """All units of one device: their generators, parameters and first rows."""

    device: Device
    generators: np.ndarray
    parameters: np.ndarray
    constant_row: np.ndarray
    state_row: np.ndarray


class System:
    def __init__(self, case: Case, network: Network | None = None) -> None:
        self.case = case
        self.network = network or Network(case)
        units = defaultdict(list)
        self.roles = [_devices_by_role(case, generator) for generator in case.generators]
        for k, generator in enumerate(case.generators):
            for model in generator.models:
                units[DEVICES[model.name]].append((k, model.parameters))
        self.state_count = 2 * len(case.generators)
        self.fixed_count = SIGNAL_COUNT * len(case.generators)
        self.groups: list[_Group] = []
        for device in sorted(units, key=lambda device: _START_ORDER.index(device.role)):
            generators, parameters = map(np.array, zip(*units[device], strict=True))
            constants, states = len(device.constants), len(device.states.split())
            constant_row = self.fixed_count + constants * np.arange(len(generators))
            state_row = self.state_count + states * np.arange(len(generators))
            self.groups.append(_Group(device, generators, parameters, constant_row, state_row))
            self.fixed_count += constants * len(generators)
            self.state_count += states * len(generators)
        self.program = Program(
            self.network.pattern,
            case.generator_bus,
            self._calls([Stage.SOURCE]),
            self._calls([stage for stage in Stage if stage != Stage.SOURCE]),
        )

    def _calls(self, stages: list[Stage]) -> np.ndarray:
        calls = [
            (group.device.compiled[stage].address, constant, state, generator * SIGNAL_COUNT)
            for stage in stages
            for group in self.groups
            if stage in group.device.equations
            for constant, state, generator in zip(
                group.constant_row, group.state_row, group.generators, strict=True
            )
        ]
        return np.array(calls, dtype=np.int64).reshape(-1, 4)

    def signal_row(self, generator: int, signal: str) -> int:
        return generator * SIGNAL_COUNT + SIGNALS.index(signal)

    def signal(self, points: Points, name: str) -> np.ndarray:
        """A view of one signal at rest, shape (points, generators)."""
        return points.fixed[:, SIGNALS.index(name) :: SIGNAL_COUNT][:, : len(self.roles)]

    def workspace(self, points: Points, tolerance_rad: float) -> Workspace:
        tolerance = np.full(self.state_count, _CONTROL_TOLERANCE * tolerance_rad)
        tolerance[: 2 * len(self.roles)] = [tolerance_rad, _SPEED_TOLERANCE * tolerance_rad] * len(
            self.roles
        )
        return Workspace(self.program, points, tolerance)

    # Failed power flows pass through as NaN, and np.where computes both of its branches.
    @np.errstate(all="ignore")
    def at_rest(self, flow: PowerFlow) -> Points:
        """Initialise every device, and turn loads into admittances, at each operating point."""
        case, count = self.case, len(flow.voltage)
        state, fixed = np.zeros((self.state_count, count)), np.zeros((self.fixed_count, count))
        signals = self._terminal_signals(flow)
        for group in self.groups:
            device = group.device
            p = SimpleNamespace(
                **dict(zip(device.parameters.split(), group.parameters.T[..., None], strict=True))
            )
            x = SimpleNamespace()
            given = {name: values[group.generators] for name, values in signals.items()}
            g = SimpleNamespace(**given)
            device.start(p, x, g)
            for name, values in vars(g).items():
                if values is not given[name]:
                    signals[name][group.generators] = values
            for k, name in enumerate(device.constants):
                fixed[group.constant_row + k] = getattr(p, name)
            for k, name in enumerate(device.states.split()):
                state[group.state_row + k] = getattr(x, name)
        stator = 1 / (signals["impedance"] * signals["to_machine_base"])
        stored = signals["inertia"] / signals["to_machine_base"]
        signals.update(
            y_re=stator.real,
            y_im=stator.imag,
            inverse_2h=np.where(stored > 0, 0.5 / signals["inertia"], 0),
            inertia_share=np.nan_to_num(stored / stored.sum(axis=0)),
        )
        rows = np.arange(len(case.generators))
        state[2 * rows] = signals["angle"]
        for k, name in enumerate(SIGNALS):
            fixed[SIGNAL_COUNT * rows + k] = signals[name]
        shunt = (flow.load.conjugate() / np.abs(flow.voltage) ** 2).T
        np.add.at(shunt, case.generator_bus, stator)
        admittance = flow.admittance.copy()
        admittance[:, self.network.pattern.diagonal] += shunt.T
        return Points(state.T.copy(), fixed.T.copy(), admittance, flow.voltage)

    def _terminal_signals(self, flow: PowerFlow) -> dict[str, np.ndarray]:
        """What the devices start from, each of shape (generators, points)."""
        case, machines = self.case, self.case.generators
        voltage = flow.voltage.T[case.generator_bus]
        to_machine_base = np.array([[case.base_mva / machine.base_mva] for machine in machines])
        current = (flow.generation.T * to_machine_base / voltage).conjugate()
        signals = {name: np.zeros(voltage.shape) for name in (*SIGNALS, "inertia", "angle")}
        signals["online"][:] = 1
        signals["nominal_rad_s"][:] = 2 * np.pi * case.nominal_hz
        signals["to_machine_base"][:] = to_machine_base
        signals["slip_damping"][:] = [[machine.slip_damping] for machine in machines]
        return signals | {
            "base_mva": np.full(voltage.shape, [[machine.base_mva] for machine in machines]),
            "voltage": voltage,
            "current": current,
            "terminal_angle": self.network.unwrapped_angles(flow.voltage).T[case.generator_bus],
            "impedance": np.full_like(voltage, [[machine.source_z] for machine in machines]),
            "v_re": voltage.real,
            "v_im": voltage.imag,
            "i_re": current.real,
            "i_im": current.imag,
            "vt": np.abs(voltage),
            "pe": flow.generation.real.T * to_machine_base,
        }


def _devices_by_role(case: Case, generator: Generator) -> dict[Stage, Device]:
    roles: dict[Stage, Device] = {}

    def refuse(reason: str) -> InputError:
        return InputError(f"{case.name}: {generator}: {reason}")

    for model in generator.models:
        if model.name not in DEVICES:
            raise refuse(f"{model.name} is not supported; use one of {', '.join(DEVICES)}")
        device = DEVICES[model.name]
        if problem := device.problem(model.parameters):
            raise refuse(problem)
        if variant := device.unsupported_variant(model.parameters):
            raise refuse(f"{variant} is not supported")
        if device.role in roles:
            raise refuse(f"it has two {device.role.name.lower()} models; remove one")
        roles[device.role] = device
    if Stage.MACHINE not in roles:
        raise refuse("it has no machine model; give --dyr FILE, or --typical for classical ones")
    if not roles[Stage.MACHINE].equations:
        if Stage.EXCITER in roles or Stage.STABILISER in roles:
            raise refuse("GENCLS has no field winding; remove its exciter and stabiliser")
        if generator.source_z == 0:
            raise refuse("GENCLS needs a source impedance; set ZX in the network file")
    return roles
