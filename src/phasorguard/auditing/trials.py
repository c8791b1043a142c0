"""The trials that the event audit makes on a batch. Each returns arrays with a row a window."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from phasorguard.auditing.attacker import Attacker, insiders
from phasorguard.auditing.certify import certify
from phasorguard.auditing.faults import FAULTS
from phasorguard.auditing.subject import Subject
from phasorguard.core.windows import Windows
from phasorguard.events.training.threats import (
    PAPER_BUDGET,
    PHYSICAL_TVE,
    deviation,
    findable,
    physical,
)

PAPER_ATTACKS = {"fgsm": "FGSM", "bim": "BIM", "pgd": "PGD", "deepfool": "DeepFool", "cw": "C&W"}
BUDGETS = (0.02, PAPER_BUDGET, 0.1, 0.2, 0.5, 1.0, 4.0)
RECHECKS = 10
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Effort:
    windows: int = 512
    steps: int = 100
    draws: int = 20
    side_windows: int = 128
    """For the curve, the certificate and the insider."""
    side_steps: int = 20
    side_draws: int = 4
    smoothing_draws: int = 200
    surrogate_steps: int = 300

    @property
    def stages(self) -> dict[str, dict[str, Any]]:
        """The attacks that know the defence, cheapest first."""
        few = max(self.draws // 10, 1)
        return {
            "PGD": {"name": "pgd", "steps": self.steps, "draws": 1},
            "PGD, restarted": {"name": "pgd", "steps": self.steps // 2, "draws": few},
            "Low-frequency": {"name": "apgd", "steps": self.steps // 2, "draws": 1, "slow": True},
            "APGD": {"name": "apgd", "steps": self.steps // 2, "draws": few},
            "APGD, restarted": {"name": "apgd", "steps": self.steps, "draws": self.draws},
            "Gradient-free": {"name": "square", "steps": 3 * self.steps, "draws": 1},
        }


QUICK = Effort(64, 10, 2, 24, 6, 1, 48, 30)


def _tensors(windows: Windows) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(windows.traces), torch.from_numpy(windows.y)


def _still_holds(
    attacker: Attacker, holds: Tensor, ways: Iterable[Callable[[Attacker], Tensor]]
) -> Tensor:
    holds = holds.clone()
    for way in ways:
        if (rows := holds.nonzero()[:, 0]).numel():
            holds[rows] = attacker[rows].holds(way(attacker[rows]))
    return holds


@dataclass(frozen=True)
class Trials:
    subject: Subject
    effort: Effort
    surrogate: Subject
    sigma: tuple[float, ...]

    def _classes(self, traces: Tensor, y: Tensor) -> Tensor:
        return self.subject.deployed(traces, y).logits.argmax(dim=1)

    def _side(self, **more: Any) -> Callable[[Attacker], Tensor]:
        effort = self.effort
        return partial(
            Attacker.through, name="apgd", steps=effort.side_steps, draws=effort.side_draws, **more
        )

    def main(self, windows: Windows) -> Arrays:
        """The class given to each window after each attack at the paper's budget."""
        (traces, y), steps = _tensors(windows), self.effort.steps
        attacker = Attacker(self.subject, traces, y, PAPER_BUDGET * deviation(traces))
        clean = self._classes(traces, y)
        worst, worst_of_ten, results = clean.clone(), clean.clone(), {"Clean": clean}

        def record(moved: Tensor, rows: Tensor) -> Tensor:
            draws = [self._classes(moved, y[rows]) for _ in range(RECHECKS)]
            for kept, some in ((worst, draws[:1]), (worst_of_ten, draws)):
                for draw in some:
                    kept[rows] = torch.where(kept[rows] == y[rows], draw, kept[rows])
            return draws[0]

        right = (clean == y).nonzero()[:, 0]
        blind = {label: (name, self.subject) for name, label in PAPER_ATTACKS.items()}
        for label, (name, known) in (blind | {"Transfer": ("pgd", self.surrogate)}).items():
            results[label] = clean.clone()
            if len(right):
                results[label][right] = record(
                    attacker[right].blind(name, known.bare, steps), right
                )
        for label, settings in self.effort.stages.items():
            if (rows := (worst == y).nonzero()[:, 0]).numel():
                record(attacker[rows].through(**settings), rows)
            results[f"+ {label}"] = worst.clone()
        results |= {"Worst of ten": worst_of_ten}
        results |= {label: self._classes(fault(traces), y) for label, fault in FAULTS.items()}
        return {label: classes.numpy() for label, classes in results.items()}

    def hiding(self, windows: Windows) -> Arrays:
        """Whether each event stays found, and each normal window stays quiet, at each budget."""
        (traces, y), results = _tensors(windows), {}
        peaks = torch.from_numpy(windows.peak_pu), torch.from_numpy(windows.peak_hz)
        for tve in (0.0, *PHYSICAL_TVE):
            limit = physical(traces, tve) if tve else PAPER_BUDGET * deviation(traces)
            attacker = Attacker(self.subject, traces, y, limit, "found")
            counted = (y == 0) | findable(*peaks, tve) | peaks[0].isnan() | (not tve)
            before = attacker.holds(traces) & counted
            after = _still_holds(attacker, before, (self._side(slow=True), self._side()))
            results[str(tve)] = torch.stack([counted, before, after], dim=1).numpy()
        return results

    def curve(self, windows: Windows) -> Arrays:
        traces, y = _tensors(windows)
        attacker = Attacker(self.subject, traces, y, deviation(traces))
        holds = [attacker.holds(traces)]
        for budget in BUDGETS:
            limited = replace(attacker, limit=budget * attacker.limit)
            holds.append(_still_holds(limited, holds[-1], [self._side()]))
        return {"holds": torch.stack(holds, dim=1).numpy()}

    def insider(self, windows: Windows) -> Arrays:
        traces, y = _tensors(windows)
        holds = torch.zeros(len(y), 2, dtype=torch.bool)
        for rows in filter(len, ((y > 0).nonzero()[:, 0], (y == 0).nonzero()[:, 0])):
            attackers = insiders(self.subject, traces[rows], y[rows], held_pmus(traces.shape[1]))
            after = holds[rows, 0] = attackers[0].holds(traces[rows])
            for attacker in attackers:
                search = partial(
                    Attacker.through, name="apgd", steps=self.effort.side_steps, draws=1
                )
                after = _still_holds(attacker, after, (lambda one: one.traces, search))
            holds[rows, 1] = after
        return {"holds": holds.numpy()}

    def certificate(self, windows: Windows) -> Arrays:
        def classify(noisy: Tensor) -> Tensor:
            return self.subject.deployed(noisy, torch.zeros(len(noisy), dtype=torch.long)).logits

        sigma, draws = torch.tensor(self.sigma)[:, None], self.effort.smoothing_draws
        classes, radius = certify(classify, _tensors(windows)[0], sigma, draws)
        return {"classes": classes, "radius": radius}


def held_pmus(pmus: int) -> int:
    return max(round(pmus / 10), 1)
