"""Sparse LU on one fixed pattern, shared by every operating point and switching state."""

import heapq
from typing import NamedTuple

import numpy as np

from phasorguard.core.compiled import kernel


class Pattern(NamedTuple):
    """Compressed rows with room for fill-in. A row's entries are in elimination order."""

    order: np.ndarray
    start: np.ndarray
    diagonal: np.ndarray
    column: np.ndarray


def minimum_degree_pattern(size: int, edges: np.ndarray) -> Pattern:
    remaining: list[set[int]] = [set() for _ in range(size)]
    for one, other in edges.tolist():
        remaining[one].add(other)
        remaining[other].add(one)
    rows = [{node} for node in range(size)]
    rank: dict[int, int] = {}
    queue = sorted((len(linked), node) for node, linked in enumerate(remaining))
    while queue:
        degree, node = heapq.heappop(queue)
        if node in rank or degree != len(remaining[node]):
            continue
        rank[node] = len(rank)
        rows[node] |= remaining[node]
        for other in remaining[node]:
            rows[other].add(node)
            remaining[other] |= remaining[node]
            remaining[other] -= {node, other}
            heapq.heappush(queue, (len(remaining[other]), other))
    columns = [sorted(row, key=rank.__getitem__) for row in rows]
    start = np.cumsum([0, *map(len, columns)])
    diagonal = start[:-1] + [row.index(node) for node, row in enumerate(columns)]
    return Pattern(np.array(list(rank)), start, diagonal, np.concatenate(columns))


def doubled(pattern: Pattern) -> Pattern:
    """The pattern in which every entry is a 2 x 2 block."""
    lengths = np.repeat(2 * np.diff(pattern.start), 2)
    start = np.concatenate([[0], np.cumsum(lengths)])
    pairs = np.split((2 * pattern.column[:, None] + [0, 1]).ravel(), 2 * pattern.start[1:-1])
    offset = 2 * (pattern.diagonal - pattern.start[:-1])
    return Pattern(
        order=(2 * pattern.order[:, None] + [0, 1]).ravel(),
        start=start,
        diagonal=start[:-1] + (offset[:, None] + [0, 1]).ravel(),
        column=np.concatenate([row for row in pairs for _ in range(2)]),
    )


_ONE = np.uintp(1)


@kernel
def _unsigned(pattern: Pattern) -> tuple[np.ndarray, ...]:
    """The same arrays as unsigned indices, which spare a kernel its checks for negative ones."""
    order, start, diagonal, column = pattern
    return (
        order.view(np.uintp),
        start.view(np.uintp),
        diagonal.view(np.uintp),
        column.view(np.uintp),
    )


@kernel
def factor(
    pattern: Pattern, matrix: np.ndarray, lu: np.ndarray, stale: np.ndarray, place: np.ndarray
) -> None:
    """Bring `lu` up to date with `matrix`, given the rows that changed. Pivots are kept inverted.

    A change of low rank reaches only the rows on its paths up the elimination tree, so only
    those are recomputed, and added to `stale`. `place` is scratch, one integer a row.
    """
    order, start, diagonal, column = _unsigned(pattern)
    for row in order:
        if not stale[row]:
            continue
        for entry in range(start[row], start[row + _ONE]):
            lu[entry] = matrix[entry]
            place[column[entry]] = entry
        for entry in range(start[row], diagonal[row]):
            pivot_row = column[entry]
            multiplier = lu[entry] * lu[diagonal[pivot_row]]
            lu[entry] = multiplier
            for above in range(diagonal[pivot_row] + _ONE, start[pivot_row + _ONE]):
                lu[np.uintp(place[column[above]])] -= multiplier * lu[above]
        pivot = lu[diagonal[row]]
        # Numba's complex division raises on zero; a singular case must only spoil itself.
        lu[diagonal[row]] = pivot.conjugate() * (1 / (pivot.real**2 + pivot.imag**2))
        if diagonal[row] + _ONE < start[row + _ONE]:
            stale[column[diagonal[row] + _ONE]] = True


@kernel
def solve(pattern: Pattern, lu: np.ndarray, x: np.ndarray) -> None:
    """Replace the right-hand side `x` by the solution."""
    order, start, diagonal, column = _unsigned(pattern)
    for row in order:
        rest = x[row]
        for entry in range(start[row], diagonal[row]):
            rest -= lu[entry] * x[column[entry]]
        x[row] = rest
    for row in order[::-1]:
        rest = x[row]
        for entry in range(diagonal[row] + _ONE, start[row + _ONE]):
            rest -= lu[entry] * x[column[entry]]
        x[row] = rest * lu[diagonal[row]]
