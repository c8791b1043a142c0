import json
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import phasorguard as pg
from phasorguard.core import errors
from phasorguard.io.write import write_recording
from phasorguard.io.write_table import write_table

ROOT = Path(__file__).parents[2]


def modules_after(code):
    listing = subprocess.run(
        [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"],
        capture_output=True,
        text=True,
        check=True,
    )
    return set(listing.stdout.split())


def test_starting_the_command_imports_nothing_heavy():
    assert not modules_after("import phasorguard.cli") & {"numpy", "polars", "rich", "numba"}


def test_analysis_needs_neither_pytorch_nor_numba(tmp_path, make_recording):
    write_recording(make_recording(13), tmp_path / "a.csv")
    used = modules_after(
        f"import phasorguard as pg; pg.analyze(pg.read({str(tmp_path / 'a.csv')!r}))"
    )
    assert "onnxruntime" in used and not used & {"torch", "numba", "scipy", "matplotlib"}


def test_onnx_runtime_starts_no_telemetry(tmp_path, monkeypatch):
    """It would first store an identifier and a queue of events in the user's cache."""
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    code = "import numpy, phasorguard as pg\n"
    code += "pg.load_model('events').predict(numpy.ones((1, 360, 1, 4)))"
    assert "onnxruntime" in modules_after(code) and not list(tmp_path.iterdir())


def test_the_demo_finds_what_it_simulated(tmp_path, command):
    assert command("demo", "--out", tmp_path, "--seed", 1)[0] == 0
    status, out, _ = command("analyze", tmp_path / "recording.csv", "--json", "--seed", 1)
    findings = json.loads(out)["findings"]
    assert status == 0 and [one["kind"] for one in findings] == [
        "voltage",
        "frequency",
        "oscillation",
    ]
    assert [one["start_s"] for one in findings] == pytest.approx([30, 70, 115], abs=1)
    assert findings[2]["end_s"] == pytest.approx(155, abs=3)
    assert findings[2]["frequency_hz"] == pytest.approx(0.75, abs=0.01)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<tr data-number") == 3 and 'class="badge unstable"' in page
    assert not re.search(r"https?://", page)


def test_names_stay_text(tmp_path, make_recording, command):
    recording = make_recording(30)
    recording["vm"][450:455] *= 0.6
    hostile = replace(
        recording, pmus=("<script>alert(1)</script>", "$\\frac{$ [red]", "\x1b[2Jx"), units={}
    )
    write_recording(hostile, tmp_path / "a.parquet")
    status, out, _ = command(
        "analyze", tmp_path / "a.parquet", "--report", tmp_path / "a.html", "--seed", 0
    )
    page = (tmp_path / "a.html").read_text("utf-8")
    assert status == 0 and "[red]" in out and "\x1b" not in out
    assert "<script>alert" not in page and "&lt;script&gt;" in page
    write_table(pl.DataFrame({"name": ["=1+1"], "value": [-1]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "'=1+1,-1"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("analyze nothing.csv", "no such file"),
        ("analyze a.csv --report a.csv", "also an input"),
        ("analyze a.csv --model ieee39", "a model for stability"),
        ("analyze a.csv --seed -1", "0 or more"),
        ("assess a.csv", "shows no fault"),
        ("assess grid.RAW", "is a grid"),
        ("train stability grid.raw --dyr grid.dyr --out m.pgm", "no case grid.raw"),
        ("simulate run ieee40", "no case ieee40"),
        ("simulate run ieee39 --fault 3,1", "BUS,START,END"),
        ("simulate run ieee39 --load 4", "does not converge"),
        ("simulate run ieee39 --out a.csv/b.parquet", "check the path"),
        ("simulate stability ieee39 --out x.parquet", "either"),
        ("simulate stability ieee39 --cases 5 --out x.txt", "must end in"),
        ("train events a.csv --out m.pgm", "not a data set"),
    ],
)
def test_bad_input_gets_one_line_and_status_two(
    tmp_path, monkeypatch, make_recording, command, line, message
):
    monkeypatch.chdir(tmp_path)
    write_recording(make_recording(13), "a.csv")
    status, _, error = command(*line.split())
    assert status == 2 and message in error and error.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_the_help_is_whole_and_the_version_is_the_changelogs(command):
    assert "..." not in command("--help")[1].split("Commands:")[1]
    assert f"## {command('--version')[1].split()[1]}" in (ROOT / "CHANGELOG.md").read_text("utf-8")


def test_a_missing_extra_is_one_line(monkeypatch, command):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    status, _, error = command("train", "events", "data.zarr", "--out", "m.pgm")
    assert status == 2 and error.count("\n") == 1 and "phasorguard[train]" in error


def test_simulation_commands_write_what_they_promise(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    line = "simulate run kundur --fault 8,1,1.1 --trip-line 7,8,1.1,2 --seconds 2"
    line += " --rate 60 --out r.parquet --plot r.png"
    assert "stays in synchronism" in command(*shlex.split(line))[1]
    run = pl.read_parquet("r.parquet")
    assert run.height == 121 and run["vm_8"][60] > 0.9 > 0.01 > run["vm_8"][61]
    assert pg.read("r.parquet").quantities == ("vm", "va")
    faults = json.loads(command("screen", "wscc9", "--json", "--plot", "s.svg")[1])["faults"]
    # Anderson and Fouad's fault at bus 7, cleared by opening line 5-7, is critical near 0.162 s.
    textbook = next(
        one for one in faults if (one["from_bus"], one["to_bus"], one["fault_bus"]) == (5, 7, 7)
    )
    assert textbook["critical_clearing_s"] == pytest.approx(0.162, abs=0.003)
    assert (
        Path("r.png").stat().st_size > 10_000 and "Critical clearing" in Path("s.svg").read_text()
    )


def test_the_tutorial_runs(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    lines = re.findall(r"(?m)^phasorguard (.*)", (ROOT / "docs/tutorial.md").read_text("utf-8"))
    outcomes = [command(*line.split()) for line in lines]
    assert [status for status, *_ in outcomes] == [0] * 8 and "1 unstable" in outcomes[4][1]


def test_the_docs_point_at_what_exists():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page, target)
    for path in re.findall(r"`(\S+\.py)`", (ROOT / "docs/methods.md").read_text("utf-8")):
        assert (ROOT / "src/phasorguard" / path).exists(), path


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch, make_recording):
    monkeypatch.chdir(tmp_path)
    write_recording(make_recording(20), "recording.csv")
    examples, names = (
        re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL),
        {},
    )
    for example in examples:
        exec(example, names)
    assert isinstance(names["findings"], pg.Findings)
