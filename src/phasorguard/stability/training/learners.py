"""The paper's models and LightGBM behind one interface, as the paper trains them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from lightgbm import LGBMClassifier
from optuna import Trial
from sklearn.svm import SVC
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from phasorguard.core.errors import InputError
from phasorguard.learn.loop import Recipe, best_device, fit
from phasorguard.stability.columns import token_layout
from phasorguard.stability.networks import NETWORKS
from phasorguard.stability.table import Cases
from phasorguard.stability.transformer import Transformer

LEARNERS = (*NETWORKS, "svm", "lightgbm")
EPOCHS = 24
_BATCH = 256
_TREES_PER_EPOCH = 10
Report = Callable[[int, float], None]
"""Called with the epoch and the validation accuracy. It may raise, to stop a trial early."""


@dataclass
class Fitted:
    predict: Callable[[np.ndarray], np.ndarray]
    """Whether each case is stable."""
    seconds: float = 0.0
    """Of processor time, without the validation."""
    curve: list[float] = field(default_factory=list)
    stages: Callable[[np.ndarray], list[np.ndarray]] | None = None


def suggest(name: str, trial: Trial) -> dict[str, Any]:
    """The search space."""
    if name == "svm":
        return {
            "C": trial.suggest_float("C", 1, 1e4, log=True),
            "gamma": trial.suggest_float("gamma", 0.03, 3, log=True),
        }
    if name == "lightgbm":
        return {
            "learning_rate": trial.suggest_float("learning_rate", 0.03, 0.3, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 8, 64, log=True),
            "min_child_samples": trial.suggest_int("min_child_samples", 5, 60, log=True),
            "colsample_bytree": trial.suggest_float("colsample_bytree", 0.1, 0.6),
        }
    return {
        "learning_rate": trial.suggest_float("learning_rate", 5e-4, 2e-2, log=True),
        "width": trial.suggest_int("width", 32, 80, step=16),
        "depth": trial.suggest_int(
            "depth", 1, 2 if name in ("transformer", "bilstm", "bigru") else 3
        ),
        "dropout": trial.suggest_float("dropout", 0, 0.5),
    }


def fit_learner(
    name: str,
    settings: dict[str, Any],
    training: Cases,
    validation: Cases,
    seed: int,
    epochs: int = EPOCHS,
    report: Report = lambda _epoch, _accuracy: None,
) -> Fitted:
    """Inputs are standardised on the training cases, and lost ones take the mean."""
    if name not in LEARNERS:
        raise InputError(f"no model {name!r}: give one of {', '.join(LEARNERS)}")
    mean, spread = np.nanmean(training.x, axis=0), np.nanstd(training.x, axis=0)
    spread = np.where(spread > 1e-5 * np.abs(mean) + 1e-9, spread, np.inf)

    def scaled(x: np.ndarray) -> np.ndarray:
        return np.nan_to_num((x - mean) / spread)

    if name in NETWORKS:
        return _fit_network(name, settings, scaled, training, validation, seed, epochs, report)
    began, x = time.process_time(), scaled(training.x)
    if name == "svm":
        model = SVC(C=settings["C"], gamma=settings["gamma"] / x.shape[1], cache_size=1000).fit(
            x, training.stable
        )
    else:
        trees = LGBMClassifier(
            n_estimators=_TREES_PER_EPOCH * epochs, random_state=seed, verbose=-1, **settings
        )
        booster = trees.fit(x, training.stable).booster_
        return Fitted(
            lambda new: np.asarray(booster.predict(scaled(new))) > 0.5, time.process_time() - began
        )
    return Fitted(lambda new: model.predict(scaled(new)), time.process_time() - began)


def _fit_network(
    name: str,
    settings: dict[str, Any],
    scaled: Callable[[np.ndarray], np.ndarray],
    training: Cases,
    validation: Cases,
    seed: int,
    epochs: int,
    report: Report,
) -> Fitted:
    """Cross-entropy under Adam (section 3.3.3)."""
    layout, device = token_layout(training.columns), best_device()

    def tokens(x: np.ndarray) -> Tensor:
        return (
            torch.from_numpy(np.pad(scaled(x), [(0, 0), (0, 1)])[:, layout])
            .float()
            .contiguous()
            .to(device)
        )

    torch.manual_seed(seed)
    design = {key: value for key, value in settings.items() if key != "learning_rate"}
    network: nn.Module = NETWORKS[name](*layout.shape, 2, **design).to(device)
    x, y = tokens(training.x), torch.from_numpy(training.stable).long().to(device)
    per_epoch = max(len(x) // _BATCH, 8)

    @torch.no_grad()
    def predict(new: np.ndarray) -> np.ndarray:
        return (
            torch.cat([network.eval()(some).argmax(dim=1) for some in tokens(new).split(1024)])
            .bool()
            .cpu()
            .numpy()
        )

    def loss(rng: np.random.Generator, _step: int) -> Tensor:
        rows = torch.from_numpy(rng.integers(len(x), size=_BATCH))
        return cross_entropy(network(x[rows]), y[rows])

    fitted, began = Fitted(predict), time.process_time()

    def validate(done: int, _total: int) -> None:
        nonlocal began
        if done % per_epoch == 0:
            fitted.seconds += time.process_time() - began
            fitted.curve.append(float((predict(validation.x) == validation.stable).mean()))
            report(len(fitted.curve), fitted.curve[-1])
            began = time.process_time()

    fit(
        network,
        loss,
        Recipe(epochs * per_epoch, settings["learning_rate"], 0.0, muon=False),
        seed,
        progress=validate,
    )
    if isinstance(network, Transformer):
        fitted.stages = lambda new: [
            view.detach().cpu().numpy() for view in network.stages(tokens(new))
        ]
    return fitted
