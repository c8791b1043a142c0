"""The detector's stages for one unbroken run of data, and the order in which they advance."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.recording import Recording
from phasorguard.core.windows import CLASSES
from phasorguard.detect.confirmation import Judge, stops_after
from phasorguard.detect.explaining import Explanations
from phasorguard.detect.frequency_events import FrequencyEvents
from phasorguard.detect.history import History
from phasorguard.detect.islands import IslandLimit
from phasorguard.detect.lasting_voltage import LastingVoltageLimit
from phasorguard.detect.limits import Limits
from phasorguard.detect.merging import Candidate, Merger
from phasorguard.detect.open_lines import OpenLineLimit
from phasorguard.detect.oscillations import Oscillations
from phasorguard.detect.rapid_voltage import RapidVoltageLimit
from phasorguard.detect.segments import Segment
from phasorguard.detect.spells import Spells
from phasorguard.detect.voltage_steps import VoltageSteps
from phasorguard.detect.window_verdicts import WindowVerdicts
from phasorguard.explain.explainer import Explainer


class _Stage(Protocol):
    @property
    def open(self) -> list[Finding]:
        """Findings that have begun and are not over."""

    def step(self) -> list[Finding]:
        """Take in the history's newest step, and return the findings that are now over."""


class Stages:
    """Times count from the run's first frame. A deep copy can run ahead and be thrown away."""

    def __init__(
        self, recording: Recording, origin: int, limits: Limits, judge: Judge, explainer: Explainer
    ) -> None:
        self.history = history = History(recording, origin)
        self.judge = judge
        # Each reads what those before it have noted: levels, dead buses, islands and onsets.
        self._physical: dict[str, _Stage] = {
            "lasting voltage": LastingVoltageLimit(history, limits),
            "rapid voltage": RapidVoltageLimit(history, limits),
            "open lines": OpenLineLimit(history, limits),
            "islands": IslandLimit(history, limits),
            "voltage steps": VoltageSteps(history, judge),
            "frequency": FrequencyEvents(history, limits, judge),
        }
        self._oscillations = Oscillations(history, limits, judge)
        self._with_windows: dict[str, Oscillations | Spells] = {
            "oscillations": self._oscillations,
            "other": Spells(history, judge, "other"),
            "tampering": Spells(history, judge, "tampering"),
        }
        self._merger = Merger(history.clock)
        self._explanations = Explanations(history, explainer)
        self._labels: dict[tuple[str, float], str | None] = {}
        self.unreleased: list[Finding] = []
        """Findings that are still running, or that another may yet absorb."""

    def advance(self, segment: Segment, windows: WindowVerdicts) -> Iterator[list[Finding]]:
        """Go through a segment a step at a time, and yield the findings that each step settles."""
        history, frames = self.history, segment.frames
        step, second = history.clock.step, history.clock.second
        for first in range(frames.start, frames.stop, step):
            stop = min(first + step, frames.stop)
            history.newest = seconds = range(first // second, -(-stop // second))
            history.last_step = segment.ends_run and stop == frames.stop
            skipped = seconds.start - frames.start // second
            for name, values in segment.arrays.items():
                series = getattr(history, name)
                each = series.per_second
                series.put(
                    seconds.start * each, values[..., skipped * each :][..., : len(seconds) * each]
                )
            changes = segment.changes
            history.changes = changes[slice(*np.searchsorted(changes.frame, [first, stop]))]
            yield self._step(windows[(windows.stop > first) & (windows.stop <= stop)])

    @np.errstate(invalid="ignore", divide="ignore", over="ignore")
    def _step(self, windows: WindowVerdicts) -> list[Finding]:
        history, closed, running = self.history, [], []
        history.doubted_s = np.inf
        for name, stage in self._physical.items():
            closed += [Candidate(name, self._labelled(one)) for one in stage.step()]
        for name, watcher in self._with_windows.items():
            closed += [Candidate(name, self._labelled(one)) for one in watcher.step(windows)]
        if not history.last_step:
            for stages in (self._physical, self._with_windows):
                for name, own in stages.items():
                    running += [Candidate(name, self._labelled(one)) for one in own.open]
        now_s = np.inf if history.last_step else history.end_s
        released = self._merger.release(
            closed, running, now_s, self._oscillations.undecided_since_s
        )
        released, self.unreleased = self._explanations.step(
            released, [one.finding for one in (*running, *self._merger.waiting)]
        )
        kept = {(one.kind, one.start_s) for one in self.unreleased}
        self._labels = {key: self._labels[key] for key in kept & self._labels.keys()}
        return released

    def _labelled(self, finding: Finding) -> Finding:
        """With the class that a user's own model gives it, while its onset is still at hand."""
        classifier, key = self.judge.classifier, (finding.kind, finding.start_s)
        classes = classifier.model.classes
        if classes == CLASSES or finding.kind == "tampering" or not self.history.clock.has_model:
            return finding
        if key not in self._labels:
            stops = stops_after(self.history, finding.start_s, (3, 6, 9))
            logits = classifier.steady(self.history, stops).class_logits
            self._labels[key] = (
                classes[1 + int(logits[:, 1:].mean(axis=0).argmax())] if len(logits) else None
            )
        return replace(finding, label=self._labels[key])
