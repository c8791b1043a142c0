"""Times `analyze` beside an earlier commit's, on an hour of 41 PMUs with a fault every two minutes.

python benchmarks/against_release.py [COMMIT] [--minutes M]

Each side runs in turn in a fresh interpreter, and the best of three counts.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from workloads import faulted_recording

import phasorguard as pg

ROOT = Path(__file__).parents[1]
TIMED = """
import json, sys, time
began = time.perf_counter()
import phasorguard as pg
recording, model = pg.read(sys.argv[1]), pg.load_model("events")
pg.analyze(recording.rows(slice(600)), model)
wall, processor = time.perf_counter(), time.process_time()
findings = pg.analyze(recording, model, seed=0, workers=int(sys.argv[2]))
print(json.dumps({
    "call": time.perf_counter() - wall,
    "call, processor time": time.process_time() - processor,
    "with imports and reading": time.perf_counter() - began,
    "findings": len(findings),
}))
"""


def timed(source, path, workers):
    line = [sys.executable, "-c", TIMED, path, str(workers)]
    environment = os.environ | {"PYTHONPATH": str(source)}
    return json.loads(subprocess.run(line, env=environment, capture_output=True, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="c43ddc6")
    parser.add_argument("--minutes", type=int, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        line = ["git", "archive", "-o", folder / "earlier.tar", options.commit, "src"]
        subprocess.run(line, cwd=ROOT, check=True)
        shutil.unpack_archive(folder / "earlier.tar", folder)
        pg.write_recording(faulted_recording(60 * options.minutes)[0], folder / "a.parquet")
        for workers in (1, 2):
            sources = folder / "src", ROOT / "src"
            runs = [
                [timed(one, folder / "a.parquet", workers) for one in sources] for _ in range(3)
            ]
            for key in runs[0][0]:
                earlier, now = (min(run[side][key] for run in runs) for side in (0, 1))
                print(
                    f"{workers} workers, {key}: {earlier:.2f} and {now:.2f}, {earlier / now:.2f}x"
                )


if __name__ == "__main__":
    main()
