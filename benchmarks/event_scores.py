"""The event model's scores on a data set's windows.

phasorguard simulate events --windows 12800 --seed 2027 --out test.zarr
python benchmarks/event_scores.py test.zarr
"""

import json
import sys

import phasorguard as pg
from phasorguard.events.training.score import score
from phasorguard.io.dataset import read_blocks

if __name__ == "__main__":
    print(json.dumps(score(pg.load_model("events"), read_blocks(sys.argv[1]))))
