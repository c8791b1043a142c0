"""Every command and its Python call: time and peak memory at three sizes. Linux only.

python benchmarks/commands.py [--keep FOLDER] [--sizes small usual tenfold] [JOB...]

Columns: the command on a first run, with nothing compiled yet (smallest size only); the command;
its peak memory; the call in a fresh interpreter, with its imports; the call again; that process's
peak memory; and a peer or the plain cost of the work, in a warm process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
SIZES = ("small", "usual", "tenfold")
LONG_S = 10
"""A call that takes longer is not run again: start-up is then a small part of it."""


class Job(NamedTuple):
    sizes: tuple
    unit: str
    command: str
    call: str
    plain: str = ""


MINUTES = (1, 10, 100), "min of 41 PMUs"
CASES = (1000, 16_000, 160_000), "cases"
TABLES = (1000, 4000, 40_000), "cases"
WINDOWS = (128, 640, 6400), "windows"
JOBS = {
    "help": Job((1,), "", "--help", "dir(pg)"),
    "demo": Job((1,), "", "demo --out out", "pg.demo('out')"),
    "info": Job(*MINUTES, "info {n}.csv", "pg.info('{n}.csv')", "pandas_quality('{n}.csv')"),
    "convert": Job(
        *MINUTES,
        "convert {n}.csv --out out.parquet",
        "pg.write_recording('{n}.csv', 'out.parquet')",
        "pd.read_csv('{n}.csv').to_parquet('out.parquet')",
    ),
    "read": Job(*MINUTES, "", "pg.read('{n}.csv')", "pd.read_csv('{n}.csv')"),
    "analyze": Job(*MINUTES, "analyze {n}.csv", "pg.analyze('{n}.csv')"),
    "analyze Parquet": Job(*MINUTES, "analyze {n}.parquet", "pg.analyze('{n}.parquet')"),
    "analyze --report": Job(
        *MINUTES,
        "analyze {n}.parquet --report out.html",
        "pg.write_report(pg.analyze('{n}.parquet'), 'out.html')",
    ),
    "purify": Job(
        *MINUTES,
        "purify {n}.parquet --out out.parquet",
        "pg.write_recording(pg.purify_recording(pg.read('{n}.parquet')), 'out.parquet')",
    ),
    "monitor, replay": Job(
        *MINUTES,
        "monitor {url} --once --no-page --log out",
        "pg.monitor('{url}', once=True, page=None, log='out')",
    ),
    "dataset": Job(
        *MINUTES,
        "dataset {n}.parquet --log {n}.log.csv --out out.zarr",
        "pg.dataset_from_log('{n}.parquet', '{n}.log.csv', 'out.zarr')",
    ),
    "simulate run": Job(
        (40, 200, 2000),
        "buses",
        "simulate run synthetic-{n}-7 --fault 3,1,1.05 --out out.parquet",
        "pg.simulate_run(pg.load_case('synthetic-{n}-7'), pg.Scenario((pg.BusFault(3, 1, 1.05),)))",
    ),
    "screen": Job(
        (6, 12, 120),
        "buses",
        "screen synthetic-{n}-7",
        "pg.screen(pg.load_case('synthetic-{n}-7'))",
    ),
    "simulate stability": Job(
        *CASES,
        "simulate stability ieee39 --cases {n} --out out.parquet",
        "pg.simulate_stability(pg.load_case('ieee39'), {n}, out='out.parquet')",
    ),
    "assess": Job(
        *CASES,
        "assess {n}.cases.parquet --out out.csv",
        "pg.assess('{n}.cases.parquet')",
        "stability_network({n})",
    ),
    "simulate events": Job(
        (64, 256, 2560),
        "windows",
        "simulate events --windows {n} --seed 5 --out out.zarr",
        "pg.simulate_events('out.zarr', {n}, seed=5)",
    ),
    "reduce": Job(
        *TABLES,
        "reduce {n}.cases.parquet",
        "c = pg.read_cases('{n}.cases.parquet'); pg.RoughSetSelector().fit(c.x, c.stable)",
    ),
    "tune": Job(
        *TABLES,
        "tune {n}.cases.parquet --arch dnn --trials 1",
        "pg.tune('dnn', *pg.read_cases('{n}.cases.parquet').split([0.2], 0), trials=1)",
    ),
    "train stability": Job(
        *TABLES,
        "train stability {n}.cases.parquet --steps 100 --out out.pgm",
        "pg.train_stability('{n}.cases.parquet', 'out.pgm', steps=100)",
    ),
    "train events": Job(
        *WINDOWS,
        "train events {n}.zarr --epochs 1 --out out.pgm",
        "pg.train_events('{n}.zarr', 'out.pgm', epochs=1)",
    ),
    "audit --quick": Job(
        *WINDOWS, "audit {n}.zarr --quick --seed 1", "pg.audit('{n}.zarr', quick=True, seed=1)"
    ),
    "audit --quick, stability": Job(
        *CASES, "audit {n}.cases.parquet --quick", "pg.audit('{n}.cases.parquet', quick=True)"
    ),
    **{
        f"reproduce {paper} --quick": Job(
            (1,),
            "",
            f"reproduce {paper} --quick --out out",
            f"pg.reproduce_{paper}('out', quick=True)",
        )
        for paper in ("stability", "purification")
    },
}

COMPILING = ("demo", "analyze --report", "simulate run", "simulate stability", "reduce")
SERVERS = []
_TIMED = """
import json, sys, time
def seconds(code, names):
    began = time.perf_counter()
    exec(code, names)
    return time.perf_counter() - began
