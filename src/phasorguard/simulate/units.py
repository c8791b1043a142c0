"""A case's units, each with its devices checked, and the same units grouped by device."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.grid.case import Case, Generator, Model
from phasorguard.simulate.devices import DEVICES
from phasorguard.simulate.devices.device import Device, Stage
from phasorguard.simulate.devices.regca1 import REGCA1
from phasorguard.simulate.devices.static_load import STATIC_LOAD
from phasorguard.simulate.scenario import LoadModel

NO_BRANCH = -1
_START_ORDER = (
    Stage.MACHINE,
    Stage.EXCITER,
    Stage.GOVERNOR,
    Stage.STABILISER,
    Stage.CONVERTER,
    Stage.ELECTRICAL_CONTROL,
    Stage.PLANT_CONTROL,
    Stage.LOAD,
)
_IMPEDANCE, _CONSTANT_POWER = LoadModel(), LoadModel(power=(1.0, 1.0))
_NETTED = Model(REGCA1.name, (0, 0.02, 0, 0.9, 0.4, 1.2, 10, 0.8, 0.4, -1e6, 0, 0, 0, 0, 0))
"""A generator without a model is a converter of constant current, whose active part fades from 0.8
to 0.4 pu. Constant power with no control of voltage would collapse an area that exports it."""
_INVERTER_CONTROLS = {Stage.ELECTRICAL_CONTROL, Stage.PLANT_CONTROL}


@dataclass(frozen=True)
class Unit:
    """A generator, or a load that is more than an impedance."""

    bus: int
    """A position."""
    models: dict[Device, Model]
    demand: tuple[complex, ...] = ()
    """A load's constant power, current and impedance at 1 pu."""


@dataclass(frozen=True)
class Group:
    """All units of one device: their positions, parameters and first rows."""

    device: Device
    generators: np.ndarray
    """Positions among the units, of which the case's generators come first."""
    parameters: np.ndarray
    constant_row: np.ndarray
    state_row: np.ndarray
    remote_bus: dict[str, np.ndarray]
    """For each parameter that names a bus to measure, that bus's position."""
    terminal: np.ndarray
    """The branch terminal that each one meters (twice the branch, plus its end), or NO_BRANCH."""

    def rows(self, constant: str) -> np.ndarray:
        return self.constant_row + self.device.constants.index(constant)


def units_of(case: Case, load_model: LoadModel) -> list[Unit]:
    units = [
        Unit(bus, _checked_models(case, generator))
        for bus, generator in zip(case.generator_bus.tolist(), case.generators, strict=True)
    ]
    loads: dict[tuple[int, Device, Model], np.ndarray] = defaultdict(lambda: np.zeros(3, complex))
    for bus, load in zip(case.index([load.bus for load in case.loads]), case.loads, strict=True):
        if load.held or load.netted or load_model != _IMPEDANCE:
            kind = _CONSTANT_POWER if load.held else load_model
            static = Model(STATIC_LOAD.name, (*kind.current, *kind.power, *kind.frequency))
            key = (REGCA1, _NETTED) if load.netted else (STATIC_LOAD, static)
            loads[int(bus), *key] += load.power, load.current, load.impedance
    for (bus, device, model), demand in loads.items():
        units.append(Unit(bus, {device: model}, tuple(demand)))
    return units


def grouped(case: Case, units: Sequence[Unit], constant_row: int, state_row: int) -> list[Group]:
    """The groups in the order in which they start, with rows from these on."""
    members = defaultdict(list)
    for k, unit in enumerate(units):
        for device in unit.models:
            members[device].append(k)
    groups = []
    for device in sorted(members, key=lambda device: _START_ORDER.index(device.role)):
        own = [units[k] for k in members[device]]
        constants, states = len(device.constants), len(device.states.split())
        groups.append(
            Group(
                device,
                np.array(members[device]),
                np.array([unit.models[device].parameters for unit in own], float),
                constant_row + constants * np.arange(len(own)),
                state_row + states * np.arange(len(own)),
                {
                    name: np.array([_remote_bus(case, unit, device, name) for unit in own])
                    for name in device.remote.split()
                },
                np.array([_metered_terminal(case, unit, device) for unit in own]),
            )
        )
        constant_row += constants * len(own)
        state_row += states * len(own)
    return groups


def _bus_number(unit: Unit, device: Device, name: str) -> int:
    return abs(int(unit.models[device].parameters[device.constants.index(name)]))


def _remote_bus(case: Case, unit: Unit, device: Device, name: str) -> int:
    number = _bus_number(unit, device, name)
    if number == 0:
        return unit.bus
    if not (found := np.flatnonzero(case.bus_numbers == number)).size:
        raise InputError(
            f"{unit.models[device].place or case.name}: {device.name} measures bus {number}, "
            "which is not in service; name another, or 0 for the unit's own"
        )
    return int(found[0])


def _metered_terminal(case: Case, unit: Unit, device: Device) -> int:
    ends = [_bus_number(unit, device, name) for name in device.meter.split()]
    if not (ends and all(ends)):
        return NO_BRANCH
    model = unit.models[device]
    circuit = next((id for id in model.ids if id not in ("", "0")), None)
    try:
        branch = case.find_branch(ends[0], ends[1], circuit)
    except InputError as error:
        raise InputError(
            f"{model.place or case.name}: {device.name} meters a branch, but {error}; correct "
            "it, or give buses 0 and 0 for the unit's own output"
        ) from None
    return 2 * branch + (case.branches[branch].from_bus != ends[0])


def _checked_models(case: Case, generator: Generator) -> dict[Device, Model]:
    models: dict[Device, Model] = {}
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
            raise refuse(f"it has two {device.role} models; remove one")
        roles[device.role], models[device] = device, model
    if Stage.CONVERTER in roles:
        if strangers := roles.keys() - _INVERTER_CONTROLS - {Stage.CONVERTER}:
            raise refuse(f"it is an inverter, so remove its {roles[min(strangers)].name}")
        if Stage.PLANT_CONTROL in roles and Stage.ELECTRICAL_CONTROL not in roles:
            raise refuse("its plant control acts through an electrical control; add its record")
        return models
    if Stage.MACHINE not in roles:
        raise refuse("it has no machine model; give --dyr FILE, or --typical for classical ones")
    if strangers := roles.keys() & _INVERTER_CONTROLS:
        raise refuse(f"it has no converter model, so remove its {roles[min(strangers)].name}")
    if not roles[Stage.MACHINE].equations:
        if Stage.EXCITER in roles or Stage.STABILISER in roles:
            raise refuse("GENCLS has no field winding; remove its exciter and stabiliser")
        if generator.source_z == 0:
            raise refuse("GENCLS needs a source impedance; set ZX in the network file")
    return models
