"""From a PyTorch module to the parts of a model file."""

import logging
import warnings
from collections.abc import Sequence

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from safetensors.torch import save
from torch import Tensor, nn


def onnx_graph(
    module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], free_axes: int
) -> bytes:
    """The first `free_axes` axes of every input may have any length."""
    axes = dict.fromkeys(range(free_axes), torch.export.Dim.DYNAMIC)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.cpu().eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=[axes] * len(inputs),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    # The exporter notes the source file of every operator, with its full path.
    ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto.SerializeToString()


@torch.no_grad()
def trim_weights(module: nn.Module) -> None:
    """Clears each weight's last byte, 3 parts in 100,000, which makes the file a quarter
    smaller."""
    for weight in module.parameters():
        weight.view(torch.int32).add_(128).bitwise_and_(-256)


def packed_weights(module: nn.Module) -> bytes:
    return save({name: value.cpu().contiguous() for name, value in module.state_dict().items()})
