"""The one way from measurements to findings. Files and streams both feed it pieces."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from phasorguard.core.explanation import rounded
from phasorguard.core.finding import Finding
from phasorguard.core.recording import Recording
from phasorguard.core.resume import kept_arrays
from phasorguard.detect.confirmation import Judge, Rule, rules_of
from phasorguard.detect.coverage import Coverage
from phasorguard.detect.history import History
from phasorguard.detect.limits import Limits
from phasorguard.detect.segments import Segment, segment_of
from phasorguard.detect.spans import Span, SpanCutter
from phasorguard.detect.stages import Stages
from phasorguard.detect.window_verdicts import WindowClassifier, WindowVerdicts
from phasorguard.events.model import EventModel
from phasorguard.explain.explainer import Explainer, GridFacts

Prepared = tuple[Segment, WindowVerdicts]
_IN_FULL = ("before_hz", "extreme_hz", "settled_hz", "extreme_s")


@dataclass(frozen=True)
class SpanWork:
    """The part of the work that needs no other span, so that any worker can do it."""

    limits: Limits
    classifier: WindowClassifier
    folder: Path | None = None
    """Where a killed run's verdicts are kept."""

    def __call__(self, span: Span) -> Prepared:
        segment = segment_of(span, self.limits)

        def verdicts() -> dict[str, Any]:
            return vars(self.classifier.sparse(segment))

        name = f"{span.origin + span.frames.start}-{len(span.frames)}"
        found = kept_arrays(self.folder / name, verdicts) if self.folder else verdicts()
        return segment, WindowVerdicts(**found)


class Detector:
    """Its findings do not depend on how the recording was cut into pieces."""

    def __init__(
        self,
        first: Recording,
        model: EventModel,
        seed: int,
        limits: Limits | None = None,
        folder: Path | None = None,
        judge: Callable[[WindowClassifier, dict[str, Rule]], Judge] = Judge,
        facts: GridFacts | None = None,
    ) -> None:
        self.outline, self.limits = first.rows(slice(1)).outline(), limits or Limits()
        self.judge = judge(WindowClassifier(model, seed, first), rules_of(model))
        self._explainer = Explainer(facts or GridFacts(), first.pmus)
        self.coverage = Coverage(self.outline)
        self.on_step: Callable[[list[Finding]], None] = lambda *_: None
        """Called after each step, while `history` still holds its findings' data."""
        self.on_segment: Callable[[Segment, WindowVerdicts], None] = lambda *_: None
        self.level = np.full(len(first.pmus), np.nan)
        """Each PMU's voltage before the first frame, where an earlier stream has shown it."""
        self._cutter = SpanCutter(first)
        self._work = SpanWork(self.limits, self.judge.classifier, folder)
        self._stages: Stages | None = None

    @property
    def history(self) -> History:
        assert self._stages is not None
        return self._stages.history

    @property
    def unreleased(self) -> list[Finding]:
        """Findings that are running or not yet final, as of the last step."""
        return (
            [self._dated(one, self._stages) for one in self._stages.unreleased]
            if self._stages
            else []
        )

    def feed(self, piece: Recording) -> list[Finding]:
        """Take the next frames, and return the findings that are now final."""
        return self._advance(map(self._work, self._cutter.add(piece)))

    def finish(self) -> list[Finding]:
        return self._advance(map(self._work, self._cutter.rest()))

    def feed_all(
        self, pieces: Iterable[Recording], mapper: Callable[..., Iterator[Prepared]]
    ) -> list[Finding]:
        """`feed` each piece and `finish`, with `mapper` spreading the spans over workers."""

        def spans() -> Iterator[Span]:
            for piece in pieces:
                yield from self._cutter.add(piece)
            yield from self._cutter.rest()

        return self._advance(mapper(self._work, spans()))

    def preview(self) -> tuple[list[Finding], History | None]:
        """What `finish` would return now, with the data that it rests on. Nothing is changed."""
        stages, findings = deepcopy(self._stages), []
        for segment, windows in map(self._work, self._cutter.rest()):
            stages = self._stages_for(segment, stages)
            stages.history.provisional = True
            for released in stages.advance(segment, windows):
                findings += [self._dated(one, stages) for one in released]
        return findings, stages.history if stages else None

    def _stages_for(self, segment: Segment, stages: Stages | None) -> Stages:
        if stages and stages.history.origin == segment.origin:
            return stages
        fresh = Stages(self.outline, segment.origin, self.limits, self.judge, self._explainer)
        fresh.history.level[:] = np.nan if stages else self.level
        return fresh

    def _advance(self, prepared: Iterable[Prepared]) -> list[Finding]:
        findings = []
        for segment, windows in prepared:
            self._stages = stages = self._stages_for(segment, self._stages)
            self.coverage.add(segment)
            self.on_segment(segment, windows)
            for released in stages.advance(segment, windows):
                dated = [self._dated(one, stages) for one in released]
                self.on_step(dated)
                findings += dated
        return findings

    def _dated(self, finding: Finding, stages: Stages) -> Finding:
        """On the recording's clock, rounded, and without the sizes that the data cannot give."""
        shift_s = stages.history.origin / self.outline.rate_hz
        size = {
            name: round(float(value + shift_s * (name == "extreme_s")), 3 + name.endswith("hz"))
            if name in _IN_FULL
            else float(f"{value:.4g}") + 0.0
            for name, value in finding.size.items()
            if np.isfinite(value)
        }
        start_s, end_s = (round(float(at + shift_s), 3) for at in (finding.start_s, finding.end_s))
        return replace(
            finding,
            start_s=start_s,
            end_s=end_s,
            start_utc=self.outline.timestamp(start_s),
            confidence=round(finding.confidence, 3),
            size=size,
            modes=rounded(tuple(one.shifted(shift_s) for one in finding.modes)),
        )
