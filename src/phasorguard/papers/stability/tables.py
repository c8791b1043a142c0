"""Tables 2 to 7, with the paper's figure beside each of ours."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import t as student

from phasorguard.papers.stability import paper
from phasorguard.papers.stability.experiment import (
    DAMAGE_ROWS,
    DATA_SETS,
    NORMALISATIONS,
    SELECTIONS,
    Run,
    selection_run,
)
from phasorguard.stability.damage import PAPER_LEVELS
from phasorguard.stability.training.learners import LEARNERS

Cell = dict[str, Any]
_LEVELS = [f"noise {noise:g}, {share:.0%} replaced" for noise, share in PAPER_LEVELS]


def _scored(
    repeats: list[dict[str, Any]], cases: int, reported: tuple[float, float] | None
) -> Cell:
    """The 95 % interval joins the spread between seeds to the sampling of the test cases."""
    accuracy = np.array([repeat["accuracy"] for repeat in repeats])
    between = student.ppf(0.975, len(accuracy) - 1) * accuracy.std(ddof=1) / np.sqrt(len(accuracy))
    sampling = 1.96 * np.sqrt(accuracy.mean() * (1 - accuracy.mean()) / cases)
    return {
        "accuracy_percent": 100 * float(accuracy.mean()),
        "interval": 100 * float(np.hypot(between, sampling)),
        **{
            name: float(np.mean([repeat[name] for repeat in repeats]))
            for name in ("f1_unstable", "f1_stable")
        },
        "paper": reported and {"accuracy_percent": reported[0], "f1": reported[1]},
    }


def tables(results: dict[str, Any]) -> list[dict[str, Any]]:
    runs, cases = results["runs"], results["effort"]["test"]

    def scored(run: Run, reported: tuple[float, float] | None) -> Cell:
        return _scored(runs[run.key], cases, reported)

    def timed(name: str, level: int) -> Cell:
        seconds = np.mean([repeat["seconds"] for repeat in runs[Run(name, damage=level).key]])
        return {
            "seconds": float(seconds),
            "paper": name in paper.TABLE_7 and {"seconds": paper.TABLE_7[name][level]},
        }

    def reported(table: dict[str, Any], name: str, k: int) -> tuple[float, float] | None:
        return table[name][k] if name in table else None

    def table(title: str, columns: Any, rows: dict[str, list[Cell]]) -> dict[str, Any]:
        return {
            "title": title,
            "columns": list(columns),
            "rows": {paper.NAMES.get(name, name): row for name, row in rows.items()},
        }

    return [
        table(
            "Table 2. The models on voltages (A), angles (B) and both (C)",
            DATA_SETS,
            {
                name: [
                    scored(Run(name, data), reported(paper.TABLE_2, name, k))
                    for k, data in enumerate(DATA_SETS)
                ]
                for name in LEARNERS
            },
        ),
        table(
            "Table 3. Training time on DATA_C",
            ["clean"],
            {name: [timed(name, 0)] for name in LEARNERS},
        ),
        table(
            "Table 4. Normalisation in the Transformer",
            ["DATA_C"],
            {
                kind: [scored(Run(normalisation=kind), paper.TABLE_4[kind])]
                for kind in NORMALISATIONS
            },
        ),
        table(
            "Table 5. Features for the Transformer with layer normalisation",
            ["DATA_C"],
            {kind: [scored(selection_run(kind), paper.TABLE_5.get(kind))] for kind in SELECTIONS},
        ),
        table(
            "Table 6. Damaged data, trained on it",
            _LEVELS,
            {
                name: [
                    scored(replace(run, damage=k + 1), reported(paper.TABLE_6, name, k))
                    for k in range(3)
                ]
                for name, run in DAMAGE_ROWS.items()
            },
        ),
        table(
            "Table 6b. Damaged data, trained on clean data",
            _LEVELS,
            {
                name: [
                    _scored([one["on_damaged"][k] for one in runs[run.key]], cases, None)
                    for k in range(3)
                ]
                for name, run in DAMAGE_ROWS.items()
            },
        ),
        table(
            "Table 7. Training time on damaged data",
            ["clean", *_LEVELS],
            {name: [timed(name, k) for k in range(4)] for name in LEARNERS},
        ),
    ]
