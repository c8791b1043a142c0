"""Bayesian hyperparameter search with a Gaussian process (section 3.3.1 of the stability paper)."""

import warnings
from hashlib import sha256
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import TrialState

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.workers import Progress, no_progress
from phasorguard.stability.table import Cases
from phasorguard.stability.training.learners import EPOCHS, LEARNERS, fit_learner, suggest

_RANDOM_TRIALS = 5


def tune(
    name: str,
    training: Cases,
    validation: Cases,
    *,
    trials: int = 15,
    journal: PathLike | None = None,
    fixed: dict[str, Any] | None = None,
    epochs: int = EPOCHS,
    seed: int = 0,
    progress: Progress = no_progress,
) -> tuple[dict[str, Any], float]:
    """The best settings, and their validation accuracy.

    A network's trial stops early when it falls behind the median. Trials are appended to
    `journal`, and a search that finds its own there does only the rest.
    """
    if name not in LEARNERS or trials < 1 or epochs < 1:
        raise InputError(
            f"give a model among {', '.join(LEARNERS)}, and at least one trial and one epoch"
        )
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if journal:
        Path(journal).parent.mkdir(parents=True, exist_ok=True)
        Path(journal).touch()
        if Path(journal).read_bytes()[:10] not in (b'{"op_code"', b""):
            raise InputError(f"{journal} exists and is not a search journal: choose another name")
    storage = (
        JournalStorage(JournalFileBackend(str(journal), JournalFileOpenLock(str(journal))))
        if journal
        else None
    )
    identity = sha256(
        training.x.tobytes() + training.stable.tobytes() + repr((fixed, epochs, seed)).encode()
    ).hexdigest()[:12]
    study = optuna.create_study(
        storage=storage,
        study_name=f"{name} {identity}",
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(
            n_startup_trials=3, n_warmup_steps=epochs // 3, interval_steps=max(epochs // 6, 1)
        ),
        load_if_exists=True,
    )

    def accuracy(trial: optuna.Trial) -> float:
        def report(epoch: int, value: float) -> None:
            trial.report(value, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        fitted = fit_learner(
            name, suggest(name, trial) | (fixed or {}), training, validation, seed, epochs, report
        )
        return float((fitted.predict(validation.x) == validation.stable).mean())

    for done in range(
        len(study.get_trials(states=(TrialState.COMPLETE, TrialState.PRUNED))), trials
    ):
        # Seeded by the trial's number, so that a resumed search does not repeat its first draws.
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            study.sampler = optuna.samplers.GPSampler(
                seed=seed + done, n_startup_trials=_RANDOM_TRIALS
            )
        study.optimize(accuracy, n_trials=1)
        progress(done + 1, trials)
    return study.best_params | (fixed or {}), study.best_value
