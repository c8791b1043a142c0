"""Decides which small events become findings.

Statistics against the recording's own ambient propose an event. Its score adds their weighted
logarithms to the classifier's weighted logit, and must pass a threshold. The weights and the
threshold are calibrated to a rate of false findings, and are kept in the model's card.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.windows import KINDS, WINDOW_S
from phasorguard.detect.history import History
from phasorguard.detect.window_verdicts import WindowClassifier
from phasorguard.events.model import EventModel

SLOW_FREQUENCY = "slow frequency"
"""A large grid's trip is a smooth fall that the classifier hardly knows, so it has a second rule
that rests on the statistics alone."""
RULES = (*KINDS, SLOW_FREQUENCY)
LOGIT_RANGE = (-3.0, 6.0)
"""The classifier counts for no more than this, so it cannot veto what stands far out."""
_STATISTIC_RANGE = (0.02, 200.0)
_PROVISIONAL_MARGIN = 1.0


@dataclass(frozen=True)
class Rule:
    proposes: float
    """How far a statistic must stand out from its ambient for the event to be measured."""
    weights: dict[str, float]
    """By statistic, and `logit` for the classifier."""
    threshold: float

    def score(self, evidence: Mapping[str, float]) -> float:
        return sum(weight * evidence[name] for name, weight in self.weights.items())


def rules_of(model: EventModel) -> dict[str, Rule]:
    """A model that was never calibrated borrows the shipped model's rules."""
    card = model.card if "findings" in model.card else EventModel.of("events").card
    try:
        return {kind: Rule(**card["findings"]["rules"][kind]) for kind in RULES}
    except (KeyError, TypeError) as error:
        raise InputError(f"{model.file.name}: its thresholds are damaged; calibrate it") from error


class Judge:
    def __init__(self, classifier: WindowClassifier, rules: dict[str, Rule]) -> None:
        self.classifier, self.rules = classifier, rules

    def __deepcopy__(self, memo: dict[int, Any]) -> "Judge":
        return self

    def proposes(self, kind: str) -> float:
        return self.rules[kind].proposes

    def confirm(
        self,
        kind: str,
        history: History,
        statistics: Mapping[str, float],
        onset_s: float,
        after_s: Sequence[float],
    ) -> float | None:
        """The confidence in a proposal, or None. Its windows end `after_s` past the onset."""
        rule, evidence = self.rules[kind], logarithms(statistics)
        needed = rule.threshold + _PROVISIONAL_MARGIN * history.provisional
        if rule.score(evidence | {"logit": LOGIT_RANGE[1]}) < needed:
            return None
        score = rule.score(evidence | {"logit": self.logit(kind, history, onset_s, after_s)})
        return float(0.5 + 0.5 * np.tanh((score - rule.threshold) / 2)) if score >= needed else None

    def logit(self, kind: str, history: History, onset_s: float, after_s: Sequence[float]) -> float:
        """0, which is no opinion, where no window is asked for or has enough data."""
        if not after_s:
            return 0.0
        logits = self.classifier.steady(history, stops_after(history, onset_s, after_s)).of(kind)
        return float(np.clip(logits.mean(), *LOGIT_RANGE)) if logits.size else 0.0


def stops_after(history: History, onset_s: float, after_s: Sequence[float]) -> list[int]:
    """Where windows end that many seconds after the onset, as far as the data reaches."""
    ends_s = (max(onset_s + later_s, WINDOW_S) for later_s in after_s)
    return sorted({min(history.clock.frames(end_s), history.end) for end_s in ends_s})


def logarithms(statistics: Mapping[str, float]) -> dict[str, float]:
    """A statistic that the data cannot give counts as 1."""
    values = np.nan_to_num(np.array([*statistics.values()], float), nan=1).clip(*_STATISTIC_RANGE)
    return dict(zip(statistics, np.log(values).tolist(), strict=True))
