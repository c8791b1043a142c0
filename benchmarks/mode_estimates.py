"""Ringdown and ambient estimates against the eigenvalues of the grids that made the data.

Ringdowns are full simulations of a fault or a braking resistor, seen through PMUs with noise.
Ambient data is the linearised grid's response to ten minutes of wandering loads.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from oscillation_sources import load, metered_terminals, terminal_names
from scipy.linalg import eig

import phasorguard as pg
from phasorguard.core.recording import Recording
from phasorguard.grid.case import Case
from phasorguard.simulate import pmu
from phasorguard.simulate.small_signal import SmallSignal


def measured(case: Case, voltage: np.ndarray, rng: np.random.Generator, noise=1e-4) -> Recording:
    """From bus voltages at one sample a cycle, by PMUs at a third of the buses."""
    terminals = metered_terminals(case, rng)
    fleet = pmu.Fleet(terminals, voltage_noise=noise, current_noise=3 * noise)
    values = pmu.measure(case, fleet, voltage, rng=rng)
    recording, names = pmu.as_recording(case, fleet, values), terminal_names(case, terminals)
    units = {(name, quantity): "pu" for name in names for quantity in ("vm", "im")}
    return Recording(**vars(recording) | {"pmus": names, "units": units})


def simulated(case: Case, disturbances: tuple, seconds: float, **options) -> np.ndarray:
    run = pg.simulate_run(case, pg.Scenario(disturbances), seconds, case.nominal_hz, **options)
    voltage = np.ones((len(run.time_s), len(case.buses)), complex)
    voltage[:, case.external] = run.vm_pu * np.exp(1j * np.radians(run.va_deg))
    return voltage


def ringdown(case: Case, rng: np.random.Generator) -> Recording:
    bus = int(rng.choice(case.bus_numbers[case.external]))
    kick = rng.choice([pg.BusFault(bus, 5, 5.05, 0.02j), pg.BusFault(bus, 5, 5.3, 0.5)])
    return measured(case, simulated(case, (kick,), 27), rng)


class AmbientGrid:
    """Sums the response mode by mode, which is exact and takes no time steps."""

    def __init__(self, case: Case) -> None:
        self.grid = grid = SmallSignal(case)
        own, rest = slice(grid.states), slice(grid.states, None)
        jacobian, matrix = grid.jacobian.toarray(), grid.state_matrix()
        loaded = np.flatnonzero(grid.load)
        drive = grid.injections.toarray()[rest][:, 2 * loaded] * np.abs(grid.load[loaded])
        by_state, self.direct = np.split(
            -np.linalg.solve(jacobian[rest, rest], np.c_[jacobian[rest, own], drive]), [own.stop], 1
        )
        moving = np.flatnonzero(matrix.any(axis=1))
        self.poles, vectors = eig(matrix[np.ix_(moving, moving)])
        self.into = np.linalg.solve(vectors, (jacobian[own, rest] @ self.direct)[moving])
        polar = grid.bus_outputs.toarray()[:, rest]
        self.out, self.direct = polar @ by_state[:, moving] @ vectors, polar @ self.direct

    def recording(self, rng: np.random.Generator, forced_hz: float = 0, seconds=600) -> Recording:
        """Loads wander by 0.5 % with a memory of 1 s. One may also swing by 0.3 %."""
        case, count = self.grid.case, round(seconds * self.grid.case.nominal_hz)
        s = 2j * np.pi * np.arange(round(0.03 * seconds), 4 * seconds) / seconds
        loads = rng.standard_normal((self.into.shape[1], len(s), 2)).view(complex)[..., 0]
        loads *= 0.005 * np.sqrt(2 / seconds) / (1 + s)
        if forced_hz:
            loads[rng.integers(len(loads)), np.abs(s - 2j * np.pi * forced_hz).argmin()] += 0.003
        spectrum = np.zeros((len(self.out), count // 2 + 1), np.complex64)
        spectrum[:, round(0.03 * seconds) : 4 * seconds] = (
            self.out @ (self.into @ loads / (s - self.poles[:, None])) + self.direct @ loads
        )
        swing = np.fft.irfft(spectrum, count) * count / 2
        return measured(case, self.grid.voltage * np.exp(swing[0::2] + 1j * swing[1::2]).T, rng)


def score(found: tuple, poles: np.ndarray, counts: Counter) -> None:
    counts.update({"records": 1, "with a mode": bool(found)})
    for k, mode in enumerate(found):
        estimate = 2 * np.pi * mode.frequency_hz * (1j - mode.damping_percent / 100)
        pole = poles[np.abs(poles - estimate).argmin()]
        hertz, damping = pole.imag / (2 * np.pi), -100 * pole.real / abs(pole)
        low, high = mode.damping_interval_percent
        close = abs(mode.frequency_hz - hertz) <= 0.01 and abs(mode.damping_percent - damping) <= 1
        counts.update(
            {
                "modes": 1,
                "within 0.01 Hz and 1 point": int(close),
                "strongest within": int(close and not k),
                "interval holds": int(low <= damping <= high),
            }
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference grids")
    parser.add_argument("--grids", default="kundur_pes,savnw,gp_ieee39,nordic44")
    parser.add_argument("--each", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options, totals = parser.parse_args(), {"ringdown": Counter(), "ambient": Counter()}
    for name in options.grids.split(","):
        case, rng = load(name, options.data), np.random.default_rng(options.seed)
        grid, counts = AmbientGrid(case), {method: Counter() for method in totals}
        for trial in range(options.each):
            score(pg.modes(ringdown(case, rng), "ringdown").modes, grid.poles, counts["ringdown"])
            data = grid.recording(rng, forced_hz=trial % 2 * rng.uniform(0.2, 1.8))
            # An unstable grid has no ambient state.
            if not (grid.poles.real > 0.01).any():
                score(pg.modes(data, "ambient").modes, grid.poles, counts["ambient"])
        for method, own in counts.items():
            totals[method].update(own)
            print(name, method, dict(own))
    for method, own in totals.items():
        print("all", method, dict(own))


if __name__ == "__main__":
    main()
