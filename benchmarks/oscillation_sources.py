"""How often the source of a forced oscillation is named, with a case and by energy flow alone.

The true grid is the case with every parameter off by up to 10 %, at another dispatch, and with
another law for its loads. Its response is linear: the forced line, ambient load noise and each
PMU's own noise and ratio errors, for a minute at 30 frames/s.
"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import phasorguard as pg
from phasorguard.core.errors import InputError
from phasorguard.explain.amplitudes import line_pattern
from phasorguard.explain.energy_flow import energy_sources, line_flows
from phasorguard.explain.excerpt import Excerpt
from phasorguard.explain.matching import Matcher
from phasorguard.explain.metered_grid import MeteredGrid
from phasorguard.explain.pmu_places import place_of
from phasorguard.explain.suspects import oscillation_suspects
from phasorguard.grid.case import Case
from phasorguard.simulate.devices import DEVICES
from phasorguard.simulate.scenario import LoadModel
from phasorguard.simulate.small_signal import SmallSignal

ERROR, RATE_HZ, SECONDS = 0.1, 30, 60
FILES = {
    "npcc": ("grids/npcc/npcc.raw", "grids/npcc/npcc_full.dyr"),
    "wecc179": ("grids/wecc179/wecc.raw", "grids/wecc179/wecc_full.dyr"),
}
_VARIED = ("H", "D", "R", "K", "T", "X")


def load(name: str, data: Path) -> Case:
    files = FILES.get(name, (f"public_grids/{name}/case.raw", f"public_grids/{name}/case.dyr"))
    if (data / files[0]).exists():
        return pg.load_case(*(data / one for one in files), approximate=True)
    return pg.load_case(name)


def varied(case: Case, rng: np.random.Generator) -> Case:
    def off() -> float:
        return rng.uniform(1 - ERROR, 1 + ERROR)

    def varied_model(model):
        # A machine's reactances move together, which keeps them in their order.
        names, reactance = DEVICES[model.name].parameters.split(), off()
        factors = [reactance if n[0] == "X" else off() if n[0] in _VARIED else 1 for n in names]
        return replace(model, parameters=tuple(np.multiply(model.parameters, factors).tolist()))

    def total_kept(sizes: list[float]) -> np.ndarray:
        factors = np.array([off() for _ in sizes])
        return factors - np.average(factors - 1, weights=np.abs(sizes))

    outputs = total_kept([one.p for one in case.generators])
    demands = total_kept([(one.power + one.current + one.impedance).real for one in case.loads])
    return replace(
        case,
        branches=tuple(replace(one, x=one.x * off()) for one in case.branches),
        generators=tuple(
            replace(one, p=one.p * share, models=tuple(map(varied_model, one.models)))
            for one, share in zip(case.generators, outputs, strict=True)
        ),
        loads=tuple(
            replace(one, power=one.power * k, current=one.current * k, impedance=one.impedance * k)
            for one, k in zip(case.loads, demands, strict=True)
        ),
    )


def true_grid(case: Case, rng: np.random.Generator) -> SmallSignal:
    for _ in range(50):
        try:
            return SmallSignal(varied(case, rng), LoadModel(current=(rng.uniform(0, 1), 0)))
        except InputError:
            continue
    raise InputError(f"{case.name} has no power flow once it is varied")


def metered_terminals(case: Case, rng: np.random.Generator) -> np.ndarray:
    """Every line and transformer at a random third of the buses."""
    buses = rng.choice(case.external, -(-len(case.external) // 3), replace=False)
    return np.flatnonzero(np.isin(case.branch_ends.ravel(), buses))


def terminal_names(case: Case, terminals: np.ndarray) -> tuple[str, ...]:
    ends = case.bus_numbers[case.branch_ends]
    return tuple(
        f"bus {ends[k, end]} to {ends[k, 1 - end]} circuit {case.branches[k].circuit}"
        for k, end in zip(*np.divmod(terminals, 2), strict=True)
    )


def forced(truth: SmallSignal, rng: np.random.Generator) -> tuple[Excerpt, float, int, str]:
    """The measurements, the frequency, and the source's bus and kind."""
    case, terminals = truth.case, metered_terminals(truth.case, rng)
    bus, hertz = case.branch_ends.ravel()[terminals], np.exp(rng.uniform(*np.log([0.2, 2])))
    kind = rng.choice(["governor", "exciter", "load"], p=[0.45, 0.35, 0.2])
    if kind == "load":
        at = rng.choice(len(truth.load), p=abs(truth.load) / abs(truth.load).sum())
        drive = truth.injections.toarray()[:, 2 * at : 2 * at + 2] @ [1, rng.uniform(0, 0.5)]
        source, largest = int(case.bus_numbers[at]), 0.2 * abs(truth.load[at])
    else:
        kind = kind if truth.excited.size else "governor"
        units, inputs = {
            "governor": (truth.system.machines, truth.torques()),
            "exciter": (truth.excited, truth.voltage_set_points),
        }[kind]
        size = truth.rating[units] * (abs(inputs).sum(axis=0) > 0)
        k = rng.choice(len(units), p=size / size.sum())
        drive, source, largest = inputs[:, [k]].toarray()[:, 0], case.generators[units[k]].bus, 0.2

    def seen(hertz: float, drive: np.ndarray) -> np.ndarray:
        x = truth.factors(2j * np.pi * hertz).solve(drive.astype(complex))
        powers = (truth.terminal_outputs @ x).reshape(-1, 2)[terminals]
        return np.c_[powers, (truth.bus_outputs @ x).reshape(-1, 2)[bus]]

    line = seen(hertz, drive)
    # The largest measured swing is 5 to 50 MW, if the source can make that much.
    line *= min(np.exp(rng.uniform(*np.log([0.05, 0.5]))) / np.abs(line[:, :2]).max(), largest)
    time_s = np.arange(RATE_HZ * SECONDS) / RATE_HZ
    swing = (line[..., None] * np.exp(2j * np.pi * hertz * time_s)).real
    # Each load wanders by 0.5 % with a memory of 1 s. Only the bins near the line matter.
    demand = np.c_[truth.load.real, truth.load.imag]
    for near in (round(hertz * SECONDS) + np.arange(-8, 9)) / SECONDS:
        size = 0.005 * np.sqrt(4 / SECONDS / (1 + (2 * np.pi * near) ** 2))
        kicks = size * rng.standard_normal((len(demand), 2)).view(complex) * demand
        noise = seen(near, truth.injections @ kicks.ravel())
        swing += (noise[..., None] * np.exp(2j * np.pi * near * time_s)).real
    swing[:, 2:] += 1e-4 * rng.standard_normal((len(truth.load), 2, len(time_s)))[bus]
    steady = truth.terminal_power[terminals, None]
    power = steady + swing[:, 0] + 1j * swing[:, 1]
    power += 3e-4 * np.abs(steady) * rng.standard_normal((*power.shape, 2)).view(complex)[..., 0]
    power *= 1 + 0.005 * rng.standard_normal((len(bus), 2)).view(complex)
    voltage = np.abs(truth.voltage[bus, None]) * (1 + swing[:, 2])
    traces = np.stack([power.real, power.imag, voltage, voltage * np.nan], 1).astype(np.float32)
    angle = np.degrees(np.angle(truth.voltage[bus, None]) + swing[:, 3]).astype(np.float32)
    units = np.full(len(bus), "pu")
    names = terminal_names(case, terminals)
    return Excerpt(names, units, RATE_HZ, case.nominal_hz, 0, traces, angle), hertz, source, kind


