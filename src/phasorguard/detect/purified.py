"""A whole recording through one of the purifiers."""

import numpy as np
import torch

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.recording import Recording
from phasorguard.core.seeds import choose_seed
from phasorguard.core.windows import RATE_HZ, WINDOW_FRAMES
from phasorguard.events.model import EventModel
from phasorguard.events.scaling import standardise
from phasorguard.prepare.stretches import (
    CHUNK_S,
    Stretch,
    as_recording,
    frame_count,
    frame_zero,
    stretch,
)
from phasorguard.prepare.usable import check_analysable
from phasorguard.purify.baselines import BASELINES
from phasorguard.purify.noise import keyed_noise

METHODS = ("diffusion", *BASELINES)
MOST_VALUES = 1 << 30
_TAPER = np.hanning(WINDOW_FRAMES + 2)[1:-1]


def prepared_recording(recording: Recording) -> Recording:
    """P, Q, voltage and frequency at 30 frames/s, as the purifiers and the classifier get them."""
    check_analysable(recording)
    if 4 * frame_count(recording) * len(recording.pmus) > MOST_VALUES:
        raise InputError(f"{recording.source} spans too long a time to purify at once: split it")
    frames, size = range(frame_count(recording)), CHUNK_S * RATE_HZ
    parts = (stretch(recording, frames[first : first + size]).traces for first in frames[::size])
    whole = Stretch(np.concatenate(list(parts), axis=-1), np.array(frames) / RATE_HZ, {})
    return as_recording(whole, recording)


@torch.no_grad()
def purify_recording(
    recording: Recording,
    method: str = "diffusion",
    *,
    model: EventModel | PathLike = "events",
    seed: int | None = None,
) -> Recording:
    """Half-overlapping windows are standardised, purified, put back in their units and blended."""
    if method not in METHODS:
        raise InputError(f"no purifier {method!r}: give one of {', '.join(METHODS)}")
    prepared, seed = prepared_recording(recording), choose_seed(seed)
    traces, last = prepared.values.transpose(1, 2, 0), len(prepared.time_s) - WINDOW_FRAMES
    diffusion = EventModel.of(model).module().purifier if method == "diffusion" else None
    if method == "diffusion" and not diffusion:
        raise InputError(f"{model} was trained without a purifier: give another model")
    removed, weight = np.zeros_like(traces, np.float32), np.zeros(traces.shape[-1])
    for first in {*range(0, last, WINDOW_FRAMES // 2), last}:
        frames = slice(first, first + WINDOW_FRAMES)
        window = torch.from_numpy(traces[None, ..., frames])
        shape, mask, _ = standardise(window.float())
        if diffusion:
            noise = keyed_noise(seed, prepared.pmus, frame_zero(prepared) + first, WINDOW_FRAMES)
            purified = diffusion(shape, mask.amax(dim=-1), torch.from_numpy(noise)[None])
        else:
            purified = BASELINES[method](shape, mask.amax(dim=-1))
        # The standardised trace is the measured one over its deviation, which gives that back.
        centred = (window - window.nanmean(dim=-1, keepdim=True)).nan_to_num()
        deviation = (centred * shape).sum(dim=-1, keepdim=True) / (
            shape.square().sum(dim=-1, keepdim=True) + 1e-20
        )
        removed[..., frames] += _TAPER * ((shape - purified) * deviation)[0].numpy()
        weight[frames] += _TAPER
    removed /= weight
    traces -= removed
    return prepared
