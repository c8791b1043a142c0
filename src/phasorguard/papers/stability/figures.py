"""Figures 4, 5, 6 and 8."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from phasorguard.papers.stability.experiment import NORMALISATIONS, SELECTIONS, Run, selection_run
from phasorguard.papers.stability.paper import NAMES
from phasorguard.report.figures import styled
from phasorguard.stability.networks import NETWORKS

_STAGES = ("(a) Input", "(b) Before attention", "(c) After attention", "(d) After the encoder")


def figures(results: dict[str, Any]) -> dict[str, Figure]:
    return {
        "Figure 4. Training on DATA_C": _curves(
            results, {NAMES[name]: Run(name) for name in NETWORKS}
        ),
        "Figure 5. t-SNE of test cases through the Transformer": _maps(results["maps"]),
        "Figure 6. Training with each normalisation": _curves(
            results, {kind: Run(normalisation=kind) for kind in NORMALISATIONS}
        ),
        "Figure 8. Training on each set of features": _curves(
            results, {kind: selection_run(kind) for kind in SELECTIONS}
        ),
    }


@styled
def _curves(results: dict[str, Any], runs: dict[str, Run]) -> Figure:
    figure = Figure(figsize=(10, 3.2))
    axes = figure.subplots()
    for label, run in runs.items():
        curves = 100 * np.array([repeat["curve"] for repeat in results["runs"][run.key]])
        epochs = 1 + np.arange(curves.shape[1])
        (line,) = axes.plot(epochs, curves.mean(axis=0), label=label, linewidth=1.4)
        axes.fill_between(
            epochs,
            curves.min(axis=0),
            curves.max(axis=0),
            color=line.get_color(),
            alpha=0.12,
            linewidth=0,
        )
    axes.set(xlabel="Epoch (bands span the seeds)", ylabel="Validation accuracy (%)")
    axes.legend(loc="lower right", ncols=2)
    return figure


@styled
def _maps(maps: dict[str, Any]) -> Figure:
    figure, stable = Figure(figsize=(10, 2.9)), np.array(maps["stable"])
    for axes, title, points in zip(
        figure.subplots(1, 4), _STAGES, np.array(maps["points"]), strict=True
    ):
        for label, own, colour in (("unstable", ~stable, "#c2410c"), ("stable", stable, "#1d4ed8")):
            axes.scatter(
                *points[own].T, s=4, color=colour, linewidths=0, label=label, rasterized=True
            )
        axes.set(title=title, xticks=[], yticks=[], xmargin=0.04)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, markerscale=3
    )
    return figure
