"""What a recording holds, and the quality of its data."""

from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from phasorguard.core.display import frame_html
from phasorguard.core.recording import Recording
from phasorguard.core.workers import Progress, no_progress, ordered_map
from phasorguard.io.archive import Archive, Source
from phasorguard.prepare.quality import summarise_quality
from phasorguard.prepare.stretches import Chunk, chunks, stretch


class Info(dict[str, Any]):
    """The facts as JSON holds them."""

    def to_frame(self) -> pl.DataFrame:
        """A row of data quality for each PMU."""
        return pl.DataFrame(self["quality"])

    def _repr_html_(self) -> str:
        title = "{source}: {duration_s:g} s at {rate_hz:g} frames/s, {nominal_hz:g} Hz"
        return frame_html(title.format(**self), self.to_frame())


def info(source: Source, progress: Progress = no_progress) -> Info:
    """What the recording holds, how its columns were understood, and each PMU's data quality."""
    archive, rows = Archive.of(source), []

    def counted(piece: Recording) -> Recording:
        rows.append(len(piece.time_s))
        return piece

    def problems(chunk: Chunk) -> dict[str, np.ndarray]:
        return stretch(chunk.recording, chunk.frames).problems

    parts = list(ordered_map(problems, chunks(map(counted, archive.pieces(progress)))))
    recording = archive.recording
    return Info(
        {
            "source": recording.source,
            "pmus": len(recording.pmus),
            "frames": sum(rows),
            "rate_hz": recording.rate_hz,
            "nominal_hz": recording.nominal_hz,
            "duration_s": round(recording.duration_s, 3),
            "start_utc": recording.timestamp(),
            "channels": [
                {"column": name, "meaning": meaning} for name, meaning in recording.columns
            ],
            "quality": [asdict(pmu) for pmu in summarise_quality(recording, parts)],
            "skipped": archive.skipped,
        }
    )
