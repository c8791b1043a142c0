"""Runs the stability paper's experiment and writes its report."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from phasorguard.core.files import PathLike, atomic
from phasorguard.core.resume import resume_folder
from phasorguard.core.workers import Progress, no_progress
from phasorguard.report.figures import inline_svg
from phasorguard.report.page import write_page
from phasorguard.studies.stability.experiment import QUICK, Effort, Experiment
from phasorguard.studies.stability.figures import figures
from phasorguard.studies.stability.tables import tables


def reproduce_stability(
    out: PathLike, *, quick: bool = False, seed: int | None = None, progress: Progress = no_progress
) -> dict[str, Any]:
    """Write `report.html` and `results.json` into the folder `out`. A killed run resumes."""
    effort = QUICK if quick else Effort()
    folder, seed = resume_folder(Path(out) / "results", asdict(effort), seed)
    results = Experiment(folder, effort, seed).run_all(progress)
    results = {"tables": tables(results), "quick": quick} | results
    with atomic(Path(out) / "results.json") as scratch:
        scratch.write_text(json.dumps(results), "utf-8")
    plots = {title: inline_svg(figure) for title, figure in figures(results).items()}
    write_page("stability_study.html", Path(out) / "report.html", figures=plots, **results)
    shutil.rmtree(folder)
    return results
