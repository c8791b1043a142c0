"""Merges the verdicts on overlapping windows into detections."""

from dataclasses import dataclass

import numpy as np

from phasorguard.core.windows import PATCH_FRAMES, RATE_HZ, WINDOW_S
from phasorguard.detect.scan import TRACKS, Scan

LIKELY_LOGIT = {
    "voltage": 2.0,
    "frequency": 0.5,
    "oscillation": 2.2,
    "other": 2.0,
    "tampering": 0.0,
}
"""Below this median over the windows that see it, an event is not worth measuring."""
_FOLLOW_S = {"voltage": 0.0, "frequency": 4.0}
"""A loss of generation looks like switching until the frequency has had this long to move."""
_TOLERANCE_S = {"voltage": 0.7, "frequency": 2.0, "oscillation": 2.0}
RUN_GAP_S = 4.5
SEPARATION_S = {"voltage": 2.0, "frequency": 8.0}
_FEWEST_VOTES = 2.5
_SUSTAINED_WINDOWS, _HASTY_WINDOWS = 7, 3
_PATCH_S = PATCH_FRAMES / RATE_HZ


@dataclass(frozen=True)
class Detection:
    kind: str
    onset_s: float
    last_window_s: float
    """The start of the last window that holds it."""
    logit: float
    windows_s: tuple[float, float] = (-np.inf, np.inf)
    """The span in which the windows that decided it start."""

    @property
    def confidence(self) -> float:
        return float(1 / (1 + np.exp(-self.logit)))


def detect(
    scan: Scan, kind: str, first_s: float, last_s: float, hasty: bool = False
) -> list[Detection]:
    """Among the windows that start in this span. `hasty` takes a shorter run, for an early
    alarm."""
    k, found = TRACKS.index(kind), []
    inside = (scan.start_s >= first_s) & (scan.start_s <= last_s)
    likely = np.flatnonzero((scan.present[:, k] > 0) & inside)
    for run in np.split(likely, np.flatnonzero(np.diff(scan.start_s[likely]) > RUN_GAP_S) + 1):
        needed = _HASTY_WINDOWS if hasty else min(_SUSTAINED_WINDOWS, len(scan))
        found += _abrupt(scan, k, run) if kind in SEPARATION_S else _sustained(scan, k, run, needed)
    return sorted(found, key=lambda detection: detection.onset_s)


def _votes(scan: Scan, k: int, run: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times in order, and the weight that the windows put on an onset at each."""
    times = scan.start_s[run, None] + _PATCH_S * (0.5 + np.arange(scan.onset.shape[-1] - 1))
    weights = scan.onset[run, k, 1:] / (1 + np.exp(-scan.present[run, k, None]))
    order = np.argsort(times, axis=None)
    return times.ravel()[order], weights.ravel()[order]


def _busiest(times: np.ndarray, weights: np.ndarray, tolerance_s: float) -> tuple[float, float]:
    """The mean time, and the weight, of the heaviest cluster of votes."""
    total = np.concatenate([[0], np.cumsum(weights, dtype=float)])
    first, stop = (
        np.searchsorted(times, times - tolerance_s),
        np.searchsorted(times, times + tolerance_s),
    )
    best = (total[stop] - total[first]).argmax()
    near = slice(first[best], stop[best])
    return float(np.average(times[near], weights=weights[near] + 1e-12)), float(weights[near].sum())


def _abrupt(scan: Scan, k: int, run: np.ndarray) -> list[Detection]:
    """Onsets that several windows agree on, and that most windows around them confirm."""
    kind, found = TRACKS[k], []
    times, weights = _votes(scan, k, run)
    last_s = float(scan.start_s[run[-1]])
    while weights.sum() > 0.5:
        onset_s, votes = _busiest(times, weights, _TOLERANCE_S[kind])
        if votes < 0.5:
            break
        weights[np.abs(times - onset_s) < SEPARATION_S[kind]] = 0
        first, ripe, stop = np.searchsorted(
            scan.start_s, onset_s - np.array([WINDOW_S, WINDOW_S - _FOLLOW_S[kind], 0])
        )
        deciding = scan[ripe if ripe < stop else first : stop]
        logits = deciding.present[:, k]
        if logits.size and votes >= min(_FEWEST_VOTES, 0.5 * (stop - first)):
            # At a recording's edge few windows see the onset, so their word counts for less.
            logit = float(np.median(logits)) * min(1, 0.65 + (stop - first) / 20)
            if logit > LIKELY_LOGIT[kind]:
                found.append(Detection(kind, onset_s, last_s, logit, _span(deciding)))
    follows_no_data = run[0] == 0 or scan.start_s[run[0]] - scan.start_s[run[0] - 1] > 1.5
    if kind == "frequency" and follows_no_data and not found:
        logit = float(np.median(scan.present[run[0] : run[0] + 3, k]))
        if logit > LIKELY_LOGIT[kind]:
            found.append(
                Detection(kind, float(scan.start_s[run[0]]), last_s, logit, _span(scan[run[:3]]))
            )
    return found


def _span(scan: Scan) -> tuple[float, float]:
    return scan.start_s[0], scan.start_s[-1] + 1e-6


def _sustained(scan: Scan, k: int, run: np.ndarray, needed: int) -> list[Detection]:
    kind, logits = TRACKS[k], scan.present[run[0] : run[-1] + 1, k]
    if len(logits) < needed:
        return []
    held = np.median(np.lib.stride_tricks.sliding_window_view(logits, needed), axis=1)
    if held.max() <= LIKELY_LOGIT[kind]:
        return []
    # The onset comes from the first windows that are sure, not from a doubtful lead-in.
    sure = run[scan.present[run, k] > held.max() / 2]
    early = sure[:WINDOW_S]
    onset_s = float(scan.start_s[early[0]])
    if kind == "oscillation":
        voted_s, votes = _busiest(*_votes(scan, k, early), _TOLERANCE_S[kind])
        if votes >= 1 and scan.onset[early[0], k, 0] <= 0.5:
            onset_s = voted_s
    elif kind == "other" and early[0]:
        # The model places no onset for it, but the first window to see it has it near its end.
        onset_s += WINDOW_S - 1.5
    last_s = float(scan.start_s[run[-1]])
    return [Detection(kind, onset_s, last_s, float(held.max()), _span(scan[sure]))]
