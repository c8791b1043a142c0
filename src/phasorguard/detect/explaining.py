"""Decides when each finding is explained, and keeps the explanation until the finding is final."""

from copy import copy
from math import log
from typing import Any

from phasorguard.core.finding import Finding
from phasorguard.core.windows import KINDS
from phasorguard.detect.history import TRACE_SECONDS, History
from phasorguard.explain.excerpt import Excerpt
from phasorguard.explain.explainer import Explainer, Explanation

_OLD_SECONDS = TRACE_SECONDS - 40
"""At this age a finding's start is about to leave the history."""
_Key = tuple[str, float, bool, int]


def excerpt(history: History, first: int, stop: int) -> Excerpt:
    """These frames, as far as the history has them."""
    first = max(first, history.end - TRACE_SECONDS * history.clock.second, 0)
    stop, rate_hz = min(stop, history.end), history.clock.rate_hz
    return Excerpt(
        history.pmus,
        history.power_units,
        rate_hz,
        history.nominal_hz,
        first / rate_hz,
        history.live(history.traces, first, max(stop, first + 1)),
        history.angle[first : max(stop, first + 1)],
    )


class Explanations:
    """Each is made at a step that the data alone fixes, so that files and streams agree."""

    def __init__(self, history: History, explainer: Explainer) -> None:
        self.history, self.explainer = history, explainer
        self._made: dict[_Key, Explanation] = {}
        self._final: set[_Key] = set()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Explanations":
        twin = copy(self)
        twin.history = memo[id(self.history)]
        return twin

    def step(
        self, released: list[Finding], unreleased: list[Finding]
    ) -> tuple[list[Finding], list[Finding]]:
        """Both lists, with their explanations. A preview only shows those already made."""
        history = self.history
        if not history.provisional:
            for finding in (*released, *unreleased):
                key, age_s = _key(finding), history.end_s - finding.start_s
                final = finding in released or age_s > _OLD_SECONDS * history.clock.second_s
                # An operator wants an oscillation's source while it still runs.
                sustained = finding.kind == "oscillation" and finding.subtype != "ringdown"
                urgent = sustained and key not in self._made
                if finding.kind in KINDS and key not in self._final and (final or urgent):
                    self._made[key] = self._explain(finding)
                    self._final |= {key} if final else set()
        both = [self._explained(one) for one in released], list(map(self._explained, unreleased))
        if not history.provisional:
            kept = set(map(_key, unreleased))
            self._made = {key: one for key, one in self._made.items() if key in kept}
            self._final &= kept
        return both

    def _explain(self, finding: Finding) -> Explanation:
        history = self.history
        first, stop = (
            round(min(at_s, history.end_s) * history.clock.rate_hz)
            for at_s in self.explainer.span_s(finding)
        )
        return self.explainer.explain(finding, excerpt(history, first, stop))

    def _explained(self, finding: Finding) -> Finding:
        made = self._made.get(_key(finding))
        return made.added_to(finding) if made else finding


def _key(finding: Finding) -> _Key:
    """Two oscillations may start together, and each one's frequency is refined as it runs."""
    band = round(20 * log(finding.frequency_hz or 1))
    return finding.kind, finding.start_s, finding.subtype == "ringdown", band
