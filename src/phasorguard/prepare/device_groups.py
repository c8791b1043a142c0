"""Tells which PMUs are terminals of one device, and so cannot vouch for each other."""

import numpy as np


def device_numbers(*quantities: np.ndarray) -> np.ndarray:
    """A number for each PMU, from its frequency and voltage over a few seconds (PMUs, frames).

    Terminals of one device share one of those series sample for sample. A series that stands
    still shows nothing, as two quiet devices can round to the same value.
    """
    numbers = np.arange(len(quantities[0]))
    for values in quantities:
        finite = np.isfinite(values)
        moving = np.flatnonzero(np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1))
        common = finite[moving].all(axis=0)
        # One terminal's own dropout should not part it from the others.
        compared = values[:, common] if 2 * common.sum() > len(common) else values
        first_with: dict[bytes, int] = {}
        for pmu in moving.tolist():
            if (twin := first_with.setdefault(compared[pmu].tobytes(), pmu)) != pmu:
                numbers[numbers == numbers[pmu]] = numbers[twin]
    return numbers
