"""What a model's cases must fit, and how closely."""

from collections.abc import Sequence

import numpy as np

from phasorguard.grid.case import Case
from phasorguard.simulate.operating_point import single_start
from phasorguard.simulate.scenario import Scenario
from phasorguard.simulate.stability.faults import lines_of
from phasorguard.simulate.system import System
from phasorguard.stability.calibration import DEFAULT, GUARDED_TVES
from phasorguard.stability.equations import GridEquations
from phasorguard.stability.fit_check import FitCheck
from phasorguard.stability.known_faults import MOST_VALUES, KnownFaults
from phasorguard.stability.table import Cases

_WITHHELD = 0.006
"""The share of calibration cases that each test may refuse."""
_WITHHELD_RECORDED = 0.08
"""For the machines' two tests on frames, where filters and moving rotors blur other dynamics."""
_MOST_CASES = 10_000


def _pairs(values: np.ndarray) -> list[list[float]]:
    return np.column_stack([values.real, values.imag]).round(7).tolist()


def grid_equations(case: Case, unseen_lines: Sequence[int] = ()) -> GridEquations:
    system = System(case)
    start, network, lines = single_start(system, Scenario()), system.network, lines_of(case)
    voltage = start.flow.voltage[0]
    sources, source = np.unique(case.generator_bus, return_inverse=True)
    stator, power = np.zeros((2, len(sources)), complex)
    np.add.at(stator, source, system.signal(start.points, "y_re")[0])
    np.add.at(stator, source, 1j * system.signal(start.points, "y_im")[0])
    np.add.at(power, source, start.flow.generation[0])
    return GridEquations(
        rows=network.row.tolist(),
        columns=network.pattern.column.tolist(),
        admittance=_pairs(start.points.admittance[0]),
        load=_pairs(start.flow.load[0].conjugate() / np.abs(voltage) ** 2),
        voltage=_pairs(voltage),
        measured=case.external.tolist(),
        sources=sources.tolist(),
        stator=_pairs(stator),
        current=np.abs(power / voltage[sources]).clip(1e-3).round(4).tolist(),
        lines=case.branch_ends[lines].tolist(),
        unseen=np.flatnonzero(np.isin(lines, unseen_lines)).tolist(),
    )


def known_faults(sample: Cases) -> KnownFaults | None:
    """None for a table that is not of voltage phasors at the three moments."""
    check = FitCheck(sample.columns)
    if not check.has_every_phasor:
        return None
    voltage = check.phasors(sample.x[: 4 * MOST_VALUES // check.order.size])
    voltage = voltage[np.isfinite(voltage).all(axis=(1, 2)) & voltage[:, 0].all(axis=1)]
    # The card keeps them in half precision, which suits per unit.
    voltage = voltage[np.abs(voltage).max(axis=(1, 2)) < 10]
    kept = voltage[: 2 * MOST_VALUES // check.order.size]
    return KnownFaults(kept.astype(np.complex64)) if len(kept) else None


def fit_limits(check: FitCheck, cases: Cases, rng: np.random.Generator) -> list[list[float]]:
    """Wide enough for the calibration cases, as they are and with random errors of up to 1 %."""
    assert check.reference is not None
    recorded, limits = check.is_recorded(cases.x), []
    for rows in (np.flatnonzero(~recorded), np.flatnonzero(recorded)):
        limit = np.zeros(len(check.reference.reasons))
        if rows.size:
            voltage = check.phasors(cases.x[rng.permutation(rows)[:_MOST_CASES]])
            length, turn = rng.random((2, *voltage.shape))
            length[::2] = 0
            voltage *= 1 + GUARDED_TVES[DEFAULT] * np.sqrt(length) * np.exp(2j * np.pi * turn)
            parts = np.array_split(voltage, -(-len(voltage) // 1024))
            size = np.concatenate([check.reference.misfit(part).size for part in parts])
            limit = np.quantile(np.nan_to_num(size), 1 - _WITHHELD, axis=0)
            if recorded[rows[0]]:
                limit[3:5] = np.quantile(
                    np.nan_to_num(size[:, 3:5]), 1 - _WITHHELD_RECORDED, axis=0
                )
            # The equations' last test is a yes or no, and must not be waived.
            limit[-1] = min(limit[-1], 0.5)
        limits.append(limit.round(6).tolist())
    return limits
