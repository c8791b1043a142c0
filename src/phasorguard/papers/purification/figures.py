"""Figures 2 and 3, and the grid search."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from phasorguard.core.windows import CHANNELS, RATE_HZ, WINDOW_FRAMES
from phasorguard.papers.purification.paper import CONDITIONS
from phasorguard.purify.schedule import Schedule
from phasorguard.report.figures import TRACE_COLOURS, styled

NETWORK_NAMES = {"resnet50": "ResNet-50", "pooled": "The default network"}


def figures(results: dict[str, Any]) -> dict[str, Figure]:
    return {
        "Figure 2. One window through attack and purification": _example(results["example"]),
        "Figure 3. Distance between clean and attacked windows": _distances(results["columns"]),
        "The search over T, T* and S": _search(results["searches"]),
    }


@styled
def _example(stages: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(10, 4.6))
    grid = figure.subplots(len(CHANNELS), len(stages), sharex=True, sharey="row")
    for column, (name, stage) in zip(grid.T, stages.items(), strict=True):
        for axes, traces in zip(column, np.transpose(stage["traces"], (1, 2, 0)), strict=True):
            axes.set_prop_cycle(color=TRACE_COLOURS)
            axes.plot(np.arange(WINDOW_FRAMES) / RATE_HZ, traces, linewidth=0.6)
        column[0].set_title(f"{name}: called {stage['called']}")
        column[-1].set_xlabel("Seconds (3 PMUs, standardised)")
    for axes, channel in zip(grid[:, 0], CHANNELS, strict=True):
        axes.set_ylabel(channel)
    return figure


@styled
def _distances(columns: dict[str, Any]) -> Figure:
    figure, schedule = Figure(figsize=(10, 3.2)), Schedule()
    steps = [*range(schedule.truncated_steps), *schedule.visited]
    for axes, (network, own) in zip(figure.subplots(1, 2), columns.items(), strict=True):
        for condition in list(CONDITIONS)[1:]:
            axes.plot(own[condition]["distances"], marker="o", label=CONDITIONS[condition])
        axes.set_xticks(range(len(steps)), map(str, steps))
        axes.set(title=NETWORK_NAMES[network], xmargin=0.03, ylim=0)
        axes.set(xlabel="Step: forward to 4, then back", ylabel="Mean L2 distance")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure


@styled
def _search(searches: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(10, 3.2))
    for axes, (network, own) in zip(figure.subplots(1, 2), searches.items(), strict=True):
        for rescaled, label in ((False, "As printed"), (True, "Beta times 1000 / T")):
            tried = [one for one in own["diffusion"]["tried"] if one["rescaled"] == rescaled]
            noise = [Schedule(*list(one.values())[:4]).noise_to_signal for one in tried]
            accuracy, size = np.transpose([(one["accuracy"], one["examples"]) for one in tried])
            axes.scatter(noise, 100 * accuracy, 4 + 50 * size / size.max(), alpha=0.6, label=label)
        axes.set(title=NETWORK_NAMES[network], xscale="log", xmargin=0.03)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(xlabel="Noise to signal (larger marks lasted longer)", ylabel="Accuracy (%)")
    axes.legend()
    return figure
