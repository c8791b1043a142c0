"""The islands of a grid, and which buses an outage cuts off."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from phasorguard.grid.case import Case


def _neighbours(case: Case, outages: Iterable[int]) -> list[list[tuple[int, int]]]:
    skipped = set(outages)
    neighbours: list[list[tuple[int, int]]] = [[] for _ in case.buses]
    for branch, (one, other) in enumerate(case.branch_ends.tolist()):
        if branch not in skipped:
            neighbours[one].append((other, branch))
            neighbours[other].append((one, branch))
    return neighbours


def islands(case: Case, outages: Iterable[int] = ()) -> np.ndarray:
    """For each bus, the number of its island, from 0, when these branches are open."""
    one, other = np.delete(case.branch_ends, list(outages), axis=0).T
    links = coo_array((np.ones(len(one)), (one, other)), shape=(len(case.buses),) * 2)
    return connected_components(links, directed=False)[1]


def spanning_tree(case: Case, outages: Iterable[int] = ()) -> dict[int, int]:
    """Each bus that a slack bus reaches, with the bus it is reached from, parents first."""
    neighbours = _neighbours(case, outages)
    frontier = np.flatnonzero(case.slack).tolist()
    parent = {root: root for root in frontier}
    for bus in frontier:
        for other, _ in neighbours[bus]:
            if other not in parent:
                parent[other] = bus
                frontier.append(other)
    return parent


def cut_off(case: Case, outages: Iterable[int] = ()) -> np.ndarray:
    """Numbers of the buses with no path to a slack bus when these branches are open."""
    return np.delete(case.bus_numbers, list(spanning_tree(case, outages)))


def bridges(case: Case, outages: Iterable[int] = ()) -> np.ndarray:
    """Whether opening each branch, after `outages`, splits its island (Tarjan's low links)."""
    neighbours = _neighbours(case, outages)
    is_bridge = np.zeros(len(case.branches), dtype=bool)
    visit: dict[int, int] = {}
    low: dict[int, int] = {}
    # The search starts from a node that stands for the whole grid, with a link to every bus.
    stack = [(-1, -1, iter([(bus, -2) for bus in range(len(neighbours))]))]
    while stack:
        bus, arrived_by, remaining = stack[-1]
        for other, branch in remaining:
            if other not in visit:
                visit[other] = low[other] = len(visit)
                stack.append((other, branch, iter(neighbours[other])))
                break
            if bus >= 0 and branch != arrived_by:
                low[bus] = min(low[bus], visit[other])
        else:
            stack.pop()
            if arrived_by >= 0:
                parent = stack[-1][0]
                low[parent] = min(low[parent], low[bus])
                is_bridge[arrived_by] = low[bus] > visit[parent]
    return is_bridge


def closeness(case: Case, bus: int, decay: float) -> np.ndarray:
    """For each bus, `decay` to the power of the number of branches between it and `bus`."""
    near = np.eye(1, len(case.buses), bus)[0]
    for _ in range(8):
        np.maximum.at(
            near, case.branch_ends.ravel(), decay * near[case.branch_ends[:, ::-1].ravel()]
        )
    return near + 1e-6
