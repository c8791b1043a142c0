"""The parameters that had to change for a grid to start at rest."""

from itertools import compress

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.simulate.engine.batch import Points
from phasorguard.simulate.system import System
from phasorguard.simulate.units import Group

_ROUNDING = 1e-6
"""A limit that the starting value passes by no more than this is not worth a note."""
_ASKED_FOR = {"KE": "KE", "VRMAX": "VRMAX", "VRMIN": "VRMAX"}
"""In a commutator exciter, the first is computed where the second is 0."""


def adjustments(system: System, points: Points) -> list[str]:
    """A note for each model whose start changed a parameter, at the first operating point.

    A model that cannot start at all is refused.
    """
    notes = []
    for group in system.groups:
        _check_start(system, group, points)
        names = group.device.parameters.split()
        used = points.fixed[0, group.constant_row[:, None] + np.arange(len(names))]
        changed = np.abs(used - group.parameters) > _ROUNDING
        for row in np.flatnonzero(changed.any(axis=1)).tolist():
            given = dict(zip(names, group.parameters[row], strict=True))
            changes = ", ".join(
                f"{name} {given[name]:g} became {value:.4g} ({_why(name, given)})"
                for name, value in compress(zip(names, used[row], strict=True), changed[row])
            )
            notes.append(f"{_record(system, group, row)}: {changes}")
    return notes


def _check_start(system: System, group: Group, points: Points) -> None:
    states = points.state[0, group.state_row[:, None] + np.arange(len(group.device.states.split()))]
    if (failed := ~np.isfinite(states).all(axis=1)).any() and np.isfinite(points.voltage[0]).all():
        raise InputError(
            f"{_record(system, group, int(failed.argmax()))} cannot give the unit's starting "
            "output with any input; look for a gain of zero in that record"
        )


def _record(system: System, group: Group, row: int) -> str:
    unit = system.case.generators[group.generators[row]]
    place = next(model.place for model in unit.models if model.name == group.device.name)
    return f"{place}{': ' * bool(place)}{group.device.name} of {unit}"


def _why(name: str, given: dict[str, float]) -> str:
    if "KE" in given and name in _ASKED_FOR and given[_ASKED_FOR[name]] == 0:
        return "computed, as in PSS/E"
    if name.startswith("T"):
        return "the least lag for a loop"
    return "limit widened to admit the starting point"
