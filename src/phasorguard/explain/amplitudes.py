"""The amplitude and phase of an oscillation in every channel, and the noise around it."""

from dataclasses import dataclass

import numpy as np

from phasorguard.core.traces import mean, median
from phasorguard.explain.excerpt import Excerpt

_NEIGHBOURS = np.array([-7, -5.5, -4, -2.5, 2.5, 4, 5.5, 7])
"""In spectral bins. A Hann window confines a steady line to two on each side."""
_LEAST_COVERED, _OUTLIER, _SEARCH = 0.5, 5, 0.04


@dataclass(frozen=True, eq=False)
class Pattern:
    """What a disturbance does to P, Q, log voltage and angle, at one complex frequency."""

    s: complex
    values: np.ndarray
    """(PMUs, 4), NaN where unmeasured."""
    ambient: np.ndarray
    """(PMUs, 4, draws): what the grid's other motion may have added to them."""
    noise: np.ndarray
    """(PMUs, 4): the standard deviation of what each channel adds by itself."""
    beside: np.ndarray | float = 0.0
    """(PMUs, 4): of a line, the mean square of the spectrum beside it."""


def without_leaps(changes: np.ndarray) -> np.ndarray:
    """Changes about their mean, less those of switching and of bad samples."""
    centred = changes - median(changes)[..., None]
    size = np.abs(centred)
    # A square wave is all leaps, so only those far beyond the largest twentieth go.
    usual = np.sort(np.nan_to_num(size))[..., int(0.95 * size.shape[-1]), None]
    kept = np.where(size > _OUTLIER * usual, np.nan, centred)
    return kept - mean(kept)[..., None].astype(kept.dtype)


def channel_weights(power: np.ndarray) -> np.ndarray:
    """(PMUs, 4) weights that give each quantity an equal say, from each channel's power."""
    return np.broadcast_to(1 / np.maximum(np.nansum(power, axis=0), 1e-30), power.shape)


def line_pattern(data: Excerpt, about_hz: float, search: bool = True) -> Pattern:
    """Peak amplitudes of the strongest line near this frequency, by a Hann-windowed transform."""
    changes = without_leaps(data.changes(bridged=int(data.rate_hz / about_hz / 6)))
    frames, known = changes.shape[-1], np.isfinite(changes)
    time_s, window = np.arange(frames) / data.rate_hz, np.hanning(frames + 2)[1:-1]
    covered = known @ window
    scale = np.where(covered > _LEAST_COVERED * window.sum(), 2 / np.maximum(covered, 1), np.nan)
    filled, bin_hz = np.nan_to_num(changes).astype(np.float32), data.rate_hz / frames

    def at(hertz: np.ndarray) -> np.ndarray:
        waves = window[:, None] * np.exp(-2j * np.pi * time_s[:, None] * hertz)
        parts = filled.reshape(-1, frames) @ waves.astype(np.complex64).view(np.float32)
        return parts.view(np.complex64).reshape(*scale.shape, -1) * scale[..., None]

    reach = max(_SEARCH * about_hz / 2, bin_hz / 2) if search else bin_hz / 4
    trials = about_hz + np.linspace(-reach, reach, min(2 * int(4 * reach / bin_hz) + 1, 201))
    power = np.abs(at(trials)) ** 2
    total = np.nansum(power * channel_weights(power.max(axis=-1))[..., None], axis=(0, 1))
    hertz = trials[total.argmax()]
    beside = hertz + bin_hz * _NEIGHBOURS
    every = np.append(hertz, beside[(beside > hertz / 3) & (beside < data.rate_hz / 2)])
    found = at(every) / (1 - np.exp(-2j * np.pi * every / data.rate_hz))
    # White noise of deviation d has third differences of deviation 4.47 d.
    white = 1.48 * median(np.abs(np.diff(changes, 2))) / 4.47
    background = mean(np.abs(found[..., 1:]) ** 2)
    noise = np.minimum(white * np.sqrt(6 / frames), np.sqrt(background))
    values, ambient = found[..., 0], found[..., 1:]
    # A line that swells or fades spills its own shape into the bins beside it, which is no error.
    weighted = values.conj() * channel_weights(np.abs(values) ** 2)
    spilled = np.nansum(weighted[..., None] * ambient, axis=(0, 1)) / np.nansum(weighted * values)
    ambient = ambient - values[..., None] * np.nan_to_num(spilled)
    return Pattern(2j * np.pi * hertz, values, ambient, np.nan_to_num(noise), background)
