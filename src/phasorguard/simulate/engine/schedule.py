"""Runs a batch of cases through the lanes: each has its own clock, and is refilled when done."""

from typing import NamedTuple

import numpy as np

from phasorguard.core.compiled import kernel
from phasorguard.grid.sparse import factor
from phasorguard.simulate.engine.batch import Batch, Results
from phasorguard.simulate.engine.lanes import inline
from phasorguard.simulate.engine.program import Circuit, Program
from phasorguard.simulate.engine.rates import evaluate
from phasorguard.simulate.engine.step import ERROR, GROWTH, LENGTH, SPREAD, Stepper, step

FIRST_STEP_S = 0.04
SHORTEST_STEP_S = 1e-8
MOST_STEPS_PER_SECOND = 100_000
SAME_INSTANT_S = 1e-9
_LOOK_AHEAD_S = 1e-4
"""A bus's frequency is read from how far its voltage would turn in this time."""

LANE = np.dtype([
    ("case", np.int64),
    ("switching", np.int64),  # The next one, or -1 until the matrix is first factored.
    ("tick", np.int64),
    ("snapshot", np.int64),
    ("steps_left", np.int64),
    ("time_s", np.float64),
    ("stop_s", np.float64),
    ("step_s", np.float64),
])  # fmt: skip


class Scratch(NamedTuple):
    lanes: np.ndarray
    """One for each case that runs at a time. The network's rows are as wide as this is long."""
    state_at: np.ndarray
    """Where the first lane's case keeps each state,"""
    fixed_at: np.ndarray
    """and each signal or constant."""
    admittance: np.ndarray
    lu: np.ndarray
    stale: np.ndarray
    place: np.ndarray


@kernel
def run(
    program: Program,
    circuit: Circuit,
    stepper: Stepper,
    scratch: Scratch,
    batch: Batch,
    results: Results,
) -> None:
    control, waiting, lanes = stepper.control, 0, scratch.lanes
    while True:
        busy = changed = ticked = False
        for lane in range(len(lanes)):
            if lanes[lane].case < 0 and waiting < len(batch.point):
                load(circuit, stepper, scratch, batch, waiting, lane)
                waiting += 1
            if _at_tick(lanes[lane], batch):
                _record(circuit, stepper, scratch, batch, results, lane)
                ticked = True
        if ticked and batch.frequencies and lanes[0].switching >= 0:
            _record_turning(program, circuit, stepper, scratch, results)
        for lane in range(control.shape[1]):
            control[LENGTH, lane] = 0
        for lane in range(len(lanes)):
            now = lanes[lane]
            if now.case < 0:
                continue
            if _at_tick(now, batch):
                _drive(circuit, scratch, batch, results, lane)
                now.tick += 1
            if now.time_s == now.stop_s:
                switch(program, circuit, scratch, batch, lane)
                changed = True
            busy = True
            # Equal steps up to the next stop, so that the last is no sliver.
            left_s = now.stop_s - now.time_s
            control[LENGTH, lane] = left_s / max(np.ceil(left_s / now.step_s), 1)
        if not busy:
            return
        if changed:
            evaluate(program, circuit, stepper.state, stepper.rates[0])
            for lane in range(len(lanes)):
                now = lanes[lane]
                if now.snapshot >= 0:
                    snapshot = results.snapshots[now.case, now.snapshot]
                    for bus in range(len(snapshot)):
                        snapshot[bus] = _phasor(circuit.voltage, scratch, bus, lane)
                    now.snapshot = -1
        step(program, circuit, stepper)
        for lane in range(len(lanes)):
            if lanes[lane].case >= 0:
                _advance(control, lanes[lane], batch, results, lane)


@inline
def _phasor(rows: np.ndarray, scratch: Scratch, index: int, lane: int) -> complex:
    width = len(scratch.lanes)
    at = 2 * index * width + lane
    return complex(rows[np.uintp(at)], rows[np.uintp(at + width)])


@inline
def _set_phasor(rows: np.ndarray, scratch: Scratch, index: int, lane: int, value: complex) -> None:
    width = len(scratch.lanes)
    at = 2 * index * width + lane
    rows[np.uintp(at)], rows[np.uintp(at + width)] = value.real, value.imag


@inline
def load(
    circuit: Circuit, stepper: Stepper, scratch: Scratch, batch: Batch, case: int, lane: int
) -> None:
    points, point, now = batch.points, batch.point[case], scratch.lanes[lane]
    for row in range(len(scratch.state_at)):
        stepper.state[np.uintp(scratch.state_at[row] + lane)] = points.state[point, row]
    for row in range(len(scratch.fixed_at)):
        circuit.fixed[np.uintp(scratch.fixed_at[row] + lane)] = points.fixed[point, row]
    for entry in range(points.admittance.shape[1]):
        scratch.admittance[lane, entry] = points.admittance[point, entry]
    for bus in range(len(scratch.stale)):
        _set_phasor(circuit.voltage, scratch, bus, lane, points.voltage[point, bus])
    stepper.control[SPREAD, lane] = 0
    now.case, now.switching, now.tick, now.snapshot = case, -1, 0, -1
    now.step_s = FIRST_STEP_S
    now.steps_left = int(MOST_STEPS_PER_SECOND * (1 + batch.end_s)) + len(batch.ticks_s)
    # The grid is at rest until something happens.
    now.time_s = now.stop_s = _next_stop_s(now, batch)


