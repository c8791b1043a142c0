"""What training minimises."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, nll_loss

from phasorguard.core.windows import KINDS, PATCH_FRAMES, RATE_HZ
from phasorguard.events.guard import Guard
from phasorguard.events.network import Evidence
from phasorguard.events.scaling import standardise
from phasorguard.events.training.adversarial_training import (
    more_steps,
    one_step,
    random_tve,
    tampered,
)
from phasorguard.events.training.batches import Batch
from phasorguard.events.training.threats import PAPER_BUDGET, deviation, findable, physical
from phasorguard.purify.diffusion import estimator_loss

_ONSET_WEIGHT, _VOTE_WEIGHT = 0.15, 0.4


def denoising_loss(guard: Guard, traces: Tensor, frames: slice = slice(None)) -> Tensor:
    shape, mask, _ = standardise(traces)
    return estimator_loss(guard.estimator, shape[..., frames], mask.amax(dim=-1))


def evidence_loss(found: Evidence, onset_s: Tensor, holds: Tensor, counted: Tensor) -> Tensor:
    """For each window. `holds` and `counted` are (windows, kinds): the truth, and what to score."""
    timed = onset_s.isfinite()
    patch = torch.floor(onset_s.nan_to_num(0, 0) * RATE_HZ / PATCH_FRAMES).long()
    place = (patch + 1).clamp(0, found.onset.shape[-1] - 1)
    timing = cross_entropy(found.onset.transpose(1, 2), place, reduction="none") * timed
    presence = binary_cross_entropy_with_logits(found.pooled, holds, reduction="none")
    each = binary_cross_entropy_with_logits(
        found.votes, holds[:, None].expand_as(found.votes), reduction="none"
    )
    voting = (each * found.alive).sum(dim=1) / found.alive.sum(dim=1).clamp(min=1)
    return ((presence + _VOTE_WEIGHT * voting + _ONSET_WEIGHT * timing) * counted).sum(dim=1)


def classifier_loss(
    guard: Guard, batch: Batch, physical_share: float | None, teacher: Guard | None
) -> Tensor:
    """For each window. Unless `physical_share` is None they are attacked, that share at a physical
    budget and the rest at the paper's, and the purifier learns too."""
    traces, holds = batch.traces, 1 - batch.onset_s.isnan().float()
    counted = batch.known[:, None].expand_as(holds).float()
    if teacher is not None and not batch.known.all():
        # What the starting model made of the user's own classes, so that it forgets no kind.
        with torch.no_grad():
            before = teacher.classifier.read(*teacher.inputs(traces)).pooled.sigmoid()
        holds, counted = torch.where(batch.known[:, None], holds, before), torch.ones_like(holds)

    def loss(inputs: tuple[Tensor, Tensor, Tensor], rows: Tensor | slice = slice(None)) -> Tensor:
        found = guard.classifier.read(*inputs)
        total = evidence_loss(found, batch.onset_s[rows], holds[rows], counted[rows])
        if guard.classifier.own_classes is None:
            return total
        return 0.3 * total + nll_loss(found.classes, batch.y[rows], reduction="none")

    if physical_share is None:
        with torch.no_grad():
            inputs = guard.inputs(traces)
        return loss(inputs)
    tve, chosen = random_tve(traces), torch.rand_like(holds[:, 0]) < physical_share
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
    if hiding.any():
        change[hiding] = more_steps(
            traces[hiding], limit[hiding], change[hiding], lambda x: loss(guard.inputs(x), hiding)
        )
    change[noisy] = torch.randn_like(change[noisy]).mul(2).clamp(-1, 1)
    return loss(guard.inputs(torch.addcmul(traces, limit, change)))


def tampering_loss(guard: Guard, batch: Batch, rng: np.random.Generator) -> Tensor:
    assert guard.tampering is not None
    traces, touched = tampered(guard, batch.traces, rng)
    with torch.no_grad():
        shape, mask, scale = standardise(traces)
        purified = guard.purified(shape, mask)
        votes = guard.classifier.read(purified, mask, scale).votes
    suspicion = guard.tampering(shape, purified, mask, scale, votes)
    return binary_cross_entropy_with_logits(suspicion, touched * mask.amax(dim=(2, 3)))
