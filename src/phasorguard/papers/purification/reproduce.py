"""Runs the purification paper's experiment and writes its report."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from phasorguard.core.files import PathLike
from phasorguard.core.resume import resumable
from phasorguard.core.workers import Progress, no_progress
from phasorguard.events.training.train import Design
from phasorguard.learn.loop import best_device
from phasorguard.papers.publish import publish
from phasorguard.papers.purification import paper
from phasorguard.papers.purification.experiment import QUICK, Effort, Experiment
from phasorguard.papers.purification.figures import NETWORK_NAMES, figures
from phasorguard.papers.purification.purification_claims import claims


def reproduce_purification(
    out: PathLike,
    *,
    quick: bool = False,
    resnet_width: int | None = None,
    seed: int | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Write `report.html` and `results.json` into the folder `out`. A killed run resumes.

    ResNet-50 has its usual width of 64 on CUDA, and otherwise 16, which is nine times faster.
    """
    width = Design(width=resnet_width).width or (64 if best_device().type == "cuda" else 16)
    effort = QUICK if quick else Effort(width)
    with resumable(Path(out) / "results", asdict(effort), seed) as (folder, seed):
        results = Experiment(folder, effort, seed).run_all(progress)
        results |= {"quick": quick, "paper": {"f1": paper.TABLE_I, "times_ms": paper.TABLE_II_MS}}
        names = {"labels": paper, "networks": NETWORK_NAMES, "claims": claims(results)}
        publish("purification_study.html", folder, results, figures(results), **names)
    return results
