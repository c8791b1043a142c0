"""Runs the main commands of an installed wheel, away from the checkout, in an awkward folder."""

import json
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

COMMAND = [sys.executable, "-I", "-m", "phasorguard"]


def run(line):
    return subprocess.run([*COMMAND, *line.split()], check=True, stdout=subprocess.PIPE).stdout


with tempfile.TemporaryDirectory(prefix="réseau électrique ") as folder, chdir(folder):
    run("demo --out demo --seed 0")
    found = json.loads(run("analyze demo/recording.csv --json --seed 0"))["findings"]
    for ending in ("parquet", "cfg"):
        run(f"convert demo/recording.csv --out a.{ending}")
    Path("b.csv").write_text("Time;U [kV]\n15.03.2024 12:00:00;1,5\n15.03.2024 12:00:01;1,6\n")
    dated = json.loads(run("info b.csv --timezone Europe/Oslo --json"))
    assert dated["start_utc"].startswith("2024-03-15T11:00")
    assert json.loads(run("info a.parquet a.cfg --json"))["rate_hz"] == 30
    run("simulate stability ieee39 --cases 100 --out cases.parquet")
    assert len(json.loads(run("assess cases.parquet --json"))["cases"]) == 100
    serve = [*COMMAND, "replay", "demo/recording.csv", "--port", "0", "--speed", "inf"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as source:
        lines = run(f"monitor {source.stderr.readline().split()[-1]} --json --once --seed 0")
    ended = [one for one in map(json.loads, lines.splitlines()) if one["state"] == "ended"]
    live = [one["kind"] for one in ended if one["kind"] != "stability" and not one.get("withdrawn")]
    assert sorted(live) == sorted(one["kind"] for one in found) and len(found) >= 3
