"""The plot of a recording before and after purification."""

import numpy as np
from matplotlib.figure import Figure

from phasorguard.core.recording import QUANTITIES, Recording
from phasorguard.detect.overview import LONGEST_DETAIL_S
from phasorguard.report.figures import MUTED, TRACE_COLOURS, styled


@styled
def plot_purification(before: Recording, after: Recording, method: str) -> Figure:
    """For each channel, the PMU that moves most, over the first LONGEST_DETAIL_S."""
    shown = [name for name in before.quantities if np.isfinite(before[name]).any()]
    figure, rows = Figure(figsize=(11, 0.6 + 1.7 * len(shown))), before.time_s < LONGEST_DETAIL_S
    for axes, name in zip(
        figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0], shown, strict=True
    ):
        k = np.nan_to_num(
            np.fmax.reduce(before[name][rows]) - np.fmin.reduce(before[name][rows])
        ).argmax()
        axes.plot(
            before.time_s[rows], before[name][rows, k], color=MUTED, linewidth=1.8, label="before"
        )
        axes.plot(
            after.time_s[rows],
            after[name][rows, k],
            color=TRACE_COLOURS[2],
            linewidth=0.7,
            label=f"after {method}",
        )
        axes.set_title(f"{before.pmus[k]}: {QUANTITIES[name]}", loc="left")
    axes.set_xlabel("Seconds from the first sample")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure
