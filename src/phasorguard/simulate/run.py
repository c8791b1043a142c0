"""One scenario, sampled in time."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.grid.case import Case
from phasorguard.grid.inventory import listed
from phasorguard.grid.powerflow import power_flow
from phasorguard.grid.stored_solution import stored_solution_gap
from phasorguard.simulate.adjustments import adjustments
from phasorguard.simulate.engine.batch import Results
from phasorguard.simulate.equipment import winding_trips
from phasorguard.simulate.islanding import Separation
from phasorguard.simulate.operating_point import single_start
from phasorguard.simulate.scenario import (
    UNSTABLE_SPREAD_DEG,
    Disturbance,
    Driven,
    LineTrip,
    LoadModel,
    Scenario,
)
from phasorguard.simulate.start_report import StartReport
from phasorguard.simulate.system import System, Tolerance
from phasorguard.simulate.timeline import Timeline, batch_of
from phasorguard.simulate.trajectory import Trajectory, island_angles
from phasorguard.simulate.undamped import undamped_modes

TOLERANCE = Tolerance(angle_rad=1e-6, control_pu=1e-5, voltage_pu=3e-7)
MAX_VALUES = 200_000_000
DRIVE_RATE_HZ = 240
"""Forcing and ramps are updated at least this often, however seldom results are sampled."""
_WATCHED = ("i_re", "i_im", "efd", "online")


def simulate_run(
    case: Case,
    scenario: Scenario | None = None,
    seconds: float = 10.0,
    rate_hz: float = 30.0,
    load_model: LoadModel | None = None,
) -> Trajectory:
    """A sample at a disturbance's instant holds the value before it."""
    return Simulation(case, scenario, seconds, rate_hz, load_model).run()


