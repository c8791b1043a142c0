"""Labels fault cases as stable or not."""

from dataclasses import dataclass

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.grid.case import Case
from phasorguard.simulate.engine.batch import Batch, Drives, Results
from phasorguard.simulate.operating_point import solve_start
from phasorguard.simulate.scenario import UNSTABLE_SPREAD_DEG, Fault, LoadModel, Scenario
from phasorguard.simulate.system import System, Tolerance
from phasorguard.simulate.timeline import Timeline, batch_of

TOLERANCE = Tolerance(angle_rad=2e-6, control_pu=3e-5, voltage_pu=1e-6)
FINE_TOLERANCE = Tolerance(angle_rad=1e-7, control_pu=3e-7, voltage_pu=1e-8)
WIDE_SWING_DEG = 150.0
"""Near the limit a small error grows a thousandfold, so a stable case that swings wider than this
is run again at the fine tolerance."""
LONGEST_S = 600
FAILURES = (None, "island", "power flow does not converge", "simulation diverges")
_VALUES_PER_CHUNK = 400_000


@dataclass(frozen=True)
class Outcomes:
    failure: np.ndarray
    """A position in FAILURES. The other values of a failed case are NaN."""
    spread_deg: np.ndarray
    """The largest between rotors. An unstable case is stopped soon after it passes 360."""
    voltage: np.ndarray
    """(cases, 3, buses): before the fault, just after it starts, and just after it clears."""
    waveform: np.ndarray
    """(cases, ticks, buses), if ticks were asked for."""
    tick_spread_deg: np.ndarray
    """(cases, ticks): the spread then between the rotors that were in service at the start."""

    @property
    def stable(self) -> np.ndarray:
        return self.spread_deg <= UNSTABLE_SPREAD_DEG


class FaultSolver:
    def __init__(
        self, case: Case, seconds: float = 3.0, load_model: LoadModel | None = None
    ) -> None:
        if not 0 < seconds <= LONGEST_S:
            raise InputError(
                f"the run lasts {seconds:g} s: give more than 0 and at most {LONGEST_S}"
            )
        self.case, self.seconds, self.system = case, float(seconds), System(case, load_model)
        if len(self.system.machines) < 2:
            raise InputError(
                f"{case.name} has one generator with a rotor, and synchronism needs two: add an "
                "infinite bus"
            )

    @property
    def chunk_size(self) -> int:
        """Depends on the grid alone, so that a seed's cases do not depend on the workers."""
        return int(
            np.clip(2 ** round(np.log2(_VALUES_PER_CHUNK / self.system.fixed_count)), 16, 2048)
        )

    def solve(self, scenario: Scenario, ticks_s: np.ndarray | None = None) -> Outcomes:
        """Run a scenario that has a value, and a fault, for each case.

        With `ticks_s`, also record the voltages then. No case stops before the last.
        """
        ticks_s = np.empty(0) if ticks_s is None else ticks_s
        system, moments_s = self.system, self._moments_s(scenario)
        cases, buses = moments_s.shape[1], len(self.case.buses)
        start = solve_start(system, scenario, cases)
        timeline = Timeline(
            system, start.points, start.point, scenario.disturbances, ticks_s, start.outage
        )
        for slot, time_s in enumerate(moments_s):
            timeline.switchings["snapshot"][timeline.switchings["time_s"] == time_s[:, None]] = slot
        split = system.branches.bridges()[start.outage]
        for k, separations in timeline.separations.items():
            split[k] |= any(now.splits or not now.island.any() for now in separations)
        failure = np.where(split, 1, 2 * ~start.flow.converged[start.point])
        runs = np.flatnonzero(failure == 0)
        spread_deg = np.full(cases, np.nan)
        voltage = np.full((cases, 3, buses), np.nan, np.complex64)
        waveform = np.full((cases, len(ticks_s), buses), np.nan, np.complex64)
        tick_spread_deg = np.full(waveform.shape[:2], np.nan, np.float32)
        if runs.size:
            batch = batch_of([timeline])
            end_s, stop_rad = max(batch.end_s, self.seconds), float(np.radians(UNSTABLE_SPREAD_DEG))
            batch = batch._replace(end_s=end_s, stop_spread_rad=stop_rad)
            results = self._refined(batch, runs)
            spread_deg[runs] = np.degrees(results.spread_rad)
            voltage[runs, 0] = start.flow.voltage[start.point[runs]]
            voltage[runs, 1:], waveform[runs] = results.snapshots, results.voltage
            online = system.signal(start.points, "online")[start.point[runs]][:, system.machines]
            angle = np.degrees(np.where(online[:, None], results.rotor[..., ::2], np.nan))
            tick_spread_deg[runs] = np.fmax.reduce(angle, axis=2) - np.fmin.reduce(angle, axis=2)
            failure[runs[results.diverged]] = 3
            spread_deg[failure > 0] = voltage[failure > 0] = np.nan
        return Outcomes(failure, spread_deg, voltage, waveform, tick_spread_deg)

    def _moments_s(self, scenario: Scenario) -> np.ndarray:
        """When each case's first fault starts, and when it clears."""
        start_s = cleared_s = np.full(1, np.inf)
        for event in scenario.disturbances:
            if isinstance(event, Fault):
                cleared_s = np.where(event.start_s < start_s, event.end_s, cleared_s)
                start_s = np.minimum(start_s, event.start_s)
        if cleared_s.max() >= self.seconds:
            raise InputError(
                f"a fault clears at {cleared_s.max():g} s, and the run ends at {self.seconds:g} s: "
                "give more --seconds"
            )
        return np.stack(np.broadcast_arrays(start_s, cleared_s))

    def _refined(self, batch: Batch, cases: np.ndarray) -> Results:
        results = self._run(batch, cases, TOLERANCE)
        spread_deg = np.degrees(results.spread_rad)
        wide = (spread_deg > WIDE_SWING_DEG) & (spread_deg <= UNSTABLE_SPREAD_DEG)
        if wide.any():
            for values, finer in zip(
                results, self._run(batch, cases[wide], FINE_TOLERANCE), strict=True
            ):
                values[wide] = finer
        return results

    def _run(self, batch: Batch, cases: np.ndarray, tolerance: Tolerance) -> Results:
        load_bus, *per_case = batch.drives
        some = batch._replace(
            point=batch.point[cases],
            switchings=batch.switchings[cases],
            drives=Drives(load_bus, *(values[cases] for values in per_case)),
        )
        return self.system.workspace(tolerance).run(some)
