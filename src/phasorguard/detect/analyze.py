"""The main job: a recording or an archive in, findings out."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.finding import Finding, severity_rank
from phasorguard.core.recording import Recording
from phasorguard.core.resume import resumable
from phasorguard.core.seeds import choose_seed
from phasorguard.core.workers import Progress, no_progress, ordered_map
from phasorguard.detect.findings import Findings
from phasorguard.detect.limits import Limits
from phasorguard.detect.overview import LONGEST_DETAIL_S, Overview
from phasorguard.detect.pipeline import Detector, Prepared
from phasorguard.detect.segments import Segment
from phasorguard.detect.window_verdicts import WindowVerdicts
from phasorguard.events.model import EventModel
from phasorguard.explain.explainer import GridFacts
from phasorguard.io.archive import Archive, Source
from phasorguard.prepare.quality import summarise_quality
from phasorguard.prepare.usable import check_rate

if TYPE_CHECKING:
    from phasorguard.grid.case import Case

RATE_RANGE_HZ = (0.099, 1000)
SHORTEST_S, FEWEST_FRAMES = 0.45, 4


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
    limits: Limits | PathLike | None = None,
    least: str = "minor",
    case: "Case | None" = None,
    inertia_mws: float | None = None,
    response_mw_per_100_mhz: float | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    resume_beside: PathLike | None = None,
    progress: Progress = no_progress,
) -> Findings:
    """Find and measure the events of severity `least` or more.

    Files, folders and globs are streamed in bounded memory, and a killed run of them resumes if
    `resume_beside` names a path. The noise is fresh unless `seed` is given; the result records it.
    A `case` names sources. It sizes losses too, as the inertia or the frequency response does.
    """
    model, limits, rank = event_model(model), Limits.of(limits), severity_rank(least)
    facts = GridFacts(case, inertia_mws, response_mw_per_100_mhz)
    archive, folder = Archive.of(source), None
    with ExitStack() as stack:
        if resume_beside and archive.streamed:
            job = {"files": archive.fingerprint, "model": sha256(model.file.graph).hexdigest()}
            folder, seed = stack.enter_context(resumable(resume_beside, job | asdict(limits), seed))
        work = partial(
            _findings_in, model=model, limits=limits, facts=facts, seed=choose_seed(seed)
        )
        if (records := archive.records(progress)) is not None:
            return _of_records(archive, records, work).at_least(rank)
        found = work(
            archive,
            mapper=partial(ordered_map, workers=workers, scheduler=scheduler),
            folder=folder,
            progress=progress,
        )
    return found.at_least(rank)


def _of_records(
    archive: Archive,
    records: Iterable[Recording],
    work: Callable[[Archive], Findings],
) -> Findings:
    """Each of a folder's separate records is analysed by itself."""
    parts, unusable = [], []
    for record in records:
        try:
            found = work(Archive.of(record))
        except InputError as error:
            unusable.append(str(error))
            continue
        name = Path(record.source).name
        named = [replace(one, record=name) for one in found]
        parts.append(
            replace(
                found, findings=named, recording=record.outline(), overview=found.overview.details()
            )
        )
    if not parts:
        raise InputError([*archive.skipped, *unusable][0])
    findings = [one for part in parts for one in part]
    tampering = [one for part in parts for one in part.tampering]
    return replace(
        parts[0],
        findings=findings,
        tampering=tampering,
        skipped=archive.skipped + unusable,
        records=tuple(parts),
    )


def _findings_in(
    archive: Archive,
    model: EventModel,
    limits: Limits,
    facts: GridFacts,
    seed: int,
    mapper: Callable[..., Iterator[Prepared]] = map,
    folder: Path | None = None,
    progress: Progress = no_progress,
) -> Findings:
    pieces = archive.pieces(progress)
    first = next(pieces)
    check_rate(first, RATE_RANGE_HZ)
    detector = Detector(first, model, seed, limits, folder, facts=facts)
    overview = Overview(detector.outline)

    def on_segment(segment: Segment, windows: WindowVerdicts) -> None:
        overview.add(segment, windows)
        if not archive.streamed:
            progress(segment.origin + segment.frames.stop, round(first.duration_s * first.rate_hz))

    def on_step(released: list[Finding]) -> None:
        history = detector.history
        now_s = history.origin / first.rate_hz + history.end_s
        # A long finding's first seconds leave the history before it ends.
        ageing = (one for one in detector.unreleased if now_s - one.start_s > LONGEST_DETAIL_S)
        for finding in (*released, *ageing):
            overview.keep(history, finding)

    detector.on_segment, detector.on_step = on_segment, on_step
    findings = sorted(
        detector.feed_all(chain([first], pieces), mapper), key=lambda one: (one.start_s, one.kind)
    )
    recording, coverage = archive.recording, detector.coverage
    if recording.duration_s < max(SHORTEST_S, FEWEST_FRAMES / recording.rate_hz - 1e-6):
        raise InputError(
            f"{recording.source} is too short: it lasts {recording.duration_s:.2f} s and analysis "
            f"needs 0.5 s and {FEWEST_FRAMES} frames. Export a longer stretch around the event"
        )
    if not (findings or coverage.usable_share):
        raise InputError(
            f"{recording.source}: not enough data; no second of it is even half filled with "
            "usable voltage or frequency. 'phasorguard info' shows what is missing, flagged or "
            "frozen"
        )
    return Findings(
        [one for one in findings if one.kind != "tampering"],
        [one for one in findings if one.kind == "tampering"],
        coverage,
        archive.skipped,
        summarise_quality(recording, [coverage.problems]),
        recording,
        overview,
        model.file.name,
        seed,
    )
