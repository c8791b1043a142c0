"""Turns disturbances into the engine's switchings and drives."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.simulate import switching
from phasorguard.simulate.devices.device import Stage
from phasorguard.simulate.engine.batch import Batch, Drives, Points
from phasorguard.simulate.equipment import NONE, find_generators
from phasorguard.simulate.islanding import Separation, separations
from phasorguard.simulate.scenario import (
    BusFault,
    DampingChange,
    Disturbance,
    Forcing,
    GeneratorTrip,
    LineFault,
    LineTrip,
    LoadStep,
    PerCase,
    SetPointStep,
    ShaftNoise,
    ramp,
)
from phasorguard.simulate.system import System
from phasorguard.simulate.units import NO_BRANCH

_EARTHING_PU = 1.0
"""The admittance put at a dead bus, so that the network's matrix keeps an inverse."""


class Timeline:
    """The switchings of cases that have the same kinds of disturbance, and the drives they share.

    `point` is each case's row of `points`, and `outage` its branch that is open from the start.
    """

    def __init__(
        self,
        system: System,
        points: Points,
        point: np.ndarray,
        disturbances: Iterable[Disturbance],
        ticks_s: np.ndarray,
        outage: np.ndarray | int = NONE,
    ) -> None:
        self.system, self.points, self.point, self.ticks_s = system, points, point, ticks_s
        self.loads: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(ticks_s), complex))
        self.signals: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(ticks_s)))
        self.separations: dict[int, list[Separation]] = {}
        """For each case that trips a generator or may be split."""
        self._columns: list[np.ndarray] = []
        self._outage = np.broadcast_to(outage, len(point))
        self._opened: list[tuple[np.ndarray, np.ndarray]] = []
        self._tripped: list[tuple[np.ndarray, np.ndarray]] = []
        self._set_points: dict[int, list[SetPointStep]] = defaultdict(list)
        # A line's fault comes last, since it ends when that line opens.
        for event in sorted(disturbances, key=lambda event: isinstance(event, LineFault)):
            self._add(event)
        for row, steps in self._set_points.items():
            self._step(row, steps)
        self.switchings = self._in_order(self._consequences())

    def _add(self, event: Disturbance) -> None:
        system, network, case = self.system, self.system.network, self.system.case
        start_s = np.broadcast_to(np.asarray(event.start_s, float), len(self.point))
        end_s, absent = getattr(event, "end_s", np.inf), start_s == np.inf
        if absent.all():
            return
        if not (absent | ((start_s >= 0) & (start_s < end_s))).all():
            raise InputError(f"{event}: it must start at 0 s or later, and before it ends")
        if isinstance(event, BusFault | LineFault):
            end_s = np.where(absent, np.inf, end_s)
            if not (np.isfinite(event.impedance_pu) & (event.impedance_pu != 0)).all():
                raise InputError(f"{event}: give a small impedance, such as 1e-4j, not 0")
        match event:
            case BusFault(bus, _, _, impedance):
                at = case.index(np.where(absent, case.bus_numbers[0], bus))
                fault = switching.add_shunt(network, start_s, at, 1 / impedance)
                self._columns += [fault, switching.undone(fault, end_s)]
            case LineFault():
                self._fault_line(event, self._branch(event, absent), start_s, end_s)
            case LineTrip():
                self._open(self._branch(event, absent), start_s)
            case GeneratorTrip(bus, _, id):
                unit = find_generators(case, np.where(absent, 0, bus), id)
                self._refuse(event, ~absent & (unit == NONE), "there is no generator at bus 0")
                self._tripped.append((unit, start_s))
            case SetPointStep():
                self._set_points[self._set_point_row(event)].append(event)
            case LoadStep(bus, _, power, 0):
                at = np.full(len(start_s), case.index(bus))
                self._columns.append(switching.add_shunt(network, start_s, at, power.conjugate()))
            case LoadStep(bus, start, power, ramp_s):
                growth = ramp(self.ticks_s - start, ramp_s)
                self.loads[int(case.index(bus))] += power.conjugate() * growth
            case Forcing():
                self.signals[self._set_point_row(event)] += event.wave(self.ticks_s)
            case ShaftNoise():
                row = int(system.signal_row(self._machine(event), "torque"))
                self.signals[row] += event.wave(self.ticks_s)
            case DampingChange(_, start, change):
                row = int(system.signal_row(self._machine(event), "slip_damping"))
                self.signals[row] += change * (self.ticks_s >= start)

    def _step(self, row: int, steps: list[SetPointStep]) -> None:
        value = self.points.fixed[self.point, row]
        for step in sorted(steps, key=lambda step: step.start_s):
            value = value + step.change_pu
            self._columns.append(switching.set_value(step.start_s, np.full(len(value), row), value))
            # A drive sets its signal anew at every tick.
            if row in self.signals:
                self.signals[row] += step.change_pu * (self.ticks_s >= step.start_s)

    def _branch(self, event: LineFault | LineTrip, absent: np.ndarray) -> np.ndarray:
        one, other = (np.where(absent, 0, bus) for bus in (event.from_bus, event.to_bus))
        branch = self.system.branches.find(one, other, event.circuit)
        self._refuse(event, ~absent & (branch == NONE), "there is no branch from bus 0 to bus 0")
        self._refuse(event, ~absent & (branch == self._outage), "that branch is out of service")
        return branch

    def _refuse(self, event: Disturbance, bad: PerCase, reason: str) -> None:
        if np.any(bad):
            raise InputError(f"{self.system.case.name}: {event}: {reason}")

    def _fault_line(
        self, event: LineFault, line: np.ndarray, start_s: np.ndarray, end_s: PerCase
    ) -> None:
        case, present = self.system.case, line != NONE
        self._refuse(
            event,
            present & self.system.branches.is_transformer[line],
            "that is a transformer; fault one of its buses",
        )
        inside = np.logical_and(event.position >= 0, event.position <= 1)
        self._refuse(event, present & ~inside, "give a position from 0 to 1")
        for branch, time_s in self._opened:
            end_s = np.where(branch == line, np.minimum(end_s, time_s), end_s)
        self._refuse(event, present & (end_s <= start_s), "the line is already open by then")
        forward = case.bus_numbers[case.branch_ends[line, 0]] == event.from_bus
        position = np.where(forward, event.position, 1 - event.position)
        fault = switching.fault_line(
            self.system.network, start_s, line, position, event.impedance_pu
        )
        self._columns += [fault, switching.undone(fault, end_s)]

    def _open(self, branch: np.ndarray, time_s: np.ndarray) -> None:
        case = self.system.case
        for earlier, _ in self._opened:
            if (twice := branch[(branch == earlier) & (branch != NONE)]).size:
                raise InputError(f"{case.name}: branch {case.branches[twice[0]]} is tripped twice")
        self._opened.append((branch, time_s))
        self._columns.append(switching.open_branch(self.system.network, time_s, branch))
        for group in self.system.groups:
            for k in np.flatnonzero(group.terminal != NO_BRANCH):
                if (opens := branch == group.terminal[k] // 2).any():
                    row = np.full(len(branch), group.rows("closed")[k])
                    self._columns.append(
                        switching.set_value(np.where(opens, time_s, np.inf), row, 0)
                    )

    def _consequences(self) -> dict[int, np.ndarray]:
        """By case, the switchings that trip its generators and earth its dead buses."""
        eventful = np.zeros(len(self.point), bool)
        for branch, _ in self._opened[:1]:
            eventful |= self.system.branches.split(self._outage, branch)
        for position, _ in self._opened[1:] + self._tripped:
            eventful |= position != NONE
        return {k: self._follow(k) for k in np.flatnonzero(eventful).tolist()}

    def _follow(self, k: int) -> np.ndarray:
        system, case = self.system, self.system.case
        opened_s = {int(at[k]): time_s[k] for at, time_s in self._opened if at[k] != NONE}
        if self._outage[k] != NONE:
            opened_s[int(self._outage[k])] = -1.0
        online = system.signal(self.points, "online")[self.point[k]] > 0
        tripped_s = dict.fromkeys(np.flatnonzero(~online).tolist(), -1.0)
        for at, time_s in self._tripped:
            if at[k] in tripped_s:
                raise InputError(f"{case.name}: {case.generators[at[k]]} is already tripped or off")
            if at[k] != NONE:
                tripped_s[int(at[k])] = time_s[k]
        self.separations[k] = list(separations(system, opened_s, tripped_s))
        rows, machines = system.signal_row, system.machines
        fixed = self.points.fixed[self.point[k]]
        numbers, found = fixed[rows(machines, "island")], []
        for now in self.separations[k]:
            named = [unit for unit, t in tripped_s.items() if t == now.time_s and online[unit]]
            units = np.array([*named, *now.lost], int)
            online[units] = False
            unfed = np.flatnonzero(np.isin(system.unit_bus, now.dead))
            stator = fixed[rows(units, "y_re")] + 1j * fixed[rows(units, "y_im")]
            before, numbers = numbers, (now.island[case.generator_bus] * online)[machines]
            moved = numbers != before
            found += [
                switching.add_shunt(system.network, now.time_s, case.generator_bus[units], -stator),
                switching.add_shunt(system.network, now.time_s, now.dead, _EARTHING_PU),
                switching.set_value(now.time_s, rows(np.union1d(units, unfed), "online"), 0),
                switching.set_value(now.time_s, rows(machines[moved], "island"), numbers[moved]),
            ]
        return np.concatenate([switching.no_switchings(0), *found])

    def _in_order(self, further: dict[int, np.ndarray]) -> np.ndarray:
        shared = len(self._columns)
        width = shared + max(map(len, further.values()), default=0)
        switchings = switching.no_switchings((len(self.point), width))
        for k, column in enumerate(self._columns):
            switchings[:, k] = column
        for k, own in further.items():
            switchings[k, shared : shared + len(own)] = own
        order = np.argsort(switchings["time_s"], axis=1, kind="stable")
        return np.take_along_axis(switchings, order, axis=1)

    def _machine(self, event: Forcing | SetPointStep | ShaftNoise | DampingChange) -> int:
        case = self.system.case
        machine = case.find_generator(event.bus, event.id)
        if Stage.MACHINE not in self.system.roles[machine]:
            raise InputError(f"{case.name}: {case.generators[machine]} is an inverter: no rotor")
        return machine

    def _set_point_row(self, event: Forcing | SetPointStep) -> int:
        case, machine = self.system.case, self._machine(event)
        roles = self.system.roles[machine]
        if event.through != "exciter":
            governed = event.through == "governor" and Stage.GOVERNOR in roles
            return int(self.system.signal_row(machine, "pref" if governed else "torque"))
        if Stage.EXCITER not in roles:
            raise InputError(f"{case.name}: {case.generators[machine]} has no exciter to force")
        return int(self.system.signal_row(machine, "vref"))


def batch_of(
    timelines: Sequence[Timeline], ambient: tuple[np.ndarray, np.ndarray] | None = None
) -> Batch:
    """The cases of timelines that share their system, operating points and ticks, in order.

    `ambient` is bus positions and their added admittance, (cases, ticks, those buses).
    """
    system, points, ticks_s = timelines[0].system, timelines[0].points, timelines[0].ticks_s
    point = np.concatenate([timeline.point for timeline in timelines])
    shape = (len(point), len(ticks_s))
    noisy_bus, noise = ambient or (np.empty(0, np.int64), np.empty((*shape, 0), np.complex64))
    load_bus = list(dict.fromkeys([*noisy_bus, *(bus for t in timelines for bus in t.loads)]))
    signals = max(len(timeline.signals) for timeline in timelines)
    drives = Drives(
        np.array(load_bus, np.int64),
        np.zeros((*shape, len(load_bus)), np.complex64),
        np.full((len(point), signals), -1),
        np.zeros((*shape, signals)),
    )
    drives.load[..., : len(noisy_bus)] = noise
    width = max(timeline.switchings.shape[1] for timeline in timelines)
    switchings, first = switching.no_switchings((len(point), width)), 0
    for timeline in timelines:
        own = slice(first, first := first + len(timeline.point))
        switchings[own, : timeline.switchings.shape[1]] = timeline.switchings
        for bus, series in timeline.loads.items():
            drives.load[own, :, load_bus.index(bus)] += series
        for slot, (row, series) in enumerate(timeline.signals.items()):
            drives.signal_row[own, slot], drives.signal[own, :, slot] = row, series
    counts = [
        now.island.max() for t in timelines for case in t.separations.values() for now in case
    ]
    return Batch(
        points,
        point,
        switchings,
        ticks_s,
        drives,
        end_s=float(ticks_s.max(initial=0)),
        islands=int(max([system.island.max() + 1, *counts])),
        slips=bool(signals or system.signal(points, "slip_damping").any()),
    )


def build_batch(
    system: System,
    points: Points,
    cases: Sequence[Sequence[Disturbance]],
    ticks_s: np.ndarray,
    ambient: tuple[np.ndarray, np.ndarray] | None = None,
) -> Batch:
    """A batch of cases that each have their own disturbances, at the first operating point."""
    point = np.zeros(1, np.int64)
    return batch_of([Timeline(system, points, point, own, ticks_s) for own in cases], ambient)
