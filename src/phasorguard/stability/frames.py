"""Finds a fault's start and clearing in PMU frames, and takes the model's inputs from them."""

import numpy as np

LEAST_DIP = 0.08
LATEST_FRAME_S = 0.1
"""No frame later than this after the clearing is used."""
LONGEST_FAULT_S = 1.0
LEAD_S = 0.1
"""From the last frame taken as undisturbed to the fault, which a reporting filter smears ahead."""


def fault_inputs(
    magnitude: np.ndarray, angle_deg: np.ndarray, rate_hz: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From (cases, frames, buses) that begin undisturbed and hold one fault each.

    Returns inputs in the order of `recording_columns`, and the first and last frame of each fault.
    Inputs are all NaN where no clearing is seen, or too little follows it. Magnitudes are taken
    relative to the first frame, so that their unit does not matter.
    """
    case, frame = np.arange(len(magnitude)), np.arange(magnitude.shape[1])
    relative = magnitude / magnitude[:, :1]
    dip = 1 - relative
    # A bus that loses a frame would seem to recover there.
    steady = np.isfinite(dip).all(axis=1, keepdims=True)
    dip = np.nan_to_num(dip) * (steady | ~steady.any(axis=2, keepdims=True))
    reach = max(round(0.07 * rate_hz), 1)
    began = (dip.max(axis=2) > LEAST_DIP).argmax(axis=1)
    early = dip[case[:, None], np.minimum(began[:, None] + np.arange(reach + 1), frame[-1])].max(
        axis=1
    )
    depth, full = dip[case, :, early.argmax(axis=1)], early.max(axis=1, keepdims=True)
    first = (depth > 0.5 * full).argmax(axis=1)
    # The fault holds the nearest bus still, so its first sharp rise is the clearing. Later and
    # larger ones are pole slips.
    rise = np.where(frame[:-1] >= first[:, None], depth[:, :-1] - depth[:, 1:], 0)
    sharp = rise > np.minimum(0.02 + 0.1 * (1 - depth[:, :-1]), 0.25 * full) * min(1, 30 / rate_hz)
    since = frame[:-1] - sharp.argmax(axis=1)[:, None]
    last = np.where((since >= 0) & (since <= reach // 2), rise, -1).argmax(axis=1)
    after, gap = last + int(LATEST_FRAME_S * rate_hz + 1e-6), max(round(rate_hz / 30), 1)
    seen = (
        sharp.any(axis=1)
        & (after <= frame[-1])
        & (full[:, 0] > LEAST_DIP / 2)
        & (last - first < LONGEST_FAULT_S * rate_hz)
    )
    after, during = np.minimum(after, frame[-1]), np.minimum(first + gap, (first + last + 1) // 2)
    turns = (angle_deg[case, after] - angle_deg[case, after - gap]) / 360
    inputs = np.concatenate(
        [
            np.full_like(relative[:, 0], np.nan), angle_deg[:, 0],
            relative[case, during], angle_deg[case, during],
            relative[case, after], angle_deg[case, after],
            (turns - np.rint(turns)) * rate_hz / gap,
            (last - first + 1)[:, None] / rate_hz,
        ],
        axis=1,
        dtype=np.float32,
    )  # fmt: skip
    inputs[~seen] = np.nan
    return inputs, first, last
