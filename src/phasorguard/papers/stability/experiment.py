"""Trains every model that the tables need. Each result is kept on disk, so a killed run resumes."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from phasorguard.core.resume import kept
from phasorguard.core.workers import Progress
from phasorguard.grid.bundled import bundled_case
from phasorguard.learn.scores import confusion_matrix, f1_scores
from phasorguard.simulate.stability.dataset import simulate_stability
from phasorguard.stability.columns import is_part, parse
from phasorguard.stability.damage import PAPER_LEVELS, damaged, value_range
from phasorguard.stability.selector import RoughSetSelector
from phasorguard.stability.table import Cases, read_cases
from phasorguard.stability.training.learners import EPOCHS, LEARNERS, Fitted, fit_learner
from phasorguard.stability.training.tuning import tune

DATA_SETS = ("DATA_A", "DATA_B", "DATA_C")
NORMALISATIONS = ("none", "batch", "layer")
SELECTIONS = ("all", "reduct", "bus 1 dropped", "random")


@dataclass(frozen=True)
class Effort:
    training: int = 12_000
    validation: int = 2000
    test: int = 2034
    seeds: int = 3
    trials: int = 15
    epochs: int = EPOCHS
    mapped: int = 1000
    """Test cases in the t-SNE."""


QUICK = Effort(1500, 500, 500, 2, 2, 6, 200)


@dataclass(frozen=True)
class Run:
    """One cell of a table. The paper's plain Transformer has no normalisation."""

    model: str = "transformer"
    features: str = "DATA_C"
    normalisation: str = "none"
    damage: int = 0
    """From 1 to 3, a level that the model is trained and tested on."""

    @property
    def key(self) -> str:
        return " ".join(map(str, asdict(self).values()))


NRS_TRANSFORMER = Run(features="reduct", normalisation="layer")
DAMAGE_ROWS = {"nrs": NRS_TRANSFORMER} | {name: Run(name) for name in LEARNERS}


def selection_run(selection: str) -> Run:
    return Run(features="DATA_C" if selection == "all" else selection, normalisation="layer")


RUNS = tuple(dict.fromkeys([
    *(Run(name, features) for features in DATA_SETS[::-1] for name in LEARNERS),
    *(Run(normalisation=kind) for kind in NORMALISATIONS),
    *map(selection_run, SELECTIONS),
    *(replace(run, damage=level) for run in DAMAGE_ROWS.values() for level in (1, 2, 3)),
]))  # fmt: skip


class Experiment:
    def __init__(self, folder: Path, effort: Effort, seed: int) -> None:
        self.folder, self.effort, self.seed = folder, effort, seed

    @cached_property
    def splits(self) -> list[Cases]:
        """Training, validation and test cases. Every case is a scenario of its own."""
        edges = np.cumsum([0, self.effort.training, self.effort.validation, self.effort.test])
        cases = read_cases(
            simulate_stability(bundled_case("ieee39"), int(edges[-1]), seed=self.seed)
        )
        return [cases[first:stop] for first, stop in pairwise(edges)]

    def _damaged(self, level: int) -> list[Cases]:
        if not level:
            return self.splits
        limits, rng = value_range(self.splits[0].x), np.random.default_rng([self.seed, level])
        return [
            replace(part, x=damaged(part.x, limits, *PAPER_LEVELS[level - 1], rng))
            for part in self.splits
        ]

    def settings(self, name: str) -> dict[str, Any]:
        def search() -> dict[str, Any]:
            fixed = {"normalisation": "none"} if name == "transformer" else None
            effort, (training, validation, _) = self.effort, self.splits
            journal = self.folder / "search.log"
            return tune(
                name,
                training,
                validation,
                trials=effort.trials,
                journal=journal,
                fixed=fixed,
                epochs=effort.epochs,
                seed=self.seed,
            )[0]

        return kept(self.folder / f"settings {name}", search)

    def reduct(self, level: int = 0) -> dict[str, Any]:
        """On damaged data the radii are larger, as every sample is further from its neighbours."""

        def reduce() -> dict[str, Any]:
            training, validation, _ = self._damaged(level)
            selector = RoughSetSelector((0.15, 0.3, 0.5)) if level else RoughSetSelector()
            selector.fit(training.x, training.stable, (validation.x, validation.stable))
            columns = [training.columns[k] for k in selector.reduct_]
            return {
                "columns": columns,
                "radius": selector.radius_,
                "dependency": selector.dependency_,
            }

        return kept(self.folder / f"reduct {level}", reduce)

    def _kept_columns(self, run: Run, repeat: int) -> np.ndarray:
        columns = self.splits[0].columns
        if run.features == "reduct":
            return np.isin(columns, self.reduct(run.damage)["columns"])
        if run.features == "random":
            return np.random.default_rng([self.seed, repeat]).permutation(
                np.isin(columns, self.reduct()["columns"])
            )
        if run.features == "bus 1 dropped":
            return np.array([(parse(name) or (0,))[-1] != 1 for name in columns])
        return ~is_part(columns, {"DATA_A": "va", "DATA_B": "vm", "DATA_C": ""}[run.features])

    def _fit(self, run: Run, repeat: int) -> tuple[Fitted, np.ndarray]:
        kept, settings = self._kept_columns(run, repeat), self.settings(run.model)
        if run.model == "transformer":
            settings["normalisation"] = run.normalisation
        training, validation, _ = (part.keeping(kept) for part in self._damaged(run.damage))
        return fit_learner(
            run.model, settings, training, validation, self.seed + repeat, self.effort.epochs
        ), kept

    def result(self, run: Run, repeat: int) -> dict[str, Any]:
        def train() -> dict[str, Any]:
            fitted, kept = self._fit(run, repeat)

            def scores(level: int) -> dict[str, float]:
                test = self._damaged(level)[2]
                confusion = confusion_matrix(test.stable, fitted.predict(test.x[:, kept]), 2)
                unstable, stable = np.nan_to_num(f1_scores(confusion)).tolist()
                return {
                    "accuracy": float(confusion.trace() / len(test)),
                    "f1_unstable": unstable,
                    "f1_stable": stable,
                }

            untrained_for = (
                [scores(level) for level in (1, 2, 3)] if run in DAMAGE_ROWS.values() else []
            )
            return scores(run.damage) | {
                "seconds": fitted.seconds,
                "curve": fitted.curve,
                "on_damaged": untrained_for,
            }

        # An SVM draws nothing at random, so one fit serves every seed.
        return kept(self.folder / f"run {run.key} {0 if run.model == 'svm' else repeat}", train)

    def maps(self) -> dict[str, Any]:
        """Figure 5."""

        def project() -> dict[str, Any]:
            stages, test = self._fit(Run(), 0)[0].stages, self.splits[2][: self.effort.mapped]
            assert stages is not None
            points = [
                TSNE(random_state=0).fit_transform(view).astype(float).round(2).tolist()
                for view in stages(test.x)
            ]
            return {"stable": test.stable.tolist(), "points": points}

        return kept(self.folder / "maps", project)

    def run_all(self, progress: Progress) -> dict[str, Any]:
        runs = {}
        for run in RUNS:
            runs[run.key] = [self.result(run, repeat) for repeat in range(self.effort.seeds)]
            progress(len(runs), len(RUNS))
        return {
            "seed": self.seed,
            "effort": asdict(self.effort),
            "unstable_share": float(
                1 - np.concatenate([part.stable for part in self.splits]).mean()
            ),
            "settings": {name: self.settings(name) for name in LEARNERS},
            "reducts": [self.reduct(level) for level in range(4)],
            "runs": runs,
            "maps": self.maps(),
        }
