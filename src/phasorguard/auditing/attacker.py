"""The ways in which the audit attacks a batch of windows. Each returns the attacked traces."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from phasorguard.attacks.run import attack
from phasorguard.auditing.subject import Answers, Subject
from phasorguard.core.windows import WINDOW_FRAMES, F
from phasorguard.events.training.threats import deviation, physical

_TRACES_PER_CALL = 700
_CONFIDENCE = 1.0
"""Enough of a lead to survive another draw of the purifier's noise."""
_KNOTS = 25
"""Half a second apart, so that the low-frequency attack stays under about 1 Hz."""
_PLAUSIBLE_TVE, _PLAUSIBLE_HZ = 0.15, 0.5


def _either(evidence: Tensor) -> Tensor:
    return torch.stack([torch.zeros_like(evidence), evidence], dim=1)


@dataclass(frozen=True)
class Attacker:
    subject: Subject
    traces: Tensor
    y: Tensor
    limit: Tensor
    """How far each trace may be moved, (windows, PMUs, 4, 1)."""
    goal: str = "logits"
    """The field of `Answers` to overturn."""

    def __getitem__(self, rows: Tensor) -> "Attacker":
        return replace(self, traces=self.traces[rows], y=self.y[rows], limit=self.limit[rows])

    def holds(self, traces: Tensor) -> Tensor:
        """Whether the subject, as deployed, still answers rightly."""
        answer = getattr(self.subject.deployed(traces, self.y), self.goal)
        return answer.argmax(dim=1) == self.y if answer.ndim == 2 else (answer > 0) == (self.y > 0)

    def through(self, name: str, steps: int, draws: int, slow: bool = False) -> Tensor:
        """Knowing the defence: gradients pass through it, averaged over its noise."""
        draws = draws if self.subject.random else 1
        noise_seed = int(torch.randint(2**31, ()))

        def model(change: Tensor, traces: Tensor, limit: Tensor, y: Tensor) -> Tensor:
            moved = torch.addcmul(traces, limit, _stretched(change))
            if name != "square":
                return self._goal(self.subject.answers(moved, y, draws))
            # A search that compares two tries needs them under the same noise.
            with torch.random.fork_rng():
                torch.manual_seed(noise_seed)
                return self._goal(self.subject.answers(moved, y, draws))

        settings: dict[str, Any] = {"steps": steps, "confidence": _CONFIDENCE}
        if name == "pgd":
            settings["step_share"] = max(0.1, 2.5 / steps)
        elif name == "square":
            settings["axis"] = 3
        return self._run(name, model, 1.0, draws, _KNOTS if slow else WINDOW_FRAMES, settings)

    def blind(self, name: str, classifier: Callable[[Tensor], Tensor], steps: int) -> Tensor:
        """Knowing only a classifier, with the paper's settings in units of a trace's deviation."""
        unit = deviation(self.traces)
        size = float((self.limit / unit).nan_to_num().max())

        def model(change: Tensor, traces: Tensor, limit: Tensor, _: Tensor) -> Tensor:
            return classifier(torch.addcmul(traces, limit, change))

        settings = {"steps": steps, "confidence": torch.inf} if name in ("bim", "pgd") else {}
        return replace(self, limit=unit)._run(name, model, size or 1.0, 1, WINDOW_FRAMES, settings)

    def _goal(self, answers: Answers) -> Tensor:
        answer = getattr(answers, self.goal)
        return answer if answer.ndim == 2 else _either(answer)

    def _run(
        self, name: str, model: Any, size: float, draws: int, length: int, settings: dict[str, Any]
    ) -> Tensor:
        count, pmus = self.traces.shape[:2]
        found = attack(
            name,
            model,
            self.traces.new_zeros(count, pmus, self.traces.shape[2], length),
            self.y if self.goal == "logits" else self.y > 0,
            budget=size,
            norm="linf",
            context=(self.traces, self.limit, self.y),
            batch_size=max(_TRACES_PER_CALL // ((pmus + 3) * draws), 1),
            seed=int(torch.randint(2**31, ())),
            **settings,
        )
        return torch.addcmul(self.traces, self.limit, _stretched(found.x))


def _stretched(change: Tensor) -> Tensor:
    """Straight lines between knots stay within the budget that the knots keep."""
    if change.shape[-1] == WINDOW_FRAMES:
        return change
    lines = interpolate(change.flatten(0, 1), WINDOW_FRAMES, mode="linear", align_corners=True)
    return lines.unflatten(0, change.shape[:2])


def insiders(subject: Subject, traces: Tensor, y: Tensor, held: int) -> list[Attacker]:
    """An attacker who may write anything plausible on `held` PMUs, at a coarse and a fine scale.

    To hide an event it takes the PMUs that move most and silences them; to forge one it takes
    those with the most channels, and starts from a dip, a falling frequency and a swing.
    """
    event, spread = (y > 0)[:, None], deviation(traces)
    plausible = physical(traces, _PLAUSIBLE_TVE, _PLAUSIBLE_HZ)
    movement = (spread / plausible).nan_to_num(0, 0).sum(dim=(2, 3))
    channels = (spread > 0).sum(dim=(2, 3)) + torch.rand_like(movement)
    chosen = torch.where(event, movement, channels).topk(held, dim=1).indices
    own = torch.zeros_like(movement).scatter(1, chosen, 1.0)[..., None, None]
    time = torch.linspace(-1, 1, WINDOW_FRAMES)
    forgery = -0.2 * (time > 0).float().repeat(4, 1) + 0.05 * torch.sin(40 * time)
    forgery[F] = -0.3 * time.clamp(min=0) + 0.05 * torch.sin(40 * time)
    level = traces.nanmean(dim=-1, keepdim=True)
    hiss = 0.001 * plausible * torch.randn_like(traces)
    start = torch.where(event[..., None, None], level + hiss, traces + plausible * forgery)
    start = torch.where(own > 0, start + 0 * traces, traces)
    goal = "found" if event.all() else "corroborated"
    return [Attacker(subject, start, y, own * plausible * share, goal) for share in (0.01, 0.6)]
