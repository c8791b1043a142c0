"""From a trained network to a calibrated and scored model."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from phasorguard.learn.export import onnx_graph, packed_weights
from phasorguard.learn.model_file import NEWEST_VERSION, ModelFile
from phasorguard.stability.assessor import Assessor
from phasorguard.stability.calibration import GROUPS, HORIZON_S, PROBABILITY_HORIZON_S, Calibration
from phasorguard.stability.damage import value_range
from phasorguard.stability.fit_check import FitCheck
from phasorguard.stability.model import StabilityModel
from phasorguard.stability.table import Cases, joined, typical_sizes
from phasorguard.stability.training.corruption import DAMAGED, Corruption
from phasorguard.stability.training.fit_limits import fit_limits, grid_equations, known_faults
from phasorguard.stability.training.hardening import guard_thresholds
from phasorguard.stability.training.simulated import Corpus

_DAMAGED_SHARE, _FEWEST_DAMAGED = 0.25, 5000


def calibrated(
    assessor: Assessor,
    architecture: dict[str, Any],
    corpus: Corpus,
    sample: Cases,
    rng: np.random.Generator,
) -> StabilityModel:
    encoded = assessor.encoding(torch.from_numpy(sample.x))[0].numpy()
    low, span = value_range(encoded)
    card: dict[str, Any] = {
        "version": NEWEST_VERSION,
        "task": "stability",
        "architecture": architecture,
        "horizons_s": [PROBABILITY_HORIZON_S, HORIZON_S] if corpus.grid else [None] * 2,
        "scaling": "inside the graph; angles are taken from each moment's robust centre",
        "encoded_range": np.round([low - 0.15 * span - 0.5, low + 1.15 * span + 0.5], 3)
        .astype(float)
        .tolist(),
        "typical": typical_sizes(sample.columns, sample.x),
        "calibration": {},
    }
    example = {"x": torch.from_numpy(sample.x[:3])}
    file = ModelFile(
        "stability",
        card,
        onnx_graph(assessor, example, ["logit", "quality", "encoded", "guarded"], 1),
        packed_weights(assessor),
    )
    model = StabilityModel(file)
    corrupt, seen = Corruption(sample.columns), []
    for cases in filter(len, corpus.calibration):
        # Each case counts once in a group: as it is, or damaged.
        seen.append(cases)
        if not model.check.is_recorded(cases.x).any():
            some = cases[: max(int(_DAMAGED_SHARE * len(cases)), _FEWEST_DAMAGED)]
            limits, quality = value_range(cases.x[:12_000]), np.full(len(some), DAMAGED)
            seen.append(replace(some, x=corrupt(some.x, limits, quality, rng)))
    everything = joined(seen)
    logit, _, group, _ = model.raw(everything.x)
    for k, name in enumerate(GROUPS):
        calibration = Calibration.fit(logit[group == k], everything.stable[group == k])
        if assessor.guard:
            calibration = guard_thresholds(assessor, everything[group == k], calibration)
        card["calibration"][name] = asdict(calibration)
    card |= _reference(corpus, sample, rng)
    model = StabilityModel(file)
    card["scores"] = {name: model.score(cases) for name, cases in corpus.test.items() if len(cases)}
    return model


def _reference(corpus: Corpus, sample: Cases, rng: np.random.Generator) -> dict[str, Any]:
    """The card's entries for what new cases must fit."""
    if corpus.grid:
        equations = grid_equations(corpus.grid, corpus.unseen_lines)
        check, entry = FitCheck(sample.columns, equations), {"equations": asdict(equations)}
    elif known := known_faults(sample):
        check, entry = FitCheck(sample.columns, known), {"known_faults": known.packed()}
    else:
        return {}
    return entry | {"fit_limits": fit_limits(check, joined(corpus.calibration), rng)}
