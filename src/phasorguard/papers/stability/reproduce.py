"""Runs the stability paper's experiment and writes its report."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from phasorguard.core.files import PathLike
from phasorguard.core.resume import resumable
from phasorguard.core.workers import Progress, no_progress
from phasorguard.papers.publish import publish
from phasorguard.papers.stability.experiment import QUICK, Effort, Experiment
from phasorguard.papers.stability.figures import figures
from phasorguard.papers.stability.stability_claims import claims
from phasorguard.papers.stability.tables import tables


def reproduce_stability(
    out: PathLike, *, quick: bool = False, seed: int | None = None, progress: Progress = no_progress
) -> dict[str, Any]:
    """Write `report.html` and `results.json` into the folder `out`. A killed run resumes."""
    effort = QUICK if quick else Effort()
    with resumable(Path(out) / "results", asdict(effort), seed) as (folder, seed):
        results = Experiment(folder, effort, seed).run_all(progress)
        results = {"tables": tables(results), "quick": quick} | results
        publish("stability_study.html", folder, results, figures(results), claims=claims(results))
    return results
