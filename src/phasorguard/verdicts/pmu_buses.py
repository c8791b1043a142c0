"""Matches a recording's PMUs to the buses of a grid's own model."""

import re

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import Recording
from phasorguard.stability.columns import buses_of
from phasorguard.stability.model import StabilityModel


def pmu_buses(recording: Recording, model: StabilityModel) -> np.ndarray:
    """Each PMU's position among the model's buses, or -1 where the model does not know it.

    A PMU's bus is the number after "bus" in its name, or its only number.
    """
    position, numbers = {bus: k for k, bus in enumerate(buses_of(model.columns))}, []
    for pmu in recording.pmus:
        found = re.findall(r"(?i)bus[\s_:-]*(\d{1,9})", pmu)[:1] or re.findall(r"\d{1,9}", pmu)
        numbers.append(int(found[0]) if len(found) == 1 else -1)
    return np.array([position.get(number, -1) for number in numbers])


def check_known(recording: Recording, model: StabilityModel) -> None:
    """Refuse a recording that is plainly not of this model's grid."""
    known = pmu_buses(recording, model) >= 0
    # A model that holds its grid's equations can tell by them.
    if not (known.any() if model.check.reference else known.mean() > 0.5):
        raise InputError(
            f"{recording.source} seems to be of another grid: {known.sum()} of its {len(known)} "
            f"PMUs name a bus of {model.file.name}. Name them like 'Bus 16', or use any-grid"
        )
