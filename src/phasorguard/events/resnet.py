"""The purification paper's classifier: ResNet-50 on an image of time by PMU, with PMU sorting and
information loading. The last two are our readings of the works that it cites."""

import numpy as np
import torch
from torch import Tensor, nn

from phasorguard.core.windows import CHANNELS, WINDOW_FRAMES

_BLOCKS = (3, 4, 6, 3)
_COARSE_FRAMES = 12


def fiedler_order(shape: Tensor) -> list[int]:
    """PMUs along the Fiedler vector of the graph that their absolute correlations weight, so that
    a convolution's neighbours move alike. From standardised windows (windows, PMUs, 4, frames)."""
    weight = sum((part @ part.mT).abs().sum(dim=(0, 1)) for part in shape.transpose(1, 2).split(64))
    graph = np.asarray(weight, float)
    vectors = np.linalg.eigh(np.diag(graph.sum(axis=1)) - graph).eigenvectors
    return np.argsort(vectors[:, min(1, len(graph) - 1)]).tolist()


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        last = _convolution(width, 4 * width, 1)
        nn.init.zeros_(last.get_parameter("1.weight"))
        self.path = nn.Sequential(
            _convolution(inputs, width, 1),
            nn.ReLU(inplace=True),
            _convolution(width, width, 3, stride),
            nn.ReLU(inplace=True),
            last,
        )
        same = inputs == 4 * width
        self.skip = nn.Identity() if same else _convolution(inputs, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.path(x) + self.skip(x))


class ResNet50(nn.Module):
    def __init__(self, classes: list[str], order: list[int], width: int = 64) -> None:
        """`order` lists the PMUs as they are to be laid out, which also fixes their number."""
        super().__init__()
        self.order: Tensor
        self.register_buffer("order", torch.tensor(order), persistent=False)
        layers = [_convolution(len(CHANNELS), width, 7, 2), nn.MaxPool2d(3, 2, 1), nn.ReLU()]
        inputs = width
        for stage, blocks in enumerate(_BLOCKS):
            for block in range(blocks):
                layers.append(_Bottleneck(inputs, width << stage, 2 if stage and not block else 1))
                inputs = 4 * width << stage
        self.encoder, self.head = nn.Sequential(*layers), nn.Linear(inputs, len(classes))

    def encode(self, shape: Tensor) -> Tensor:
        image = shape.index_select(1, self.order).transpose(1, 2)
        return self.encoder(image.contiguous(memory_format=torch.channels_last)).mean(dim=(2, 3))

    def forward(self, shape: Tensor, mask: Tensor, scale: Tensor) -> Tensor:
        return self.head(self.encode(shape)).log_softmax(dim=1)


class InformationCritic(nn.Module):
    """MINE: the Donsker-Varadhan bound on the information that a code holds about its window."""

    def __init__(self, pmus: int, code: int, width: int = 64) -> None:
        super().__init__()
        self.window = nn.Linear(pmus * len(CHANNELS) * WINDOW_FRAMES // _COARSE_FRAMES, width)
        self.code, self.score = nn.Linear(code, width), nn.Linear(width, 1)

    def forward(self, shape: Tensor, code: Tensor) -> Tensor:
        window = self.window(shape.unflatten(-1, (-1, _COARSE_FRAMES)).mean(dim=-1).flatten(1))
        # Bounded, because the estimate from a small batch otherwise grows without limit.
        scores = 3 * torch.tanh(self.score(torch.relu(window[:, None] + self.code(code)))[..., 0])
        return scores.diagonal().mean() - scores.exp().mean().log()
