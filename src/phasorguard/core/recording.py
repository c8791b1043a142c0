"""PMU measurements as they were recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from phasorguard.core.display import SHOWN_ROWS, frame_html
from phasorguard.core.errors import InputError

QUANTITIES = {
    "vm": "voltage magnitude",
    "va": "voltage angle",
    "im": "current magnitude",
    "ia": "current angle",
    "f": "frequency",
    "p": "active power",
    "q": "reactive power",
}
NOT_USED = "not used"
DATED_FROM_S = 7e8
"""A clock that reads less is taken to count from the start of a recording, not from 1970."""
_YEAR_2000_S = 946_684_800
STATUS_ERROR_BITS = 0xC000
"""Bits 15 and 14 of the C37.118 status word: PMU error, test mode or absent data, do not use."""
STATUS_SYNC_LOST = 0x2000
"""Bit 13: the PMU has lost its time source."""
FIXED_UNITS = {"va": "deg", "ia": "deg", "f": "Hz"}
_MARKS = {"flagged": STATUS_ERROR_BITS, "unsynchronised": STATUS_SYNC_LOST}


def is_past(seconds: float) -> bool:
    """Whether a time since 1970 has come, with a year to spare for a wrong clock."""
    return seconds < datetime.now(UTC).timestamp() + 366 * 86_400


def is_likely_date(seconds: float) -> bool:
    """Whether a bare number is seconds since 1970. Other epochs, such as LabVIEW's 1904 or the
    year 2000, give a date in the future or in the last century."""
    return bool(seconds > _YEAR_2000_S and is_past(seconds))


def status_marks(words: np.ndarray) -> dict[str, Any]:
    """A Recording's `flagged` and `unsynchronised`, from status words of shape (frames, PMUs)."""
    marks = {name: words & bits > 0 for name, bits in _MARKS.items()}
    return {name: own if own.any() else None for name, own in marks.items()}


