"""The stability paper's claims, judged by a run's tables."""

from typing import Any

from phasorguard.papers.publish import Claim
from phasorguard.papers.stability.paper import NAMES, TABLE_2
from phasorguard.papers.stability.tables import Cell


def _beats(cell: Cell, other: Cell) -> bool:
    """Whether it leads by more than its 95 % interval."""
    return bool(cell["accuracy_percent"] - other["accuracy_percent"] > cell["interval"])


def _score(cell: Cell) -> str:
    return f"{cell['accuracy_percent']:.2f} ± {cell['interval']:.2f}"


def claims(results: dict[str, Any]) -> list[Claim]:
    models, times, normalised, selected, damaged = (one["rows"] for one in results["tables"][:5])
    ours, nrs = models["Transformer"][-1], NAMES["nrs"]
    baselines = [NAMES[name] for name in TABLE_2 if name != "transformer"]
    rival = max(baselines, key=lambda name: models[name][-1]["accuracy_percent"])
    hardiest = max(
        ("Transformer", *baselines), key=lambda name: damaged[name][-1]["accuracy_percent"]
    )
    gaining = sum(_beats(both, a) and _beats(both, b) for a, b, both in models.values())
    seconds = {name: times[NAMES[name]][0]["seconds"] for name in TABLE_2}
    (none,), (batch,), (layer,) = (normalised[kind] for kind in ("none", "batch", "layer"))
    (whole,), (reduct,) = selected["all"], selected["reduct"]
    return [
        Claim(
            "A Transformer reaches about 99 %",
            ours["accuracy_percent"] >= 98.5,
            f"{_score(ours)} %",
        ),
        Claim(
            "It beats six baselines",
            _beats(ours, models[rival][-1]),
            f"The best of them, {rival}, has {_score(models[rival][-1])}",
        ),
        Claim(
            "Voltages and angles together beat either",
            gaining == len(models),
            f"By more than the interval for {gaining} of {len(models)} models",
        ),
        Claim(
            "It trains faster than Bi-LSTM and Bi-GRU, and slower than the CNN",
            seconds["cnn"] < seconds["transformer"] < min(seconds["bilstm"], seconds["bigru"]),
            "{transformer:.1f} s, against {bilstm:.1f}, {bigru:.1f} and {cnn:.1f} s".format(
                **seconds
            ),
        ),
        Claim(
            "Layer normalisation beats batch normalisation, which beats none",
            _beats(layer, batch) and _beats(batch, none),
            f"{_score(layer)}, {_score(batch)} and {_score(none)}",
        ),
        Claim(
            "The rough set adds half a point",
            _beats(reduct, whole),
            f"{_score(reduct)} with it and {_score(whole)} without",
        ),
        Claim(
            "The NRS-Transformer is best on damaged data",
            _beats(damaged[nrs][-1], damaged[hardiest][-1]),
            f"{_score(damaged[nrs][-1])} at the worst level; {hardiest} has "
            f"{_score(damaged[hardiest][-1])}",
        ),
        Claim(
            "Most cases are stable",
            results["unstable_share"] < 0.5,
            f"{100 * results['unstable_share']:.1f} % are unstable",
        ),
    ]
