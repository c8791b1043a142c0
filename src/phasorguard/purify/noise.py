"""The forward process's noise, as a function of the seed, the PMU and the time alone."""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np

from phasorguard.core.windows import CHANNELS

_BLOCK_FRAMES = 1024


def keyed_noise(seed: int, pmus: Sequence[str], first_frame: int, frames: int) -> np.ndarray:
    """Standard normal values (PMUs, 4, frames), whatever the PMUs' order or the stretch asked
    for."""
    first_block, skipped = divmod(first_frame, _BLOCK_FRAMES)
    blocks = -(-(skipped + frames) // _BLOCK_FRAMES)
    noise = np.empty((len(pmus), len(CHANNELS), blocks, _BLOCK_FRAMES), np.float32)
    for row, pmu in zip(noise, pmus, strict=True):
        for k in range(blocks):
            key = sha256(f"{seed} {first_block + k} {pmu.casefold()}".encode()).digest()
            rng = np.random.default_rng(int.from_bytes(key[:16]))
            row[:, k] = rng.standard_normal((len(CHANNELS), _BLOCK_FRAMES), np.float32)
    return noise.reshape(len(pmus), len(CHANNELS), -1)[..., skipped : skipped + frames]
