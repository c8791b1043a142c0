"""Forward selection on 12,000 x 234, beside a vectorised NumPy version.

python benchmarks/rough_set.py
"""

import time
import tracemalloc

import numpy as np
from sklearn.preprocessing import minmax_scale

import phasorguard as pg
from phasorguard.stability.rough_set import RoughSet

RADIUS = 0.07


def numpy_forward(x, y, radius):
    """It keeps only the pairs of unlike samples that are still neighbours, which is most of the
    trick."""
    reach, columns = np.float32(radius) ** 2, np.ascontiguousarray(x.T)
    one, other = (
        pair.ravel() for pair in np.meshgrid(np.flatnonzero(y), np.flatnonzero(~y), indexing="ij")
    )
    distance, chosen, contested = np.zeros(len(one), np.float32), [], len(x)
    while contested:
        left = np.full(len(columns), len(x) + 1)
        for a in set(range(len(columns))) - set(chosen):
            if chosen:
                near = distance + (columns[a][one] - columns[a][other]) ** 2 <= reach
                touched = np.zeros(len(x), bool)
                touched[one[near]] = touched[other[near]] = True
                left[a] = touched.sum()
            else:
                near = (columns[a][y][:, None] - columns[a][~y]) ** 2 <= reach
                left[a] = near.any(axis=0).sum() + near.any(axis=1).sum()
        if left.min() >= contested:
            break
        best, contested = int(left.argmin()), left.min()
        chosen.append(best)
        distance += (columns[best][one] - columns[best][other]) ** 2
        one, other, distance = (
            one[distance <= reach],
            other[distance <= reach],
            distance[distance <= reach],
        )
    return chosen


def main():
    cases = pg.read_cases(pg.simulate_stability(pg.load_case("ieee39"), 12_000, seed=2027))
    x, y = minmax_scale(cases.x).astype(np.float32), cases.stable
    RoughSet(x[:100], y[:100], RADIUS).forward()
    results = []
    for name, select in (
        ("phasorguard", lambda: RoughSet(x, y, RADIUS).forward()),
        ("NumPy", lambda: numpy_forward(x, y, RADIUS)),
    ):
        tracemalloc.start()
        began, processor = time.perf_counter(), time.process_time()
        results.append(select())
        print(
            f"{name}: {time.perf_counter() - began:.2f} s ({time.process_time() - processor:.2f} "
            f"s of processor time), {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB, "
            f"{len(results[-1])} features"
        )
        tracemalloc.stop()
    print("the same features in the same order:", results[0] == results[1])


if __name__ == "__main__":
    main()
