"""Takes the inputs of a grid's own model from the PMU frames around a fault."""

import numpy as np

from phasorguard.stability.clearing import FIRST_LOOK_S, Timing, frames_in


def recorded_inputs(
    relative: np.ndarray, angle_deg: np.ndarray, timing: Timing, rate_hz: float
) -> np.ndarray:
    """From (cases, frames, buses) that begin undisturbed, in the order of `recording_columns`.

    Magnitudes are shares of the first frame's, so that their unit does not matter. A case is all
    NaN where its fault's length is not known.
    """
    case, (first, last, cleared, exact) = np.arange(len(relative)), timing
    after = np.minimum(last + frames_in(FIRST_LOOK_S, rate_hz), relative.shape[1] - 1)
    gap = max(round(rate_hz / 30), 1)
    during = np.minimum(first + gap, (first + last + 1) // 2)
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
    inputs[~(cleared & exact)] = np.nan
    return inputs
