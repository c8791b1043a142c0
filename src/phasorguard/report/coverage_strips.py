"""Each PMU's coverage over time, as a report shows it."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phasorguard.detect.coverage import Coverage, Outage
from phasorguard.detect.findings import Findings
from phasorguard.prepare.clean import runs
from phasorguard.prepare.quality import PmuQuality

BINS = 240


class Strip(NamedTuple):
    quality: PmuQuality
    record: str
    usable_share: float
    paths: dict[str, str]
    """By trouble, an SVG path in a box BINS wide and 1 high."""


def strips(findings: Findings) -> list[Strip]:
    """The PMUs with the least usable data come first, and then those with other trouble."""
    found = [
        strip
        for part in findings.records or [findings]
        for strip in _strips(part, Path(part.recording.source).name if findings.records else "")
    ]
    return sorted(found, key=lambda one: (round(one.usable_share, 4), not any(one.paths.values())))


def _strips(findings: Findings, record: str) -> Iterable[Strip]:
    coverage = findings.coverage
    rejected = [
        Outage(pmu, one.time_s, one.time_s) for one in coverage.rejected for pmu in one.pmus
    ]
    troubles = {"clock": coverage.clock_faults, "out": coverage.outages, "rejected": rejected}
    marks = {name: _marked(coverage, spells) for name, spells in troubles.items()}
    for start_s, end_s in coverage.not_enough_data:
        marks["out"][:, _bins(coverage, start_s, end_s)] = True
    paths: dict[tuple[str, int], str] = defaultdict(str)
    for name, mask in marks.items():
        for row, start, stop in zip(*(part.tolist() for part in runs(mask)), strict=True):
            paths[name, row] += f"M{start} .5H{stop}"
    shares = coverage.usable_s / (coverage.end_s - coverage.start_s)
    for row, quality in enumerate(findings.quality):
        yield Strip(quality, record, float(shares[row]), {name: paths[name, row] for name in marks})


def _marked(coverage: Coverage, spells: list[Outage]) -> np.ndarray:
    rows = {pmu: row for row, pmu in enumerate(coverage.pmus)}
    mask = np.zeros((len(rows), BINS), bool)
    for spell in spells:
        mask[rows[spell.pmu], _bins(coverage, spell.start_s, spell.end_s)] = True
    return mask


def _bins(coverage: Coverage, start_s: float, end_s: float) -> slice:
    """Always one at least, so that the shortest trouble shows."""
    width_s = (coverage.end_s - coverage.start_s) / BINS
    first = min(int((start_s - coverage.start_s) / width_s), BINS - 1)
    return slice(first, max(int(np.ceil((end_s - coverage.start_s) / width_s)), first + 1))
