"""What a release stored still opens, and still gives what that release made of it.

Each archive is named for the release's commit, and holds data sets that it wrote and its answers.
"""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import phasorguard as pg

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(HERE.glob("*.zip")), ids=lambda archive: archive.stem)
def commit(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    return request.param.stem


@pytest.fixture
def expected(commit):
    return json.loads(Path("expected.json").read_text("utf-8"))


def shipped(commit, name):
    line = ["git", "show", f"{commit}:src/phasorguard/models/{name}.pgm"]
    shown = subprocess.run(line, cwd=HERE, capture_output=True)
    if shown.returncode:
        pytest.skip(f"the history does not reach {commit}")
    Path("released.pgm").write_bytes(shown.stdout)
    return pg.load_model("released.pgm")


def test_data_sets(expected):
    windows = pg.load_dataset("windows.zarr")
    assert windows.y.tolist() == expected["y"]
    assert np.nansum(windows.x, dtype=float) == pytest.approx(expected["x_sum"], rel=1e-12)
    assert pg.read_cases("cases.parquet").x.shape == (6, 234)


def test_the_event_model(commit, expected, make_recording):
    model, x = shipped(commit, "events"), pg.load_dataset("windows.zarr").x
    assert model.predict(x, seed=0) == pytest.approx(np.array(expected["probability"]), abs=1e-3)
    torch.manual_seed(0)
    classes = model.module()(torch.from_numpy(x)).argmax(dim=1)
    assert classes.tolist() == np.argmax(expected["probability"], axis=1).tolist()
    recording = make_recording(deviation_hz=lambda t: -0.05 * np.clip(t - 15, 0, 4))
    assert [one.kind for one in pg.analyze(recording, model=model, seed=0)] == ["frequency"]


def test_the_stability_model(commit, expected):
    model = shipped(commit, "ieee39")
    found = pg.assess("cases.parquet", model)
    assert found["verdict"].to_list() == expected["verdict"]
    assert found["p_stable"].to_list() == pytest.approx(expected["p_stable"], abs=1e-4)
    assert found["horizon_s"].to_list() == [3] * 6
    for fault in expected.get("faults", ()):
        assert pg.assess("fault.csv", model).select(*fault).to_dicts() == [pytest.approx(fault)]
    assert model.module().state_dict().keys() == model.file.weights().keys()
