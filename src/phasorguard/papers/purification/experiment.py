"""Trains, attacks, tunes and scores. Each result is kept on disk, so a killed run resumes."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from phasorguard.attacks.run import attack
from phasorguard.core.resume import kept, kept_arrays
from phasorguard.core.windows import CLASSES, LABELS, Windows
from phasorguard.core.workers import Progress
from phasorguard.events.guard import Guard
from phasorguard.events.scaling import standardise
from phasorguard.events.training import fitting
from phasorguard.events.training.batches import TrainingWindows
from phasorguard.events.training.train import Design
from phasorguard.learn.loop import best_device
from phasorguard.learn.scores import macro_f1
from phasorguard.papers.purification.data import paper_windows
from phasorguard.papers.purification.paper import CLASS_COUNTS, CONDITIONS
from phasorguard.papers.purification.search import GRIDS, Settings, halving_search
from phasorguard.papers.purification.timing import stream_times_ms
from phasorguard.purify.baselines import BASELINES
from phasorguard.purify.diffusion import DiffusionPurifier, add_noise, estimator_loss
from phasorguard.purify.schedule import Schedule

NETWORKS = ("resnet50", "pooled")
_BATCH, _CACHED_TOGETHER = 8, 32
Purifier = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Effort:
    resnet_width: int
    counts: tuple[int, ...] = CLASS_COUNTS
    steps: int = 900
    """For each classifier and the fast estimator. The U-Net takes twice as many."""
    unet_width: int = 16
    attack_steps: int = 100
    tuning_windows: int = 80
    timing_s: float = 1.0


QUICK = Effort(4, (20, 20, 20, 20), 40, 4, 10, 8, 0.02)


class Experiment:
    def __init__(self, folder: Path, effort: Effort, seed: int) -> None:
        self.folder, self.effort, self.seed, self.device = folder, effort, seed, best_device()
        self.guard, self.examples = cache(self._guard), cache(self._examples)

    @cached_property
    def splits(self) -> dict[str, Windows]:
        def simulate() -> dict[str, np.ndarray]:
            windows = paper_windows(self.effort.counts, self.seed)
            return {name: getattr(windows, name) for name in ("x", *LABELS)}

        data = Windows(**kept_arrays(self.folder / "windows", simulate))  # type: ignore[arg-type]
        first, second = round(0.6 * len(data)), round(0.8 * len(data))
        validation = data[first:second][: self.effort.tuning_windows]
        return {"training": data[:first], "validation": validation, "test": data[second:]}

    @cached_property
    def training(self) -> TrainingWindows:
        return TrainingWindows([self.splits["training"]], self.device)

    @torch.enable_grad()
    def _guard(self, name: str) -> Guard:
        """One with a trained classifier or a trained estimator, whichever `name` is."""
        effort, folder = self.effort, self.folder / name
        plan, stage = {
            "resnet50": (
                Design("resnet50", effort.resnet_width),
                partial(fitting.fit_resnet, information_weight=Design().information_weight),
            ),
            "pooled": (Design(purify=False), partial(fitting.fit_pooled, harden=False)),
            "shrinkage": (Design(), fitting.fit_estimator),
            "unet": (
                Design(estimator="unet", estimator_width=effort.unet_width),
                fitting.fit_estimator,
            ),
        }[name]
        torch.manual_seed(self.seed)
        guard = Guard(plan.architecture(self.training, CLASSES)).to(self.device)
        stage(guard, self.training, effort.steps * (1 + (name == "unet")), self.seed, folder)  # type: ignore[operator]
        return guard.eval().requires_grad_(False)

    def _examples(self, split: str) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Standardised windows, their masks and scales, and their labels."""
        windows = self.splits[split]
        traces = torch.from_numpy(windows.traces).to(self.device)
        return *standardise(traces), torch.from_numpy(windows.y).to(self.device)

    def attacked(self, network: str, split: str, condition: str) -> Tensor:
        """As in the paper, each attack sees the bare classifier, and PGD and BIM take every
        step."""
        shape, mask, scale, y = self.examples(split)
        if condition == "clean":
            return shape
        every_step = {"steps": self.effort.attack_steps, "confidence": torch.inf}
        settings: Any = every_step if condition in ("bim", "pgd") else {}

        def change(rows: slice) -> dict[str, np.ndarray]:
            found = attack(
                condition, self.guard(network).classifier, shape[rows], y[rows],
                context=(mask[rows], scale[rows]), batch_size=_BATCH, seed=self.seed + rows.start,
                **settings,
            )  # fmt: skip
            return {"change": (found.x - shape[rows]).cpu().numpy()}

        parts = [
            kept_arrays(
                self.folder / f"{network} {split} {condition} {first}",
                partial(change, slice(first, first + _CACHED_TOGETHER)),
            )["change"]
            for first in range(0, len(y), _CACHED_TOGETHER)
        ]
        return shape + torch.from_numpy(np.concatenate(parts)).to(shape) * mask

    def purifier(self, method: str, settings: Settings) -> Purifier:
        if method in BASELINES:
            return partial(BASELINES[method], **settings)
        if method == "none":
            return lambda windows, _: windows
        estimator = self.guard("unet" if method == "unet" else "shrinkage").estimator
        return DiffusionPurifier(estimator, Schedule(**settings))

    @torch.no_grad()
    def predicted(
        self, network: str, purifier: Purifier, shape: Tensor, mask: Tensor, scale: Tensor
    ) -> np.ndarray:
        classifier = self.guard(network).classifier
        torch.manual_seed(self.seed)
        logits = [
            classifier(purifier(some, there.amax(dim=-1)) * there, there, size)
            for some, there, size in zip(
                *(t.split(_BATCH) for t in (shape, mask, scale)), strict=True
            )
        ]
        return torch.cat(logits).argmax(dim=1).cpu().numpy()

    def search(self, network: str, method: str) -> dict[str, Any]:
        """For the best accuracy on validation windows, clean and under each attack alike."""

        def run() -> dict[str, Any]:
            _, mask, scale, y = self.examples("validation")
            windows = torch.cat([self.attacked(network, "validation", c) for c in CONDITIONS])
            order = np.random.default_rng(self.seed).permutation(len(windows))

            def correct(settings: Settings, some: slice) -> np.ndarray:
                rows, own = order[some], order[some] % len(y)
                purifier = self.purifier(method, settings)
                found = self.predicted(network, purifier, windows[rows], mask[own], scale[own])
                return found == y[own].cpu().numpy()

            return halving_search(GRIDS[method], correct, len(windows))

        return kept(self.folder / f"{network} search {method}", run)

    def settings(self, network: str, method: str) -> Settings:
        searched = "diffusion" if method == "unet" else method
        return self.search(network, searched)["best"] if searched in GRIDS else {}

    def column(self, network: str, condition: str) -> dict[str, Any]:
        """One column of Table I, and that attack's line in Figure 3."""
        (clean, mask, scale, y), moved = (
            self.examples("test"),
            self.attacked(network, "test", condition),
        )
        scores = {}
        for method in ("none", *GRIDS, "untuned", *["unet"] * (network == "resnet50")):
            purifier = self.purifier(method, self.settings(network, method))
            found = self.predicted(network, purifier, moved, mask, scale)
            scores[method] = macro_f1(y.cpu().numpy(), found, len(CLASSES))
        change = (moved - clean).flatten(1)
        return {
            "f1": scores,
            "linf": change.abs().amax(dim=1).mean().item(),
            "l2": change.norm(dim=1).mean().item(),
            "distances": self._distances(clean[:128], moved[:128], mask[:128].amax(dim=-1)),
        }

    @torch.no_grad()
    def _distances(self, clean: Tensor, moved: Tensor, present: Tensor) -> list[float]:
        """At the paper's schedule, and under the same noise, which Theorem 1 needs."""
        schedule, noise = Schedule(), torch.randn_like(clean)
        purifier = DiffusionPurifier(self.guard("shrinkage").estimator, schedule)

        def path(windows: Tensor) -> list[Tensor]:
            levels = schedule.alpha_bar[: schedule.truncated_steps].tolist()
            forward = [add_noise(windows, noise, level) for level in levels]
            return [*forward, *purifier.steps(windows, present, noise)]

        pairs = zip(path(clean), path(moved), strict=True)
        return [(a - b).flatten(1).norm(dim=1).mean().item() for a, b in pairs]

    @torch.no_grad()
    def example(self) -> dict[str, Any]:
        """Figure 2: the first normal test window that PGD turns into an event, whatever purifying
        then makes of it."""
        (clean, mask, scale, y), moved = (
            self.examples("test"),
            self.attacked("resnet50", "test", "pgd"),
        )
        bare, schedule = (
            self.purifier("none", {}),
            Schedule(**self.settings("resnet50", "diffusion")),
        )
        before, after = (self.predicted("resnet50", bare, x, mask, scale) for x in (clean, moved))
        k = int(((y.cpu().numpy() == 0) & (before == 0) & (after != 0)).argmax())
        one, purifier = (
            slice(k, k + 1),
            DiffusionPurifier(self.guard("shrinkage").estimator, schedule),
        )
        noisy, *_, purified = purifier.steps(moved[one], mask[one].amax(dim=-1), None)
        stages = {
            "Measured": clean[one],
            "Attacked": moved[one],
            "Noised": noisy,
            "Purified": purified,
        }
        return {
            name: {
                "called": CLASSES[self.predicted("resnet50", bare, x, mask[one], scale[one])[0]],
                "traces": x[0, :3].double().round(decimals=3).tolist(),
            }
            for name, x in stages.items()
        }

    @torch.no_grad()
    def estimator_losses(self) -> dict[str, float]:
        shape, mask, _, _ = self.examples("validation")

        def loss(name: str) -> float:
            torch.manual_seed(self.seed)
            return estimator_loss(self.guard(name).estimator, shape, mask.amax(dim=-1)).item()

        return {name: loss(name) for name in ("shrinkage", "unet")}

    def times(self) -> dict[str, list[float]]:
        windows = self.examples("test")[0]
        shape = windows[torch.arange(8) % len(windows)].cpu()
        stream = torch.cat([shape[:4], shape[4:]], dim=-1).flatten(0, 1)
        fast, unet = self.guard("shrinkage").cpu(), self.guard("unet")
        return stream_times_ms(fast, unet, stream, self.effort.timing_s)

    def run_all(self, progress: Progress) -> dict[str, Any]:
        columns: dict[str, dict[str, Any]] = {network: {} for network in NETWORKS}
        jobs = [(network, condition) for network in NETWORKS for condition in CONDITIONS]
        for done, (network, condition) in enumerate(jobs):
            progress(done, len(jobs))
            compute = partial(self.column, network, condition)
            columns[network][condition] = kept(self.folder / f"{network} {condition}", compute)
        return {
            "effort": asdict(self.effort),
            "seed": self.seed,
            "windows": {name: len(part) for name, part in self.splits.items()},
            "columns": columns,
            "searches": {n: {m: self.search(n, m) for m in GRIDS} for n in NETWORKS},
            "example": kept(self.folder / "example", self.example),
            "estimator_losses": kept(self.folder / "losses", self.estimator_losses),
            "times_ms": kept(self.folder / "times", self.times),
        }