code, names = sys.argv[2], {}
first = seconds(sys.argv[1] + "\\n" + code, names)
print(json.dumps([first, seconds(code, names) if first < %d else None]))
"""


def measured(arguments, **variables):
    """Wall time, peak megabytes and output. This process stays small, as a child's peak counts
    its parent's."""
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [sys.executable, *arguments], stdout=output, stderr=output, env=os.environ | variables
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall_s, _, text = time.perf_counter() - began, output.seek(0), output.read()
    assert status == 0, (arguments, text)
    return wall_s, usage.ru_maxrss / 1024, text


def timed(setup, code, **variables):
    _, megabytes, text = measured(["-c", _TIMED % LONG_S, setup, code], **variables)
    return *json.loads(text.splitlines()[-1]), megabytes


def row(name, job, size, cold):
    def filled(text):
        return text.format(n=size, url="{url}")

    def command(**variables):
        line = filled(job.command).format(url=source(size) if "{url}" in job.command else "")
        return measured(["-m", "phasorguard", *line.split()], **variables)[:2]

    Path("out.parquet").unlink(missing_ok=True)
    first_s = command_s = command_mb = plain_s = None
    if job.command:
        if cold:
            with tempfile.TemporaryDirectory() as empty:
                first_s = command(NUMBA_CACHE_DIR=empty, MPLCONFIGDIR=empty)[0]
        command_s, command_mb = command()
    call = filled(job.call).replace("'{url}'", "next(sources)")
    sources = [source(size) for _ in range(2 * ("{url}" in job.call))]
    call_s, again_s, call_mb = timed(f"import phasorguard as pg; sources = iter({sources})", call)
    if job.plain:
        first, again, _ = timed("from workloads import *", filled(job.plain), PYTHONPATH=str(HERE))
        plain_s = again or first
    while SERVERS:
        SERVERS.pop().terminate()
    cells = [first_s, command_s, command_mb, call_s, again_s, call_mb, plain_s]
    shown = [
        "" if cell is None else f"{cell:.0f}" if k in (2, 5) or cell >= 100 else f"{cell:.3g}"
        for k, cell in enumerate(cells)
    ]
    amount = f"{size:,} {job.unit}" if job.unit else ""
    print(f"| `{name}` | {amount} | {' | '.join(shown)} |", flush=True)


def source(minutes):
    line = f"-m phasorguard replay {minutes}.parquet --port 0 --speed inf"
    SERVERS.append(subprocess.Popen([sys.executable, *line.split()], stderr=subprocess.PIPE))
    return SERVERS[-1].stderr.readline().split()[-1].decode()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=", ".join(JOBS))
    parser.add_argument("--keep", help="Make the inputs in this folder, or use those in it.")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    options = parser.parse_args()
    place = nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory()
    with place as folder, chdir(folder):
        measured([str(HERE / "workloads.py")])
        for name in options.jobs or JOBS:
            for label, size in zip(SIZES, JOBS[name].sizes, strict=False):
                if label in options.sizes:
                    row(name, JOBS[name], size, cold=label == "small" and name in COMPILING)


if __name__ == "__main__":
    main()
