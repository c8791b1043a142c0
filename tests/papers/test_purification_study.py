import json

import numpy as np
import pytest

from phasorguard.papers.purification import experiment, reproduce, search, timing


def test_the_search_covers_the_papers_grid_and_finds_a_planted_best():
    grid, rng = search.GRIDS["diffusion"], np.random.default_rng(0)
    assert len(grid) == 4 * 9 * 3 * 2 - 2  # Three steps back cannot follow two forward.
    best = {"total_steps": 20, "truncated_steps": 4, "backward_steps": 3, "rescaled": False}

    def correct(settings, some):
        return rng.random(some.stop - some.start) < (0.99 if settings == best else 0.6)

    found = search.halving_search(grid, correct, 480)
    assert found["best"] == best and sum(
        one["examples"] for one in found["tried"]
    ) < 0.2 * 480 * len(grid)


def test_a_killed_reproduction_resumes_and_fills_every_cell(
    tmp_path, monkeypatch, command, page_text
):
    monkeypatch.setattr(reproduce, "QUICK", experiment.Effort(4, (3, 3, 3, 3), 2, 4, 2, 1, 1e-9))
    monkeypatch.setattr(timing, "AUTHORS_WIDTH", 4)
    for name, grid in search.GRIDS.items():
        monkeypatch.setitem(search.GRIDS, name, [grid[0], grid[-1]])

    def killed(done, _):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reproduce.reproduce_purification(tmp_path, quick=True, seed=0, progress=killed)
    monkeypatch.setattr(experiment, "paper_windows", None)
    assert command("reproduce", "purification", "--quick", "--out", tmp_path)[0] == 0
    results = json.loads((tmp_path / "results.json").read_text())
    for columns in results["columns"].values():
        assert [round(columns[name]["linf"], 4) for name in ("clean", "fgsm")] == [0, 0.05]
        assert all(len(column["f1"]) >= 7 for column in columns.values()) and len(columns) == 6
        forward = columns["fgsm"]["distances"][:5]
        assert forward == sorted(forward, reverse=True)
    assert (tmp_path / "report.html").read_text("utf-8").count("<svg") == 3
    text = page_text(tmp_path / "report.html")
    assert all(words in text for words in ("arXiv:2311.07110", "Which claims hold", "T, T*, S"))