@np.errstate(invalid="ignore", divide="ignore")
def trials(case: Case, count: int, rng: np.random.Generator) -> Counter:
    grid, counts = SmallSignal(case), Counter()
    suspects = oscillation_suspects(grid)
    for trial in range(count):
        if trial % 10 == 0:
            truth = true_grid(case, rng)
        data, hertz, source, kind = forced(truth, rng)
        pattern = line_pattern(data, hertz)
        seen = MeteredGrid(grid, data.pmus).observed(data, pattern)
        ranked = suspects.ranked(Matcher(grid, seen).match(suspects.candidates()).probability)
        buses, sure = [one.bus for one in ranked], bool(ranked[0].confidence >= 0.9)
        flows = [
            place_of(one.name).far_bus if one.beyond else place_of(one.name).bus
            for one in energy_sources(data, line_flows(pattern))
        ]
        beside = {b for line in case.branches for b in (line.from_bus, line.to_bus)
                  if source in (line.from_bus, line.to_bus)}  # fmt: skip
        counts.update(
            {
                "trials": 1,
                "first": buses[0] == source,
                "in three": source in buses,
                "sure": sure,
                "sure and wrong": sure and buses[0] != source,
                "flow first": source in flows[:1],
                "flow first or a neighbour": bool(beside & set(flows[:1])),
                "flow in three": source in flows,
                f"{kind}s": 1,
                f"{kind}s first": buses[0] == source,
            }
        )
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference grids")
    parser.add_argument("--grids", default="wecc179,nordic44,activsg500,savnw,synthetic-90-7")
    parser.add_argument("--each", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options, total = parser.parse_args(), Counter()
    for name in options.grids.split(","):
        began = time.process_time()
        counts = trials(load(name, options.data), options.each, np.random.default_rng(options.seed))
        total.update(counts)
        print(
            name,
            {k: int(n) for k, n in counts.items()},
            f"{time.process_time() - began:.0f} s",
            flush=True,
        )
    print("all", {k: int(n) for k, n in total.items()})


if __name__ == "__main__":
    main()
