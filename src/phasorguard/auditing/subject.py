"""What is audited: a classifier behind its purifier, as an attacker and as an operator sees it.

Windows here are traces (windows, PMUs, 4, 360), as measured, with NaN where missing.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from phasorguard.attacks.problem import lead_of
from phasorguard.core.errors import InputError
from phasorguard.core.windows import CLASSES, RATE_HZ
from phasorguard.events.guard import Guard
from phasorguard.events.model import EventModel
from phasorguard.events.network import Evidence
from phasorguard.events.scaling import standardise
from phasorguard.events.training.threats import deviation
from phasorguard.prepare.clean import drop_spikes
from phasorguard.purify.baselines import BASELINES

Function = Callable[[Tensor], Tensor]


class Answers(NamedTuple):
    """Each is above 0 where it holds."""

    logits: Tensor
    found: Tensor
    """The labelled event is reported or, for a normal window, some event is."""
    corroborated: Tensor


def straight_through(x: Tensor, result: Tensor) -> Tensor:
    """`result`, with the gradient of `x`."""
    return result.detach() + (x - x.detach()).nan_to_num()


def _from_classes(logits: Tensor, y: Tensor) -> Answers:
    event = lead_of(logits, torch.zeros_like(y))
    return Answers(logits, event, event)


def _mean_over_draws(answers: Answers, draws: int) -> Answers:
    return Answers(*(part.unflatten(0, (draws, -1)).mean(dim=0) for part in answers))


def _repeated(draws: int, *tensors: Tensor) -> list[Tensor]:
    return [torch.cat([tensor] * draws) if draws > 1 else tensor for tensor in tensors]


def _baseline(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    if name not in BASELINES:
        raise InputError(f"no baseline purifier {name!r}: give one of {', '.join(BASELINES)}")
    return BASELINES[name]


class OwnModel:
    """One of this package's models, with its diffusion purifier or a baseline in that place."""

    def __init__(self, model: EventModel, purifier: str | None) -> None:
        self.model, self.name, self.classes = model, model.file.name, model.classes
        self.baseline = _baseline(purifier) if purifier not in (None, "diffusion") else None
        self.random = bool(model.card["architecture"]["schedule"]) and not self.baseline
        self.gradient = "exact, and straight through outlier rejection" + (
            f" and the discrete steps of {purifier}" if self.baseline else ""
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "guard"}

    @cached_property
    def guard(self) -> Guard:
        guard = self.model.module().requires_grad_(False)
        if baseline := self.baseline:
            del guard.purifier
            guard.purifier = lambda shape, present, _noise: baseline(shape, present)
        return guard

    def bare(self, traces: Tensor) -> Tensor:
        return self.guard.classifier(*standardise(traces))

    def answers(self, traces: Tensor, y: Tensor, draws: int = 1) -> Answers:
        """Differentiable, and averaged over draws of the purifier's noise."""
        cleaned = straight_through(traces, _without_spikes(traces))
        shape, mask, scale, y = _repeated(draws, *standardise(cleaned), y)
        inputs = self.guard.purified(shape, mask), mask, scale
        if not self.model.finds_events:
            return _mean_over_draws(_from_classes(self.guard.classifier(*inputs), y), draws)
        found: Evidence = self.guard.classifier.read(*inputs)
        # A rank's gradient reaches one PMU. The mean vote's leads the others towards that rank.
        nudge = found.votes.mean(dim=1) - found.votes.mean(dim=1).detach()
        answers = self._from_kinds(found.classes, found.present + nudge, found.backed + nudge, y)
        return _mean_over_draws(answers, draws)

    @torch.no_grad()
    def deployed(self, traces: Tensor, y: Tensor) -> Answers:
        """One draw on the path that `analyze` runs."""
        if self.baseline or not self.model.finds_events:
            return self.answers(traces, y)
        found = self.model.judge(_without_spikes(traces).numpy(), torch.randn_like(traces).numpy())
        parts = map(torch.from_numpy, (found.class_logits, found.present, found.backed))
        return self._from_kinds(*parts, y=y)  # type: ignore[misc]

    def _from_kinds(self, logits: Tensor, present: Tensor, backed: Tensor, y: Tensor) -> Answers:
        if self.classes != CLASSES:
            return _from_classes(logits, y)
        own = present.gather(1, (y[:, None] - 1).clamp(min=0))[:, 0]
        corroborated = torch.minimum(present, backed).amax(dim=1)
        return Answers(logits, torch.where(y > 0, own, present.amax(dim=1)), corroborated)


