"""Table II: the time to purify the latest window of a stream, for each new frame."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from phasorguard.core.windows import CHANNELS, WINDOW_FRAMES
from phasorguard.events.guard import Guard
from phasorguard.learn.export import onnx_graph
from phasorguard.learn.model_file import ModelFile
from phasorguard.papers.purification.paper import TIMED_PMUS
from phasorguard.purify.baselines import BASELINES
from phasorguard.purify.diffusion import DiffusionPurifier
from phasorguard.purify.schedule import Schedule
from phasorguard.purify.unet import AUTHORS_WIDTH, UNetEstimator

Timed = Callable[[torch.Tensor], Any]


def _exported(guard: Guard, schedule: Schedule) -> Timed:
    """On ONNX Runtime, as `analyze` runs it. A stream draws noise once for each new frame."""
    purifier, ones = DiffusionPurifier(guard.estimator, schedule), torch.ones(2, 3, len(CHANNELS))
    example = torch.zeros(2, 3, len(CHANNELS), WINDOW_FRAMES)
    inputs = {"windows": example, "present": ones, "noise": example.clone()}
    file = ModelFile("purifier", {}, onnx_graph(purifier, inputs, ["purified"], 2), b"")
    noise = torch.randn(1, max(TIMED_PMUS), *example.shape[2:]).numpy()
    return lambda x: file.run(
        windows=x.numpy(), present=np.ones(x.shape[:3]), noise=noise[:, : x.shape[1]]
    )


def _eager(purifier: Callable[..., torch.Tensor]) -> Timed:
    return lambda x: purifier(x, torch.ones(x.shape[:3]))


@torch.no_grad()
def stream_times_ms(
    fast: Guard, unet: Guard, traces: torch.Tensor, seconds_each: float
) -> dict[str, list[float]]:
    """Processor time on one core. `traces` are (PMUs, 4, frames), with more frames than a
    window."""
    methods = {name: _eager(method) for name, method in BASELINES.items()} | {
        "diffusion": _exported(fast, Schedule(backward_steps=1)),
        "untuned": _exported(fast, Schedule()),
        "unet": _eager(DiffusionPurifier(unet.estimator.cpu(), Schedule())),
        "authors": _eager(DiffusionPurifier(UNetEstimator(AUTHORS_WIDTH), Schedule())),
        "numpy": lambda x: np.linalg.svd(x[0].transpose(0, 1).numpy(), full_matrices=False),
    }

    def mean_ms(method: Timed, pmus: int) -> float:
        spent: list[float] = []
        while sum(spent) < seconds_each:
            first, began = len(spent) % (traces.shape[-1] - WINDOW_FRAMES), time.thread_time()
            method(traces[None, :pmus, :, first : first + WINDOW_FRAMES].contiguous())
            spent.append(time.thread_time() - began)
        return 1000 * float(np.mean(spent[1:] or spent))

    with threadpool_limits(1):
        return {name: [mean_ms(one, n) for n in TIMED_PMUS] for name, one in methods.items()}
