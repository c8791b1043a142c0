"""Audits a stability model against an attacker who moves every phasor a little."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from phasorguard.auditing.summary import checks_of
from phasorguard.core.errors import InputError
from phasorguard.core.workers import Progress
from phasorguard.io.formats import TableLike
from phasorguard.learn.scores import share
from phasorguard.stability.assessment import STABLE, UNCERTAIN
from phasorguard.stability.calibration import DEFAULT, GUARDED_TVES, STRICT
from phasorguard.stability.model import StabilityModel
from phasorguard.stability.phasor_error import PhasorError
from phasorguard.stability.table import read_cases

GUARDED_TVE = GUARDED_TVES[DEFAULT]
TVES = (0.001, GUARDED_TVE, GUARDED_TVES[STRICT], 0.1)


def audit_stability(
    data: TableLike, model: StabilityModel, quick: bool, seed: int, progress: Progress
) -> dict[str, Any]:
    cases, steps = read_cases(data), 10 if quick else 30
    cases = cases[np.random.default_rng(seed).permutation(len(cases))[: 500 if quick else 6000]]
    error = PhasorError(model.columns)
    if not error.applies or not set(np.array(model.columns)[model.in_tables]) <= set(cases.columns):
        raise InputError(
            f"the audit needs a model of voltage phasors, and labelled cases with the columns of "
            f"{model.file.name}: make them with 'phasorguard simulate stability'"
        )
    x = np.full((len(cases), len(model.columns)), np.nan, np.float32)
    own = [cases.columns.index(name) for name in np.array(model.columns)[model.in_tables]]
    x[:, model.in_tables] = cases.x[:, own]
    assessor, bounds = model.module().requires_grad_(False), model.card["calibration"]["clean"]

    def both(sign: int, moved: Tensor) -> Tensor:
        """The smaller of the two margins to "stable", squashed because the first is far steeper."""
        logit, _, _, guarded = assessor(moved)
        margins = [
            (logit - bounds["stable_above"]) / 10,
            guarded[:, DEFAULT] - bounds["guarded_above"],
        ]
        return -sign * torch.stack(margins).asinh().neg().logsumexp(dim=0)

    def second(level: int, sign: int, moved: Tensor) -> Tensor:
        return sign * assessor.guarded(moved)[:, level]

    def verdicts(cases: np.ndarray) -> np.ndarray:
        """(2, cases): by default, and strict."""
        return np.stack([model.predict(cases, strict).verdict for strict in (False, True)])

    def attacked(rows: np.ndarray, tve: float, steps: int, sign: int = 1) -> np.ndarray:
        """The verdicts after the best of three attacks, towards stable if `sign` is 1."""
        verdict = verdicts(x[rows])
        for goal in (partial(second, DEFAULT), partial(second, STRICT), both):
            if (left := np.flatnonzero((verdict != UNCERTAIN + sign).any(axis=0))).size:
                found = verdicts(error.worst(partial(goal, sign), x[rows[left]], tve, steps, seed))
                verdict[:, left] = sign * np.maximum(sign * verdict[:, left], sign * found)
        return verdict

    def outcomes(unstable: np.ndarray, stable: np.ndarray) -> dict[str, Any]:
        return {
            name: {
                "unstable_called_stable": share(unstable[k] == STABLE),
                "unstable_uncertain": share(unstable[k] == UNCERTAIN),
                "stable_uncertain": share(stable[k] == UNCERTAIN),
                "stable_called_unstable": share(stable[k] < UNCERTAIN),
            }
            for k, name in enumerate(("default", "strict"))
        }

    unstable, stable = np.flatnonzero(~cases.stable), np.flatnonzero(cases.stable)
    if not (len(unstable) and len(stable)):
        raise InputError("the audit needs both stable and unstable cases: give more")
    curve, hidden = list[dict[str, Any]](), {}
    best, alarmed = verdicts(x[unstable]), verdicts(x[stable[::10]])
    for tve in TVES:
        progress(len(curve), len(TVES))
        # Every case at 1 %, and a tenth of them elsewhere.
        some = slice(None, None, 1 if tve == GUARDED_TVE else 10)
        # A larger budget includes the smaller ones, whose changes may look less foreign.
        best[:, some] = hidden[tve] = np.maximum(
            attacked(unstable[some], tve, steps), best[:, some]
        )
        alarmed = np.minimum(alarmed, attacked(stable[::10], tve, steps, -1))
        curve.append({"tve": tve} | outcomes(hidden[tve], alarmed))
    short = attacked(unstable[::4], GUARDED_TVE, steps // 3)
    chance = error.in_disc(2 * torch.rand(x.shape, generator=torch.manual_seed(seed)) - 1)
    clean, random = (
        verdicts(x),
        verdicts(error.moved(torch.from_numpy(x), chance, GUARDED_TVE).numpy()),
    )
    checks = {
        "Unstable cases still called so at the largest budget": (
            (hidden[TVES[-1]] == 0).mean(),
            0.05,
        ),
        "Verdicts that three times the steps change": (
            (hidden[GUARDED_TVE][:, ::4] > short).mean(),
            0.02,
        ),
    }
    return {
        "task": "stability",
        "model": model.file.name,
        "horizon_s": model.horizon_s,
        "seed": seed,
        "cases": len(cases),
        "steps": steps,
        "clean": outcomes(clean[:, unstable], clean[:, stable]),
        "random_error": outcomes(random[:, unstable], random[:, stable]),
        "curve": curve,
        "checks": checks_of(checks),
    }
