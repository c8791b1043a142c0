"""One Dormand-Prince 5(4) step, with its own length and verdict in each lane."""

from typing import NamedTuple

import numpy as np

from phasorguard.core.compiled import kernel
from phasorguard.simulate.engine.lanes import (
    LANES,
    highest,
    inline,
    maximum,
    minimum,
    rows_at,
    rows_named,
    sqrt,
    where,
)
from phasorguard.simulate.engine.program import Circuit, Program
from phasorguard.simulate.engine.rates import evaluate
from phasorguard.simulate.engine.signals import signals_at

_STAGE_WEIGHTS = np.array([
    [1 / 5, 0, 0, 0, 0, 0],
    [3 / 40, 9 / 40, 0, 0, 0, 0],
    [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
])  # fmt: skip
_ERROR_WEIGHTS = np.array(
    [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]
)
STAGES = len(_ERROR_WEIGHTS)
SPREAD_SAMPLES = 6
"""Points in each step at which rotor angles are interpolated, as peaks fall between steps."""

CONTROL = ("length", "error", "growth", "spread")
LENGTH, ERROR, GROWTH, SPREAD = range(len(CONTROL))
_control_at = rows_named(CONTROL)


class Stepper(NamedTuple):
    state: np.ndarray
    trial: np.ndarray
    rates: np.ndarray
    """A set for each of the STAGES. The first is the rate at `state`."""
    inverse_tolerance: np.ndarray
    """0 in the lanes that no unit fills."""
    control: np.ndarray
    """(CONTROL, LANES)"""


@kernel
def step(program: Program, circuit: Circuit, stepper: Stepper) -> None:
    """Advance the lanes whose error, in units of the tolerance, is at most 1."""
    size = len(stepper.state) // LANES
    x, trial, k = rows_at(stepper.state, 0), rows_at(stepper.trial, 0), rows_at(stepper.rates, 0)
    control = _control_at(stepper.control, 0)
    if program.packed:
        control.length = highest(control.length)
    length, weights = control.length, rows_at(stepper.inverse_tolerance, 0)
    for stage in range(1, STAGES):
        for row in range(size):
            slope = _STAGE_WEIGHTS[stage - 1, 0] * k[row]
            for earlier in range(1, stage):
                slope += _STAGE_WEIGHTS[stage - 1, earlier] * k[earlier * size + row]
            trial[row] = x[row] + length * slope
        evaluate(program, circuit, stepper.trial, stepper.rates[stage])
    worst = not_finite = 0 * length
    for row in range(size):
        slope = _ERROR_WEIGHTS[0] * k[row]
        for stage in range(2, STAGES):
            slope += _ERROR_WEIGHTS[stage] * k[stage * size + row]
        scaled = where(weights[row] > 0, abs(slope) * weights[row], 0)
        worst = maximum(worst, scaled)
        not_finite += 0 * scaled
    error = where(not_finite == 0, worst * length, np.inf)
    error = control.error = highest(error) if program.packed else error
    # Square roots stand in for the power of -1/5.
    root = sqrt(sqrt(error))
    control.growth = minimum(maximum(0.9 * sqrt(sqrt(root)) / root, 0.2), 4.0)
    control.growth = where(error == 0, 4.0, control.growth)
    accepted = error <= 1
    control.spread = where(accepted, _widest_spread(program, circuit, stepper), control.spread)
    for row in range(size):
        x[row] = where(accepted, trial[row], x[row])
        k[row] = where(accepted, k[(STAGES - 1) * size + row], k[row])


@inline
def _widest_spread(program: Program, circuit: Circuit, stepper: Stepper) -> object:
    """The largest angle between an island's rotors so far, by cubic Hermite interpolation."""
    before, after = rows_at(stepper.state, 0), rows_at(stepper.trial, 0)
    first, last = rows_at(stepper.rates[0], 0), rows_at(stepper.rates[STAGES - 1], 0)
    control = _control_at(stepper.control, 0)
    widest = control.spread
    for island in range(1, circuit.islands + 1):
        for sample in range(1, SPREAD_SAMPLES + 1):
            s = sample / SPREAD_SAMPLES
            blend = s * s * (3 - 2 * s)
            leaving = control.length * (s * (1 - s) ** 2)
            arriving = control.length * (s * s * (s - 1))
            low = 0 * widest + np.inf
            high = -low
            for machine in range(len(program.rotors)):
                row = 2 * machine
                angle = before[row] + blend * (after[row] - before[row])
                angle += leaving * first[row] + arriving * last[row]
                counts = signals_at(circuit.fixed, program.rotors[machine]).island == island
                low = where(counts & (angle < low), angle, low)
                high = where(counts & (angle > high), angle, high)
            if program.packed:
                low, high = -highest(-low), highest(high)
            widest = maximum(widest, high - low)
    return widest
