"""What `train stability` reaches on small tables, on lines never faulted, and on a large grid.

PHASORGUARD_REFERENCE_DATA=... python benchmarks/stability_training.py lines|large
PHASORGUARD_REFERENCE_DATA=... python benchmarks/stability_training.py tables tranpy|features|grid
"""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from stability_changes import PLANNING
from stability_model import row

import phasorguard as pg
from phasorguard.grid.synthetic import synthetic_case
from phasorguard.simulate.stability.faults import lines_of
from phasorguard.stability.table import joined
from phasorguard.stability.training.simulated import (
    CALIBRATION_SHARE,
    EVERYDAY,
    PAPER,
    TEST_SHARE,
    Corpus,
    Source,
    simulate_cases,
)
from phasorguard.stability.training.train_stability import train_on

IEEE39 = pg.load_case("ieee39")


def own_table(name):
    """Two tables as a user might bring them: bare features of IEEE 39, and another grid's."""
    if name == "features":
        table = pg.simulate_stability(IEEE39, 5000, protocol=EVERYDAY, seed=41).collect()
        units = [f"t{moment}_{bus}" for moment in (1, 3) for bus in range(30, 40)]
        centre = {moment: pl.col(f"va_t{moment}_16") for moment in "13"}
        table = table.select(
            "stable", "load_scale", "duration_s", "fault_bus", "trip_from", "trip_to",
            *(pl.col(f"vm_t2_{bus}").alias(f"dip_{bus}") for bus in range(30, 40)),
            *((pl.col(f"va_{one}") - centre[one[1]]).alias(f"angle_{one}") for one in units),
        )  # fmt: skip
        return pg.read_cases(table)
    protocol = replace(PLANNING, load=(0.85, 1.0), duration_s=(0.05, 0.5))
    return pg.read_cases(
        pg.simulate_stability(synthetic_case(20, 7), 3000, protocol=protocol, seed=42)
    )


def tables(name, *seeds):
    """The trees choose their settings on the calibration cases, then learn from those too."""
    if name == "tranpy":
        path = Path(os.environ["PHASORGUARD_REFERENCE_DATA"]) / "tables/tranpy_new_england.csv"
        cases = pg.read_cases(path, "stable-unstable", 1)
    else:
        cases = own_table(name)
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
    for seed in map(int, seeds or (11, 12, 13)):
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
    """A model of a table in which five lines are never faulted, on faults on those lines."""
    every = lines_of(IEEE39)
    unseen = np.random.default_rng(2027).choice(every, 5, replace=False)

    def cases(count, seed, without):
        drawn = simulate_cases(IEEE39, Source(PAPER, 1), count, (seed,), tuple(without))
        drawn = drawn.keeping(np.isfinite(drawn.x[0]))
        return replace(drawn, holds=drawn.stable)

    training, calibration, test = cases(12_000, 0, unseen).split([CALIBRATION_SHARE, TEST_SHARE], 0)
    model = train_on(Corpus([training], [calibration], {}), seed=0)
    row("the other lines", model.score(test))
    row("never faulted", model.score(cases(30_000, 1, np.setdiff1d(every, unseen))))


def large():
    """The processor time that a model of a 200-bus grid takes by default."""
    began = time.process_time()
    with TemporaryDirectory() as folder:
        model = pg.train_stability(synthetic_case(200, 1), Path(folder) / "grid.pgm", seed=0)
    row(f"{time.process_time() - began:.0f} s", model.card["scores"]["snapshots"])


if __name__ == "__main__":
    {"tables": tables, "lines": lines, "large": large}[sys.argv[1]](*sys.argv[2:])
