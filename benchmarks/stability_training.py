"""What `train stability` reaches on small tables, and on lines that it never saw faulted.

PHASORGUARD_REFERENCE_DATA=... python benchmarks/stability_training.py paper|tranpy|lines
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from stability_model import row

import phasorguard as pg
from phasorguard.simulate.stability.faults import lines_of
from phasorguard.stability.table import joined
from phasorguard.stability.training.simulated import (
    CALIBRATION_SHARE,
    PAPER,
    TEST_SHARE,
    Corpus,
    Source,
    simulate_cases,
    simulated_corpus,
)
from phasorguard.stability.training.train_stability import train_on

IEEE39 = pg.load_case("ieee39")


def paper():
    training, calibration, test = (
        pg.read_cases(pg.simulate_stability(IEEE39, count, seed=2027 + count))
        for count in (12_000, 2000, 100_000)
    )
    began = time.process_time()
    model = train_on(Corpus([training], [calibration], {}), seed=0)
    row(
        f"12,000 training cases, {time.process_time() - began:.0f} s",
        model.score(test),
    )


def tranpy():
    """The trees choose their settings on the calibration cases, then learn from those too."""
    path = Path(os.environ["PHASORGUARD_REFERENCE_DATA"]) / "tables/tranpy_new_england.csv"
    cases = pg.read_cases(path, "stable-unstable", 1)
    trees = {
        "random forest": [
            RandomForestClassifier(200, max_features=share, random_state=0)
            for share in (0.05, 0.12, 0.3)
        ],
        "LightGBM": [
            LGBMClassifier(
                n_estimators=400,
                learning_rate=rate,
                num_leaves=leaves,
                colsample_bytree=0.3,
                verbose=-1,
            )
            for rate in (0.03, 0.1)
            for leaves in (15, 50)
        ],
    }
    for seed in (11, 12, 13):
        training, calibration, test = cases.split([CALIBRATION_SHARE, TEST_SHARE], seed)
        found = train_on(Corpus([training], [calibration], {}), seed).predict(test.x)
        errors = {"phasorguard": int(((found.p_stable > 0.5) != test.stable).sum())}
        for name, options in trees.items():
            best = max(
                options,
                key=lambda one: one.fit(training.x, training.stable).score(
                    calibration.x, calibration.stable
                ),
            )
            both = joined([training, calibration])
            errors[name] = int((best.fit(both.x, both.stable).predict(test.x) != test.stable).sum())
        print(f"errors in {len(test)}: {errors}", flush=True)


def lines():
    every = lines_of(IEEE39)
    unseen = np.random.default_rng(2027).choice(every, 5, replace=False)
    model = train_on(simulated_corpus(IEEE39, 300_000, 0, tuple(unseen)), seed=0)
    test = simulate_cases(
        IEEE39, Source(PAPER, 1), 700_000, (2027,), tuple(np.setdiff1d(every, unseen))
    )[:100_000]
    row(
        f"never faulted: {', '.join(str(IEEE39.branches[k]) for k in unseen)}",
        model.score(test),
    )


if __name__ == "__main__":
    {"paper": paper, "tranpy": tranpy, "lines": lines}[sys.argv[1]]()
