"""Which PMUs see an event, and whether enough separate devices do."""

from typing import Any

import numpy as np

from phasorguard.core.traces import most_affected
from phasorguard.core.windows import F, V
from phasorguard.detect.history import History
from phasorguard.prepare.device_groups import device_numbers

STANDS_OUT = 4
"""A PMU sees an event by itself if that is this many of its own ambient standard deviations."""
_COMPARED_S = 5


def devices_at(history: History, time_s: float) -> np.ndarray:
    frame, reach = history.clock.frames(time_s, 0), history.clock.frames(_COMPARED_S, 10)
    traces = history.traces[max(frame - reach, 0) : min(frame + reach, history.end)]
    if not traces.shape[-1]:
        return np.arange(len(traces))
    return device_numbers(traces[:, F], traces[:, V])


def witnesses(
    history: History, onset_s: float, effect: np.ndarray, sees: np.ndarray
) -> dict[str, Any]:
    """A finding's `pmus`, `corroborated` and `pmus_out`, from the effect at each PMU."""
    devices, second = devices_at(history, onset_s), int(onset_s / history.clock.second_s)
    usable = history.usable[second - 1 : second + 2].any(axis=1) | sees
    out = ~(history.reporting[second - 1 : second + 2].any(axis=1) | usable)
    count = len(set(devices[usable].tolist()))
    corroborated = len(set(devices[sees].tolist())) > max((count + 8) // 10, 1)
    if count > 2 and not corroborated:
        history.doubted_s = min(history.doubted_s, onset_s)
    return {
        "pmus": most_affected(history.pmus, np.nan_to_num(effect)),
        "corroborated": corroborated,
        "pmus_out": tuple(sorted(history.pmus[k] for k in np.flatnonzero(out))),
    }


def names_by_effect(history: History, chosen: np.ndarray, effect: np.ndarray) -> tuple[str, ...]:
    """All the chosen PMUs, worst first. Ties go by name."""
    ranked = sorted((-round(float(effect[k]), 3), history.pmus[k]) for k in np.flatnonzero(chosen))
    return tuple(name for _, name in ranked)
