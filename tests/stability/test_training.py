import numpy as np
import pytest
import torch

import phasorguard as pg
from phasorguard.stability.training.fit_trees import as_module, blend_weights, grown
from phasorguard.stability.training.train_any_grid import train_any_grid


def test_a_model_of_a_grid_judges_its_tables_and_recordings(tmp_path):
    grid = pg.load_case("wscc9")
    pg.train_stability(grid, tmp_path / "m.pgm", cases=2000, steps=60, arch="dnn", seed=0)
    model = pg.load_model(tmp_path / "m.pgm")
    table = pg.simulate_stability(grid, 300, seconds=10, seed=5).collect()
    found = pg.assess(table, model)
    assert ((found["p_stable"] > 0.5) == table["stable"]).mean() > 0.85
    assert found.filter(table["stable"] == 0, verdict="stable").height <= 2
    assert found["horizon_s"][0] == 10
    run = pg.simulate_run(grid, pg.Scenario((pg.BusFault(7, 1, 1.45),)), 1.7)
    values, names = np.stack([run.vm_pu, run.va_deg], axis=2), tuple(map(str, run.buses))
    recording = pg.Recording(run.time_s, names, ("vm", "va"), values, 30, 60)
    assert pg.assess(recording, model)["p_stable"][0] < 0.5
    swapped = table.rename({f"va_t{k}_{a}": f"va_t{k}_{9 - a}" for k in (1, 2, 3) for a in (2, 7)})
    # Nine buses leave the equations one value to spare, so some wrong cases still fit.
    assert (pg.assess(swapped, model)["verdict"] == "uncertain").mean() > 0.8


def test_any_grid_trains_and_its_graph_is_its_network(tmp_path):
    model = train_any_grid(tmp_path / "m.pgm", cases=200, steps=10, seed=0)
    tokens = np.random.default_rng(0).normal(size=(5, 16, 41)).astype(np.float32)
    logits = model.module()(torch.from_numpy(tokens[:, ::-1].copy())).detach().numpy()
    assert pg.load_model(tmp_path / "m.pgm").raw(tokens) == pytest.approx(logits.T[:2], abs=1e-4)


def test_the_exported_trees_answer_as_their_libraries_do():
    x = np.random.default_rng(0).normal(size=(400, 5)).astype(np.float32)
    boosted, *forests = ensembles = grown(x[:200], x[:200, 0] * x[:200, 1] > 0, 0)
    logits = as_module(ensembles)[0].logits(torch.from_numpy(x))
    assert logits[:, 0].numpy() == pytest.approx(boosted.predict(x, raw_score=True), abs=1e-4)
    votes = np.column_stack([forest.predict_proba(x)[:, 1] for forest in forests])
    assert logits[:, 1:].sigmoid().numpy() == pytest.approx(votes, abs=0.0021)


def test_the_blend_goes_to_the_learner_that_knows():
    rng = np.random.default_rng(0)
    stable = rng.random(2000) < 0.5
    logits = rng.normal(size=(2000, 3)) * 2
    logits[:, 1] += np.where(stable, 2, -2)
    assert blend_weights(logits, stable) == pytest.approx([0, 1, 0], abs=0.1)
