"""Which buses an outage cuts off."""

from collections.abc import Iterable

import numpy as np

from phasorguard.grid.case import Case


def _neighbours(case: Case, outages: Iterable[int]) -> list[list[tuple[int, int]]]:
    skipped = set(outages)
    neighbours: list[list[tuple[int, int]]] = [[] for _ in case.buses]
    for branch, (one, other) in enumerate(case.branch_ends.tolist()):
        if branch not in skipped:
            neighbours[one].append((other, branch))
            neighbours[other].append((one, branch))
    return neighbours


def spanning_tree(case: Case, outages: Iterable[int] = ()) -> dict[int, int]:
    """Each bus that the first slack bus reaches, with the bus it is reached from, parents first."""
    neighbours = _neighbours(case, outages)
    root = int(case.slack.argmax())
    parent, frontier = {root: root}, [root]
    for bus in frontier:
        for other, _ in neighbours[bus]:
            if other not in parent:
                parent[other] = bus
                frontier.append(other)
    return parent


def cut_off(case: Case, outages: Iterable[int] = ()) -> np.ndarray:
    """Numbers of the buses with no path to the slack bus when these branches are open."""
    return np.delete(case.bus_numbers, list(spanning_tree(case, outages)))


def bridges(case: Case, outages: Iterable[int] = ()) -> np.ndarray:
    """Whether opening each branch, after `outages`, splits the grid (Tarjan's low links)."""
    neighbours = _neighbours(case, outages)
    is_bridge = np.zeros(len(case.branches), dtype=bool)
    visit, low = {0: 0}, {0: 0}
    stack = [(0, -1, iter(neighbours[0]))]
    while stack:
        bus, arrived_by, remaining = stack[-1]
        for other, branch in remaining:
            if other not in visit:
                visit[other] = low[other] = len(visit)
                stack.append((other, branch, iter(neighbours[other])))
                break
            if branch != arrived_by:
                low[bus] = min(low[bus], visit[other])
        else:
            stack.pop()
            if stack:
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
