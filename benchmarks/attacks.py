"""BIM, PGD and DeepFool beside Foolbox, ART and torchattacks, on one model and the same windows.

pip install adversarial-robustness-toolbox torchattacks; python benchmarks/attacks.py

The model is a small ResNet-50 that is trained here, undefended like the paper's. The peers need a
range, so they see windows mapped from -16..16 to 0..1, with budgets and steps mapped alike.
"""

import sys
import tempfile
import time
import types
from functools import partial
from pathlib import Path

import foolbox
import torch
from art.attacks import evasion
from art.estimators.classification import PyTorchClassifier

import phasorguard as pg
from phasorguard.core.windows import CLASSES
from phasorguard.events.guard import Guard
from phasorguard.events.scaling import standardise
from phasorguard.events.training.batches import TrainingWindows
from phasorguard.events.training.fitting import fit_resnet
from phasorguard.events.training.train import Design
from phasorguard.papers.purification.data import paper_windows

# torchattacks imports this for attacks on images, which are not used here.
for name in ("torchvision", "torchvision.transforms", "torchvision.transforms.functional"):
    sys.modules.setdefault(name, types.ModuleType(name))
import torchattacks  # noqa: E402

WINDOWS, SPAN = 8, 32
BUDGET, STEP = 0.05 / SPAN, 0.005 / SPAN


class Bare(torch.nn.Module):
    def __init__(self, network, span=1):
        super().__init__()
        self.network, self.span = network, span

    def forward(self, x):
        return self.network((x - 0.5) * self.span if self.span > 1 else x, None, None)


def peers(model, x, y):
    boxed = foolbox.PyTorchModel(model, (0, 1))
    art = PyTorchClassifier(model, torch.nn.CrossEntropyLoss(), x.shape[1:], 4, clip_values=(0, 1))
    quiet = {"batch_size": WINDOWS, "verbose": False}
    steps = {"eps": BUDGET, "eps_step": STEP, "max_iter": 100} | quiet
    box = foolbox.attacks
    runs = {
        "Foolbox": lambda a, size=None: a(boxed, x, y, epsilons=size)[1],
        "ART": lambda a: torch.from_numpy(a.generate(x.numpy(), y.numpy())),
        "torchattacks": lambda a: a(x, y),
    }
    chosen = {
        "bim": (
            (box.LinfBasicIterativeAttack(abs_stepsize=STEP, steps=100), BUDGET),
            (evasion.BasicIterativeMethod(art, **steps),),
            (torchattacks.BIM(model, BUDGET, STEP, 100),),
        ),
        "pgd": (
            (box.LinfPGD(abs_stepsize=STEP, steps=100), BUDGET),
            (evasion.ProjectedGradientDescent(art, num_random_init=1, **steps),),
            (torchattacks.PGD(model, BUDGET, STEP, 100),),
        ),
        "deepfool": (
            (box.L2DeepFoolAttack(),),
            (evasion.DeepFool(art, 50, 0.02, **quiet),),
            (torchattacks.DeepFool(model),),
        ),
    }
    return {
        attack: {
            peer: partial(run, *given) for (peer, run), given in zip(runs.items(), own, strict=True)
        }
        for attack, own in chosen.items()
    }


def main():
    data = paper_windows((40,) * 4, seed=0)
    training = TrainingWindows([data[32:]], torch.device("cpu"))
    torch.manual_seed(0)
    guard = Guard(Design("resnet50", 8).architecture(training, CLASSES))
    with tempfile.TemporaryDirectory() as folder:
        fit_resnet(guard, training, 100, 0, Path(folder), information_weight=0)
    model, x = (
        Bare(guard.classifier).eval(),
        standardise(torch.from_numpy(data[:32].traces))[0],
    )
    y = torch.from_numpy(data.y[:32])
    right = (model(x).argmax(dim=1) == y).nonzero()[:WINDOWS, 0]
    x, y = x[right].clamp(-15, 15).contiguous(), y[right]
    for name, theirs in peers(Bare(guard.classifier, SPAN).eval(), x / SPAN + 0.5, y).items():
        ours = {
            "phasorguard": lambda name=name: pg.attack(name, model, x, y, seed=0).x / SPAN + 0.5
        }
        for who, run in (ours | theirs).items():
            began = time.process_time()
            moved = (run().detach() - 0.5) * SPAN
            seconds, fooled = time.process_time() - began, model(moved).argmax(dim=1) != y
            size = (moved - x)[fooled].flatten(1).norm(dim=1).mean()
            print(
                f"| {name} | {who} | {seconds:.2f} s | {fooled.sum()} of {len(y)} | {size:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
