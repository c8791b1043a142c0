"""The memory that one thread integrates in."""

from dataclasses import dataclass

import numpy as np

from phasorguard.core.compiled import kernel
from phasorguard.simulate.engine import schedule
from phasorguard.simulate.engine.batch import Batch, Results
from phasorguard.simulate.engine.lanes import LANES, aligned_rows
from phasorguard.simulate.engine.program import Circuit, Program
from phasorguard.simulate.engine.rates import evaluate
from phasorguard.simulate.engine.schedule import LANE, Scratch
from phasorguard.simulate.engine.solution import history_rows
from phasorguard.simulate.engine.step import CONTROL, STAGES, Stepper

_STIFF_PU = 2.0**-100


@dataclass(frozen=True)
class Layout:
    """A program, and the place in memory of each of the first case's values."""

    program: Program
    state_at: np.ndarray
    fixed_at: np.ndarray
    machines: int


class Workspace:
    def __init__(self, layout: Layout, tolerance: np.ndarray, tolerance_pu: float) -> None:
        """`tolerance` is each state's error in a step, and `tolerance_pu` that of the voltages."""
        program = layout.program
        buses, entries = len(program.pattern.order), len(program.pattern.column)
        states, width = layout.state_at.max() // LANES + 1, 1 if program.packed else LANES
        self.layout, self.program = layout, program
        self.circuit = Circuit(
            fixed=aligned_rows(layout.fixed_at.max() // LANES + 1),
            lu=aligned_rows(2 * entries, width),
            injection=aligned_rows(2 * buses, width),
            voltage=aligned_rows(2 * buses, width),
            history=aligned_rows(history_rows(program.iterated), width),
            changes=np.zeros(1, np.int64),
            tolerance_pu=float(tolerance_pu),
            islands=1,
            slips=False,
        )
        self.stepper = Stepper(
            state=aligned_rows(states),
            trial=aligned_rows(states),
            rates=aligned_rows(STAGES * states).reshape(STAGES, -1),
            inverse_tolerance=aligned_rows(states),
            control=aligned_rows(len(CONTROL)).reshape(-1, LANES),
        )
        every_lane = layout.state_at[:, None] + np.arange(width)
        self.stepper.inverse_tolerance[every_lane] = 1 / tolerance[:, None]
        self.scratch = Scratch(
            lanes=np.full(width, -1, LANE),
            state_at=layout.state_at,
            fixed_at=layout.fixed_at,
            admittance=np.empty((width, entries), complex),
            lu=np.empty((width, entries), complex),
            stale=np.zeros(buses, bool),
            place=np.empty(buses, np.int64),
        )

    def run(self, batch: Batch) -> Results:
        cases, ticks, buses = len(batch.point), len(batch.ticks_s), len(self.scratch.stale)
        slots = batch.switchings["snapshot"].max(initial=-1) + 1
        results = Results(
            diverged=np.zeros(cases, bool),
            spread_rad=np.full(cases, np.nan),
            snapshots=np.full((cases, slots, buses), np.nan, complex),
            voltage=np.full((cases, ticks, buses), np.nan, complex),
            rotor=np.full((cases, ticks, 2 * self.layout.machines), np.nan),
            signals=np.full((cases, ticks, len(batch.watched)), np.nan),
            turning_rad_s=np.zeros((cases, ticks * batch.frequencies, buses)),
        )
        circuit = self.circuit._replace(islands=batch.islands, slips=batch.slips)
        schedule.run(self.program, circuit, self.stepper, self.scratch, batch, results)
        return results

    @property
    def lost_solution(self) -> bool:
        """Whether the last evaluation found no voltages for the units that need iterating."""
        return bool(self.program.iterated and np.isnan(self.circuit.voltage).any())

    def load(self, batch: Batch) -> None:
        """Put the batch's first case in every lane, for `rates`."""
        self.circuit = self.circuit._replace(islands=batch.islands, slips=batch.slips)
        _load_everywhere(self.program, self.circuit, self.stepper, self.scratch, batch)

    def hold_voltages(self, voltage: np.ndarray) -> None:
        """Put a source too stiff for any unit to move at each bus. `voltage` has its two parts."""
        lu = self.circuit.lu.reshape(-1, len(self.scratch.lanes))
        lu[:] = 0
        lu[2 * self.program.pattern.diagonal] = _STIFF_PU
        self.circuit.injection[:] = np.repeat(voltage / _STIFF_PU, lu.shape[1])

    def signals(self, rows: np.ndarray) -> np.ndarray:
        """The first case's, as the last evaluation left them."""
        return self.circuit.fixed[self.layout.fixed_at[rows]]

    def rates(self, states: np.ndarray) -> np.ndarray:
        """The rates at each of `states`, shape (trials, states)."""
        rates, width = np.empty_like(states), len(self.scratch.lanes)
        for first in range(0, len(states), width):
            trials = states[first : first + width]
            at = self.layout.state_at + np.arange(len(trials))[:, None]
            self.stepper.trial[at] = trials
            evaluate(self.program, self.circuit, self.stepper.trial, self.stepper.rates[0])
            rates[first : first + width] = self.stepper.rates[0, at]
        return rates


@kernel
def _load_everywhere(
    program: Program, circuit: Circuit, stepper: Stepper, scratch: Scratch, batch: Batch
) -> None:
    for lane in range(len(scratch.lanes)):
        schedule.load(circuit, stepper, scratch, batch, 0, lane)
        schedule.switch(program, circuit, scratch, batch, lane)
