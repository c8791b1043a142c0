import json

import pytest

import phasorguard as pg
from phasorguard.papers.stability import experiment, reproduce


def test_a_tiny_reproduction_resumes_and_fills_every_cell(tmp_path, monkeypatch, page_text):
    monkeypatch.setattr(
        reproduce, "QUICK", experiment.Effort(200, 60, 60, seeds=2, trials=1, epochs=1, mapped=40)
    )
    fits, fit_learner = [], experiment.fit_learner
    monkeypatch.setattr(
        experiment, "fit_learner", lambda *given: fits.append(given[0]) or fit_learner(*given)
    )

    def stop(done, _total):
        if done == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pg.reproduce_stability(tmp_path, quick=True, seed=0, progress=stop)
    pg.reproduce_stability(tmp_path, quick=True)
    tables = json.loads((tmp_path / "results.json").read_text())["tables"]
    assert fits.count("bilstm") == 2 * 6, "no run is repeated"
    assert [len(table["rows"]) for table in tables] == [8, 8, 3, 4, 9, 9, 8]
    assert tables[3]["rows"]["reduct"][0]["paper"]["accuracy_percent"] == 99.61
    assert (tmp_path / "report.html").read_text("utf-8").count("<svg") == 4
    text = page_text(tmp_path / "report.html")
    assert all(words in text for words in ("doi:10.3390", "Which claims hold", "vm_t3_8"))
