"""The network's solution: bus voltages from the units' currents.

A machine is a current source beside an admittance that the factors hold, so one substitution is
exact. The current of an inverter or of a voltage-dependent load follows its own terminal voltage.
The substitution is then repeated on the same factors, with Anderson's acceleration (Walker and Ni,
SIAM J. Numer. Anal. 49, 2011), until those voltages stand still. What the acceleration learns of
the grid's response serves the next solutions too, which halves the passes. Only the rows on those
terminals' paths up the elimination tree are repeated; the others are the outer rows.

The functions take rows of lanes or plain numbers alike.
"""

import numpy as np

from phasorguard.grid.sparse import Pattern
from phasorguard.simulate.engine.lanes import (
    Rows,
    Value,
    any_lane,
    call,
    inline,
    maximum,
    numbers_in,
    rows_at,
    where,
)
from phasorguard.simulate.engine.program import Circuit, Program

DEPTH = 16
"""The most changes from pass to pass that the acceleration draws on before it starts afresh."""
_PASSES_ON_TRUST, _ACCELERATED_PASSES, _MOST_PASSES = 4, 40, 300
_DAMPED_SHARE = 0.25
"""Where acceleration stalls at a limit's corner, each further pass goes this share of the way."""


def history_rows(iterated: int) -> int:
    return 2 * (DEPTH + 2) * iterated + DEPTH


@inline
def call_devices(
    program: Program, circuit: Circuit, first: int, stop: int, x: Rows, dx: Rows
) -> None:
    calls, fixed = program.calls, rows_at(circuit.fixed, 0)
    for k in range(first, stop):
        at = np.uintp(k)  # Unsigned, which spares the check for a negative index.
        p, g = rows_at(fixed, calls[at, 1]), rows_at(fixed, calls[at, 3])
        call(calls[at, 0], p, rows_at(x, calls[at, 2]), rows_at(dx, calls[at, 2]), g)


@inline
def solve_network(program: Program, circuit: Circuit, x: Rows, dx: Rows) -> None:
    """Fill the voltages of the buses and terminals. They are NaN where there is no solution."""
    fixed, lu, injection, v, history = circuit[:5]
    if program.packed:
        _iterate(
            program, circuit, x, dx, numbers_in(fixed), numbers_in(lu), numbers_in(injection),
            numbers_in(v), numbers_in(history),
        )  # fmt: skip
    else:
        _iterate(
            program, circuit, x, dx, rows_at(fixed, 0), rows_at(lu, 0), rows_at(injection, 0),
            rows_at(v, 0), rows_at(history, 0),
        )  # fmt: skip


@inline
def _iterate(
    program: Program,
    circuit: Circuit,
    x: Rows,
    dx: Rows,
    fixed: Rows,
    lu: Rows,
    injection: Rows,
    v: Rows,
    history: Rows,
) -> None:
    pattern, terminals, size = program.pattern, program.terminals, program.iterated
    outer, rows = program.outer_rows, len(pattern.order)
    _inject(program, fixed, injection, v, 0, outer, 0, program.outer_sources)
    _forward(pattern, lu, v, 0, outer)
    # The last solution is the first guess.
    for k in range(size):
        fixed[terminals[k, 1]] = _finite(fixed[terminals[k, 1]])
    for count in range(_MOST_PASSES if size else 0):
        call_devices(program, circuit, program.injecting, program.following, x, dx)
        _inject(
            program, fixed, injection, v, outer, rows, program.outer_sources, len(program.sources)
        )
        _forward(pattern, lu, v, outer, rows)
        _backward(pattern, lu, v, outer, rows)
        worst = 0 * v[0]
        for k in range(size):
            history[k] = v[terminals[k, 0]] - fixed[terminals[k, 1]]
            history[size + k] = v[terminals[k, 0]]
            worst = maximum(worst, abs(history[k]))
        moving = worst > circuit.tolerance_pu
        if not any_lane(moving):
            break
        if count < _ACCELERATED_PASSES:
            # Changes from earlier solutions are kept, unless they turn out not to help.
            kept = 0 if count == _PASSES_ON_TRUST else circuit.changes[0]
            circuit.changes[0] = _accelerate(history, size, kept, count > 0)
        else:
            for k in range(size):
                history[size + k] -= (1 - _DAMPED_SHARE) * history[k]
        for k in range(size):
            fixed[terminals[k, 1]] = where(moving, history[size + k], fixed[terminals[k, 1]])
        if count == _MOST_PASSES - 1:
            for row in range(2 * rows):
                v[row] = where(moving, np.nan, v[row])
    _backward(pattern, lu, v, 0, outer)
    for k in range(len(terminals)):
        fixed[terminals[k, 1]] = v[terminals[k, 0]]


