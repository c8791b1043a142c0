"""Ensembles of decision trees as a PyTorch module, so that they share the networks' graph."""

import torch
from torch import Tensor, nn

_SUREST_VOTE = 0.002
"""A forest's share of votes is kept this far from 0 and 1, so that its logit is finite."""


class Trees(nn.Module):
    """All nodes lie in one table. A leaf leads to itself, so every tree takes the same steps."""

    def __init__(self, nodes: int, depth: int, counts: list[int], voting: list[bool]) -> None:
        """Each ensemble has a count of trees, whose leaves are either votes or parts of a logit."""
        super().__init__()
        self.depth, self.counts, self.voting = depth, counts, voting
        self.root: Tensor
        self.feature: Tensor
        self.child: Tensor
        self.threshold: Tensor
        self.value: Tensor
        self.weight: Tensor
        for name, size in (("root", sum(counts)), ("feature", nodes), ("child", 2 * nodes)):
            self.register_buffer(name, torch.zeros(size, dtype=torch.int64))
        # The first weight is the network's.
        for name, size in (("threshold", nodes), ("value", nodes), ("weight", 1 + len(counts))):
            self.register_buffer(name, torch.zeros(size))

    def logits(self, z: Tensor) -> Tensor:
        """(cases, ensembles)"""
        node = self.root.expand(z.shape[0], -1)
        for _ in range(self.depth):
            above = z.gather(1, _at(self.feature, node)) > _at(self.threshold, node)
            node = _at(self.child, 2 * node + above.long())
        each = zip(_at(self.value, node).split(self.counts, dim=1), self.voting, strict=True)
        return torch.stack(
            [_log_odds(v.mean(dim=1)) if votes else v.sum(dim=1) for v, votes in each], 1
        )

    def forward(self, z: Tensor, network_logit: Tensor) -> Tensor:
        return self.weight[0] * network_logit + self.logits(z) @ self.weight[1:]


def _log_odds(share: Tensor) -> Tensor:
    share = share.clamp(_SUREST_VOTE, 1 - _SUREST_VOTE)
    return torch.log(share / (1 - share))


def _at(table: Tensor, index: Tensor) -> Tensor:
    return table.index_select(0, index.flatten()).view(index.shape)
