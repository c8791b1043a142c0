"""Random PMU fleets, and the bad data that they deliver."""

import numpy as np

from phasorguard.grid.case import Case
from phasorguard.grid.topology import closeness
from phasorguard.simulate.events.chance import log_uniform, pick, sign, weighted
from phasorguard.simulate.pmu import PHASORS, REPORTED, Fleet

_CHANNEL_SETS = {
    REPORTED: 0.50,
    PHASORS: 0.17,
    ("vm", "va", "f"): 0.12,
    ("f",): 0.14,
    ("vm", "va"): 0.05,
    ("vm",): 0.02,
}
_CYCLES_PER_FRAME = {2: 0.66, 1: 0.17, 4: 0.02, 5: 0.06, 6: 0.08, 10: 0.01}


def random_fleet(case: Case, pmus: int, rng: np.random.Generator, ideal: bool = False) -> Fleet:
    """`ideal` PMUs are a simulator's export: no noise, but perhaps few digits."""
    # A utility sees its own region: terminals are likelier the fewer lines they are from a centre.
    near = closeness(case, int(rng.integers(len(case.buses))), log_uniform(rng, 0.15, 1.0))
    weight = near[case.branch_ends.ravel()]
    terminals = rng.choice(weight.size, pmus, replace=pmus > weight.size, p=weight / weight.sum())
    usual, mixed = pick(rng, _CHANNEL_SETS), rng.random() < 0.25
    sets = [pick(rng, _CHANNEL_SETS) if mixed and rng.random() < 0.4 else usual for _ in terminals]
    cycles_per_frame = pick(rng, _CYCLES_PER_FRAME)

    def noise(low: float, high: float) -> np.ndarray:
        spread = rng.lognormal(0, rng.uniform(0.1, 0.7), pmus)
        return (not ideal) * log_uniform(rng, low, high) * spread

    return Fleet(
        terminals,
        cycles_per_frame,
        filter_cycles=pick(rng, {1: 0.1, 3: 0.45, 5: 0.2, 2 * cycles_per_frame + 5: 0.25}),
        frequency_cycles=pick(rng, {1: 0.25, 3: 0.3, 7: 0.25, 13: 0.15, 25: 0.05}),
        voltage_noise=noise(2e-6, 1.5e-4),
        current_noise=noise(1e-5, 2.5e-3),
        frequency_noise_hz=noise(2e-5, 1.2e-3),
        noise_memory=pick(rng, {0.0: 0.5, rng.uniform(-0.5, 1.0): 0.5}),
        voltage_step=pick(rng, {0.0: 0.75, log_uniform(rng, 1e-5, 2e-4): 0.25}),
        frequency_step_hz=pick(rng, {0.0: 0.6, 1e-4: 0.1, 1e-3: 0.3}),
        reports=np.array([[name in channels for name in REPORTED] for channels in sets]),
    )


def add_bad_data(
    values: dict[str, np.ndarray], rate_hz: float, per_minute: float, rng: np.random.Generator
) -> None:
    """Damage measurements in place, about `per_minute` times for a lone PMU."""
    pmus, frames = values["f"].shape
    for _ in range(rng.poisson(per_minute * np.sqrt(pmus) * frames / rate_hz / 60)):
        fault = pick(rng, {"blank": 3, "zero": 2, "spike": 5, "burst": 1.5, "frozen": 1, "slip": 1})
        hit: np.ndarray = rng.random(size=(pmus,)) < pick(rng, {0.0: 0.78, 0.25: 0.1, 1.0: 0.12})
        hit[rng.integers(pmus)] = True
        start = int(rng.integers(1, frames))
        span = np.s_[hit, start : start + int(log_uniform(rng, 1, 8 * rate_hz))]
        if fault == "blank":
            for name in pick(rng, {REPORTED: 0.8, ("im", "ia"): 0.1, ("vm", "va"): 0.1}):
                values[name][span] = np.nan
        elif fault == "zero":
            for name in pick(rng, {REPORTED: 0.7, ("f",): 0.1, PHASORS: 0.2}):
                values[name][span] *= 0
        elif fault == "frozen":
            for name in REPORTED:
                values[name][span] = values[name][hit, start - 1 : start]
        elif fault == "slip":
            slip_deg = sign(rng) * log_uniform(rng, 0.05, 30)  # The clock loses its lock.
            for name in ("va", "ia"):
                values[name][span] += slip_deg
        elif fault == "spike":
            # A concentrator spoils single frames; only a device spoils several in a row.
            times = start + np.arange(
                1 + (hit.sum() == 1) * weighted(rng, np.array([0.7, 0.22, 0.08]))
            )
            names = pick(rng, {(name,): 1.0 for name in REPORTED} | {REPORTED: 1.5, ("vm",): 2.0})
            _spike(values, names, hit, times[times < frames], rng)
        else:
            times = start + np.flatnonzero(rng.random(int(8 * rate_hz)) < rng.uniform(0.05, 0.5))
            one = np.arange(pmus) == rng.integers(pmus)
            names = pick(rng, {("im", "ia"): 0.7, ("f",): 0.15, ("va",): 0.15})
            _spike(values, names, one, times[times < frames], rng)


def _spike(
    values: dict[str, np.ndarray],
    names: tuple[str, ...],
    hit: np.ndarray,
    times: np.ndarray,
    rng: np.random.Generator,
) -> None:
    cells = np.ix_(hit, times)
    for name in names:
        height = sign(rng) * log_uniform(rng, 0.004, 0.9)
        height *= 1 - pick(rng, {0: 0.6, 1: 0.4}) * rng.random((hit.sum(), len(times)))
        scale = {"va": 180, "ia": 180, "f": 2}.get(name, values[name][cells])
        values[name][cells] += height * scale
