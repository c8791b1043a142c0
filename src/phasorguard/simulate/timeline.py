"""Turns disturbances into the engine's switchings and drives."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.grid.topology import cut_off
from phasorguard.simulate import switching
from phasorguard.simulate.devices.device import Stage
from phasorguard.simulate.engine.schedule import Batch, Drives, Points
from phasorguard.simulate.scenario import (
    BusFault,
    DampingChange,
    Disturbance,
    Forcing,
    GeneratorTrip,
    LineTrip,
    LoadStep,
    ShaftNoise,
    ramp,
)
from phasorguard.simulate.system import System


class _Timeline:
    """One case's switchings, and its drives by bus and by signal row."""

    def __init__(self, system: System, points: Points, ticks_s: np.ndarray) -> None:
        self.system, self.points, self.ticks_s = system, points, ticks_s
        self.switchings = [switching.no_switchings(0)]
        self.loads: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(ticks_s), complex))
        self.signals: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(ticks_s)))
        self.opened: set[int] = set()
        self.tripped: set[int] = set()

    def add(self, event: Disturbance) -> None:
        system, network, case = self.system, self.system.network, self.system.case
        if not 0 <= event.start_s < getattr(event, "end_s", np.inf):
            raise InputError(f"{event}: it must start at 0 s or later, and before it ends")
        match event:
            case BusFault(bus, start_s, end_s, impedance):
                if impedance == 0:
                    raise InputError(f"{event}: give a small impedance, such as 1e-4j, not 0")
                fault = switching.add_shunt(network, start_s, case.index(bus), 1 / impedance)
                self.switchings += [fault, switching.undone(fault, end_s)]
            case LineTrip(from_bus, to_bus, start_s, circuit):
                self._open(case.find_branch(from_bus, to_bus, circuit), start_s)
            case GeneratorTrip(bus, start_s, id):
                self._trip(case.find_generator(bus, id), start_s)
            case LoadStep(bus, start_s, power, 0):
                y = power.conjugate()
                self.switchings.append(switching.add_shunt(network, start_s, case.index(bus), y))
            case LoadStep(bus, start_s, power, ramp_s):
                growth = ramp(self.ticks_s - start_s, ramp_s)
                self.loads[int(case.index(bus))] += power.conjugate() * growth
            case Forcing():
                self.signals[self._set_point_row(event)] += event.wave(self.ticks_s)
            case ShaftNoise(bus=bus, id=id):
                row = system.signal_row(case.find_generator(bus, id), "torque")
                self.signals[row] += event.wave(self.ticks_s)
            case DampingChange(bus, start_s, change, id):
                row = system.signal_row(case.find_generator(bus, id), "slip_damping")
                self.signals[row] += change * (self.ticks_s >= start_s)

    def _open(self, branch: int, time_s: float) -> None:
        case = self.system.case
        if branch in self.opened:
            raise InputError(f"{case.name}: branch {case.branches[branch]} is tripped twice")
        self.opened.add(branch)
        if (island := cut_off(case, self.opened)).size:
            raise InputError(
                f"{case.name}: tripping {case.branches[branch]} makes an island of bus "
                f"{', '.join(map(str, island[:10]))}; trip another line, or the generator itself"
            )
        self.switchings.append(switching.open_branch(self.system.network, time_s, branch))

    def _trip(self, machine: int, time_s: float) -> None:
        system, case = self.system, self.system.case
        if machine in self.tripped or len(self.tripped) == len(case.generators) - 1:
            raise InputError(
                f"{case.name}: {case.generators[machine]} is already tripped, or is the last one"
            )
        self.tripped.add(machine)
        stator = complex(
            *(system.signal(self.points, part)[0, machine] for part in ("y_re", "y_im"))
        )
        trip = switching.add_shunt(system.network, time_s, case.generator_bus[machine], -stator)
        trip["tripped"] = machine
        self.switchings.append(trip)

    def _set_point_row(self, forcing: Forcing) -> int:
        case = self.system.case
        machine = case.find_generator(forcing.bus, forcing.id)
        roles = self.system.roles[machine]
        if forcing.through != "exciter":
            governed = forcing.through == "governor" and Stage.GOVERNOR in roles
            return self.system.signal_row(machine, "pref" if governed else "torque")
        if Stage.EXCITER not in roles:
            raise InputError(f"{case.name}: {case.generators[machine]} has no exciter to force")
        return self.system.signal_row(machine, "vref")


def build_batch(
    system: System,
    points: Points,
    cases: Sequence[Sequence[Disturbance]],
    ticks_s: np.ndarray,
    ambient: tuple[np.ndarray, np.ndarray] | None = None,
) -> Batch:
    """A batch that records every tick, with all cases at the first operating point.

    `ambient` is bus positions and their added admittance, (cases, ticks, those buses).
    """
    timelines = [_Timeline(system, points, ticks_s) for _ in cases]
    for timeline, disturbances in zip(timelines, cases, strict=True):
        for disturbance in disturbances:
            timeline.add(disturbance)
    shape = (len(cases), len(ticks_s))
    noisy_bus, noise = ambient or (np.empty(0, np.int64), np.empty((*shape, 0), np.complex64))
    load_bus = list(dict.fromkeys([*noisy_bus, *(bus for t in timelines for bus in t.loads)]))
    signals = max(len(timeline.signals) for timeline in timelines)
    drives = Drives(
        np.array(load_bus, np.int64),
        np.pad(noise, [(0, 0), (0, 0), (0, len(load_bus) - len(noisy_bus))]),
        np.full((len(cases), signals), -1),
        np.zeros((*shape, signals)),
    )
    listed = [np.concatenate(timeline.switchings) for timeline in timelines]
    switchings = switching.no_switchings((len(cases), max(map(len, listed))))
    for k, (timeline, own) in enumerate(zip(timelines, listed, strict=True)):
        switchings[k, : len(own)] = own[np.argsort(own["time_s"], kind="stable")]
        for bus, series in timeline.loads.items():
            drives.load[k, :, load_bus.index(bus)] += series
        for slot, (row, series) in enumerate(timeline.signals.items()):
            drives.signal_row[k, slot], drives.signal[k, :, slot] = row, series
    point = np.zeros(len(cases), np.int64)
    return Batch(points, point, switchings, ticks_s, drives, float(ticks_s[-1]), np.inf)
