"""`any-grid` on public grids that it never saw, from PMU frames as the monitor gets them.

PHASORGUARD_REFERENCE_DATA=... python benchmarks/any_grid.py [MODEL] [--faults N] [--share S]
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

import phasorguard as pg
from phasorguard.simulate.pmu import smoothed
from phasorguard.simulate.stability.faults import scenario_of
from phasorguard.simulate.stability.solver import FaultSolver
from phasorguard.verdicts.fault_watcher import FaultWatcher

GRIDS = {
    "Kundur": ("kundur/kundur.raw", "kundur/kundur_full.dyr"),
    "NPCC": ("npcc/npcc.raw", "npcc/npcc_full.dyr"),
    "WECC 179": ("wecc179/wecc.raw", "wecc179/wecc_full.dyr"),
    "WECC 240": (
        "wecc240/240busWECC_2018_PSS_fixedshunt.raw",
        "wecc240/240busWECC_2018_PSS_mod.dyr",
    ),
    "IEEE 39": ("ieee39/ieee39_classical.raw", "ieee39/ieee39_classical.dyr"),
}
FAULTS = pg.Protocol((0.95, 1.0), (0.05, 0.5), True, bus_faults=0.5, trips=0.7)
TICKS_S, NOISE_PU, CHUNK = np.arange(240) / 60, 1e-4, 50


def recordings(case, protocol, count, share, rng):
    """Each fault's recording at 30 frames/s, its clearing, whether the grid holds for 10 s, and
    when its rotors part by 360 degrees, if that is within the recording."""
    solver, names = FaultSolver(case, 10), [f"Bus {n}" for n in case.bus_numbers]
    for first in range(0, count, CHUNK):
        faults = protocol.draw(solver.system.branches, first, min(CHUNK, count - first), rng)
        faults = faults.with_columns(fault_start_s=0.7 + rng.random(len(faults)) / 30)
        found = solver.solve(scenario_of(faults), TICKS_S)
        cleared_s = faults["fault_start_s"] + faults["duration_s"]
        for k in np.flatnonzero(found.failure == 0).tolist():
            buses = rng.permutation(case.external)[: max(round(share * len(case.external)), 3)]
            frames = smoothed(found.waveform[k][:, buses], 3, axis=0)[::2]
            frames = frames + NOISE_PU * rng.standard_normal((*frames.shape, 2)) @ [1, 1j]
            values = np.stack([np.abs(frames), np.angle(frames, deg=True)], axis=2)
            pmus = tuple(names[bus] for bus in buses)
            lost = found.tick_spread_deg[k] > 360
            yield (
                pg.Recording(TICKS_S[::2], pmus, ("vm", "va"), values, 30, case.nominal_hz),
                cleared_s[k],
                found.stable[k],
                TICKS_S[lost.argmax()] if lost.any() else np.nan,
            )


def outcomes(model, faults):
    """For each fault: whether it holds, when the first verdict came, whether it was ever called
    stable or unstable, and how long before the slip the warning came."""
    rows = []
    for recording, cleared_s, holds, slip_s in faults:
        watcher = FaultWatcher(model)
        said = [one for one in (*watcher.feed(recording), *watcher.finish()) if not one.reason]
        warned_s = [one.decided_s for one in said if one.verdict == "unstable"]
        rows.append((
            holds,
            said[0].decided_s - cleared_s if said else np.inf,
            any(one.verdict == "stable" for one in said),
            bool(warned_s),
            slip_s - min(warned_s, default=np.inf),
        ))  # fmt: skip
    return [np.array(column) for column in zip(*rows, strict=True)]


def row(name, holds, delay_s, stable, unstable, warning_s):
    warning_s = warning_s[~np.isnan(warning_s)].clip(-9)
    low, middle = np.quantile(warning_s, [0.1, 0.5]) if warning_s.size else (np.nan, np.nan)
    print(
        f"| {name} | {(delay_s <= 0.3).mean():.0%} | {(delay_s <= 1).mean():.0%} | "
        f"{(stable & ~holds).sum()} of {(~holds).sum():,} | "
        f"{(unstable & holds).sum()} of {holds.sum():,} | {middle:.2f} s, {low:.2f} s |",
        flush=True,
    )


def quiet_frame_ms(model, pmus=1000, frames=600):
    values = [1, 0] + 1e-4 * np.random.default_rng(0).standard_normal((frames, pmus, 2))
    names = tuple(map(str, range(pmus)))
    stream = pg.Recording(np.arange(frames) / 30, names, ("vm", "va"), values, 30, 60)
    pieces, watcher = [stream.rows(slice(k, k + 1)) for k in range(frames)], FaultWatcher(model)
    began = time.process_time()
    for piece in pieces:
        watcher.feed(piece)
    return 1000 * (time.process_time() - began) / frames


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="any-grid")
    parser.add_argument("--faults", type=int, default=400)
    parser.add_argument("--share", type=float, default=1.0, help="of the buses that have a PMU")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    model, every = pg.load_model(options.model), []
    folder = Path(os.environ["PHASORGUARD_REFERENCE_DATA"]) / "grids"
    print("| Grid | Within 0.3 s | 1 s | Unstable called stable | The reverse | Warning |")
    for name, files in GRIDS.items():
        case, rng = pg.load_case(*(folder / f for f in files)), np.random.default_rng(options.seed)
        every.append(outcomes(model, recordings(case, FAULTS, options.faults, options.share, rng)))
        row(name, *every[-1])
    row("All", *map(np.concatenate, zip(*every, strict=True)))
    print(f"A quiet frame of 1,000 PMUs: {quiet_frame_ms(model):.3f} ms")


if __name__ == "__main__":
    main()