@inline
def _next_stop_s(now: np.record, batch: Batch) -> float:
    stop_s, switching = batch.end_s, max(now.switching, 0)
    if now.tick < len(batch.ticks_s):
        stop_s = min(stop_s, batch.ticks_s[now.tick])
    if switching < batch.switchings.shape[1]:
        stop_s = min(stop_s, batch.switchings[now.case, switching].time_s)
    return stop_s


@inline
def _at_tick(now: np.record, batch: Batch) -> bool:
    return (
        now.case >= 0
        and now.tick < len(batch.ticks_s)
        and now.time_s == now.stop_s
        and batch.ticks_s[now.tick] <= now.time_s + SAME_INSTANT_S
    )


@inline
def _record(
    circuit: Circuit, stepper: Stepper, scratch: Scratch, batch: Batch, results: Results, lane: int
) -> None:
    case, tick = scratch.lanes[lane].case, scratch.lanes[lane].tick
    voltage = results.voltage[case, tick]
    for bus in range(len(voltage)):
        voltage[bus] = _phasor(circuit.voltage, scratch, bus, lane)
    for row in range(results.rotor.shape[2]):
        results.rotor[case, tick, row] = stepper.state[scratch.state_at[row] + lane]
    for k in range(len(batch.watched)):
        results.signals[case, tick, k] = circuit.fixed[scratch.fixed_at[batch.watched[k]] + lane]


@inline
def _record_turning(
    program: Program, circuit: Circuit, stepper: Stepper, scratch: Scratch, results: Results
) -> None:
    """The derivative of each angle along the states' motion, which no switching makes spike."""
    for at in range(len(stepper.state)):
        stepper.trial[at] = stepper.state[at] + _LOOK_AHEAD_S * stepper.rates[0, at]
    evaluate(program, circuit, stepper.trial, stepper.rates[1])
    now = scratch.lanes[0]
    voltage = results.voltage[now.case, now.tick]
    for bus in range(len(voltage)):
        turn = _phasor(circuit.voltage, scratch, bus, 0) * voltage[bus].conjugate()
        # The angle is so small that it equals its tangent.
        results.turning_rad_s[now.case, now.tick, bus] = turn.imag / turn.real / _LOOK_AHEAD_S


@inline
def _drive(circuit: Circuit, scratch: Scratch, batch: Batch, results: Results, lane: int) -> None:
    case, tick, drives = scratch.lanes[lane].case, scratch.lanes[lane].tick, batch.drives
    for k in range(len(drives.load_bus)):
        bus = drives.load_bus[k]
        drawn = drives.load[case, tick, k] * results.voltage[case, tick, bus]
        _set_phasor(circuit.injection, scratch, bus, lane, -drawn)
    for k in range(drives.signal_row.shape[1]):
        row = drives.signal_row[case, k]
        if row >= 0:
            at_rest = batch.points.fixed[batch.point[case], row]
            circuit.fixed[scratch.fixed_at[row] + lane] = at_rest + drives.signal[case, tick, k]


@inline
def switch(program: Program, circuit: Circuit, scratch: Scratch, batch: Batch, lane: int) -> None:
    """Apply the switchings that are due, and update the lane's factors."""
    now, pattern = scratch.lanes[lane], program.pattern
    changed = now.switching < 0
    if changed:
        now.switching = 0
        for row in range(len(scratch.stale)):
            scratch.stale[row] = True
    while now.switching < batch.switchings.shape[1]:
        switching = batch.switchings[now.case, now.switching]
        if switching.time_s > now.time_s + SAME_INSTANT_S:
            break
        now.switching += 1
        now.snapshot = max(now.snapshot, switching.snapshot)
        if switching.row >= 0:
            circuit.fixed[scratch.fixed_at[switching.row] + lane] = switching.value
            continue
        changed = True
        for i in range(2):
            for j in range(2):
                scratch.admittance[lane, switching.entries[i, j]] += switching.change[i, j]
                scratch.stale[pattern.column[switching.entries[i, j]]] = True
    now.stop_s = _next_stop_s(now, batch)
    if not changed:
        return
    factor(pattern, scratch.admittance[lane], scratch.lu[lane], scratch.stale, scratch.place)
    for row in range(len(scratch.stale)):
        if scratch.stale[row]:
            scratch.stale[row] = False
            for entry in range(pattern.start[row], pattern.start[row + 1]):
                _set_phasor(circuit.lu, scratch, entry, lane, scratch.lu[lane, np.uintp(entry)])


@inline
def _advance(
    control: np.ndarray, now: np.record, batch: Batch, results: Results, lane: int
) -> None:
    """Move the lane's clock past an accepted step, and free the lane if its case is over."""
    length, accepted = control[LENGTH, lane], control[ERROR, lane] <= 1
    proposed_s = length * control[GROWTH, lane]
    if accepted and length >= now.stop_s - now.time_s:
        now.time_s, now.step_s = now.stop_s, max(proposed_s, min(now.step_s, FIRST_STEP_S))
    else:
        now.time_s, now.step_s = now.time_s + accepted * length, proposed_s
    now.steps_left -= 1
    diverged = now.step_s < SHORTEST_STEP_S or now.steps_left < 0
    ended = now.time_s >= batch.end_s and now.tick == len(batch.ticks_s)
    all_switched = now.stop_s == batch.end_s and now.tick == len(batch.ticks_s)
    if diverged or ended or (all_switched and control[SPREAD, lane] > batch.stop_spread_rad):
        results.diverged[now.case] = diverged
        results.spread_rad[now.case] = control[SPREAD, lane]
        now.case = -1
