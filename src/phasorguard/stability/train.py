"""Trains and calibrates a stability model, on a table or on a grid that it simulates itself."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, smooth_l1_loss

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, check_output
from phasorguard.core.resume import resume_folder
from phasorguard.core.workers import Progress, no_progress
from phasorguard.grid.case import Case
from phasorguard.learn.export import onnx_graph, packed_weights, trim_weights
from phasorguard.learn.loop import Recipe, best_device, fit
from phasorguard.learn.model_file import ModelFile
from phasorguard.stability.assessor import Assessor
from phasorguard.stability.calibration import GROUPS, Calibration
from phasorguard.stability.columns import only_in_recordings
from phasorguard.stability.corruption import CLEAN, DAMAGED, FOREIGN, Corruption
from phasorguard.stability.damage import value_range
from phasorguard.stability.hardening import GuardLoss, guard_thresholds
from phasorguard.stability.model import StabilityModel
from phasorguard.stability.networks import NETWORKS
from phasorguard.stability.phasor_error import PhasorError
from phasorguard.stability.selector import RoughSetSelector
from phasorguard.stability.simulated import SOURCES, joined, simulate_cases
from phasorguard.stability.table import Cases, TableLike, read_cases, typical_sizes

CALIBRATION_SHARE, TEST_SHARE = 0.12, 0.15
LARGE = 50_000
"""From this many cases, one large network does better than several small ones."""
_REDUCTS, _ROUGH_SET_CASES = 6, 6000


@dataclass(frozen=True)
class Corpus:
    """Sets of cases. Training draws from each in proportion to its size."""

    training: list[Cases]
    calibration: list[Cases]
    test: dict[str, Cases]


def train_stability(
    source: TableLike | Case,
    out: PathLike,
    *,
    label: str = "stable",
    unstable: str | float = 0,
    cases: int = 300_000,
    arch: str = "transformer",
    steps: int | None = None,
    seed: int | None = None,
    progress: Progress = no_progress,
) -> StabilityModel:
    """Train on a labelled table, or on `cases` faults simulated on a grid. A killed run resumes.

    Only a model trained on a grid can assess recordings. The card holds the test scores.
    """
    if arch not in NETWORKS or cases < 2000 or not (steps is None or steps > 0):
        raise InputError(
            f"give an architecture among {', '.join(NETWORKS)}, 2000 or more cases, and steps "
            "above 0"
        )
    check_output(out, source if isinstance(source, str | Path) else None)
    settings: dict[str, Any] = {"command": "train stability", "arch": arch, "steps": steps}
    if isinstance(source, Case):
        settings |= {"case": f"{Path(source.name).name} {source.fingerprint}", "cases": cases}
        folder, seed = resume_folder(out, settings, seed)
        corpus = simulated_corpus(source, cases, seed, progress=progress)
    else:
        table = read_cases(source, label, unstable)
        table.split(
            [TEST_SHARE], 0
        )  # Refuses a table that is too small before anything is written.
        settings |= {
            "table": sha256(table.x.tobytes() + table.stable.tobytes()).hexdigest()[:16],
            "cases": len(table),
        }
        folder, seed = resume_folder(out, settings, seed)
        training, calibration, test = table.split([CALIBRATION_SHARE, TEST_SHARE], seed)
        corpus = Corpus([training], [calibration], {"test": test})
    file = train_on(corpus, seed, arch, steps, folder, progress).file
    file = replace(file, name=str(out), card=file.card | {"trained_by": settings | {"seed": seed}})
    file.save(out)
    shutil.rmtree(folder)
    return StabilityModel(file)


def simulated_corpus(
    case: Case,
    count: int,
    seed: int,
    without: tuple[int, ...] = (),
    progress: Progress = no_progress,
) -> Corpus:
    """Calibration and test cases are drawn as faults fall, with no extra ones near the boundary."""
    training, calibration = [], []
    test: dict[str, list[Cases]] = {}
    for k, source in enumerate(SOURCES):
        training.append(
            simulate_cases(case, source, round(count * source.share), (seed, 0, k), without)
        )
        natural = replace(source, near_boundary=False)
        calibration.append(
            simulate_cases(
                case,
                natural,
                round(CALIBRATION_SHARE * count * source.share),
                (seed, 1, k),
                without,
            )
        )
        test.setdefault("recordings" if source.recorded else "snapshots", []).append(
            simulate_cases(case, natural, round(0.03 * count * source.share), (seed, 2, k), without)
        )
        progress(k + 1, len(SOURCES))
    if (
        not 0.005 < training[0].stable.mean() < 0.995
        and not 0.005 < training[2].stable.mean() < 0.995
    ):
        raise InputError(
            f"{case.name}: nearly every fault of 0.04 to 0.55 s has one outcome, so there is "
            "nothing to learn"
        )
    return Corpus(
        [part for part in training if len(part)],
        calibration,
        {name: joined(parts) for name, parts in test.items()},
    )


def train_on(
    corpus: Corpus,
    seed: int,
    arch: str = "transformer",
    steps: int | None = None,
    folder: Path | None = None,
    progress: Progress = no_progress,
) -> StabilityModel:
    total, rng = sum(map(len, corpus.training)), np.random.default_rng(seed)
    sample = joined(
        [
            part[rng.permutation(len(part))[: 100_000 * len(part) // total]]
            for part in corpus.training
        ]
    )
    sample = sample[rng.permutation(len(sample))]
    large = total >= LARGE
    architecture = {
        "columns": sample.columns,
        "selected": _select(sample),
        "arch": arch,
        "members": 1 if large else 4,
        "repair_width": 192 if large else 64,
        "tokens": 3,
        "guard_width": (256 if large else 96) * PhasorError(sample.columns).applies,
        "network": {"width": 96, "depth": 3} if large else {"width": 32, "depth": 2},
    }
    torch.manual_seed(seed)
    assessor = Assessor(architecture)
    assessor.encoding.fit(torch.from_numpy(sample.x))
    batch = 1024 if large else 128
    steps = steps or int(np.clip((5 if large else 50) * total // batch, 400, 60_000))
    loss = _Loss(assessor.to(best_device()), corpus.training, batch)
    guard_steps = 2 * steps // 3 if assessor.guard else 0

    def stage(module: torch.nn.Module, loss: Any, count: int, name: str, before: int) -> None:
        fit(
            module,
            loss,
            Recipe(count, 2e-3, 0.03 if large else 0.2),
            seed,
            folder and folder / name,
            lambda done, _: progress(before + done, steps + guard_steps),
        )
        module.requires_grad_(False)

    stage(assessor.members, loss, steps, "members", 0)
    if assessor.guard:
        stage(assessor.guard, GuardLoss(assessor, corpus.training), guard_steps, "guard", steps)
    trim_weights(assessor)
    return _calibrated(assessor.cpu(), architecture, corpus, sample, rng)


def _select(sample: Cases) -> list[str]:
    """The union of several reducts, and what only recordings show."""
    extra = np.array([only_in_recordings(name) for name in sample.columns])
    snapshots = sample[~np.isfinite(sample.x[:, extra]).any(axis=1)][:_ROUGH_SET_CASES].keeping(
        ~extra
    )
    kept = RoughSetSelector(reducts=_REDUCTS).fit(snapshots.filled, snapshots.stable).get_support()
    return snapshots.keeping(kept | ~kept.any()).columns + sample.keeping(extra).columns


class _Loss:
    """Stability, its margin, the input's quality, and the repair of damaged measurements."""

    def __init__(self, assessor: Assessor, sets: Sequence[Cases], batch: int) -> None:
        self.assessor, self.sets, self.corrupt = assessor, sets, Corruption(sets[0].columns)
        self.small = sum(map(len, sets)) < LARGE
        self.limits = [value_range(cases.x[:12_000]) for cases in sets]
        self.counts = [max(round(batch * len(cases) / sum(map(len, sets))), 1) for cases in sets]

    def __call__(self, rng: np.random.Generator) -> Tensor:
        return torch.stack(
            [self._member_loss(member, rng) for member in self.assessor.members]
        ).mean()

    def _member_loss(self, member: torch.nn.Module, rng: np.random.Generator) -> Tensor:
        parts = [
            cases[rng.integers(len(cases), size=n)]
            for cases, n in zip(self.sets, self.counts, strict=True)
        ]
        qualities = [
            rng.choice([CLEAN, DAMAGED, FOREIGN], len(part), p=self._quality_shares(part))
            for part in parts
        ]
        seen = [
            self.corrupt(p.x, limits, q, rng)
            for p, limits, q in zip(parts, self.limits, qualities, strict=True)
        ]
        batch, encoding = joined(parts), self.assessor.encoding
        true_x, x, stable, margin, quality = (
            torch.from_numpy(values).to(encoding.centre.device)
            for values in (
                batch.x,
                np.concatenate(seen),
                batch.stable,
                batch.margin,
                np.concatenate(qualities),
            )
        )
        z, present, anchor = encoding(x)
        true_z, exists, _ = encoding(true_x, anchor)
        output = member(z, present, encoding.moves(anchor))
        real = quality != FOREIGN
        verdict = binary_cross_entropy_with_logits(output.logit, stable.float(), reduction="none")
        nearness = (
            smooth_l1_loss(output.margin, margin.nan_to_num(), reduction="none", beta=0.05)
            * margin.isfinite()
        )
        repair = (
            smooth_l1_loss(output.repaired, true_z, reduction="none", beta=0.1) * exists
        ).mean(dim=1)
        return ((verdict + nearness + repair) * real).mean() + 0.1 * cross_entropy(
            output.quality, quality
        )

    def _quality_shares(self, cases: Cases) -> tuple[float, float, float]:
        # Damage hides which side of the limit a case is on, so it is spent on ordinary cases.
        near_boundary = np.isfinite(cases.margin).all() and not cases.stable.all()
        # A small table has too few cases to spend half of them that way.
        return (0.88, 0.11, 0.01) if near_boundary or self.small else (0.48, 0.5, 0.02)


