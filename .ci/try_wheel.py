"""Runs the main commands of an installed wheel, away from the checkout, in an awkward folder."""

import json
import subprocess
import sys
import tempfile
from contextlib import chdir

COMMAND = [sys.executable, "-I", "-m", "phasorguard"]


def run(line):
    return subprocess.run([*COMMAND, *line.split()], check=True, stdout=subprocess.PIPE).stdout


with tempfile.TemporaryDirectory(prefix="réseau électrique ") as folder, chdir(folder):
    run("demo --out demo --seed 0")
    found = json.loads(run("analyze demo/recording.csv --json --seed 0"))["findings"]
    run("simulate stability ieee39 --cases 100 --out cases.parquet")
    assert len(json.loads(run("assess cases.parquet --json"))["cases"]) == 100
    serve = [*COMMAND, "replay", "demo/recording.csv", "--port", "0", "--speed", "inf"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as source:
        lines = run(f"monitor {source.stderr.readline().split()[-1]} --json --once --seed 0")
    ended = [one for one in map(json.loads, lines.splitlines()) if one["state"] == "ended"]
    assert sum(not one.get("withdrawn") for one in ended) == len(found) >= 3
