"""Plots of simulations."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from phasorguard.report.figures import TRACE_COLOURS, styled
from phasorguard.simulate.trajectory import Trajectory, island_angles

MOST_LINES, MOST_BARS = 60, 40


@styled
def plot_trajectory(run: Trajectory) -> Figure:
    figure = Figure(figsize=(9, 9.5))
    axes = figure.subplots(4, sharex=True)
    relative = run.rotor_angle_deg - island_angles(run.rotor_angle_deg, run.island, run.island)
    panels = (
        ("Voltage (pu)", run.vm_pu, [f"bus {bus}" for bus in run.buses]),
        ("Rotor angle from the mean (°)", relative, run.machines),
        ("Rotor speed (Hz)", run.speed_pu * run.case.nominal_hz, run.machines),
        ("Change of power (MW)", run.p_mw - run.p_mw[0], run.units),
    )
    for panel, (label, values, names) in zip(axes, panels, strict=True):
        moved = np.argsort(np.nanmin(values, axis=0) - np.nanmax(values, axis=0))[:MOST_LINES]
        panel.plot(
            run.time_s, values[:, moved[len(TRACE_COLOURS) :]], color="#cbd5e1", linewidth=0.6
        )
        for k, colour in zip(moved, TRACE_COLOURS, strict=False):
            panel.plot(run.time_s, values[:, k], color=colour, label=names[k])
        panel.set_ylabel(label)
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1), title="Moved most")
    axes[0].set_title(
        f"{run.case.name}: largest rotor spread {run.max_spread_deg:.1f} degrees", loc="left"
    )
    axes[-1].set_xlabel("Time (s)")
    return figure


@styled
def plot_screen(table: pl.DataFrame, name: str) -> Figure:
    worst = table.drop_nulls("critical_clearing_s").head(MOST_BARS)
    figure = Figure(figsize=(8, 1.2 + 0.2 * worst.height))
    axes = figure.subplots()
    labels = [
        f"{row['from_bus']}-{row['to_bus']} ({row['circuit']}) at bus {row['fault_bus']}"
        + ("" if row["trips"] else ", no trip")
        for row in worst.iter_rows(named=True)
    ]
    milliseconds = 1000 * worst["critical_clearing_s"].to_numpy()
    bars = axes.barh(range(worst.height), milliseconds, color=TRACE_COLOURS[0], zorder=2)
    axes.bar_label(bars, fmt="%.0f", padding=3)
    axes.set_yticks(range(worst.height), labels)
    axes.set(xlabel="Critical clearing time (ms)", ylim=(worst.height, -1), xmargin=0.08)
    axes.grid(False, axis="y")
    axes.set_title(f"{name}: the worst {worst.height} of {table.height} line faults", loc="left")
    return figure
