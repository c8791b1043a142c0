"""The shipped models, and the way to open any model."""

from phasorguard.core.files import PathLike
from phasorguard.events.model import EventModel
from phasorguard.learn.model_file import open_model_file
from phasorguard.stability.model import StabilityModel


def load_model(source: PathLike = "events") -> EventModel | StabilityModel:
    """A shipped model by its name (`events` or `ieee39`), or a .pgm file."""
    file = open_model_file(source)
    return StabilityModel(file) if file.card.get("task") == "stability" else EventModel(file)
