"""Trains and calibrates `any-grid` on random synthetic grids."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, check_output
from phasorguard.core.resume import kept_arrays, resumable
from phasorguard.core.workers import Progress, no_progress, ordered_map
from phasorguard.learn.export import onnx_graph, packed_weights
from phasorguard.learn.loop import Recipe, best_device, fit
from phasorguard.learn.model_file import NEWEST_VERSION, ModelFile
from phasorguard.learn.scores import conformal_threshold
from phasorguard.simulate.scenario import UNSTABLE_SPREAD_DEG
from phasorguard.stability.assessment import STABLE, UNSTABLE
from phasorguard.stability.calibration import Calibration
from phasorguard.stability.swing_model import SwingModel
from phasorguard.stability.swing_network import SwingNetwork
from phasorguard.stability.training.precision import mixed_precision, round_matrices
from phasorguard.stability.training.swing_cases import FAULTS_PER_GRID, Looks, grid_looks

ARCHITECTURE = {"width": 64, "depth": 2, "heads": 2}
MISSED_INSTABILITY, STRICTLY_MISSED, FALSE_ALARMS = 1e-3, 2e-4, 5e-3
"""Over all the looks at a fault."""
_GRIDS_PER_PART, _BATCH, _EPOCHS = 25, 256, 3
_HELD_OUT_SHARES = (0.15, 0.04)
"""Further grids, for calibration and for the test."""
_FIRST_NUMBERS = (0, 10**7, 2 * 10**7)


def train_any_grid(
    out: PathLike,
    cases: int,
    steps: int | None = None,
    seed: int | None = None,
    progress: Progress = no_progress,
) -> SwingModel:
    """Train on about `cases` faults. A killed run resumes."""
    check_output(out)
    settings = {"command": "train stability any-grid", "cases": cases, "steps": steps}
    with resumable(out, settings, seed) as (folder, seed):
        grids = [max(round(share * cases / FAULTS_PER_GRID), 2) for share in (1, *_HELD_OUT_SHARES)]
        training, calibration, test = (
            simulated_looks(folder, seed, first, count, progress)
            for first, count in zip(_FIRST_NUMBERS, grids, strict=True)
        )
        network = trained(training, seed, steps, folder / "network", progress)
        model = calibrated(network, calibration)
        scores = {"recordings": score(model, test)}
        more = {"scores": scores, "trained_by": settings | {"seed": seed}}
        file = replace(model.file, name=str(out), card=model.card | more)
        file.save(out)
    return SwingModel(file)


def simulated_looks(
    folder: Path, seed: int, first: int, grids: int, progress: Progress = no_progress
) -> Looks:
    """Held-out grids get every look, as a stream does. Finished parts are kept in `folder`."""

    def part(start: int) -> Looks:
        numbers = range(start, min(start + _GRIDS_PER_PART, first + grids))

        def simulate() -> dict[str, Any]:
            return vars(Looks.joined([grid_looks(seed, k, first > 0) for k in numbers]))

        return Looks(
            **kept_arrays(folder / f"grids {start} to {numbers[-1]}", simulate)
        ).of_operable_grids()

    starts, parts = range(first, first + grids, _GRIDS_PER_PART), []
    for looks in ordered_map(part, starts):
        parts.append(looks)
        progress(len(parts), len(starts))
    if not len(looks := Looks.joined(parts)):
        raise InputError("none of these few grids can be used: give more cases")
    return looks


def trained(
    looks: Looks,
    seed: int,
    steps: int | None,
    checkpoint: Path | None = None,
    progress: Progress = no_progress,
) -> SwingNetwork:
    torch.manual_seed(seed)
    device = best_device()
    network = SwingNetwork(**ARCHITECTURE).to(device)
    # The spread is a smooth measure of how near a stable case came to the limit.
    nearness = np.log(np.clip(looks.spread_deg / UNSTABLE_SPREAD_DEG, 0.02, 1))
    targets = np.column_stack([looks.stable, looks.holds, nearness]).astype(np.float32)

    def loss(rng: np.random.Generator, _step: int) -> Tensor:
        rows = rng.integers(len(looks), size=_BATCH)
        tokens, target = (torch.from_numpy(x[rows]).to(device) for x in (looks.tokens, targets))
        output = network(tokens.float())
        verdicts = binary_cross_entropy_with_logits(output[:, :2], target[:, :2])
        return verdicts + 0.3 * smooth_l1_loss(output[:, 2] / 3, target[:, 2], beta=0.1)

    recipe = Recipe(steps or max(_EPOCHS * len(looks) // _BATCH, 100), 2e-3, 0.1)
    with mixed_precision():
        fit(network, loss, recipe, seed, checkpoint, progress)
    round_matrices(network)
    return network.cpu()


def calibrated(network: SwingNetwork, looks: Looks) -> SwingModel:
    card: dict[str, Any] = {
        "version": NEWEST_VERSION,
        "task": "stability",
        "input": "swing",
        "architecture": ARCHITECTURE,
        "calibration": {},
    }
    example = {"tokens": torch.from_numpy(looks.tokens[:3]).float()}
    file = ModelFile(
        "any-grid", card, onnx_graph(network, example, ["logits"], 1), packed_weights(network)
    )
    logit, holds = SwingModel(file).raw(looks.tokens)
    # A verdict may come at any look, so the bounds are set on each fault's most misleading one.
    hopeful, alarming = (
        _each_fault(sign * holds, looks, looks.holds == (sign < 0)) for sign in (1, -1)
    )
    calibration = Calibration.fit(logit, looks.stable)
    if hopeful.size and alarming.size:
        above, missed = conformal_threshold(hopeful, MISSED_INSTABILITY)
        below, false_alarms = conformal_threshold(alarming, FALSE_ALARMS)
        strictly = conformal_threshold(hopeful, STRICTLY_MISSED)[0]
        bounds = (max(above, 0.0), -max(below, 0.0), missed, false_alarms)
        cases = hopeful.size + alarming.size
        calibration = Calibration(calibration.scale, *bounds, cases, strictly_above=strictly)
        card["calibration"]["recorded"] = asdict(calibration)
    return SwingModel(file)


def _each_fault(values: np.ndarray, looks: Looks, chosen: np.ndarray) -> np.ndarray:
    """The largest value of each fault, among the chosen looks."""
    faults, fault = np.unique(looks.fault[chosen], return_inverse=True)
    largest = np.full(len(faults), -np.inf)
    np.maximum.at(largest, fault, values[chosen])
    return largest


def score(model: SwingModel, looks: Looks) -> dict[str, Any]:
    """A fault counts as wrongly called if it is at any look. Accuracy is over all looks."""
    found = model.predict(looks.tokens)
    missed = _each_fault(found.verdict == STABLE, looks, ~looks.holds)
    alarmed = _each_fault(found.verdict == UNSTABLE, looks, looks.holds)
    decided = _each_fault(found.reason == 0, looks, np.ones(len(looks), bool))
    return {
        "cases": len(decided),
        "unstable": len(missed),
        "accuracy": float(((found.p_stable > 0.5) == looks.stable).mean()),
        "uncertain": int((decided == 0).sum()),
        "unstable_called_stable": int(missed.sum()),
        "stable_called_unstable": int(alarmed.sum()),
    }
