"""Plots of a recording and of its findings."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from phasorguard.core.finding import Finding
from phasorguard.core.recording import QUANTITIES, Recording
from phasorguard.core.traces import median
from phasorguard.core.windows import KINDS
from phasorguard.detect.findings import Findings
from phasorguard.detect.overview import LONGEST_DETAIL_S
from phasorguard.detect.panels import moving_most, panels_of
from phasorguard.prepare.stretches import Stretch
from phasorguard.report.figures import KIND_COLOURS, MUTED, TRACE_COLOURS, styled

MOST_PMUS = 48


def _draw_all(axes: Axes, time_s: np.ndarray, values: np.ndarray, colour: str) -> None:
    shown = moving_most(values, MOST_PMUS)
    lines = np.stack(np.broadcast_arrays(time_s, shown), axis=-1)
    alpha = min(1.0, 2.5 / len(shown) ** 0.5)
    axes.add_collection(
        LineCollection(list(lines), colors=colour, linewidths=0.6, alpha=alpha, rasterized=True)
    )
    axes.autoscale_view()


@styled
def plot_overview(findings: Findings) -> Figure:
    recording, (time_s, traces) = findings.recording, findings.overview.traces.lines()
    panels = panels_of(recording, traces, median(traces))
    figure = Figure(figsize=(11, 1.6 * len(panels) + 1.6))
    *axes, strip = figure.subplots(
        len(panels) + 1, sharex=True, height_ratios=[*[3] * len(panels), 2]
    )
    for panel, (label, values) in zip(axes, panels.items(), strict=True):
        _draw_all(panel, time_s, values, "#334155")
        panel.set_ylabel(label)
        # A fault would flatten everything else, and has its own plot below.
        low, high = np.nanquantile([np.fmin.reduce(values), np.fmax.reduce(values)], [0.005, 0.995])
        if high > low:
            panel.set_ylim(low - 0.25 * (high - low), high + 0.25 * (high - low))
    time_s, chances = findings.overview.chances.lines()
    for kind, chance in zip(KINDS, chances, strict=True):
        strip.plot(time_s, chance, color=KIND_COLOURS[kind], label=kind, rasterized=True)
    strip.set(
        ylabel="Window\nprobability",
        xlabel="Seconds from the first sample",
        ylim=(-0.05, 1.05),
        xlim=(0, recording.duration_s),
    )
    figure.legend(*strip.get_legend_handles_labels(), loc="outside lower right", ncols=len(KINDS))
    for panel in (*axes, strip):
        across = {"yrange": (0, 1), "transform": panel.get_xaxis_transform(), "linewidth": 0}
        panel.broken_barh(
            [(a, b - a) for a, b in findings.not_enough_data], color=MUTED, alpha=0.35, **across
        )
        for kind, colour in KIND_COLOURS.items():
            spans = [(one.start_s, one.end_s - one.start_s) for one in findings if one.kind == kind]
            panel.broken_barh(spans, color=colour, alpha=0.1, **across)
            panel.vlines(
                [start for start, _ in spans],
                0,
                1,
                colour,
                linewidth=0.9,
                transform=across["transform"],
            )
    for number, one in enumerate(findings[:100], 1):
        shift = {"voltage": -7, "oscillation": 7}.get(one.kind, 0)
        axes[0].annotate(
            str(number),
            (one.start_s, 1),
            (shift, 3),
            axes[0].get_xaxis_transform(),
            "offset points",
            color=KIND_COLOURS[one.kind],
            ha="center",
            weight="bold",
        )
    return figure


@styled
def plot_finding(recording: Recording, finding: Finding, part: Stretch) -> Figure:
    level = median(part.traces[..., part.time_s < finding.start_s - 0.1])
    panels = panels_of(
        recording, part.traces, np.where(np.isnan(level), median(part.traces), level)
    )
    # A report has up to twenty of these, and fitting their margins would draw each twice.
    figure = Figure(figsize=(11, 2.6), layout="none")  # type: ignore[arg-type]
    figure.subplots_adjust(left=0.07, right=0.985, bottom=0.28, top=0.97, wspace=0.38)
    for axes, (label, values) in zip(
        figure.subplots(1, max(len(panels), 1), squeeze=False)[0], panels.items(), strict=False
    ):
        _draw_all(axes, part.time_s, values, "#cbd5e1")
        lines = [
            axes.plot(
                part.time_s, values[recording.pmus.index(pmu)], color=colour, zorder=3 - k / 10
            )[0]
            for k, (pmu, colour) in enumerate(zip(finding.pmus[:3], TRACE_COLOURS, strict=False))
        ]
        axes.axvline(finding.start_s, color=KIND_COLOURS[finding.kind], linestyle=":")
        axes.set(ylabel=label, xlabel="Seconds")
    if panels and lines:
        figure.legend(
            lines, [f" {pmu[:48]}" for pmu in finding.pmus[:3]], loc="lower left", ncols=3
        )
    return figure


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
