"""A case from a PSS/E RAW or MATPOWER file, with a note for everything that had to change."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.grid.case import SMALLEST_REACTANCE_PU, Case, Generator, Load, Model, Shunt
from phasorguard.grid.inventory import Inventory, Unmodelled, listed
from phasorguard.grid.raw.equipment import read_raw
from phasorguard.grid.stored_solution import stored_mismatch

SOLVED_WITHIN_PU = 0.01
"""A file is solved if its stored voltages balance the power of nine buses in ten this closely."""


def read_network(path: PathLike, approximate: bool = False) -> Case:
    """The equipment in service. `approximate` holds what has no model at its power."""
    match Path(path).suffix.lower():
        case ".raw":
            grid = read_raw(path)
        case ".m":
            from phasorguard.grid.matpower import read_matpower

            grid = read_matpower(path)
        case _:
            raise InputError(
                f"{path} is not a network file: give a PSS/E .raw or a MATPOWER .m file"
            )
    if grid.unmodelled and not approximate:
        raise InputError(
            f"{path} has equipment in service that is not supported: "
            f"{listed([one.name for one in grid.unmodelled])}. Take it out of service, or give "
            "--approximate to hold it at its power"
        )
    if not grid.generators or not grid.branches:
        raise InputError(
            f"{path} has no generators or no branches in service: the file may be truncated"
        )
    # All that a branch from a bus to itself adds is its charging.
    loops = [branch for branch in grid.branches if branch.from_bus == branch.to_bus]
    grid.shunts += [Shunt(b.from_bus, 1j * b.b + b.from_shunt + b.to_shunt) for b in loops]
    grid.branches = [branch for branch in grid.branches if branch.from_bus != branch.to_bus]
    if not any(bus.slack for bus in grid.buses):
        raise InputError(f"{path} has no slack bus in service; make one of type 3")
    _feed_slack_buses(grid)
    _settle_islands(grid)
    case = Case(
        grid.name, tuple(grid.buses), tuple(grid.branches), tuple(grid.generators),
        tuple(grid.loads), tuple(grid.shunts), grid.base_mva, grid.nominal_hz, tuple(grid.notes),
        tuple(grid.idle_units),
    )  # fmt: skip
    return _with_power_held(case, grid.unmodelled) if grid.unmodelled else case


def _feed_slack_buses(grid: Inventory) -> None:
    fed = {machine.bus for machine in grid.generators}
    infinite = (Model("GENCLS", (0.0, 0.0)),)
    for bus in grid.buses:
        if bus.slack and bus.number not in fed:
            z = 1j * SMALLEST_REACTANCE_PU
            grid.generators.append(Generator(bus.number, 0, bus.vm, grid.base_mva, z, infinite))
            grid.notes.append(
                f"slack bus {bus.number} has no generator in service and became an infinite bus"
            )


def _settle_islands(grid: Inventory) -> None:
    """Give every island that has a generator a slack bus, and leave out the others."""
    island = DisjointSet(bus.number for bus in grid.buses)
    for branch in grid.branches:
        island.merge(branch.from_bus, branch.to_bus)
    slack = {island[bus.number]: bus.number for bus in grid.buses if bus.slack}
    promoted = set()
    for machine in sorted(grid.generators, key=lambda machine: -machine.base_mva):
        if island[machine.bus] not in slack:
            slack[island[machine.bus]] = machine.bus
            promoted.add(machine.bus)
            grid.notes.append(
                f"the island of bus {machine.bus} has no slack bus, so that bus became one"
            )
    dead = {bus.number for bus in grid.buses if island[bus.number] not in slack}
    if dead:
        lost = sum((x.power + x.current + x.impedance).real for x in grid.loads if x.bus in dead)
        names = [str(bus.number) for bus in grid.buses if bus.number in dead and not bus.internal]
        grid.notes.append(
            f"left out, with {lost * grid.base_mva:g} MW of load, since no generator feeds them: "
            f"buses {listed(names)}"
        )
    grid.buses = [
        replace(bus, slack=True) if bus.number in promoted else bus
        for bus in grid.buses
        if bus.number not in dead
    ]
    grid.branches = [branch for branch in grid.branches if branch.from_bus not in dead]
    grid.loads = [load for load in grid.loads if load.bus not in dead]
    grid.shunts = [shunt for shunt in grid.shunts if shunt.bus not in dead]


def _with_power_held(case: Case, unmodelled: list[Unmodelled]) -> Case:
    """A solved file shows the true power as what its buses lack. Otherwise the orders are used."""
    position = {bus.number: k for k, bus in enumerate(case.buses)}
    ends = [[(bus, mva) for bus, mva in one.drawn_mva if bus in position] for one in unmodelled]
    at = np.array([position[bus] for own in ends for bus, _ in own], dtype=np.int64)
    drawn = np.array([mva / case.base_mva for own in ends for _, mva in own], dtype=complex)
    spare = stored_mismatch(case)
    elsewhere = np.abs(spare[np.setdiff1d(case.external, at)])
    if solved := case.stores_solution and np.mean(elsewhere < SOLVED_WITHIN_PU) >= 0.9:
        np.subtract.at(spare, at, drawn)
        drawn += spare[at] / np.bincount(at)[at] if at.size else 0
    loads = [
        Load(case.buses[k].number, complex(s), held=True) for k, s in zip(at, drawn, strict=True)
    ]
    notes, remaining = list(case.notes), iter(loads)
    for one, own in zip(unmodelled, ends, strict=True):
        powers = [
            f"{load.power.real * case.base_mva:.1f} MW and {load.power.imag * case.base_mva:.1f} "
            f"Mvar at bus {load.bus}"
            for _, load in zip(own, remaining, strict=False)
        ]
        origin = "as in the stored solution" if solved else "estimated from its settings"
        notes.append(
            f"{one.name} became a load of {', and of '.join(powers)}, {origin}"
            if powers
            else f"{one.name}: ignored"
        )
    return replace(case, loads=(*case.loads, *loads), notes=tuple(notes))
