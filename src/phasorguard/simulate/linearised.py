"""A grid's equations linearised about its rest, as one sparse matrix.

Units meet only through the network. With the bus voltages held, one evaluation can therefore nudge
a state of every unit at once, and a few dozen give the whole matrix however large the grid is.
"""

import numpy as np
from scipy import sparse

from phasorguard.simulate.engine.batch import Points
from phasorguard.simulate.system import System, Tolerance
from phasorguard.simulate.timeline import build_batch

NUDGE = 1e-6
EXACT = Tolerance(1.0, 1.0, voltage_pu=1e-12)
"""At this tolerance the network's iteration leaves no trace in the differences."""
_NONE = -1


def sparse_jacobian(system: System, points: Points) -> sparse.csc_array:
    """The rates of the states and then the current left over at each bus, by the states and then
    the bus voltages. A phasor takes two rows. The speed of each island is taken as fixed."""
    workspace, states = system.workspace(EXACT, packed=True), system.state_count
    workspace.load(build_batch(system, points, [()], np.zeros(1))._replace(slips=False))
    at_rest = np.concatenate([points.state[0], points.voltage[0].view(float)])
    units, unit_of_state = np.arange(len(system.units)), state_units(system)
    sources = (system.signal_row(units, "source_re")[:, None] + [0, 1]).ravel()

    def outputs(values: np.ndarray) -> np.ndarray:
        workspace.hold_voltages(values[states:])
        rates = workspace.rates(values[None, :states])[0]
        return np.concatenate([rates, workspace.signals(sources)])

    unit_of_output = np.concatenate([unit_of_state, np.repeat(units, 2)])
    current_rows = states + (2 * system.unit_bus[:, None] + [0, 1]).ravel()
    row_of_output = np.concatenate([np.arange(states), current_rows])
    entries = []
    for inputs in _inputs(system, unit_of_state).T:
        nudge = np.zeros(len(at_rest))
        nudge[inputs[inputs != _NONE]] = NUDGE
        slope = (outputs(at_rest + nudge) - outputs(at_rest - nudge)) / (2 * NUDGE)
        felt = (slope != 0) & (inputs[unit_of_output] != _NONE)
        entries.append((slope[felt], row_of_output[felt], inputs[unit_of_output[felt]]))
    slope, row, column = map(np.concatenate, zip(*entries, strict=True))
    devices = sparse.coo_array((slope, (row, column)), shape=(len(at_rest),) * 2)
    pattern = system.network.pattern
    y = sparse.csr_array((points.admittance[0], pattern.column, pattern.start))
    drawn = sparse.kron(y.real, np.eye(2)) + sparse.kron(y.imag, [[0, -1], [1, 0]])
    return sparse.csc_array(
        devices - sparse.block_diag([sparse.coo_array((states, states)), drawn])
    )


def state_units(system: System) -> np.ndarray:
    own = (np.repeat(group.generators, len(group.device.states.split())) for group in system.groups)
    return np.concatenate([np.repeat(system.machines, 2), *own])


def _inputs(system: System, unit_of_state: np.ndarray) -> np.ndarray:
    """(units, rounds): the state or voltage of each unit that is nudged in each round."""
    order = np.argsort(unit_of_state, kind="stable")
    unit = unit_of_state[order]
    slot = np.arange(len(unit)) - np.searchsorted(unit, unit)
    own = np.full((len(system.units), slot.max() + 1), _NONE)
    own[unit, slot] = order
    seen = [{bus} for bus in system.unit_bus.tolist()]
    for group in system.groups:
        for buses in group.remote_bus.values():
            for k, bus in zip(group.generators, buses.tolist(), strict=True):
                seen[k].add(bus)
    colour = _colours(seen)
    bus = np.full((len(seen), max(colour.values()) + 1), _NONE)
    for k, measured in enumerate(seen):
        bus[k, [colour[one] for one in measured]] = list(measured)
    parts = (np.where(bus == _NONE, _NONE, system.state_count + 2 * bus + k) for k in (0, 1))
    return np.hstack([own, *parts])


def _colours(seen: list[set[int]]) -> dict[int, int]:
    """A round for each bus, so that no unit measures two buses of one round."""
    rivals: dict[int, set[int]] = {}
    for measured in seen:
        for bus in measured:
            rivals.setdefault(bus, set()).update(measured)
    colour: dict[int, int] = {}
    for bus, others in rivals.items():
        colour[bus] = min(set(range(len(others))) - {colour.get(other) for other in others})
    return colour
