"""What the purifier and adversarial training each add: four short trainings from one start.

python benchmarks/ablation.py train.zarr test.zarr

All four continue one network that was trained without either, for equally many steps.
"""

import sys
import tempfile
from itertools import islice, product
from pathlib import Path

import torch

from phasorguard.auditing.attacker import Attacker
from phasorguard.auditing.subject import OwnModel
from phasorguard.core.windows import CLASSES
from phasorguard.events.guard import Guard
from phasorguard.events.training import fitting
from phasorguard.events.training.batches import TrainingWindows
from phasorguard.events.training.threats import PAPER_BUDGET, deviation
from phasorguard.events.training.train import Design, as_model
from phasorguard.io.dataset import read_blocks

SHARED_STEPS, OWN_STEPS = 500, 300


def accuracies(subject, blocks):
    """On 256 windows: clean, under PGD on the bare classifier, and under APGD through
    everything."""
    right = []
    for block in blocks:
        traces, y = (
            torch.from_numpy(block[:16].traces),
            torch.from_numpy(block.y[:16]),
        )
        attacker = Attacker(subject, traces.contiguous(), y, PAPER_BUDGET * deviation(traces))
        moved = traces, attacker.blind("pgd", subject.bare, 20), attacker.through("apgd", 20, 2)
        right.append(torch.stack([attacker.holds(one) for one in moved]).cumprod(dim=0))
    return " | ".join(f"{share:.1%}" for share in torch.cat(right, dim=1).float().mean(dim=1))


def main(train, test):
    training = TrainingWindows(islice(read_blocks(train), 400), torch.device("cpu"))
    blocks, folder = list(islice(read_blocks(test), 16)), Path(tempfile.mkdtemp())
    torch.manual_seed(0)
    start = Guard(Design(purify=False).architecture(training, CLASSES))
    fitting.fit_estimator(start, training, 800, 0, folder)
    fitting.fit_pooled(start, training, SHARED_STEPS, 0, folder, harden=False)
    for harden, purify in product((False, True), repeat=2):
        guard = Guard(Design(purify=purify).architecture(training, CLASSES))
        guard.load_state_dict(start.state_dict())
        fitting.fit_pooled(
            guard, training, OWN_STEPS, 1, folder / f"{harden}{purify}", harden=harden
        )
        subject = OwnModel(as_model(guard, "", {}), None)
        print(
            f"| purifier {purify}, attacked {harden} | {accuracies(subject, blocks)} |", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
