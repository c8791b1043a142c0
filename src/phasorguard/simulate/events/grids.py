"""The grids that events are simulated on, each damped as a healthy grid is."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from phasorguard.core.errors import InputError
from phasorguard.grid.bundled import bundled_case
from phasorguard.grid.case import Case
from phasorguard.grid.powerflow import power_flow
from phasorguard.grid.synthetic import synthetic_case
from phasorguard.grid.topology import bridges
from phasorguard.grid.typical import with_random_dynamics
from phasorguard.simulate.devices import DEVICES
from phasorguard.simulate.devices.device import Stage
from phasorguard.simulate.engine.batch import Points
from phasorguard.simulate.events.chance import log_uniform, pick, weighted
from phasorguard.simulate.modes import Modes, modes
from phasorguard.simulate.system import System

Split = Literal["train", "test"]
_GRID_SHARES: dict[Split, dict[str, float]] = {
    "train": {"synthetic": 0.9, "kundur": 0.06, "wscc9": 0.04},
    "test": {"synthetic": 0.7, "ieee39": 0.3},
}
HEALTHY_DAMPING = (0.035, 0.12)
POOR_DAMPING = (-0.01, 0.025)
MOST_STATES = 2000
_ATTEMPTS = 30


@dataclass(frozen=True)
class WeakMode:
    """Changes of damping, by generator position, that leave one mode poorly damped."""

    frequency_hz: float
    changes: dict[int, float]


@dataclass(frozen=True, eq=False)
class Grid:
    system: System
    points: Points
    modes: Modes

    @property
    def case(self) -> Case:
        return self.system.case

    @cached_property
    def trippable(self) -> np.ndarray:
        return np.flatnonzero(~bridges(self.case))

    @cached_property
    def _factors(self) -> SuperLU:
        network = self.system.network
        return splu(
            sparse.csc_array((self.points.admittance[0], (network.row, network.pattern.column)))
        )

    @cached_property
    def far_ends(self) -> np.ndarray:
        """The network's Fiedler vector: opposite signs at buses that swing against each other."""
        laplacian = np.zeros((len(self.case.buses),) * 2)
        strength = np.abs(self.case.branch_admittance[:, 0, 1])
        for ends in (self.case.branch_ends.T, self.case.branch_ends.T[::-1]):
            np.add.at(laplacian, tuple(ends), -strength)
        return np.linalg.eigh(laplacian - np.diag(laplacian.sum(axis=1)))[1][:, 1]

    def transfer_impedance(self, bus: int) -> np.ndarray:
        return self._factors.solve(np.eye(1, len(self.case.buses), bus, complex)[0])

    def short_circuit_power(self, bus: int) -> float:
        return 1 / abs(self.transfer_impedance(bus)[bus])

    def weak_mode(self, rng: np.random.Generator) -> WeakMode | None:
        """None where the change, checked by a new linearisation, misses poor damping."""
        share = self.modes.participation.clip(0)
        if not (share.sum(axis=1) > 0.25).any():
            return None
        mode = weighted(rng, (share.sum(axis=1) > 0.25) / self.modes.frequency_hz**2)
        eigenvalue, machines = self.modes.eigenvalue[mode], self.system.machines
        leading = machines[np.argsort(-share[mode, machines])[:4]]
        # A change dD at a machine moves the eigenvalue by -participation * dD / 2H.
        effect = share[mode, leading] * self.system.signal(self.points, "inverse_2h")[0, leading]
        shift = -rng.uniform(*POOR_DAMPING) * abs(eigenvalue) - eigenvalue.real
        change = -shift * share[mode, leading] / (effect @ share[mode, leading])
        weakened = self.points._replace(fixed=self.points.fixed.copy())
        self.system.signal(weakened, "slip_damping")[0, leading] += change
        after = modes(self.system, weakened)
        worst = after.damping_ratio.argmin()
        if not POOR_DAMPING[0] <= after.damping_ratio[worst] <= POOR_DAMPING[1]:
            return None
        changes = dict(zip(leading.tolist(), change.tolist(), strict=True))
        return WeakMode(float(after.frequency_hz[worst]), changes)


def random_grid(source: Case | Split, rng: np.random.Generator) -> Grid:
    """A user's case at a random load, or a grid from one of the two pools, which share none."""
    for _ in range(_ATTEMPTS):
        if grid := healthy_grid(_random_case(source, rng), rng.uniform(0.7, 1.08), rng):
            return grid
    raise InputError(
        f"{getattr(source, 'name', source)} has no steady, well-damped operating point between 70 "
        "and 108 % load; check it with 'simulate run'"
    )


def _random_case(source: Case | Split, rng: np.random.Generator) -> Case:
    if isinstance(source, Case):
        roles = {DEVICES[m.name].role for g in source.generators for m in g.models}
        return source if Stage.GOVERNOR in roles else with_random_dynamics(source, rng)
    name, nominal_hz = pick(rng, _GRID_SHARES[source]), pick(rng, {60.0: 0.65, 50.0: 0.35})
    if name == "synthetic":
        seed = 2 * int(rng.integers(2**31)) + (source == "test")
        return synthetic_case(int(log_uniform(rng, 12, 90)), seed, nominal_hz)
    return with_random_dynamics(replace(bundled_case(name), nominal_hz=nominal_hz), rng)


def healthy_grid(case: Case, load_scale: float, rng: np.random.Generator) -> Grid | None:
    """Change the damping of every machine until the worst swing is damped as in a healthy grid."""
    system = System(case)
    if system.state_count > MOST_STATES:
        raise InputError(
            f"{case.name} has {system.state_count} states and events can be simulated on "
            f"{MOST_STATES}; use a reduced equivalent"
        )
    flow = power_flow(system.network, load_scale)
    if not flow.converged[0]:
        return None
    points, wanted = system.at_rest(flow), rng.uniform(*HEALTHY_DAMPING)
    found = modes(system, points)
    lacking = wanted * np.abs(found.eigenvalue) + found.eigenvalue.real
    decay = (lacking / found.participation.sum(axis=1).clip(0.1)).max(initial=-0.3)
    inverse_2h = system.signal(points, "inverse_2h")
    system.signal(points, "slip_damping")[inverse_2h > 0] += decay / inverse_2h[inverse_2h > 0]
    found = modes(system, points)
    if found.fastest_growth > 1e-3 or found.damping_ratio.min(initial=1) < HEALTHY_DAMPING[0]:
        return None
    return Grid(system, points, found)
