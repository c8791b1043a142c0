"""What training minimises, and the attacks that it makes on the way."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, nll_loss

from phasorguard.core.windows import KINDS, RATE_HZ, WINDOW_FRAMES
from phasorguard.events.batches import Batch
from phasorguard.events.guard import Guard
from phasorguard.events.model import PATCH_FRAMES
from phasorguard.events.network import Evidence
from phasorguard.events.scaling import standardise
from phasorguard.events.threats import PAPER_BUDGET, PHYSICAL_TVE, deviation, findable, physical
from phasorguard.purify.diffusion import estimator_loss

_ONSET_WEIGHT, _VOTE_WEIGHT = 0.15, 0.4
_PHYSICAL_SHARE = 0.3


def denoising_loss(guard: Guard, traces: Tensor, frames: slice = slice(None)) -> Tensor:
    shape, mask, _ = standardise(traces)
    return estimator_loss(guard.estimator, shape[..., frames], mask.amax(dim=-1))


def evidence_loss(found: Evidence, batch: Batch, holds: Tensor, counted: Tensor) -> Tensor:
    """For each window. `holds` and `counted` are (windows, kinds): the truth, and what to score."""
    timed = batch.onset_s.isfinite()
    patch = torch.floor(batch.onset_s.nan_to_num(0, 0) * RATE_HZ / PATCH_FRAMES).long()
    place = (patch + 1).clamp(0, found.onset.shape[-1] - 1)
    timing = cross_entropy(found.onset.transpose(1, 2), place, reduction="none") * timed
    presence = binary_cross_entropy_with_logits(found.pooled, holds, reduction="none")
    each = binary_cross_entropy_with_logits(
        found.votes, holds[:, None].expand_as(found.votes), reduction="none"
    )
    voting = (each * found.alive).sum(dim=1) / found.alive.sum(dim=1).clamp(min=1)
    return ((presence + _VOTE_WEIGHT * voting + _ONSET_WEIGHT * timing) * counted).sum(dim=1)


def one_step(traces: Tensor, limit: Tensor, loss: Callable[[Tensor], Tensor]) -> Tensor:
    """The change, in units of `limit`, of one signed gradient step from a random start."""
    start = (2 * torch.rand_like(traces) - 1) * torch.rand_like(traces[:, :1, :1, :1])
    moved = torch.addcmul(traces, limit, start).requires_grad_()
    (gradient,) = torch.autograd.grad(loss(moved).sum(), moved)
    return (start + 1.25 * gradient.sign()).clamp(-1, 1)


def _random_tve(traces: Tensor) -> Tensor:
    low, high = 0.7 * min(PHYSICAL_TVE), 1.3 * max(PHYSICAL_TVE)
    return low * (high / low) ** torch.rand(len(traces), device=traces.device)


def classifier_loss(guard: Guard, batch: Batch, attacked: bool, teacher: Guard | None) -> Tensor:
    """For each window. Under attack, the purifier learns too."""
    traces, holds = batch.traces, 1 - batch.onset_s.isnan().float()
    counted = batch.known[:, None].expand_as(holds).float()
    if teacher is not None and not batch.known.all():
        # What the starting model made of the user's own classes, so that it forgets no kind.
        with torch.no_grad():
            before = teacher.classifier.read(*teacher.inputs(traces)).pooled.sigmoid()
        holds, counted = torch.where(batch.known[:, None], holds, before), torch.ones_like(holds)

    def loss(inputs: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        found = guard.classifier.read(*inputs)
        total = evidence_loss(found, batch, holds, counted)
        if guard.classifier.own_classes is None:
            return total
        return 0.3 * total + nll_loss(found.classes, batch.y, reduction="none")

    if not attacked:
        with torch.no_grad():
            inputs = guard.inputs(traces)
        return loss(inputs)
    tve, chosen = _random_tve(traces), torch.rand_like(holds[:, 0]) < _PHYSICAL_SHARE
    hiding = chosen & findable(batch.peak_pu, batch.peak_hz, 1.3 * tve)
    # Quiet windows get noise of the same size, so that noise alone never comes to mean an event.
    noisy = chosen & ~holds.any(dim=1) & (torch.rand_like(tve) < 0.6)
    # At a physical budget other events can truly be forged, so only the labelled one counts.
    labelled = batch.y[:, None] == 1 + torch.arange(len(KINDS), device=tve.device)
    counted = torch.where(hiding[:, None], labelled.float(), counted)
    limit = torch.where(
        (hiding | noisy)[:, None, None, None],
        physical(traces, tve[:, None]),
        1.1 * PAPER_BUDGET * deviation(traces),
    )
    change = one_step(traces, limit, lambda moved: loss(guard.inputs(moved)))
    change[noisy] = torch.randn_like(change[noisy]).mul(2).clamp(-1, 1)
    return loss(guard.inputs(torch.addcmul(traces, limit, change)))


def tampered(guard: Guard, traces: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The windows after one way of tampering, and which PMUs (windows, PMUs) it touched."""
    count, pmus = traces.shape[:2]
    way, draw = rng.integers(4), torch.rand(count, pmus, device=traces.device)
    few = draw <= draw.kthvalue(int(rng.integers(1 + pmus // 5)) + 1, dim=1, keepdim=True).values
    touched = torch.ones_like(few) if way < 2 and rng.random() < 0.6 else few & (pmus > 2)
    touched = touched & (torch.rand_like(draw[:, :1]) < 0.5)
    mean, spread = traces.nanmean(dim=-1, keepdim=True), deviation(traces)
    if way < 2:
        limit = physical(traces, _random_tve(traces)[:, None]) if way else PAPER_BUDGET * spread

        def doubt(moved: Tensor) -> Tensor:
            return -guard.classifier.read(*guard.inputs(moved)).pooled.abs()

        forged = traces + limit * one_step(traces, limit, doubt)
    elif way == 2:
        # Another moment's data, which hides an event or plays one back.
        forged = mean + (traces - mean).roll(1, dims=0).nan_to_num() + 0 * traces
    else:
        time = torch.linspace(0, 1, WINDOW_FRAMES, device=traces.device)
        onset, pace = torch.rand((2, count, 1, 1, 1), device=traces.device)
        since = (time - onset).clamp(min=0)
        wave = torch.sin(400 * pace**2 * since) if rng.random() < 0.4 else (since / pace**4).tanh()
        size = physical(traces, 0.02, 0.1) * torch.randn_like(spread) * torch.rand_like(onset)
        forged = traces + size * wave
    return torch.where(touched[..., None, None], forged, traces), touched


def tampering_loss(guard: Guard, batch: Batch, rng: np.random.Generator) -> Tensor:
    assert guard.tampering is not None
    traces, touched = tampered(guard, batch.traces, rng)
    with torch.no_grad():
        shape, mask, scale = standardise(traces)
        purified = guard.purified(shape, mask)
        votes = guard.classifier.read(purified, mask, scale).votes
    suspicion = guard.tampering(shape, purified, mask, scale, votes)
    return binary_cross_entropy_with_logits(suspicion, touched * mask.amax(dim=(2, 3)))
