"""A stability model's scores on fresh simulated faults.

python benchmarks/stability_model.py [MODEL] [--cases N] [--seed S]
"""

import argparse
import time
from dataclasses import replace

import numpy as np

import phasorguard as pg
from phasorguard.stability.damage import PAPER_LEVELS, damaged, value_range
from phasorguard.stability.training.simulated import CONTINUOUS, PAPER, WIDE, Source, simulate_cases


def test_sets(count, seed):
    def fresh(number, protocol, recorded=False):
        source = Source(protocol, 1, recorded=recorded)
        return simulate_cases(pg.load_case("ieee39"), source, count, (seed, 9, number))[:count]

    paper, rng = fresh(0, PAPER), np.random.default_rng(seed)
    yield "paper's protocol", paper
    yield "continuous load and clearing time", fresh(1, CONTINUOUS)
    yield "bus and line faults, with and without trips and outages", fresh(2, WIDE)
    wrong = damaged(paper.x, value_range(paper.x[:12_000]), *PAPER_LEVELS[-1], rng)
    yield "paper's protocol, noise 0.02 and 20 % replaced", replace(paper, x=wrong)
    lost = np.tile(rng.random((len(paper), 39)) < 0.2, 8)[:, : paper.x.shape[1]]
    yield "paper's protocol, 20 % of PMUs lost", replace(paper, x=np.where(lost, np.nan, paper.x))
    yield "PMU frames, continuous protocol", fresh(3, CONTINUOUS, recorded=True)
    yield "PMU frames, bus and line faults", fresh(4, WIDE, recorded=True)


def row(name, scores):
    print(
        f"| {name} | {scores['accuracy']:.3%} | {scores['uncertain'] / scores['cases']:.2%} | "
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
    print("| Cases | Accuracy | Uncertain | Unstable called stable | Stable called unstable |")
    for name, cases in test_sets(options.cases, options.seed):
        row(name, model.score(cases))
    seconds = []
    for k in range(min(2000, len(cases))):
        began = time.perf_counter()
        model.predict(cases.x[k : k + 1])
        seconds.append(time.perf_counter() - began)
    print(f"One verdict: median {1000 * np.median(seconds):.3f} ms")


if __name__ == "__main__":
    main()