def _without_spikes(traces: Tensor) -> Tensor:
    cleaned = traces.detach().flatten(0, 1).numpy().copy()
    with np.errstate(invalid="ignore"):
        drop_spikes(cleaned, 0, RATE_HZ)
    return torch.from_numpy(cleaned).view_as(traces)


class UserModel:
    """Any classifier of measured windows (windows, 360, PMUs, 4), and any purifier of them."""

    def __init__(
        self, classifier: Function, purifier: Function | str | None, example: Tensor, pmus: int = 0
    ) -> None:
        """Windows are padded to `pmus`, as the data set that the classifier learned from has
        them."""
        self.classifier, self.pmus = classifier, pmus
        self.name = getattr(classifier, "__name__", type(classifier).__name__)
        self.purifier: Function = (
            partial(_in_own_units, _baseline(purifier))
            if isinstance(purifier, str)
            else purifier or torch.clone
        )
        windows, y = self._padded(example), torch.zeros(len(example), dtype=torch.long)
        try:
            self.exact = _has_gradient(self.purifier, windows)
            first, second = (self.deployed(example, y).logits for _ in range(2))
        except (RuntimeError, TypeError, IndexError, AttributeError) as error:
            raise InputError(
                f"{self.name} or its purifier fails on float32 windows of shape "
                f"{tuple(windows.shape)} on the CPU ({error}): wrap it in a function that takes "
                "those"
            ) from error
        self.gradient = "exact" if self.exact else "straight through the purifier, which has none"
        self.random = not torch.equal(first, second)

    def _padded(self, traces: Tensor) -> Tensor:
        extra = max(self.pmus - traces.shape[1], 0)
        # Even torch.nanmean gives missing samples a gradient of NaN, which this discards.
        traces = torch.where(traces.isnan(), torch.nan, traces)
        return pad(_as_windows(traces), (0, 0, 0, extra), value=torch.nan)

    def bare(self, traces: Tensor) -> Tensor:
        return self.classifier(self._padded(traces))

    def answers(self, traces: Tensor, y: Tensor, draws: int = 1) -> Answers:
        windows, y = _repeated(draws, self._padded(traces), y)
        if self.exact:
            purified = self.purifier(windows)
        else:
            result = torch.as_tensor(self.purifier(windows.detach()), dtype=windows.dtype)
            purified = straight_through(windows, result)
        logits = self.classifier(purified)
        if logits.ndim != 2 or logits.isnan().any():
            raise InputError(
                "the classifier must give logits (windows, classes) without NaN. Missing samples "
                "reach it as NaN: replace them first, for example with torch.nan_to_num"
            )
        return _mean_over_draws(_from_classes(logits, y), draws)

    @torch.no_grad()
    def deployed(self, traces: Tensor, y: Tensor) -> Answers:
        return self.answers(traces, y)


Subject = OwnModel | UserModel


def _as_windows(traces: Tensor) -> Tensor:
    return traces.permute(0, 3, 1, 2).contiguous()


def _in_own_units(purifier: Callable[[Tensor, Tensor], Tensor], windows: Tensor) -> Tensor:
    traces = windows.permute(0, 2, 3, 1)
    shape, mask, _ = standardise(traces)
    removed = (shape - purifier(shape, mask.amax(dim=-1))) * deviation(traces.detach())
    return _as_windows(traces - removed)


def _has_gradient(purifier: Function, windows: Tensor) -> bool:
    windows = windows.clone().requires_grad_()
    try:
        with torch.enable_grad():
            purified = purifier(windows)
            (gradient,) = torch.autograd.grad(purified, windows, torch.randn_like(purified))
    except (RuntimeError, TypeError):
        return False
    return bool(gradient.nan_to_num().any())
