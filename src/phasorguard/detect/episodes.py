"""From a spell of windows that likely hold one kind of event, to measured findings."""

from dataclasses import dataclass, replace

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.windows import CLASSES, KINDS, WINDOW_S
from phasorguard.detect.abrupt import Measurement, measure_frequency, measure_voltage
from phasorguard.detect.confirm import is_confirmed
from phasorguard.detect.detect import Detection
from phasorguard.detect.history import History
from phasorguard.detect.oscillation import measure_oscillation
from phasorguard.detect.scan import Scan

REJOIN_S = 20.0
"""An oscillation that fades and returns within this time, at one frequency, is one finding."""
_SAME_FREQUENCY = 0.08


@dataclass(frozen=True)
class Candidate:
    finding: Finding
    confirmed: bool


def measure(
    history: History, windows: Scan, detections: list[Detection], classes: tuple[str, ...]
) -> list[Candidate]:
    """The detections are of one kind, in order."""
    candidates = []
    for detection, found in _measurements(history, windows, detections):
        seen = windows.between(*detection.windows_s)
        kind, label = detection.kind, None
        if classes != CLASSES and kind != "tampering":
            label = classes[1 + int(seen.class_logits[:, 1:].mean(axis=0).argmax())]
        finding = Finding(
            kind,
            round(float(found.start_s), 3),
            round(float(found.end_s), 3),
            round(detection.confidence, 3),
            found.pmus,
            {
                name: float(f"{value:.4g}")
                for name, value in found.size.items()
                if np.isfinite(value)
            },
            history.timestamp(float(found.start_s)),
            bool(np.median(seen.backed[:, KINDS.index(kind)]) > 0) if kind in KINDS else None,
            label,
        )
        confirmed = kind not in KINDS or is_confirmed(detection, found.size, found.standing)
        candidates.append(Candidate(finding, confirmed))
    return candidates


def _measurements(
    history: History, windows: Scan, detections: list[Detection]
) -> list[tuple[Detection, Measurement]]:
    if detections and detections[0].kind == "oscillation":
        return _oscillations(history, detections)
    onsets_s = [*(one.onset_s for one in detections[1:]), np.inf]
    measured = []
    for one, following_s in zip(detections, onsets_s, strict=False):
        if one.kind == "voltage":
            measured.append((one, measure_voltage(history, one)))
        elif one.kind == "frequency":
            measured.append((one, measure_frequency(history, one, following_s)))
        else:
            measured.append((one, _unsized(history, windows, one)))
    return measured


def _unsized(history: History, windows: Scan, one: Detection) -> Measurement:
    suspected = (windows.between(*one.windows_s).suspicion > 0).mean(axis=0)
    order = np.argsort(-suspected, kind="stable")[: (suspected >= 0.5 * suspected.max()).sum()]
    pmus = tuple(history.pmus[k] for k in order) if one.kind == "tampering" else ()
    return Measurement(one.onset_s, one.last_window_s + WINDOW_S, pmus, {}, np.nan)


def _oscillations(
    history: History, detections: list[Detection]
) -> list[tuple[Detection, Measurement]]:
    groups: list[list[tuple[Detection, Measurement]]] = []
    for detection in detections:
        measurement = measure_oscillation(history, detection.onset_s, detection.last_window_s)
        if not (groups and continues(groups[-1][-1][1], measurement)):
            groups.append([])
        groups[-1].append((detection, measurement))
    return [
        group[0]
        if len(group) == 1
        else (
            max((detection for detection, _ in group), key=lambda detection: detection.logit),
            measure_oscillation(history, group[0][0].onset_s, group[-1][0].last_window_s),
        )
        for group in groups
    ]


def continues(earlier: Measurement | Finding, later: Measurement | Finding) -> bool:
    ratio = later.size.get("frequency_hz", 1) / earlier.size.get("frequency_hz", 1)
    return later.start_s - earlier.end_s < REJOIN_S and abs(ratio - 1) < _SAME_FREQUENCY


def extended(earlier: Finding, later: Finding) -> Finding:
    """One long finding, from two parts that were measured apart."""
    lengths_s = [part.end_s - part.start_s for part in (earlier, later)]
    size = {**later.size, **earlier.size}
    for name in earlier.size.keys() & later.size.keys():
        both = [earlier.size[name], later.size[name]]
        value = max(both) if name.startswith("amplitude") else np.average(both, weights=lengths_s)
        size[name] = float(f"{value:.4g}")
    confidence = max(earlier.confidence, later.confidence)
    return replace(earlier, end_s=later.end_s, size=size, confidence=confidence)
