"""The window that every event model sees, and labelled sets of them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError

RATE_HZ = 30
WINDOW_S = 12
WINDOW_FRAMES = RATE_HZ * WINDOW_S
PATCH_FRAMES = 12
"""The classifier places an onset to within one patch."""
CHANNELS = ("P", "Q", "V", "F")
P, Q, V, F = range(len(CHANNELS))

CLASSES = ("normal", "voltage", "frequency", "oscillation")
KINDS = CLASSES[1:]
PRECEDENCE = ("frequency", "voltage", "oscillation")
"""A window that holds several events takes the class that comes first here."""
LABELS = {"y": "int8", "onset_s": "float32", "scenario": "int64", "grid": "int64"}
LABELS |= dict.fromkeys(("size", "witnesses", "peak_pu", "peak_hz"), "float32")
"""The arrays of `Windows` beside `x`, and how each is stored."""


@dataclass(frozen=True, repr=False, eq=False)
class Windows:
    x: np.ndarray
    """(windows, 360, PMUs, 4): P, Q, |V| and F as measured, NaN where missing."""
    y: np.ndarray
    """(windows,): a position in `classes`."""
    onset_s: np.ndarray
    """(windows, kinds): from the window's start, negative if ongoing, NaN if absent."""
    scenario: np.ndarray
    """(windows,): windows with one number come from one simulation, or one logged event."""
    grid: np.ndarray
    """(windows,): and from one grid at one operating point. Split by this."""
    size: np.ndarray
    """(windows,): the labelled event's peak in ambient standard deviations. This and the next
    three are NaN where there is no event, or where it was not simulated."""
    witnesses: np.ndarray
    """The number of PMUs that see it."""
    peak_pu: np.ndarray
    peak_hz: np.ndarray
    made_by: dict[str, Any] = field(default_factory=dict)
    classes: tuple[str, ...] = CLASSES

    def __getitem__(self, rows: Any) -> "Windows":
        return replace(self, **{name: getattr(self, name)[rows] for name in ("x", *LABELS)})

    @property
    def traces(self) -> np.ndarray:
        """`x` as the networks take it: (windows, PMUs, 4, 360)."""
        return np.ascontiguousarray(self.x.transpose(0, 2, 3, 1))

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        counts = np.bincount(self.y, minlength=len(self.classes))
        each = ", ".join(f"{n} {name}" for n, name in zip(counts, self.classes, strict=True))
        return f"Windows(x: {self.x.shape}; {each})"

    def to_frame(self) -> pl.DataFrame:
        """A row of labels for each window."""
        columns = {name: getattr(self, name) for name in LABELS}
        onsets = zip(KINDS, columns.pop("onset_s").T, strict=True)
        columns |= {f"{kind}_onset_s": onset_s for kind, onset_s in onsets}
        return pl.DataFrame({"class": np.array(self.classes)[self.y]} | columns, nan_to_null=True)


def check_windows(shape: tuple[int, ...], architecture: dict[str, Any] | None = None) -> None:
    if len(shape) != 4 or (shape[1], shape[3]) != (WINDOW_FRAMES, len(CHANNELS)) or 0 in shape:
        raise InputError(
            f"the windows have shape {shape}: give (windows, {WINDOW_FRAMES}, PMUs, "
            f"{len(CHANNELS)})"
        )
    order = architecture and architecture["classifier"].get("order")
    if order and len(order) != shape[2]:
        raise InputError(f"the windows have {shape[2]} PMUs: this ResNet needs its {len(order)}")


def concatenated(parts: list[Windows]) -> Windows:
    joined = {name: np.concatenate([getattr(p, name) for p in parts]) for name in ("x", *LABELS)}
    return replace(parts[0], **joined)  # type: ignore[arg-type]


def window_class(present: np.ndarray) -> np.ndarray:
    """The class of windows, from which kinds (..., kinds) they hold."""
    holds = [present[..., KINDS.index(kind)] for kind in PRECEDENCE]
    return np.select(holds, [CLASSES.index(kind) for kind in PRECEDENCE], 0)
