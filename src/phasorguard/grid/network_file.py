"""A case from a PSS/E RAW or MATPOWER file, with a note for everything that had to change."""

from dataclasses import replace
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.grid.case import SMALLEST_REACTANCE_PU, Case, Generator, Model, Shunt
from phasorguard.grid.held_power import with_power_held
from phasorguard.grid.inventory import Inventory, listed
from phasorguard.grid.raw.equipment import read_raw
from phasorguard.grid.remote_control import with_remote_voltages_met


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
    if grid.unmodelled:
        case = with_power_held(case, grid.unmodelled)
    if grid.remote_control and not case.stores_solution:
        case = with_remote_voltages_met(case, grid.remote_control)
    return case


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
