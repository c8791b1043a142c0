"""The .pgm file: a zip of a JSON card, an ONNX graph and safetensors weights. Never pickle."""

import json
import os
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, atomic

FORMAT, VERSION = "phasorguard-model", 1
NEWEST_VERSION = 2
"""A card that needs more than version 1 holds names its own version."""
LARGEST_PART_BYTES = 1 << 30
_PARTS = ("card.json", "graph.onnx", "weights.safetensors")

# ONNX Runtime reports its use to its maker unless this is set before it loads (its Privacy.md).
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@dataclass(frozen=True, eq=False)
class ModelFile:
    name: str
    card: dict[str, Any]
    graph: bytes
    packed_weights: bytes

    def __getstate__(self) -> dict[str, Any]:
        """For Dask's workers, which each start their own session."""
        return {name: value for name, value in vars(self).items() if name != "_session"}

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Callers run whole windows on their own threads, which scales better than split operators.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        try:
            return onnxruntime.InferenceSession(self.graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            raise InputError(f"{self.name}: its graph does not load; train it again") from error

    def run(self, **inputs: np.ndarray) -> list[np.ndarray]:
        dense = {name: np.ascontiguousarray(value, np.float32) for name, value in inputs.items()}
        return self._session.run(None, dense)

    def weights(self) -> dict[str, Any]:
        from safetensors.torch import load

        return load(self.packed_weights)

    def save(self, path: PathLike) -> None:
        card = json.dumps({"format": FORMAT, "version": VERSION} | self.card, indent=1).encode()
        with atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for part, data in zip(_PARTS, (card, self.graph, self.packed_weights), strict=True):
                archive.writestr(zipfile.ZipInfo(part), data, zipfile.ZIP_DEFLATED)


def open_model_file(source: PathLike, task: str | None = None) -> ModelFile:
    """A shipped model by its name, or a file."""
    folder = files("phasorguard") / "models"
    shipped = {item.name[:-4]: item for item in folder.iterdir() if item.name.endswith(".pgm")}
    location = shipped.get(str(source), Path(source))
    if not location.is_file():
        raise InputError(
            f"no model {source}: give a .pgm file or one of {', '.join(sorted(shipped))}"
        )
    try:
        with zipfile.ZipFile(BytesIO(location.read_bytes())) as archive:
            if any(archive.getinfo(part).file_size > LARGEST_PART_BYTES for part in _PARTS):
                raise ValueError("a part is over 1 GiB")
            text, graph, weights = map(archive.read, _PARTS)
        card = dict(json.loads(text))
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{source} is not a whole model file ({error}): copy it again") from error
    if card.get("format") != FORMAT or card.get("version") not in (VERSION, NEWEST_VERSION):
        raise InputError(
            f"{source} is not {FORMAT} version {VERSION} or {NEWEST_VERSION}: upgrade phasorguard"
        )
    if task not in (None, card.get("task")):
        raise InputError(f"{source} is a model for {card.get('task')}: give one for {task}")
    return ModelFile(str(source), card, graph, weights)