class Simulation:
    """A run whose inputs are checked, with its grid at rest."""

    def __init__(
        self,
        case: Case,
        scenario: Scenario | None = None,
        seconds: float = 10.0,
        rate_hz: float = 30.0,
        load_model: LoadModel | None = None,
    ) -> None:
        scenario = scenario or Scenario()
        self.case, self.scenario = case, scenario
        ticks_s, self._ticks_per_sample = _ticks(case, scenario, seconds, rate_hz)
        self.system = system = System(case, load_model)
        self.start = start = single_start(system, scenario)
        self._adjustments = tuple(adjustments(system, start.points))
        events: list[Disturbance] = []
        for event in scenario.disturbances:
            events += winding_trips(case, event) if isinstance(event, LineTrip) else [event]
        self._timeline = Timeline(system, start.points, start.point, events, ticks_s, start.outage)
        self._separations = self._timeline.separations.get(0, [])
        if self._separations and not self._separations[-1].island.any():
            raise InputError(
                f"{case.name}: the last one of its synchronous machines would trip, and nothing "
                "would be left to simulate"
            )

    @cached_property
    def report(self) -> StartReport:
        """How far the power flow is from the stored one, the widened limits, undamped modes."""
        flow = power_flow(self.system.network, reactive_limits=self.scenario.reactive_limits)
        gap = stored_solution_gap(flow) if flow.converged[0] else None
        modes = undamped_modes(self.system, self.start.points)
        return StartReport(gap, self._adjustments, tuple(modes))

    def run(self) -> Trajectory:
        system, units = self.system, np.arange(len(self.case.generators))
        watched = np.concatenate([system.signal_row(units, name) for name in _WATCHED])
        batch = batch_of([self._timeline])._replace(watched=watched, frequencies=True)
        workspace = system.workspace(TOLERANCE, packed=True)
        results = workspace.run(batch)
        if results.diverged[0]:
            raise self._divergence(results, workspace.lost_solution)
        return self._trajectory(results)

    def _divergence(self, results: Results, unsolved: bool) -> InputError:
        case, last = self.case, np.flatnonzero(np.isfinite(results.rotor[0, :, 0]))[-1]
        stopped = f"{case.name}: the simulation diverges after {self._timeline.ticks_s[last]:g} s"
        if np.degrees(results.spread_rad[0]) > UNSTABLE_SPREAD_DEG:
            stopped += ", with synchronism already lost"
        if not unsolved:
            return InputError(
                f"{stopped}; check the dynamic data for unstable controls or time constants near "
                "zero"
            )
        voltage = np.abs(results.voltage[0, last, case.external])
        lowest = np.where(voltage > 0, voltage, np.inf).argmin()
        return InputError(
            f"{stopped}: no voltages satisfy its inverters and constant-power loads, as in a "
            f"voltage collapse. The lowest was then {voltage[lowest]:.2f} pu, at bus "
            f"{case.bus_numbers[case.external[lowest]]}"
        )

    def _trajectory(self, results: Results) -> Trajectory:
        every, separations = self._ticks_per_sample, self._separations
        case, machines, shown = self.case, self.system.machines, self.case.external
        voltage, rotor = results.voltage[0, ::every], results.rotor[0, ::every]
        i_re, i_im, field, online = np.split(results.signals[0, ::every], len(_WATCHED), axis=1)
        power = voltage[:, case.generator_bus] * (i_re - 1j * i_im)
        power *= [unit.base_mva for unit in case.generators]
        running = np.where(online[:, machines] > 0, 1, np.nan)
        wound = [all(m.name != "GENCLS" for m in case.generators[k].models) for k in machines]
        island = separations[-1].island if separations else self.system.island
        rotor_rad, own_island = rotor[:, 0::2] * running, island[case.generator_bus[machines]]
        # Samples may be too far apart to follow a bus's angle, but not its lead on the rotors.
        turned = island_angles(rotor_rad, own_island, island)
        angle = turned + np.unwrap(np.angle(voltage) - turned, axis=0)
        angle += self.system.network.unwrapped_angles(voltage[:1]) - angle[:1]
        time_s, live = self._timeline.ticks_s[::every], np.ones(voltage.shape)
        for now in separations:
            live[np.ix_(time_s > now.time_s + 1e-9, now.dead)] = np.nan
        frequency_hz = case.nominal_hz + results.turning_rad_s[0, ::every] / (2 * np.pi)
        return Trajectory(
            case,
            time_s,
            vm_pu=np.nan_to_num(np.abs(voltage) * live)[:, shown],
            va_deg=np.degrees(angle * live)[:, shown],
            frequency_hz=(frequency_hz * live)[:, shown],
            rotor_angle_deg=np.degrees(rotor_rad),
            speed_pu=(1 + rotor[:, 1::2]) * running,
            field_voltage_pu=np.where(wound, field[:, machines] * running, np.nan),
            p_mw=power.real,
            q_mvar=power.imag,
            max_spread_deg=float(np.degrees(results.spread_rad[0])),
            synchronous=machines,
            island=own_island,
            separation_notes=tuple(note for now in separations for note in self._notes(now)),
        )

    def _notes(self, now: Separation) -> Iterator[str]:
        case, when = self.case, f"at {now.time_s:g} s"
        if now.splits:
            yield f"{when} the grid splits, and {now.island.max()} islands run apart"
        if dead := [str(case.buses[k].number) for k in now.dead if not case.buses[k].internal]:
            load_mw = self.start.flow.load[0, now.dead].real.sum() * case.base_mva
            subject = "bus {} goes" if len(dead) == 1 else "buses {} go"
            yield f"{when} {subject.format(listed(dead))} dead, with {load_mw:.1f} MW of load"
        if lost := [str(case.generators[k]) for k in now.lost]:
            made_mw = self.start.flow.generation[0, now.lost].real.sum() * case.base_mva
            yield f"{when} the grid loses {made_mw:.1f} MW that is cut off: {listed(lost)}"


def _ticks(
    case: Case, scenario: Scenario, seconds: float, rate_hz: float
) -> tuple[np.ndarray, int]:
    """The times at which the engine records and updates its drives, and how many make a sample."""
    if not all(0 < value < np.inf for value in (seconds, rate_hz, scenario.load_scale)):
        raise InputError("the length, the rate and the load must all be above 0")
    driven = any(isinstance(event, Driven) for event in scenario.disturbances)
    every = int(np.ceil(DRIVE_RATE_HZ / rate_hz)) if driven else 1
    if seconds * rate_hz * every * (len(case.buses) + len(case.generators)) > MAX_VALUES:
        raise InputError(
            f"{case.name}: this run would hold over {MAX_VALUES:,} values; "
            "shorten it or lower the rate"
        )
    ticks_s = np.arange(int(seconds * rate_hz + 1e-6) * every + 1) / (rate_hz * every)
    for event in scenario.disturbances:
        if event.start_s >= ticks_s[-1]:
            raise InputError(
                f"{event} comes after the run's end at {ticks_s[-1]:g} s; run for longer"
            )
    return ticks_s, every
