"""What a recording holds, and the quality of its data."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from phasorguard.core.files import PathLike
from phasorguard.core.recording import Recording
from phasorguard.core.workers import Progress, no_progress, ordered_map
from phasorguard.io.archive import Archive
from phasorguard.prepare.quality import summarise_quality
from phasorguard.prepare.stretches import Chunk, chunks, stretch


def info(
    source: Recording | Archive | PathLike | Sequence[PathLike], progress: Progress = no_progress
) -> dict[str, Any]:
    """What the recording holds, how its columns were understood, and each PMU's data quality."""
    archive, rows = Archive.of(source), []

    def counted(piece: Recording) -> Recording:
        rows.append(len(piece.time_s))
        return piece

    def problems(chunk: Chunk) -> dict[str, np.ndarray]:
        return stretch(chunk.recording, chunk.frames).problems

    parts = list(ordered_map(problems, chunks(map(counted, archive.pieces(progress)))))
    recording = archive.recording
    return {
        "source": recording.source,
        "pmus": len(recording.pmus),
        "frames": sum(rows),
        "rate_hz": recording.rate_hz,
        "nominal_hz": recording.nominal_hz,
        "duration_s": round(recording.duration_s, 3),
        "start_utc": recording.timestamp(),
        "channels": [{"column": name, "meaning": meaning} for name, meaning in recording.columns],
        "quality": [asdict(pmu) for pmu in summarise_quality(recording, parts)],
        "skipped": archive.skipped,
    }