def _calibrated(
    assessor: Assessor,
    architecture: dict[str, Any],
    corpus: Corpus,
    sample: Cases,
    rng: np.random.Generator,
) -> StabilityModel:
    encoded = assessor.encoding(torch.from_numpy(sample.x))[0].numpy()
    low, span = value_range(encoded)
    card: dict[str, Any] = {
        "task": "stability",
        "architecture": architecture,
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
    corrupt, seen = Corruption(sample.columns), []
    for cases in filter(len, corpus.calibration):
        # Each case counts once in a group: as it is, or damaged.
        seen.append(cases)
        if not np.isfinite(cases.x[:, -1]).any() or not only_in_recordings(cases.columns[-1]):
            seen.append(
                replace(
                    cases,
                    x=corrupt(
                        cases.x, value_range(cases.x[:12_000]), np.full(len(cases), DAMAGED), rng
                    ),
                )
            )
    everything = joined(seen)
    logit, _, group, _ = StabilityModel(file).raw(everything.x)
    for k, name in enumerate(GROUPS):
        calibration = Calibration.fit(logit[group == k], everything.stable[group == k])
        if assessor.guard:
            calibration = guard_thresholds(assessor, everything[group == k], calibration)
        card["calibration"][name] = asdict(calibration)
    model = StabilityModel(file)
    card["scores"] = {
        name: model.score(cases.x, cases.stable)
        for name, cases in corpus.test.items()
        if len(cases)
    }
    return model