@inline
def _accelerate(history: Rows, size: int, kept: int, repeated: bool) -> int:
    """Correct this pass's voltages by the mix of known changes that leaves the least residual.

    `history` holds blocks of residuals and then voltages: this pass's, the last pass's, and `kept`
    changes from pass to pass, whose residuals are orthogonal. Their weights come last. A repeated
    pass adds a change. Returns how many there are now.
    """
    block, weights = 2 * size, 2 * size * (DEPTH + 2)
    if repeated:
        kept %= min(DEPTH, size)
        newest = block * (kept + 2)
        for k in range(block):
            history[newest + k] = _finite(history[k] - history[block + k])
        whole = _dot(history, newest, newest, size)
        for earlier in range(kept):
            _remove(history, newest, block * (earlier + 2), size, history[weights + earlier])
        left = _dot(history, newest, newest, size)
        history[weights + kept] = where(left > 1e-4 * whole + 1e-30, 1 / left, 0.0)
        kept += 1
    for k in range(block):
        history[block + k] = history[k]
    for earlier in range(kept):
        _remove(history, 0, block * (earlier + 2), size, history[weights + earlier])
    return kept


@inline
def _finite(voltage: Value) -> Value:
    """Keeps a trial step that failed from spoiling the solutions after it."""
    return where(abs(voltage) < 10, voltage, 0.0)


@inline
def _dot(history: Rows, one: int, other: int, size: int) -> Value:
    # Real and imaginary parts are summed apart, so that the processor can overlap them.
    real, imaginary = history[one] * history[other], history[one + 1] * history[other + 1]
    for k in range(2, size, 2):
        real += history[one + k] * history[other + k]
        imaginary += history[one + k + 1] * history[other + k + 1]
    return real + imaginary


@inline
def _remove(history: Rows, target: int, change: int, size: int, weight: Value) -> None:
    """Take from a block as much of a change as makes its residual orthogonal to the change's."""
    share = weight * _dot(history, target, change, size)
    for k in range(2 * size):
        history[target + k] -= share * history[change + k]


@inline
def _inject(
    program: Program,
    fixed: Rows,
    injection: Rows,
    v: Rows,
    first: int,
    stop: int,
    first_source: int,
    stop_source: int,
) -> None:
    """Put the injected currents into a stretch of the elimination order."""
    for k in range(first, stop):
        row = 2 * program.pattern.order[np.uintp(k)]
        v[row], v[row + 1] = injection[row], injection[row + 1]
    for k in range(first_source, stop_source):
        v[program.sources[np.uintp(k), 0]] += fixed[program.sources[np.uintp(k), 1]]


@inline
def _forward(pattern: Pattern, lu: Rows, v: Rows, first: int, stop: int) -> None:
    order, start, diagonal, column = pattern
    for k in range(first, stop):
        row = order[np.uintp(k)]
        at = np.uintp(row)
        v[2 * row], v[2 * row + 1] = _residual(column, lu, v, row, start[at], diagonal[at])


@inline
def _backward(pattern: Pattern, lu: Rows, v: Rows, first: int, stop: int) -> None:
    """After `_forward`, this turns injected currents into voltages."""
    order, start, diagonal, column = pattern
    for k in range(stop - 1, first - 1, -1):
        row = order[np.uintp(k)]
        pivot = diagonal[np.uintp(row)]
        re, im = _residual(column, lu, v, row, pivot + 1, start[np.uintp(row + 1)])
        v[2 * row] = re * lu[2 * pivot] - im * lu[2 * pivot + 1]
        v[2 * row + 1] = re * lu[2 * pivot + 1] + im * lu[2 * pivot]


@inline
def _residual(column: np.ndarray, lu: Rows, v: Rows, row: int, first: int, stop: int) -> tuple:
    re, im = v[2 * row], v[2 * row + 1]
    for entry in range(first, stop):
        other = 2 * column[np.uintp(entry)]
        re = re - lu[2 * entry] * v[other] + lu[2 * entry + 1] * v[other + 1]
        im = im - lu[2 * entry] * v[other + 1] - lu[2 * entry + 1] * v[other]
    return re, im
