"""A grid's response to small inputs at one complex frequency, in the terms that PMUs measure."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from phasorguard.grid.case import Case
from phasorguard.simulate.devices.device import Stage
from phasorguard.simulate.engine.batch import Points
from phasorguard.simulate.linearised import EXACT, NUDGE, sparse_jacobian, state_units
from phasorguard.simulate.operating_point import single_start
from phasorguard.simulate.scenario import LoadModel, Scenario
from phasorguard.simulate.system import System
from phasorguard.simulate.timeline import build_batch


class SmallSignal:
    """The equations (s E - J) x = b. `x` holds the states, then the two parts of each bus's
    voltage, then the speed of each island's centre of inertia. Powers are on the system base."""

    def __init__(self, case: Case, load_model: LoadModel | None = None) -> None:
        self.case, self.system = case, (system := System(case, load_model))
        start = single_start(system, Scenario())
        points, self.states = start.points, system.state_count
        self.voltage, self.load = start.flow.voltage[0], start.flow.load[0]
        self.generation = start.flow.generation[0]
        self.speed_rows = 2 * np.arange(len(system.machines)) + 1
        self.inverse_2h = system.signal(points, "inverse_2h")[0, system.machines]
        self.rating = np.array([unit.base_mva for unit in case.generators]) / case.base_mva
        self.inertia_s = np.divide(
            self.rating[system.machines] / 2,
            self.inverse_2h,
            out=np.zeros_like(self.inverse_2h),
            where=self.inverse_2h > 0,
        )
        """Each machine's H on the system base; 0 for an infinite bus."""
        self.jacobian = self._with_island_speeds(sparse_jacobian(system, points), points)
        self.size = self.jacobian.shape[0]
        self.bus_outputs = self._on_voltages(1 / self.voltage, np.arange(len(self.voltage)))
        """Two rows for each bus: the logarithm of its voltage, and its angle."""
        self.injections = self._on_voltages(1 / self.voltage, np.arange(len(self.voltage)), -1).T
        """Two columns for each bus: active and reactive power put into it."""
        self.terminal_power, self.terminal_outputs = self._terminals()
        """The power into each end of each branch, and two rows for its change: P and Q."""
        self.excited = np.flatnonzero([Stage.EXCITER in roles for roles in system.roles])
        self.voltage_set_points = self._set_points(points)
        """A column for each generator in `excited`."""

    def factors(self, s: complex) -> SuperLU:
        moves = sparse.diags_array(s * (np.arange(self.size) < self.states))
        return splu(sparse.csc_array(moves - self.jacobian))

    def nearest_pole(self, s: complex) -> complex:
        """By inverse iteration, which is exact only if that pole is much the nearest."""
        factors, moves = self.factors(s), np.arange(self.size) < self.states
        shape = np.cos(np.arange(self.size)) * moves + 0j
        for _ in range(12):
            earlier = shape / np.linalg.norm(shape)
            shape = factors.solve(earlier) * moves
        return complex(s - 1 / np.vdot(earlier, shape))

    def torques(self) -> sparse.csc_array:
        """A column for each machine: one per unit of its rating on its shaft."""
        machines = np.arange(len(self.speed_rows))
        return sparse.csc_array(
            (self.inverse_2h, (self.speed_rows, machines)), shape=(self.size, len(machines))
        )

    def electrical_powers(self, response: np.ndarray) -> np.ndarray:
        """The change in what each generator makes; 0 for an inverter."""
        system, electrical = self.system, response.copy()
        # What is left of a rotor's equation without speeds and turbines is its electrical torque.
        electrical[self.speed_rows] = electrical[self.states + 2 * len(self.voltage) :] = 0
        for group in system.groups:
            if group.device.role is Stage.GOVERNOR:
                electrical[group.state_row[:, None] + range(len(group.device.states.split()))] = 0
        powers = np.zeros(len(self.generation), response.dtype)
        powers[system.machines] = (
            -2 * self.inertia_s * (self.jacobian @ electrical)[self.speed_rows]
        )
        return powers

    def state_matrix(self) -> np.ndarray:
        """Dense, with the network eliminated."""
        own, rest = slice(self.states), slice(self.states, None)
        jacobian = sparse.csr_array(self.jacobian)
        network = splu(sparse.csc_array(jacobian[rest, rest]))
        followers = network.solve(jacobian[rest, own].toarray())
        return jacobian[own, own].toarray() - jacobian[own, rest] @ followers

    def _with_island_speeds(self, jacobian: sparse.csc_array, points: Points) -> sparse.csc_array:
        """Damper windings brake a rotor against its island's mean speed, not against nominal."""
        system, size = self.system, jacobian.shape[0]
        island = np.unique(system.island[system.unit_bus[system.machines]], return_inverse=True)[1]
        stored = np.bincount(island, self.inertia_s)
        slip = system.signal(points, "slip_damping")[0, system.machines] * self.inverse_2h
        share = self.inertia_s / np.maximum(stored[island], 1e-30)
        into = sparse.coo_array((slip, (self.speed_rows, island)), shape=(size, len(stored)))
        mean = sparse.coo_array((share, (island, self.speed_rows)), shape=(len(stored), size))
        return sparse.block_array(
            [[jacobian, into], [mean, -sparse.eye_array(len(stored))]]
        ).tocsc()

    def _on_voltages(self, factor: np.ndarray, bus: np.ndarray, sign: int = 1) -> sparse.csr_array:
        """Rows for the two parts of `factor` times a bus's change of voltage, or with a `sign` of
        -1 for those of that product's conjugate."""
        values = np.stack([factor.real, -factor.imag, sign * factor.imag, sign * factor.real], 1)
        rows = 2 * np.arange(len(bus))[:, None] + [0, 0, 1, 1]
        columns = self.states + 2 * bus[:, None] + [0, 1, 0, 1]
        return sparse.csr_array(
            (values.ravel(), (rows.ravel(), columns.ravel())), shape=(2 * len(bus), self.size)
        )

    def _terminals(self) -> tuple[np.ndarray, sparse.csr_array]:
        ends, admittance = self.case.branch_ends, self.case.branch_admittance
        near, far = ends.ravel(), ends[:, ::-1].ravel()
        own, mutual = admittance[:, [0, 1], [0, 1]].ravel(), admittance[:, [0, 1], [1, 0]].ravel()
        voltage = self.voltage[near]
        current = own * voltage + mutual * self.voltage[far]
        outputs = (
            self._on_voltages(current.conj(), near)
            + self._on_voltages(voltage.conj() * own, near, -1)
            + self._on_voltages(voltage.conj() * mutual, far, -1)
        )
        return voltage * current.conj(), outputs

    def _set_points(self, points: Points) -> sparse.csc_array:
        """With the voltages held, one evaluation nudges every exciter."""
        system = self.system
        workspace = system.workspace(EXACT, packed=True)
        workspace.load(build_batch(system, points, [()], np.zeros(1))._replace(slips=False))
        workspace.hold_voltages(self.voltage.view(float))
        cells = workspace.layout.fixed_at[system.signal_row(self.excited, "vref")]
        rates = []
        for nudge in (NUDGE, -2 * NUDGE):
            workspace.circuit.fixed[cells] += nudge
            rates.append(workspace.rates(points.state[:1])[0])
        slope = (rates[0] - rates[1]) / (2 * NUDGE)
        unit = state_units(system)
        rows = np.flatnonzero((slope != 0) & np.isin(unit, self.excited))
        return sparse.csc_array(
            (slope[rows], (rows, np.searchsorted(self.excited, unit[rows]))),
            shape=(self.size, len(self.excited)),
        )
