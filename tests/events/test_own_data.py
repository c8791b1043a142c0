import re
import shlex
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import torch

import phasorguard as pg
from phasorguard.auditing import run
from phasorguard.auditing.trials import Effort
from phasorguard.events.resnet import InformationCritic, ResNet50, fiedler_order
from phasorguard.events.training import train

HOW_TO = Path(__file__).parents[2] / "docs/own-data.md"
START = datetime(2024, 3, 31, 10)


def test_the_how_to_from_exports_and_a_log_to_an_audited_model(
    make_recording, tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("secrets.randbits", lambda _: 0)
    monkeypatch.setattr(train, "_FINE_TUNING_STEPS", 40)
    monkeypatch.setattr(run, "QUICK", Effort(12, 2, 1, 4, 2, 1, 8, 2))
    log = ["Time;Type"]
    for number in range(16):
        began, recording = START + timedelta(minutes=5 * number), make_recording(50, seed=number)
        name, until, gain = [("Tap change", None, 1.006), ("Voltage", 1054, 0.8)][number % 2]
        recording["vm"][1050:until] *= gain
        origin_s = (began - datetime(1970, 1, 1)).total_seconds()
        pg.write_recording(
            replace(recording, origin_s=origin_s, dated=True), f"exports/{number}.csv"
        )
        log.append(f"{began + timedelta(seconds=35):%d.%m.%Y %H:%M:%S};{name}")
    Path("log.csv").write_text("\n".join([*log, "01.04.2024 10:00:00;Voltage"]))
    lines = re.findall(r"(?m)^phasorguard (.*)", HOW_TO.read_text("utf-8").split("## Arrays")[0])
    outcomes = [command(*shlex.split(line, comments=True)) for line in lines]
    assert [status for status, *_ in outcomes] == [0] * 6, outcomes
    assert "1 logged events have no usable data" in outcomes[2][1] and Path("audit.html").exists()
    scores = pg.load_model("ours.pgm").card["scores"]
    assert scores["validation"]["macro_f1"] > 0.9 > scores["validation before"]["macro_f1"]
    assert [one.label for one in pg.analyze("exports/0.csv", "ours.pgm")] == ["tap change"]


def test_arrays_in_both_layouts(tmp_path, command):
    x = np.random.default_rng(0).random((3, 600, 5, 4), np.float32)
    np.save(tmp_path / "paper.npy", x[:, 120:480])
    np.save(tmp_path / "y.npy", np.eye(4)[[3, 0, 1]])
    for name in ("voltage_0", "frequency_0"):
        np.save(tmp_path / f"{name}.npy", x.transpose(0, 3, 2, 1))
    pg.dataset_from_arrays([tmp_path / "paper.npy"], tmp_path / "a.zarr", tmp_path / "y.npy")
    assert (
        command("dataset", *sorted(tmp_path.glob("*_0.npy")), "--out", tmp_path / "b.zarr")[0] == 0
    )
    paper, bage = (pg.load_dataset(tmp_path / name) for name in ("a.zarr", "b.zarr"))
    assert paper.y.tolist() == [3, 0, 1] and bage.y.tolist() == [2] * 15 + [1] * 15
    np.testing.assert_array_equal(bage.x[2:15:5], paper.x)
    assert bage.grid.tolist() == np.repeat(range(6), 5).tolist()
    np.save(tmp_path / "objects.npy", np.array([{}]))
    assert (
        "not a whole .npy"
        in command("dataset", tmp_path / "objects.npy", "--out", tmp_path / "c.zarr")[2]
    )


def test_resnet50_has_the_published_size():
    """torchvision's has 25,557,032 weights for 3 channels and 1,000 classes."""
    weights = ResNet50(list(range(1000)), [0, 1]).parameters()
    assert sum(weight.numel() for weight in weights) == 25_557_032 + 7 * 7 * 64


def test_sorting_recovers_a_shuffled_chain_of_pmus():
    rng = np.random.default_rng(0)
    order, noise = rng.permutation(9), rng.standard_normal((20, 12, 4, 360))
    chain = sum(noise[:, k : k + 9] for k in range(4))
    found = order[fiedler_order(torch.from_numpy(chain[:, order]))].tolist()
    assert found in (list(range(9)), list(range(9))[::-1])


@pytest.mark.parametrize("informative", [False, True])
def test_the_critic_finds_information_only_where_there_is_some(informative):
    torch.manual_seed(0)
    critic = InformationCritic(1, 2)
    optimiser, bounds = torch.optim.Adam(critic.parameters(), 3e-3), []
    for _ in range(200):
        level, other = torch.randn(2, 64, 1)
        bound = critic(
            level[..., None, None].expand(-1, 1, 4, 360), torch.cat([level * informative, other], 1)
        )
        optimiser.zero_grad()
        (-bound).backward()
        optimiser.step()
        bounds.append(bound.item())
    assert (np.mean(bounds[-20:]) > 0.5) == informative


def test_the_papers_networks_train_and_export(tmp_path, command):
    data, out = tmp_path / "w.zarr", tmp_path / "m.pgm"
    pg.simulate_events(data, 128, pmus=3, seed=0)
    design = ["--arch", "resnet50", "--width", 4, "--estimator", "unet", "--estimator-width", 4]
    assert command("train", "events", data, "--out", out, "--epochs", 1, *design)[0] == 0
    model, x = pg.load_model(out), pg.load_dataset(data).x[:3]
    noise = (
        np.random.default_rng(0).standard_normal((3, 3, 4, 360), np.float32).transpose(0, 3, 1, 2)
    )
    expected = model.module()(torch.from_numpy(x), torch.from_numpy(noise)).exp().detach().numpy()
    assert model.predict(x, seed=0) == pytest.approx(expected, abs=1e-3)
    with pytest.raises(pg.InputError, match="needs its 3"):
        model.predict(x[:, :, :2])
    assert "ResNet" in command("analyze", "any.csv", "--model", out)[2]
