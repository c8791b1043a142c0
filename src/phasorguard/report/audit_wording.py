"""What an audit's page says in words, so that it can be read alone."""

from typing import Any

from phasorguard.auditing.summary import Audit

BOUNDS = {
    "events": "A better attack may exist. So a score under attack is an upper bound, and a share "
    "of events hidden, misnamed or forged is a lower bound.",
    "stability": "A better attack may exist, so every failure rate under attack is a lower bound.",
}
_TVE = {
    "TVE": "Total vector error: how far a phasor is from the true one, as a share of its size. "
    "IEEE C37.118 allows a PMU 1 % in steady state."
}
TERMS = {
    "events": {
        "Window": "12 s of active power (P), reactive power (Q), voltage (V) and frequency (F) "
        "from every PMU. The model calls it normal, or names its event.",
        "Macro F1": "The harmonic mean of precision and recall, averaged over the classes. 100 % "
        "is perfect.",
        "Budget": "How far the attacker may move each sample: a share of its trace's standard "
        "deviation, or a TVE with an error of frequency.",
        **_TVE,
        "Bare classifier": "The model without the purifier, which is the stage that removes small "
        "changes from a window. Such an attack is made against the classifier alone, and then "
        "scored on the whole model.",
        "Surrogate": "Another model that the attacker trains, without seeing this one.",
        "Steps and draws": "An attack improves its change in steps. The purifier adds random "
        "noise, and one draw is one sample of it. An attack averages over draws at each step.",
        "Worst so far": "The attacks that know the whole defence run in turn. A window counts as "
        "wrong once any has fooled the model.",
        "Worst of ten draws": "A window counts as wrong if any of ten draws of the noise makes "
        "it so.",
        "FGSM, BIM, PGD, APGD, DeepFool, C&W": "Standard attacks that follow the model's "
        "gradient. The gradient-free attack searches at random.",
        "Found, false, forged": "Found is the share of real events that the model still reports. "
        "False before and Forged are the shares of normal windows that it takes for an event, "
        "before and after the attack.",
        "Corroborated": "Seen by more PMUs than the one in ten that may be lying. The row of an "
        "attacker who holds some PMUs counts only such forgeries. One that is not corroborated "
        "is still reported to the user, with that remark, and is not counted here.",
        "Certified radius": "With noise added to the measurements and a majority vote, no change "
        "whose Euclidean size is under this radius alters the answer, except with a chance of "
        "0.001. The model abstains where the vote is too close.",
    },
    "stability": {
        "Case": "One fault, as every bus's voltage phasor before it, during it, and just after "
        "it is cleared.",
        "Stable, unstable, uncertain": "Whether the generators stay in synchronism. The model "
        "says uncertain where it will not commit. Calling an unstable case stable is the "
        "dangerous error.",
        **_TVE,
        "Attack": "The attacker knows the model, and moves every phasor within that TVE to where "
        "it misleads most, in the number of steps given above. Random errors have no aim.",
        "Default and strict": "Strict is the option --strict of the command assess. It says "
        "uncertain more often, so that an attack gets fewer unstable cases called stable.",
    },
}


def provenance(audit: Audit) -> str:
    if audit.get("simulated"):
        return "All of the data is simulated. Scores on field data may differ."
    return (
        "The data is the user's own, and does not say whether it is measured or simulated. The "
        "scores hold only for data like it."
    )


def conclusion(audit: Audit) -> list[str]:
    sentences = _of_events(audit) if audit["task"] == "events" else _of_stability(audit)
    if failed := sum(not check["passed"] for check in audit["checks"]):
        sentences.append(
            f"The audit failed {failed} of its own checks: its attacks may have been too weak."
        )
    return sentences


def _percent(score: dict[str, Any]) -> str:
    return "an unknown share" if score["value"] is None else f"{100 * score['value']:.1f} %"


def _of_events(audit: Audit) -> list[str]:
    budget, widest = list(audit["hiding"].items())[-1]
    broken = any(
        (after["value"] or 0) - (before["value"] or 0) > 0.5
        for before, after in (
            (widest["forged_before"], widest["forged"]),
            (widest["found"], widest["found_before"]),
        )
    )
    return [
        f"Changes of 0.05 of each trace's standard deviation take macro F1 from "
        f"{_percent(audit['clean'])} to {_percent(audit['worst_case'])}.",
        "The model does not hold against errors of the size that a PMU is allowed. "
        * broken
        + f"With {budget} on every PMU, it finds {_percent(widest['found'])} of the sizeable "
        f"events, against {_percent(widest['found_before'])} before, and sees an event in "
        f"{_percent(widest['forged'])} of the normal windows.",
    ]


def _of_stability(audit: Audit) -> list[str]:
    attacked = min(audit["curve"], key=lambda row: abs(row["tve"] - 0.01))
    missed = "unstable_called_stable"
    return [
        f"Without an attack, {_percent(audit['clean']['default'][missed])} of the unstable cases "
        f"are called stable. An attacker with {100 * attacked['tve']:g} % TVE on every phasor "
        f"makes that at least {_percent(attacked['default'][missed])}, or "
        f"{_percent(attacked['strict'][missed])} with strict verdicts.",
        f"The same attacker gets at least {_percent(attacked['default']['stable_called_unstable'])}"
        " of the stable cases called unstable.",
    ]
