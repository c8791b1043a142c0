"""Finds the terminal voltages of the plants that regulate another bus, in an unsolved file."""

from dataclasses import replace

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.grid.case import Case
from phasorguard.grid.inventory import RemoteControl
from phasorguard.grid.powerflow import power_flow

_TERMINAL_RANGE_PU = (0.85, 1.15)


def with_remote_voltages_met(case: Case, controls: dict[int, RemoteControl]) -> Case:
    """`controls` is by the plant's bus. Plants that regulate one bus share a terminal voltage."""
    from scipy.optimize import root  # Slow to import, and seldom needed.

    live = set(case.bus_numbers.tolist())
    local = {unit.bus for unit in case.generators if unit.v_set and unit.bus not in controls}
    # Where a plant on the regulated bus holds its voltage, the others just hold the same set point.
    wanted = {bus: vm for bus, vm in controls.values() if bus in live and bus not in local}

    def trial(terminal_pu: np.ndarray) -> Case:
        found = dict(zip(wanted, np.clip(terminal_pu, *_TERMINAL_RANGE_PU).tolist(), strict=True))
        v_set = {plant: found.get(bus, vm) for plant, (bus, vm) in controls.items()}
        units = [replace(g, v_set=g.v_set and v_set.get(g.bus, g.v_set)) for g in case.generators]
        return replace(case, generators=tuple(units))

    def error(terminal_pu: np.ndarray) -> np.ndarray:
        voltage = power_flow(trial(terminal_pu)).voltage[0, case.index(list(wanted))]
        return np.nan_to_num(np.abs(voltage)) - set_points

    set_points = np.array(list(wanted.values()))
    if not wanted:
        return trial(set_points)
    options = {"fatol": 1e-7, "maxiter": 60, "jac_options": {"alpha": -1}}
    with np.errstate(all="ignore"):
        found = root(error, set_points, method="broyden1", options=options)
    if not found.success:
        raise InputError(
            f"{case.name} stores no solution, and its plants cannot hold the voltage of bus "
            f"{list(wanted)[np.abs(found.fun).argmax()]} as IREG asks; solve the case and save it"
        )
    return trial(found.x)
