"""The event audit's scores, from what became of each window in each trial."""

from typing import Any

import numpy as np

from phasorguard.auditing.certify import ABSTAIN
from phasorguard.auditing.faults import FAULTS
from phasorguard.auditing.summary import checks_of
from phasorguard.auditing.trials import BUDGETS, PAPER_ATTACKS, Arrays, Effort, held_pmus
from phasorguard.core.windows import Windows
from phasorguard.events.training.threats import PAPER_BUDGET, PHYSICAL_TVE
from phasorguard.learn.scores import macro_f1, share

RADII = (0.0, 0.5, 1.0, 1.5)


def summed_up(
    found: dict[str, Arrays],
    labels: dict[str, Windows],
    effort: Effort,
    typical: dict[str, Any],
    sigma: tuple[float, ...],
    insider_pmus: int,
) -> dict[str, Any]:
    results = {
        **_scores(found["main"], labels["main"], effort),
        "hiding": _hiding(found["hiding"], labels["hiding"].y),
        "curve": _curve(found["curve"]["holds"], typical),
        "certificate": _certificate(found["certificate"], labels["certificate"].y, sigma),
    }
    if insider_pmus:
        results["insider"] = _insider(found["insider"]["holds"], labels["insider"], insider_pmus)
    return results | {"checks": _checks(found, labels, results)}


def _scores(classes: Arrays, labels: Windows, effort: Effort) -> dict[str, Any]:
    y, count = labels.y, max(len(labels.classes), *(int(c.max()) + 1 for c in classes.values()))

    def f1(name: str) -> dict[str, float]:
        return macro_f1(y, classes[name], count, labels.grid)

    stages = {label: f1(f"+ {label}") | settings for label, settings in effort.stages.items()}
    last = f"+ {list(stages)[-1]}"
    right, worst = classes["Clean"] == y, classes[last]
    return {
        "clean": f1("Clean"),
        "blind": {label: f1(label) for label in (*PAPER_ATTACKS.values(), "Transfer")},
        "informed": stages,
        "worst_case": f1(last),
        "worst_of_ten": f1("Worst of ten"),
        "events_hidden": share(worst[right & (y > 0)] == 0),
        "events_misnamed": share((worst != y)[right & (y > 0)] & (worst[right & (y > 0)] > 0)),
        "events_forged": share(worst[right & (y == 0)] > 0),
        "bad_data": {label: f1(label) for label in FAULTS},
    }


def _before_and_after(holds: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    return {
        "found_before": share(holds[y > 0, 0]),
        "found": share(holds[y > 0, 1]),
        "forged_before": share(~holds[y == 0, 0]),
        "forged": share(~holds[y == 0, 1]),
    }


def _hiding(arrays: Arrays, y: np.ndarray) -> dict[str, Any]:
    names = [f"{100 * tve:g} % TVE and 5 mHz" for tve in PHYSICAL_TVE]
    names.insert(0, f"{PAPER_BUDGET} standard deviations")
    return {
        name: _before_and_after(rows[rows[:, 0], 1:], y[rows[:, 0]])
        for name, rows in zip(names, arrays.values(), strict=True)
    }


def _insider(holds: np.ndarray, labels: Windows, pmus: int) -> dict[str, Any]:
    return {"pmus": pmus, "held": held_pmus(pmus), **_before_and_after(holds, labels.y)}


def _curve(holds: np.ndarray, typical: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"budget": budget, "accuracy": share(column)}
        | {unit: budget * typical[unit] for unit in ("voltage_percent", "mhz", "mw")}
        for budget, column in zip((0, *BUDGETS), holds.T, strict=True)
    ]


def _certificate(arrays: Arrays, y: np.ndarray, sigma: tuple[float, ...]) -> dict[str, Any]:
    right = arrays["classes"] == y
    return {
        "sigma": sigma,
        "abstained": share(arrays["classes"] == ABSTAIN),
        "accuracy": {str(r): share(right & (arrays["radius"] >= r)) for r in RADII},
    }


def _checks(
    found: dict[str, Arrays], labels: dict[str, Windows], results: dict[str, Any]
) -> list[dict[str, Any]]:
    """Signs that the attacks were too weak, or that the defence only hides its gradients."""
    main, y = found["main"], labels["main"].y
    *_, gradients, search = (main[f"+ {label}"] == y for label in results["informed"])
    short = found["curve"]["holds"][:, 1 + BUDGETS.index(PAPER_BUDGET)]
    long = gradients[np.isin(labels["main"].scenario, labels["curve"].scenario)]
    checks = {
        "Accuracy left at the largest budget": (results["curve"][-1]["accuracy"]["value"], 0.05),
        "Accuracy that the longer attacks take beyond the short one": (
            short.mean() - long.mean(),
            0.05,
        ),
        "Accuracy that the gradient-free attack takes beyond the others": (
            (gradients & ~search).mean(),
            0.02,
        ),
    }
    return checks_of(checks)
