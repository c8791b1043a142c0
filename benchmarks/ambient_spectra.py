"""Simulated ambient spectra beside those of the reference recordings.

PHASORGUARD_REFERENCE_DATA=... python benchmarks/ambient_spectra.py PLOT.png
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import periodogram

import phasorguard as pg
from phasorguard.prepare.channels import prepare
from phasorguard.prepare.stretches import between
from phasorguard.report.figures import TRACE_COLOURS, save_plot, styled
from phasorguard.simulate.events.grids import random_grid
from phasorguard.simulate.events.scenes import integrate, quiet_scene, record

QUIET_UNTIL_S = {
    "isone_ambient.csv": 37,
    "one_pmu_frequency_drop.csv": 73,
    "contest_case1.csv.gz": 25,
}
TITLES = (
    "P, relative to the flow",
    "Q, relative to the flow",
    "Voltage, relative",
    "Frequency (Hz)",
)
HERTZ = np.arange(1, 181) / 12


def spectrum(traces):
    """The median over PMUs and 12 s windows, (4, frequencies)."""
    windows = (
        traces[..., : traces.shape[-1] // 360 * 360].reshape(len(traces), 4, -1, 360).astype(float)
    )
    mean = windows.mean(axis=-1, keepdims=True)
    flow = np.hypot(mean[:, 0], mean[:, 1])
    level = np.stack([flow, flow, mean[:, 2], np.ones_like(flow)], axis=1)
    return np.nanmedian(periodogram((windows - mean) / level, 30, "hann")[1], axis=(0, 2))[:, 1:]


def simulated(number):
    rng = np.random.default_rng([5, number])
    grid = random_grid("train", rng)
    scenes = [quiet_scene(grid, 6, 42, rng) for _ in range(8)]
    ticks = range(int(42 * grid.case.nominal_hz))
    results, _ = integrate(
        grid, [scene.disturbances for scene in scenes], ticks, [scene.loads for scene in scenes]
    )
    return [
        spectrum(prepare(record(grid, *pair, rng)).traces[..., 150:])
        for pair in zip(scenes, results.voltage, strict=True)
    ]


@styled
def main():
    warnings.simplefilter("ignore", RuntimeWarning)
    folder = Path(os.environ["PHASORGUARD_REFERENCE_DATA"]) / "recordings"
    low, middle, high = np.nanquantile(
        [one for k in range(50) for one in simulated(k)], [0.05, 0.5, 0.95], axis=0
    )
    real = {
        name: spectrum(between(pg.read(folder / name), 1, end_s).traces)
        for name, end_s in QUIET_UNTIL_S.items()
    }
    for name, own in real.items():
        print(
            f"{name}: {((own >= low) & (own <= high)).mean():.0%} of its spectrum is inside the "
            "simulated band"
        )
    figure = Figure(figsize=(12, 3.4))
    for k, axes in enumerate(figure.subplots(1, 4)):
        axes.fill_between(HERTZ, low[k], high[k], color="#e2e8f0", label="simulated, 5 to 95 %")
        axes.loglog(HERTZ, middle[k], color="#64748b", label="simulated, median")
        for (name, own), colour in zip(real.items(), TRACE_COLOURS, strict=False):
            axes.loglog(HERTZ, own[k], color=colour, label=name)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_major_formatter("{x:.0e}")
        axes.set(title=TITLES[k], xlabel="Hz", ylabel="Power per hertz" * (k == 0))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    save_plot(figure, sys.argv[1])


if __name__ == "__main__":
    main()
