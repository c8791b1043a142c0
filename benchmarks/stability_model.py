"""A stability model's scores on fresh simulated faults.

PHASORGUARD_REFERENCE_DATA=... python benchmarks/stability_model.py [MODEL] [--cases N] [--seed S]
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from stability_changes import IEEE39, PLANNING, untrained_changes, variants

import phasorguard as pg
from phasorguard.stability.damage import PAPER_LEVELS, damaged, value_range
from phasorguard.stability.training.simulated import PAPER, Source, simulate_cases


def test_sets(count, seed):
    """The paper's protocol gets `count` cases, and every other set fewer."""

    def fresh(number, protocol, count, recorded=False, case=IEEE39):
        source = Source(protocol, 1, recorded=recorded)
        return simulate_cases(case, source, count, (seed, 9, number))[:count]

    paper, rng, few = fresh(0, PAPER, count), np.random.default_rng(seed), count // 20
    yield "The paper's protocol", paper
    some = paper[: 2 * few]
    wrong = damaged(some.x, value_range(paper.x[:12_000]), *PAPER_LEVELS[-1], rng)
    yield "The paper's, with noise 0.02 and 20 % replaced", replace(some, x=wrong)
    some = paper[: few // 2]
    lost = np.tile(rng.random((len(some), 39)) < 0.2, 8)[:, : some.x.shape[1]]
    yield "The paper's, with 20 % of PMUs lost", replace(some, x=np.where(lost, np.nan, some.x))
    redispatched = replace(PLANNING, dispatch_spread=0.3, inertia_spread=0.2, units_off=0.15)
    for recorded, kind in enumerate(("", ", PMU frames")):
        yield f"Unchanged{kind}", fresh(1, PLANNING, few, recorded)
        yield f"Redispatched{kind}", fresh(2, redispatched, few, recorded)
        for name, case in (*variants(), *untrained_changes()):
            yield name + kind, fresh(3, PLANNING, 3 * few // 5, recorded, case)


def row(name, scores):
    print(
        f"| {name} | {scores['accuracy']:.2%} | {1 - scores['uncertain'] / scores['cases']:.1%} | "
        f"{scores['unstable_called_stable']} of {scores['unstable']:,} | "
        f"{scores['stable_called_unstable']} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="ieee39")
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    model = pg.load_model(options.model)
    print("| Cases | Accuracy | With a verdict | Unstable called stable | Stable called unstable |")
    for name, cases in test_sets(options.cases, options.seed):
        row(name, model.score(cases))
    seconds = []
    for k in range(min(300, len(cases))):
        began = time.process_time()
        model.predict(cases.x[k : k + 1])
        seconds.append(time.process_time() - began)
    print(f"One verdict: median {1000 * np.median(seconds):.3f} ms")


if __name__ == "__main__":
    main()
