"""One scenario, sampled in time."""

from collections.abc import Iterator

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.grid.case import Case
from phasorguard.grid.inventory import listed
from phasorguard.simulate.engine.batch import Points, Results
from phasorguard.simulate.islanding import Separation
from phasorguard.simulate.operating_point import single_start
from phasorguard.simulate.scenario import Driven, LoadModel, Scenario
from phasorguard.simulate.system import System, Tolerance
from phasorguard.simulate.timeline import Timeline, batch_of
from phasorguard.simulate.trajectory import Trajectory

TOLERANCE = Tolerance(angle_rad=1e-6, control_pu=5e-5, voltage_pu=3e-7)
MAX_VALUES = 200_000_000
DRIVE_RATE_HZ = 240
"""Forcing and ramps are updated at least this often, however seldom results are sampled."""
_WATCHED = ("i_re", "i_im", "efd", "online")


def start(system: System, load_scale: float = 1.0, reactive_limits: bool = False) -> Points:
    """The grid at rest at one operating point."""
    return single_start(system, Scenario((), load_scale, reactive_limits)).points


def simulate_run(
    case: Case,
    scenario: Scenario | None = None,
    seconds: float = 10.0,
    rate_hz: float = 30.0,
    load_model: LoadModel | None = None,
) -> Trajectory:
    """A sample at a disturbance's instant holds the value before it."""
    return Simulation(case, scenario, load_model).run(seconds, rate_hz)


class Simulation:
    """A case at rest at a scenario's operating point."""

    def __init__(
        self, case: Case, scenario: Scenario | None = None, load_model: LoadModel | None = None
    ) -> None:
        self.case, self.scenario = case, scenario or Scenario()
        if not 0 < self.scenario.load_scale < np.inf:
            raise InputError("the load must be above 0")
        self.system = System(case, load_model)
        self.start = single_start(self.system, self.scenario)

    def run(self, seconds: float = 10.0, rate_hz: float = 30.0) -> Trajectory:
        """A sample at a disturbance's instant holds the value before it."""
        case, system, disturbances = self.case, self.system, self.scenario.disturbances
        if not (0 < seconds < np.inf and 0 < rate_hz < np.inf and seconds * rate_hz > 1 - 1e-6):
            raise InputError("the length and the rate must be above 0, and give two samples")
        driven = any(isinstance(event, Driven) for event in disturbances)
        every = int(np.ceil(DRIVE_RATE_HZ / rate_hz)) if driven else 1
        if seconds * rate_hz * every * len(case.buses) > MAX_VALUES:
            raise InputError(
                f"{case.name}: this run would hold over {MAX_VALUES:,} voltages; "
                "shorten it or lower the rate"
            )
        ticks_s = np.arange(int(seconds * rate_hz + 1e-6) * every + 1) / (rate_hz * every)
        for event in disturbances:
            if event.start_s >= ticks_s[-1]:
                raise InputError(
                    f"{event} comes after the run's end at {ticks_s[-1]:g} s; run for longer"
                )
        start = self.start
        timeline = Timeline(system, start.points, start.point, disturbances, ticks_s, start.outage)
        separations = timeline.separations.get(0, [])
        if separations and not separations[-1].island.any():
            raise InputError(
                f"{case.name}: the last one of its synchronous machines would trip, and nothing "
                "would be left to simulate"
            )
        units = np.arange(len(case.generators))
        watched = np.concatenate([system.signal_row(units, name) for name in _WATCHED])
        batch = batch_of([timeline])._replace(watched=watched, frequencies=True)
        results = system.workspace(TOLERANCE, packed=True).run(batch)
        if results.diverged[0]:
            raise self._divergence(ticks_s, results)
        return self._trajectory(ticks_s, results, every, separations)

    def _divergence(self, ticks_s: np.ndarray, results: Results) -> InputError:
        case, last = self.case, np.flatnonzero(np.isfinite(results.rotor[0, :, 0]))[-1]
        return InputError(
            f"{case.name}: the simulation diverges after {ticks_s[last]:g} s; check the dynamic "
            "data for unstable controls or time constants near zero"
        )

    def _trajectory(
        self, ticks_s: np.ndarray, results: Results, every: int, separations: list[Separation]
    ) -> Trajectory:
        case, machines, shown = self.case, self.system.machines, self.case.external
        voltage, rotor = results.voltage[0, ::every], results.rotor[0, ::every]
        i_re, i_im, field, online = np.split(results.signals[0, ::every], len(_WATCHED), axis=1)
        power = voltage[:, case.generator_bus] * (i_re - 1j * i_im)
        power *= [unit.base_mva for unit in case.generators]
        running = np.where(online[:, machines] > 0, 1, np.nan)
        wound = [all(m.name != "GENCLS" for m in case.generators[k].models) for k in machines]
        # Every tick is unwrapped, since the samples may be too far apart to follow the angles.
        angle = np.unwrap(np.angle(results.voltage[0]), axis=0)[::every]
        angle += self.system.network.unwrapped_angles(voltage[:1]) - angle[:1]
        time_s, live = ticks_s[::every], np.ones(voltage.shape)
        for now in separations:
            live[np.ix_(time_s > now.time_s + 1e-9, now.dead)] = np.nan
        frequency_hz = case.nominal_hz + results.turning_rad_s[0, ::every] / (2 * np.pi)
        return Trajectory(
            case,
            time_s,
            vm_pu=np.nan_to_num(np.abs(voltage) * live)[:, shown],
            va_deg=np.degrees(angle * live)[:, shown],
            frequency_hz=(frequency_hz * live)[:, shown],
            rotor_angle_deg=np.degrees(rotor[:, 0::2]) * running,
            speed_pu=(1 + rotor[:, 1::2]) * running,
            field_voltage_pu=np.where(wound, field[:, machines] * running, np.nan),
            p_mw=power.real,
            q_mvar=power.imag,
            max_spread_deg=float(np.degrees(results.spread_rad[0])),
            synchronous=machines,
            notes=tuple(note for now in separations for note in self._notes(now)),
        )

    def _notes(self, now: Separation) -> Iterator[str]:
        case, when = self.case, f"at {now.time_s:g} s"
        if now.splits:
            yield f"{when} the grid splits, and {now.island.max()} islands run apart"
        if dead := [f"bus {case.buses[k].number}" for k in now.dead if not case.buses[k].internal]:
            load_mw = self.start.flow.load[0, now.dead].real.sum() * case.base_mva
            yield f"{when} these go dead, with {load_mw:.1f} MW of load: {listed(dead)}"
        if lost := [str(case.generators[k]) for k in now.lost]:
            made_mw = self.start.flow.generation[0, now.lost].real.sum() * case.base_mva
            yield f"{when} these are cut off and trip, with {made_mw:.1f} MW: {listed(lost)}"
