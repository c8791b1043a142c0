"""The paper's networks. Each maps (cases, tokens, features) to (cases, outputs)."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from phasorguard.stability.transformer import Transformer


class Recurrent(nn.Module):
    """With attention it reads both ways and weighs every step; without, it keeps the last."""

    def __init__(
        self,
        cell: type[nn.RNN | nn.LSTM | nn.GRU],
        attention: bool,
        tokens: int,
        features: int,
        outputs: int,
        width: int = 64,
        depth: int = 1,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.cells = cell(features, width, depth, batch_first=True, bidirectional=attention)
        size = width * (1 + attention)
        self.score = (
            nn.Sequential(nn.Linear(size, width), nn.Tanh(), nn.Linear(width, 1))
            if attention
            else None
        )
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(size, outputs))

    def forward(self, x: Tensor) -> Tensor:
        steps, _ = self.cells(x)
        return self.head(
            (self.score(steps).softmax(dim=1) * steps).sum(dim=1) if self.score else steps[:, -1]
        )


def convolutional(
    tokens: int, features: int, outputs: int, width: int = 64, depth: int = 2, dropout: float = 0.0
) -> nn.Module:
    """Convolutions along the features, with the tokens as channels."""
    layers: list[nn.Module] = []
    for channels in (tokens, *[width // 4] * (depth - 1)):
        layers += [nn.Conv1d(channels, width // 4, 3, stride=2, padding=1), nn.ReLU()]
        features = (features + 1) // 2
    return nn.Sequential(
        *layers, nn.Flatten(), dense(1, width // 4 * features, outputs, width, 1, dropout)
    )


def dense(
    tokens: int, features: int, outputs: int, width: int = 64, depth: int = 2, dropout: float = 0.0
) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for size in (tokens * features, *[2 * width] * (depth - 1)):
        layers += [nn.Linear(size, 2 * width), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(2 * width, outputs))


NETWORKS: dict[str, Callable[..., nn.Module]] = {
    "transformer": Transformer,
    "bilstm": partial(Recurrent, nn.LSTM, True),
    "bigru": partial(Recurrent, nn.GRU, True),
    "cnn": convolutional,
    "rnn": partial(Recurrent, nn.RNN, False),
    "dnn": dense,
}
