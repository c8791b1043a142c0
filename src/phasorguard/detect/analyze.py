"""The main job: a recording or an archive in, findings out."""

import shutil
from collections import Counter
from functools import partial
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.finding import Finding
from phasorguard.core.resume import kept_arrays, resume_folder
from phasorguard.core.seeds import choose_seed
from phasorguard.core.windows import RATE_HZ, WINDOW_FRAMES, WINDOW_S
from phasorguard.core.workers import Progress, no_progress, ordered_map
from phasorguard.detect.blindness import Blindness
from phasorguard.detect.findings import Findings
from phasorguard.detect.history import History
from phasorguard.detect.overview import Overview
from phasorguard.detect.scan import Scan, scan, window_starts
from phasorguard.detect.tracker import Tracker
from phasorguard.events.model import EventModel
from phasorguard.io.archive import Archive, Source
from phasorguard.prepare.quality import summarise_quality
from phasorguard.prepare.stretches import Chunk, Stretch, chunks, frame_count, frame_zero, stretch
from phasorguard.prepare.usable import check_analysable, check_rate
from phasorguard.purify.noise import keyed_noise


def event_model(model: EventModel | PathLike) -> EventModel:
    found = EventModel.of(model)
    if not found.finds_events:
        raise InputError(
            f"{found.file.name} is a ResNet, which classifies windows and gives no onsets: use it "
            "with 'audit' or predict(), and analyse with the default architecture"
        )
    return found


def analyze(
    source: Source,
    model: EventModel | PathLike = "events",
    *,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    resume_beside: PathLike | None = None,
    progress: Progress = no_progress,
) -> Findings:
    """Purify and classify every window, and merge the verdicts into measured findings.

    Files, folders and globs are streamed in bounded memory, and a killed run of them resumes if
    `resume_beside` names a path. The noise is fresh unless `seed` is given; the result records it.
    """
    model, archive, folder = event_model(model), Archive.of(source), None
    if resume_beside and archive.streamed:
        job = {"files": archive.fingerprint, "model": sha256(model.file.graph).hexdigest()}
        folder, seed = resume_folder(resume_beside, job, seed)
    seed, pieces = choose_seed(seed), chunks(archive.pieces(progress))
    first = next(pieces)
    check_rate(first.recording)
    if first.frames_so_far < WINDOW_FRAMES:
        check_analysable(first.recording)
    history, overview = History(first.recording), Overview(len(first.recording.pmus))
    tracker, blind = Tracker(history, model), Blindness()
    findings: list[Finding] = []
    problems: dict[str, Any] = Counter()
    work = partial(_judged, model, seed, folder)
    for done in ordered_map(work, chain([first], pieces), workers, scheduler):
        frames, traces = done.frames, done.part.traces
        history.put(frames.start, traces[..., : done.frames_so_far - frames.start])
        overview.add(frames.start, traces[..., : len(frames)], done.windows)
        blind.add(done.part, len(frames), done.windows)
        for name, counts in done.part.problems.items():
            problems[name] += counts
        findings += _settled(tracker, overview, done.windows, frames.stop / RATE_HZ)
        if not archive.streamed:
            progress(frames.stop, frame_count(archive.recording))
    findings += _settled(tracker, overview, done.windows[:0], np.inf)
    recording = archive.recording
    if folder:
        shutil.rmtree(folder)
    if blind.judged_until_s < 0:
        raise InputError(
            f"{recording.source}: not enough data; no {WINDOW_S} s of it are even half filled "
            "with usable voltage or frequency. 'phasorguard info' shows what is missing, flagged "
            "or frozen"
        )
    findings.sort(key=lambda finding: finding.start_s)
    return Findings(
        [one for one in findings if one.kind != "tampering"],
        [one for one in findings if one.kind == "tampering"],
        list(blind.stretches(recording.duration_s)),
        archive.skipped,
        summarise_quality(recording, [problems]),
        recording,
        overview,
        model.file.name,
        seed,
    )


def _settled(
    tracker: Tracker, overview: Overview, windows: Scan, horizon_s: float
) -> list[Finding]:
    findings = tracker.add(windows, horizon_s)
    for finding in (*findings, *tracker.unfinished.values()):
        overview.keep(tracker.history, finding)
    tracker.forget(horizon_s)
    return findings


class _Judged(NamedTuple):
    frames: range
    frames_so_far: int
    part: Stretch
    """These frames and a window more."""
    windows: Scan


def _judged(model: EventModel, seed: int, folder: Path | None, chunk: Chunk) -> _Judged:
    recording, frames = chunk.recording, chunk.frames
    zero, span = frame_zero(recording), range(frames.start, frames.stop + WINDOW_FRAMES)
    part = stretch(recording, span, counted=frames)

    def verdicts() -> dict[str, Any]:
        starts = window_starts(frames, zero, chunk.frames_so_far - WINDOW_FRAMES)
        noise = keyed_noise(seed, recording.pmus, zero + span.start, len(span))
        return vars(scan(model, part.traces, noise, span.start, starts))

    found = kept_arrays(folder / str(frames.start), verdicts) if folder else verdicts()
    return _Judged(frames, chunk.frames_so_far, part, Scan(**found))