@dataclass(frozen=True, repr=False, eq=False)
class Recording:
    """Frames in order of time. Rows that the source lacks are absent, not filled in.

    Angles are in degrees and frequency is in Hz. Magnitudes are in the unit that `units` gives
    (kV, A, MW, Mvar or pu), or as written where the source states none.
    """

    time_s: np.ndarray
    """(frames,), from the first frame."""
    pmus: tuple[str, ...]
    quantities: tuple[str, ...]
    """Keys of QUANTITIES."""
    values: np.ndarray
    """(frames, PMUs, quantities). NaN where nothing was reported."""
    rate_hz: float
    nominal_hz: float
    units: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """By (PMU, quantity)."""
    flagged: np.ndarray | None = None
    """(frames, PMUs): the status word said that the frame is in error."""
    origin_s: float = 0.0
    """The first frame's time on the source's own clock."""
    dated: bool = False
    """Whether that clock counts from 1970. A time without a zone is taken as UTC."""
    source: str = "recording"
    columns: tuple[tuple[str, str], ...] = ()
    """Each of the source's columns, and how it was understood."""
    unsynchronised: np.ndarray | None = None
    """(frames, PMUs): the source said that its clock is lost. Angles and frequency are then
    unreliable, and are kept as reported."""
    line_to_line: tuple[str, ...] = ()
    """The PMUs whose voltage was given from line to line. Like every other, it is held from phase
    to neutral."""

    def __post_init__(self) -> None:
        shape = (len(self.time_s), len(self.pmus), len(self.quantities))
        if self.values.shape != shape or 0 in shape:
            raise InputError(
                f"{self.source}: values have shape {self.values.shape}; "
                f"they must be (frames, PMUs, quantities) = {shape}, with at least one of each"
            )
        if not set(self.quantities) <= set(QUANTITIES):
            raise InputError(f"{self.source}: quantities must be among {', '.join(QUANTITIES)}")
        if len(set(self.pmus)) < len(self.pmus):
            raise InputError(f"{self.source}: two PMUs have one name; rename one")
        if not (np.diff(self.time_s) >= 0).all():
            raise InputError(f"{self.source}: time_s must be finite and in order")

    def __repr__(self) -> str:
        return f"Recording({self.source!r}: {self.summary}; {' '.join(self.quantities)})"

    @property
    def summary(self) -> str:
        pmus = f"{len(self.pmus)} PMU" + "s" * (len(self.pmus) > 1)
        return (
            f"{pmus}, {self.duration_s:.1f} s at {self.rate_hz:g} frames/s, {self.nominal_hz:g} Hz"
        )

    @property
    def unused_columns(self) -> list[str]:
        return [name for name, meaning in self.columns if meaning == NOT_USED]

    def __getitem__(self, quantity: str) -> np.ndarray:
        """One quantity, shape (frames, PMUs)."""
        return self.values[:, :, self.quantities.index(quantity)]

    @property
    def valid(self) -> np.ndarray:
        """Reported and not flagged, in the shape of `values`."""
        reported = np.isfinite(self.values)
        return reported if self.flagged is None else reported & ~self.flagged[:, :, None]

    @property
    def status(self) -> np.ndarray:
        """The flags as C37.118 status words, shape (frames, PMUs)."""
        words = np.zeros(self.values.shape[:2], np.int64)
        for name, bits in _MARKS.items():
            if (marks := getattr(self, name)) is not None:
                words[marks] |= bits
        return words

    @property
    def power_basis(self) -> str:
        """What a power in MW assumes of the voltages. Empty if none is worked out from phasors."""
        derived = {
            pmu
            for pmu in self.pmus
            if [self.units.get((pmu, name)) for name in ("vm", "im", "p")] == ["kV", "A", None]
        }
        if not derived:
            return ""
        stated = len(derived.intersection(self.line_to_line))
        if stated == len(derived):
            return "MW are for three phases, with voltages given from line to line."
        others = f" ({stated} given from line to line)" * bool(stated)
        return (
            f"MW are for three phases, and assume voltages from phase to neutral{others}. A "
            "channel map can say that they are from line to line."
        )

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1] + 1 / self.rate_hz)

    def named_columns(self, every: bool = False) -> dict[str, np.ndarray]:
        """Each name gives PMU, quantity and unit. With `every`, empty channels too."""
        columns, status = {}, self.status if every or self._marks() else None
        for k, pmu in enumerate(self.pmus):
            for quantity in self.quantities:
                unit = FIXED_UNITS.get(quantity) or self.units.get((pmu, quantity), "-")
                if every or np.isfinite(self[quantity][:, k]).any():
                    columns[f"{pmu}: {QUANTITIES[quantity]} [{unit}]"] = self[quantity][:, k]
            if status is not None:
                columns[f"{pmu}: status [-]"] = status[:, k]
        return columns

    def _marks(self) -> dict[str, Any]:
        return {name: marks for name in _MARKS if (marks := getattr(self, name)) is not None}

    def to_frame(self, every: bool = False) -> pl.DataFrame:
        """`time`, then `named_columns`. `phasorguard.read` takes it back."""
        seconds = self.origin_s + self.time_s
        microseconds = pl.Series(np.rint(seconds * 1e6).astype(np.int64))
        time = microseconds.cast(pl.Datetime("us", "UTC")) if self.dated else seconds
        return pl.DataFrame({"time": time} | self.named_columns(every), nan_to_null=True)

    def _repr_html_(self) -> str:
        return frame_html(repr(self), self.rows(slice(SHOWN_ROWS)).to_frame())

    def rows(self, rows: slice) -> "Recording":
        """A view of some frames, whose times still count from the first of all."""
        marks = {name: own[rows] for name, own in self._marks().items()}
        return replace(self, time_s=self.time_s[rows], values=self.values[rows], **marks)

    def since(self, start_s: float) -> "Recording":
        """The rows from this time on, and always the last."""
        first = min(np.searchsorted(self.time_s, start_s), len(self.time_s) - 1)
        return self.rows(slice(first, None))

    def outline(self) -> "Recording":
        """Two frames that keep the span, which channels ever report, and which PMUs ever lose
        their clock."""
        lost = self.unsynchronised
        return replace(
            self,
            time_s=self.time_s[[0, -1]],
            values=np.stack([np.fmax.reduce(self.values, axis=0)] * 2),
            flagged=None,
            unsynchronised=None if lost is None else np.stack([lost.any(axis=0)] * 2),
        )

    def laid_out_as(self, other: "Recording") -> "Recording":
        """With the other's PMUs and quantities, in their order, and on its clock."""
        shift = round((self.origin_s - other.origin_s) * other.rate_hz)
        time_s = (np.rint(self.time_s * other.rate_hz) + shift) / other.rate_hz
        marks: dict[str, Any] = dict.fromkeys(_MARKS)
        if (self.pmus, self.quantities) == (other.pmus, other.quantities):
            return replace(other, time_s=time_s, values=self.values, **marks | self._marks())
        where = {pmu.casefold(): k for k, pmu in enumerate(other.pmus)}
        if new := [pmu for pmu in self.pmus if pmu.casefold() not in where] or list(
            set(self.quantities) - set(other.quantities)
        ):
            raise InputError(f"{self.source} brings in {new[0]!r} partway: analyse it apart")
        pmus = [where[pmu.casefold()] for pmu in self.pmus]
        values = np.full((len(other.quantities), len(other.pmus), len(time_s)), np.nan).T
        for quantity in self.quantities:
            values[:, pmus, other.quantities.index(quantity)] = self[quantity]
        for name, own in self._marks().items():
            marks[name] = np.zeros(values.shape[:2], bool)
            marks[name][:, pmus] = own
        return replace(other, time_s=time_s, values=values, **marks)

    @staticmethod
    def joined(parts: Sequence["Recording"]) -> "Recording":
        """Parts with one layout and clock, one after another."""
        marks: dict[str, Any] = {
            name: np.concatenate(
                [part._marks().get(name, np.zeros(part.values.shape[:2], bool)) for part in parts]
            )
            for name in _MARKS
            if any(name in part._marks() for part in parts)
        }
        time_s = np.maximum.accumulate(np.concatenate([part.time_s for part in parts]))
        values = np.concatenate([part.values.T for part in parts], axis=-1).T
        return replace(parts[0], time_s=time_s, values=values, **marks)

    def timestamp(self, time_s: float = 0.0) -> str | None:
        """ISO 8601 text for a moment of the recording, if it is dated."""
        if not self.dated:
            return None
        since_1970 = timedelta(milliseconds=round(1000 * (self.origin_s + time_s)))
        return (datetime(1970, 1, 1, tzinfo=UTC) + since_1970).isoformat(timespec="milliseconds")
