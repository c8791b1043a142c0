"""The main job: a recording in, findings out."""

import numpy as np

from phasorguard.analysis.abrupt import Measurement, measure_frequency, measure_voltage
from phasorguard.analysis.confirm import is_confirmed
from phasorguard.analysis.detect import Detection, detect
from phasorguard.analysis.findings import Findings
from phasorguard.analysis.oscillation import measure_oscillation
from phasorguard.analysis.scan import Scan, scan
from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.finding import Finding
from phasorguard.core.recording import Recording
from phasorguard.core.seeds import choose_seed
from phasorguard.core.windows import WINDOW_FRAMES, WINDOW_S
from phasorguard.core.workers import Progress, no_progress
from phasorguard.events.model import EventModel
from phasorguard.learn.model_file import open_model_file
from phasorguard.prepare.quality import summarise_quality
from phasorguard.prepare.stretches import frame_count

RATE_RANGE_HZ = (5, 1000)
_REJOIN_S = 20.0
"""An oscillation that fades and returns within this time, at one frequency, is one finding."""
_SAME_FREQUENCY = 0.08


def analyze(
    recording: Recording,
    model: EventModel | PathLike = "events",
    *,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> Findings:
    """Purify and classify every window, and merge the verdicts into measured findings.

    The purifier's noise is drawn afresh unless `seed` is given; the result records the seed.
    """
    check_analysable(recording)
    model = (
        model
        if isinstance(model, EventModel)
        else EventModel(open_model_file(model, task="events"))
    )
    seed = choose_seed(seed)
    scanned = scan(recording, model, seed, workers, progress)
    if not scanned.start_s.size:
        raise InputError(
            f"{recording.source}: not enough data; no {WINDOW_S} s of it are even half filled "
            "with usable voltage or frequency. 'phasorguard info' shows what is missing, flagged "
            "or frozen"
        )
    return Findings(
        find(recording, scanned),
        _blind_stretches(recording, scanned),
        summarise_quality(recording, scanned.problems),
        recording,
        scanned,
        model.file.name,
        seed,
    )


def check_analysable(recording: Recording) -> None:
    slowest, fastest = RATE_RANGE_HZ
    if not slowest <= recording.rate_hz <= fastest:
        raise InputError(
            f"{recording.source} has {recording.rate_hz:.4g} frames/s and analysis needs "
            f"{slowest} to {fastest}: export it at the PMUs' own rate or, if its times are "
            "milliseconds, name that column time_ms"
        )
    if frame_count(recording) < WINDOW_FRAMES:
        raise InputError(
            f"{recording.source} is too short: it lasts {recording.duration_s:.1f} s and analysis "
            f"needs {WINDOW_S} s. Export a longer stretch around the event"
        )


def measured_detections(recording: Recording, scanned: Scan) -> list[tuple[Detection, Measurement]]:
    detections = detect(scanned)
    measured = _oscillations(recording, [one for one in detections if one.kind == "oscillation"])
    for k, one in enumerate(detections):
        if one.kind == "voltage":
            measured.append((one, measure_voltage(recording, one)))
        elif one.kind == "frequency":
            following_s = next(
                (other.onset_s for other in detections[k + 1 :] if other.kind == one.kind), np.inf
            )
            measured.append((one, measure_frequency(recording, one, following_s)))
    return measured


def find(recording: Recording, scanned: Scan) -> list[Finding]:
    findings = [
        Finding(
            detection.kind,
            round(float(measurement.start_s), 3),
            round(float(measurement.end_s), 3),
            round(detection.confidence, 3),
            measurement.pmus,
            {
                name: float(f"{value:.4g}")
                for name, value in measurement.size.items()
                if np.isfinite(value)
            },
            recording.timestamp(float(measurement.start_s)),
        )
        for detection, measurement in measured_detections(recording, scanned)
        if is_confirmed(detection, measurement.size, measurement.standing)
    ]
    return sorted(findings, key=lambda finding: finding.start_s)


def _oscillations(
    recording: Recording, detections: list[Detection]
) -> list[tuple[Detection, Measurement]]:
    groups: list[list[tuple[Detection, Measurement]]] = []
    for detection in detections:
        measurement = measure_oscillation(recording, detection.onset_s, detection.last_window_s)
        if not (groups and _continues(groups[-1][-1][1], measurement)):
            groups.append([])
        groups[-1].append((detection, measurement))
    return [
        group[0]
        if len(group) == 1
        else (
            max((detection for detection, _ in group), key=lambda detection: detection.logit),
            measure_oscillation(recording, group[0][0].onset_s, group[-1][0].last_window_s),
        )
        for group in groups
    ]


def _continues(earlier: Measurement, later: Measurement) -> bool:
    ratio = later.size["frequency_hz"] / earlier.size["frequency_hz"]
    return later.start_s - earlier.end_s < _REJOIN_S and abs(ratio - 1) < _SAME_FREQUENCY


def _blind_stretches(recording: Recording, scanned: Scan) -> list[tuple[float, float]]:
    """Whole seconds without a usable sample, or outside every window that could be judged."""
    seconds = np.unique(scanned.observed_s)
    window = np.searchsorted(scanned.start_s, seconds + 0.99) - 1
    judged = seconds[(window >= 0) & (seconds < scanned.start_s[window] + WINDOW_S)]
    edges = np.concatenate([[-1], judged, [int(recording.duration_s)]])
    return [(float(edges[k] + 1), float(edges[k + 1])) for k in np.flatnonzero(np.diff(edges) > 1)]
