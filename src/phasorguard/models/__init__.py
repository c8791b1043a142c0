"""The shipped models, and the way to open any model."""

from phasorguard.core.files import PathLike
from phasorguard.events.model import EventModel
from phasorguard.learn.model_file import ModelFile, open_model_file
from phasorguard.stability.model import StabilityModel
from phasorguard.stability.swing_model import SwingModel

AnyStabilityModel = StabilityModel | SwingModel


def load_model(source: PathLike = "events") -> EventModel | AnyStabilityModel:
    """A shipped model by its name (`events`, `ieee39` or `any-grid`), or a .pgm file."""
    file = open_model_file(source)
    return _stability_model(file) if file.card.get("task") == "stability" else EventModel(file)


def load_stability_model(source: AnyStabilityModel | PathLike) -> AnyStabilityModel:
    """Like `load_model`, but it refuses an event model, and takes one that is already loaded."""
    if isinstance(source, AnyStabilityModel):
        return source
    return _stability_model(open_model_file(source, "stability"))


def _stability_model(file: ModelFile) -> AnyStabilityModel:
    return SwingModel(file) if file.card.get("input") == "swing" else StabilityModel(file)
