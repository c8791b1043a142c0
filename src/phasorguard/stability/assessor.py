"""The stability network: repair the measurements, keep the rough set's, and classify."""

from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from phasorguard.stability.calibration import QUALITIES
from phasorguard.stability.encoding import Encoding
from phasorguard.stability.networks import NETWORKS


class Assessed(NamedTuple):
    logit: Tensor
    """That the case is stable, before calibration."""
    margin: Tensor
    quality: Tensor
    """Logits over QUALITIES."""
    repaired: Tensor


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
        self.stem = nn.Linear(len(selected) + extras + 32, self.tokens * width)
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
        logit, margin = self.core(
            nn.functional.gelu(self.stem(features)).unflatten(1, (self.tokens, -1))
        ).unbind(1)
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
            layers = [part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.GELU())]
            self.guard = nn.Sequential(*layers, nn.Linear(sizes[-1], 1))

    def guarded(self, x: Tensor) -> Tensor:
        """The second opinion alone: a logit of stability that was trained under attack."""
        z, present, anchor = self.encoding(x)
        return self._second_opinion(z, present, self.encoding.moves(anchor))

    def _second_opinion(self, z: Tensor, present: Tensor, extras: Tensor) -> Tensor:
        if self.guard is None:
            return 0 * z[:, 0]
        return 6 * self.guard(torch.cat([z, 0.3 * (1 - present), extras], dim=1))[:, 0]

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """From (cases, columns) as measured, NaN where lost: the logit of stability before
        calibration, logits over QUALITIES, the encoded values, and the second opinion."""
        z, present, anchor = self.encoding(x)
        extras = self.encoding.moves(anchor)
        outputs = [member(z, present, extras) for member in self.members]
        logit = torch.stack([output.logit for output in outputs]).mean(dim=0)
        quality = torch.stack([output.quality for output in outputs]).mean(dim=0)
        return logit, quality, z, self._second_opinion(z, present, extras)
