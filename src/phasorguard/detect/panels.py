"""What a report and the live page draw of prepared traces."""

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.windows import F, P, V
from phasorguard.prepare.channels import power_unit


def panels_of(recording: Recording, traces: np.ndarray, level: np.ndarray) -> dict[str, np.ndarray]:
    units = {power_unit(recording, pmu) for pmu in recording.pmus}
    unit = units.pop() if len(units) == 1 else ""
    panels = {
        "Voltage change (%)": 100 * (traces[:, V] / level[:, V, None] - 1),
        "Frequency (Hz)": traces[:, F],
        f"Power change ({unit or 'as recorded'})": traces[:, P] - level[:, P, None],
    }
    return {label: values for label, values in panels.items() if np.isfinite(values).any()}


def moving_most(values: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows of a panel, the widest swing first, and none that is empty."""
    swing = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)
    return values[np.argsort(-swing)[: min(count, np.isfinite(swing).sum())]]
