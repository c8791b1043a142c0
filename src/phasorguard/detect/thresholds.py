"""Sets a model's thresholds for small events, to a chosen rate of false findings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, check_output
from phasorguard.core.recording import Recording
from phasorguard.core.seeds import choose_seed
from phasorguard.core.workers import Progress, no_progress, ordered_map
from phasorguard.detect.analyze import event_model
from phasorguard.detect.calibration_scenes import (
    AMBIENT_S,
    AMBIENT_SCENES,
    KnownEvent,
    ambient_recordings,
    event_recordings,
    with_stiff_grid_events,
)
from phasorguard.detect.confirmation import RULES, SLOW_FREQUENCY, Judge, Rule, logarithms, rules_of
from phasorguard.detect.history import History
from phasorguard.detect.pipeline import Detector
from phasorguard.detect.window_verdicts import WindowClassifier
from phasorguard.events.model import EventModel
from phasorguard.io.read import files_of, read

_TAIL = 10
"""So many of the highest false scores give the slope of their distribution's tail."""
_FEWEST_PROPOSALS = 3
_FALSE_WEIGHT, _SHRINKAGE = 5, 1e-3
_HOPELESS = 0.02
"""The share of proposals that no evidence can sort out, and that must not steer the fit."""
_SLACK_S = {"voltage": 1.0, "frequency": 2.5, SLOW_FREQUENCY: 2.5, "oscillation": 15.0}


@dataclass(frozen=True)
class Proposal:
    kind: str
    onset_s: float
    evidence: dict[str, float]
    real: bool = False


class _Recorder(Judge):
    """Notes every proposal's evidence, and confirms none."""

    def __init__(self, classifier: WindowClassifier, rules: dict[str, Rule]) -> None:
        super().__init__(classifier, rules)
        self.proposals: list[Proposal] = []

    def confirm(
        self,
        kind: str,
        history: History,
        statistics: Mapping[str, float],
        onset_s: float,
        after_s: Sequence[float],
    ) -> None:
        logit = self.logit(kind, history, onset_s, after_s)
        self.proposals.append(Proposal(kind, onset_s, logarithms(statistics) | {"logit": logit}))


def proposals_in(
    recording: Recording, model: EventModel, events: Sequence[KnownEvent] | None = None
) -> list[Proposal]:
    """All that ambient data gives or, where the events are known, only the true ones."""
    detector = Detector(recording, model, 0, judge=_Recorder)
    detector.feed_all([recording], map)
    assert isinstance(detector.judge, _Recorder)
    proposals = detector.judge.proposals
    if events is None:
        return proposals
    matches = (
        [
            one
            for one in proposals
            if one.kind == event.kind and abs(one.onset_s - event.onset_s) <= _SLACK_S[one.kind]
        ]
        for event in events
    )
    return [
        replace(max(own, key=lambda one: sum(one.evidence.values())), real=True)
        for own in matches
        if own
    ]


def calibrate(
    model: EventModel | PathLike,
    out: PathLike,
    *,
    quiet: Iterable[PathLike] = (),
    hours: float = 120,
    false_per_day: float = 0.8,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> EventModel:
    """Write the model with thresholds from `hours` of simulated ambient data, and from events.

    `quiet` names field recordings without a frequency event or an oscillation. Their voltage steps
    may be real, and are not used.
    """
    model, seed, files = event_model(model), choose_seed(seed), files_of(quiet) if quiet else []
    check_output(out, *files)
    if not (1 <= hours <= 10_000 and 0 < false_per_day <= 1000):
        raise InputError("give 1 to 10,000 hours, and up to 1,000 false findings a day")
    grids, hours_seen = round(3600 * hours / (AMBIENT_SCENES * AMBIENT_S)), 0.0
    simulated: list[Proposal] = []
    work = partial(_simulated_proposals, model, seed)
    for number, (own, own_hours) in enumerate(ordered_map(work, range(grids), workers)):
        simulated, hours_seen = simulated + own, hours_seen + own_hours
        progress(number + 1, grids)
    field = [one for file in files for one in proposals_in(read(file), model)]
    rules = {
        kind: fit_rule(
            earlier,
            [one for one in simulated if one.kind == kind],
            [one for one in field if one.kind == kind != "voltage"],
            false_per_day / len(RULES) * hours_seen / 24,
        )
        for kind, earlier in rules_of(model).items()
    }
    made_by = {"hours": round(hours_seen, 1), "quiet_files": len(files), "seed": seed}
    findings = {"rules": {kind: asdict(rule) for kind, rule in rules.items()}}
    card = model.card | {"findings": findings | {"false_per_day": false_per_day} | made_by}
    file = replace(model.file, card=card)
    file.save(out)
    return EventModel(file)


def _simulated_proposals(model: EventModel, seed: int, number: int) -> tuple[list[Proposal], float]:
    """From one of the training grids, and the hours of ambient data that it gave."""
    ambient, rng = ambient_recordings("train", seed, number), np.random.default_rng([seed, number])
    proposals = [one for recording in ambient for one in proposals_in(recording, model)]
    with_events = [with_stiff_grid_events(recording, rng) for recording in ambient[: number % 2]]
    for scene, recording in event_recordings("train", seed, number) if number % 3 == 0 else ():
        causes = (effect.cause for effect in scene.effects)
        with_events.append((recording, [KnownEvent(one.kind, one.onset_s) for one in causes]))
    proposals += [one for pair in with_events for one in proposals_in(pair[0], model, pair[1])]
    return proposals, sum(recording.duration_s for recording in ambient) / 3600


def fit_rule(
    earlier: Rule, simulated: list[Proposal], field: list[Proposal], false_findings: float
) -> Rule:
    """Weigh the evidence, and set the threshold at which the simulated ambient data is expected to
    give `false_findings`. No field proposal may come near it.

    With too few true events to learn from, the earlier weights stay.
    """
    false = [one for one in simulated if not one.real]
    if len(false) < _FEWEST_PROPOSALS:
        raise InputError("too few events were proposed to calibrate on: give more hours")
    rule = earlier
    if len(simulated) - len(false) >= _FEWEST_PROPOSALS:
        rule = replace(earlier, weights=_fitted_weights([*simulated, *field]))
    highest = np.sort([rule.score(one.evidence) for one in false])[-_TAIL:]
    spread = float(np.median(highest[1:] - highest[0]) / np.log(2))
    threshold = highest[0] + spread * np.log(len(highest) / false_findings)
    threshold = max([threshold, *(rule.score(one.evidence) + 2 * spread for one in field)])
    return replace(rule, threshold=round(float(threshold), 3))


def _fitted_weights(proposals: list[Proposal]) -> dict[str, float]:
    """By logistic regression."""
    real, names = np.array([one.real for one in proposals]), list(proposals[0].evidence)
    x = np.array([[one.evidence[name] for name in names] for one in proposals])
    weight = np.where(real, 1, _FALSE_WEIGHT) / real.sum()

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, sign = parameters[1:], np.where(real, 1, -1)
        right = expit(sign * (x @ weights + parameters[0]))
        error = -weight * sign * right * (1 - right) / (right + _HOPELESS)
        gradient = np.append(error.sum(), error @ x + 2 * _SHRINKAGE * weights)
        return _SHRINKAGE * weights @ weights - weight @ np.log(right + _HOPELESS), gradient

    # More of any evidence never counts against an event.
    bounds = [(None, None)] + [(0, None)] * len(names)
    weights = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x[1:].round(3)
    return dict(zip(names, weights.tolist(), strict=True))
