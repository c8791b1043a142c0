"""The stability network: repair the measurements, keep the rough set's, and classify."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from phasorguard.stability.calibration import GUARDED_TVES, QUALITIES
from phasorguard.stability.encoding import Encoding
from phasorguard.stability.networks import NETWORKS
from phasorguard.stability.trees import Trees

_FEWEST_FOR_TREES = 0.8


class Assessed(NamedTuple):
    logit: Tensor
    """That the case is stable, before calibration."""
    margin: Tensor
    quality: Tensor
    """Logits over QUALITIES."""
    repaired: Tensor


def _layers(sizes: Sequence[int]) -> nn.Sequential:
    layers = [one for pair in pairwise(sizes) for one in (nn.Linear(*pair), nn.GELU())]
    return nn.Sequential(*layers)


class Member(nn.Module):
    def __init__(
        self, columns: int, extras: int, selected: list[int], design: dict[str, Any]
    ) -> None:
        super().__init__()
        hidden, self.tokens = design["repair_width"], design["tokens"]
        self.selected: Tensor
        self.register_buffer("selected", torch.tensor(selected), persistent=False)
        self.read, self.read_gaps = (
            nn.Linear(columns + extras, hidden),
            nn.Linear(columns, hidden, bias=False),
        )
        self.expect = nn.Sequential(nn.GELU(), nn.Linear(hidden, hidden), nn.GELU())
        self.expected = nn.Linear(hidden, columns)
        self.doubt = nn.Sequential(nn.Linear(columns + hidden, 32), nn.GELU())
        self.quality, self.distrust = nn.Linear(32, len(QUALITIES)), nn.Linear(32, 1)
        self.tolerance = nn.Parameter(torch.zeros(columns))
        width = design["network"]["width"]
        sizes = [len(selected) + extras + 32, *design.get("mixing_widths", ())]
        self.mix = _layers(sizes)
        self.stem = nn.Linear(sizes[-1], self.tokens * width)
        self.core = NETWORKS[design["arch"]](self.tokens, width, 2, **design["network"])

    def forward(self, z: Tensor, present: Tensor, extras: Tensor) -> Assessed:
        # What the other measurements imply replaces those that are lost or stand far from it.
        state = self.expect(self.read(torch.cat([z, extras], dim=1)) + self.read_gaps(1 - present))
        expected = self.expected(state)
        surprise = torch.log(1 + 16 * present * (z - expected) ** 2)
        doubt = self.doubt(torch.cat([surprise, state], dim=1))
        trust = present * torch.sigmoid(
            3 + self.tolerance - nn.functional.softplus(self.distrust(doubt)) * (1 + surprise)
        )
        repaired = expected + trust * (z - expected)
        features = torch.cat([repaired.index_select(1, self.selected), extras, doubt], dim=1)
        logit, margin = (
            self.core(
                nn.functional.gelu(self.stem(self.mix(features))).unflatten(1, (self.tokens, -1))
            )
            .float()
            .unbind(1)
        )
        # The margin carries most of the logit, which ties the verdict to a smooth physical
        # quantity.
        return Assessed(4 * logit + 16 * margin, margin, self.quality(doubt), repaired)


class Assessor(nn.Module):
    def __init__(self, architecture: dict[str, Any]) -> None:
        super().__init__()
        columns = architecture["columns"]
        selected = [columns.index(name) for name in architecture["selected"]]
        self.encoding = Encoding(columns)
        self.members = nn.ModuleList(
            Member(len(columns), self.encoding.extras, selected, architecture)
            for _ in range(architecture["members"])
        )
        self.guard = None
        if width := architecture["guard_width"]:
            sizes = (2 * len(columns) + self.encoding.extras, width, width, width // 2)
            opinions = nn.Linear(sizes[-1], architecture.get("opinions", 1))
            self.guard = nn.Sequential(*_layers(sizes), opinions)
        self.trees = Trees(**architecture["trees"]) if "trees" in architecture else None

    def guarded(self, x: Tensor) -> Tensor:
        """The second opinion alone: logits that the grid holds, for each of GUARDED_TVES."""
        z, present, anchor = self.encoding(x)
        return self.second_opinion(z, present, self.encoding.moves(anchor))

    def second_opinion(self, z: Tensor, present: Tensor, extras: Tensor) -> Tensor:
        logits = 0 * z[:, :1]
        if self.guard is not None:
            logits = 6 * self.guard(torch.cat([z, 0.3 * (1 - present), extras], dim=1)).float()
        return logits.expand(-1, len(GUARDED_TVES))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """From (cases, columns) as measured, NaN where lost: the logit of stability before
        calibration, logits over QUALITIES, the encoded values, and the second opinion."""
        z, present, anchor = self.encoding(x)
        extras = self.encoding.moves(anchor)
        outputs = [member(z, present, extras) for member in self.members]
        logit = torch.stack([output.logit for output in outputs]).mean(dim=0)
        quality = torch.stack([output.quality for output in outputs]).mean(dim=0)
        if self.trees is not None:
            # The trees learned from clean cases, and only the network can repair the others.
            clean = (quality.argmax(dim=1) == 0) & (present.mean(dim=1) > _FEWEST_FOR_TREES)
            logit = torch.where(clean, self.trees(z, logit), logit)
        return logit, quality, z, self.second_opinion(z, present, extras)
