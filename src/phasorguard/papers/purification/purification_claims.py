"""The purification paper's claims, judged by a run's results on the paper's classifier."""

from itertools import pairwise
from typing import Any

from phasorguard.papers.publish import Claim
from phasorguard.papers.purification.paper import CONDITIONS, NAMES, TIMED_PMUS

_BASELINES = ("squeeze", "lowpass", "svd", "participation")


def claims(results: dict[str, Any]) -> list[Claim]:
    columns, times_ms = results["columns"]["resnet50"], results["times_ms"]
    attacks = list(CONDITIONS)[1:]

    def f1(method: str, condition: str = "clean") -> float:
        return float(100 * columns[condition]["f1"][method]["value"])

    def worst(method: str) -> float:
        return min(f1(method, attack) for attack in attacks)

    mildest, rival = max(f1("none", attack) for attack in attacks), max(_BASELINES, key=worst)
    falling = sum(
        all(after <= before for before, after in pairwise(columns[attack]["distances"]))
        for attack in attacks
    )
    large = TIMED_PMUS.index(80)
    return [
        Claim(
            "Small attacks break ResNet-50",
            f1("none") - mildest > 20,
            f"Macro F1 falls from {f1('none'):.1f} to between {worst('none'):.1f} and "
            f"{mildest:.1f}",
        ),
        Claim(
            "Diffusion is the best purifier under the worst attack",
            worst("diffusion") > worst(rival),
            f"{worst('diffusion'):.1f}, against {worst(rival):.1f} for the best of the others "
            f"({NAMES[rival]})",
        ),
        Claim(
            "It restores over 91 % under every attack",
            worst("diffusion") > 91,
            f"{worst('diffusion'):.1f} under the worst",
        ),
        Claim(
            "It costs under a point on clean data",
            f1("none") - f1("diffusion") < 1,
            f"{f1('diffusion'):.1f} with it and {f1('none'):.1f} without",
        ),
        Claim(
            "T = 20, T* = 4, S = 3 is the best setting",
            worst("untuned") >= worst("diffusion"),
            f"{worst('untuned'):.1f} under the worst attack, against {worst('diffusion'):.1f} for "
            "the setting that the search chose",
        ),
        Claim(
            "The distance to the clean window falls at every step",
            falling == len(attacks),
            f"It does under {falling} of the {len(attacks)} attacks (Figure 3)",
        ),
        Claim(
            "It is faster than SVD from 80 PMUs (here with the fast estimator, on a processor)",
            all(times_ms["untuned"][k] < times_ms["svd"][k] for k in range(large, len(TIMED_PMUS))),
            f"At {TIMED_PMUS[-1]} PMUs, {times_ms['untuned'][-1]:.1f} ms against "
            f"{times_ms['svd'][-1]:.1f} ms. A U-Net of the authors' size takes "
            f"{times_ms['authors'][-1]:,.0f} ms",
        ),
    ]
