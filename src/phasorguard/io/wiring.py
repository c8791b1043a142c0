"""The one way from channels to PMUs, for tables, COMTRADE and streams alike."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import QUANTITIES
from phasorguard.io.devices import gathered
from phasorguard.io.phases import Reduction, positive_sequence
from phasorguard.io.series import Series, keys_of
from phasorguard.io.units import infer_angle_unit, known_unit

NOMINAL_HZ = (50.0, 60.0)
_SAMPLE_FRAMES, _ANGLE_FRAMES = 500, 20_000
Rows = np.ndarray | list[np.ndarray]
"""Each channel's values."""


class Wiring:
    """Decided once, from the channels' names and the values that they hold. It then serves any
    frames of the same channels, so that no PMU changes partway through an archive or a stream."""

    @np.errstate(invalid="ignore", over="ignore")
    def __init__(
        self, series: list[Series], rate_hz: float, nominal_hz: float, angles: str = ""
    ) -> None:
        """`angles` is the unit of those that state none. Without it, that is worked out."""
        if not series:
            raise InputError("the channel map leaves out every channel: correct it")
        self.keys, self.nominal_hz = keys_of(series), nominal_hz
        conversions = [_conversion(one, nominal_hz) for one in series]
        if unstated := [k for k, one in enumerate(series) if _lacks_unit(one)]:
            unit = angles or _angle_unit(series, conversions, rate_hz, nominal_hz)
            for k in unstated:
                conversions[k] = _conversion(replace(series[k], unit=unit), nominal_hz)
        step = len(series[0].values) // _SAMPLE_FRAMES + 1
        sample = [
            one.holding(one.values[::step] * factor, unit)
            for one, (unit, factor, _) in zip(series, conversions, strict=True)
        ]
        reduction = Reduction(sample)
        pmus = gathered(reduction.taps)
        self.pmus, self.doubts = tuple(pmus), reduction.doubts
        self.quantities = tuple(q for q in QUANTITIES if any(q in own for own in pmus.values()))
        self.units = {
            (pmu, quantity): tap.series.unit
            for pmu, own in pmus.items()
            for quantity, tap in own.items()
            if tap.series.unit
        }
        self.line_to_line = tuple(
            pmu for pmu, own in pmus.items() if "vm" in own and own["vm"].line_to_line
        )
        self._sets, self._sums = reduction.phase_sets, reduction.sums
        self._set_columns = [np.array(column) for column in zip(*self._sets, strict=True)]
        # The last row is blank, and stands for what a PMU lacks.
        self._blank = reduction.rows
        self._factor, offset = np.ones(self._blank + 1), np.zeros(self._blank + 1)
        self._factor[: len(series)] = [factor for _, factor, _ in conversions]
        offset[: len(series)] = [added for _, _, added in conversions]
        taps = [own.get(quantity) for quantity in self.quantities for own in pmus.values()]
        self._rows = np.array([tap.row if tap else self._blank for tap in taps], int)
        self._scale = self._factor[self._rows] / [tap.divisor if tap else 1 for tap in taps]
        self._offset = offset[self._rows] + [tap.turn_deg if tap else 0 for tap in taps]
        self._scaled = np.flatnonzero((self._scale != 1) | (self._offset != 0))
        self._status = np.array(
            [own["status"].row if "status" in own else self._blank for own in pmus.values()], int
        )
        used = {*self._rows, *self._status, *(row for own in self._sums.values() for row in own)}
        used.update(row for one in self._sets for row in one.magnitudes + one.angles)
        self.unused = {one.name for one in series} - {
            one.name for k, one in enumerate(series) if k in used
        }

    @np.errstate(invalid="ignore", over="ignore")
    def values(self, channels: Rows) -> tuple[np.ndarray, np.ndarray]:
        """(frames, PMUs, quantities), and the status words as (frames, PMUs)."""
        count, frames = len(channels), len(channels[0])
        derived = np.full((self._blank + 1 - count, frames), np.nan)

        def converted(rows: np.ndarray) -> np.ndarray:
            return _taken(channels, rows) * self._factor[rows][..., None]

        if self._sets:
            magnitudes, angles, rotations, rows = self._set_columns
            phasors = positive_sequence(converted(magnitudes), converted(angles), rotations)
            derived[rows - count] = np.abs(phasors)
            derived[rows - count + 1] = np.angle(phasors, deg=True)
        if self._sums:
            sums = converted(np.array(list(self._sums.values()))).sum(axis=1)
            derived[np.array(list(self._sums)) - count] = sums
        every: Rows = (
            [*channels, *derived] if isinstance(channels, list) else np.vstack([channels, derived])
        )
        values, own = _taken(every, self._rows), self._scaled
        values[own] = values[own] * self._scale[own, None] + self._offset[own, None]
        status = np.zeros((len(self.pmus), frames), np.uint16)
        if (stated := np.flatnonzero(self._status != self._blank)).size:
            words = _taken(every, self._status[stated])
            status[stated] = np.where(np.isfinite(words), words, 0).astype(np.int64)
        return values.reshape(len(self.quantities), len(self.pmus), frames).T, status.T


def _taken(channels: Rows, rows: np.ndarray) -> np.ndarray:
    if isinstance(channels, np.ndarray):
        return channels[rows]
    return np.array([channels[row] for row in rows.flat]).reshape(*rows.shape, len(channels[0]))


def _level(values: np.ndarray) -> float:
    """The usual value, leaving out dropouts; NaN if there is none."""
    values = values[:: max(len(values) // 1000, 1)]
    reported = values[(values != 0) & (np.abs(values) < 999)]
    if not reported.size:
        reported = values[np.isfinite(values) & (values != 0)]
    return float(np.sort(reported)[reported.size // 2]) if reported.size else np.nan


def nominal_of(series: Sequence[Series], rate_hz: float, stated_hz: float | None = None) -> float:
    levels = (_level(one.values) for one in series if one.quantity == "f")
    if near := [level for level in levels if 45 < level < 65]:
        return NOMINAL_HZ[bool(np.median(near) > 55)]
    # Without a frequency channel only deviations matter, and reporting rates divide the nominal.
    return stated_hz if stated_hz in NOMINAL_HZ else NOMINAL_HZ[rate_hz % 25 != 0]


def _conversion(series: Series, nominal_hz: float) -> tuple[str, float, float]:
    """The recording's unit, and the factor and the offset that lead to it."""
    unit, factor = known_unit(series)
    if series.quantity != "f":
        return unit, factor, 0.0
    level = factor * _level(series.values)
    if unit == "pu":
        return "Hz", nominal_hz, nominal_hz * (not level > 0.5)
    if unit and abs(level) < 2:
        return "Hz", factor, nominal_hz
    # A device with nothing to measure sends any number.
    if abs(level - nominal_hz) > 5 and not series.streamed:
        raise InputError(
            f"{series.place} is near {level:.4g}, which is no frequency of a {nominal_hz:g} Hz "
            "grid; if it is a deviation or per unit, end its name with [Hz], [mHz] or [pu]"
        )
    return "Hz", factor, 0.0


def _lacks_unit(series: Series) -> bool:
    return series.quantity in ("va", "ia") and series.unit in ("", "-")


def _angle_unit(
    series: list[Series],
    conversions: list[tuple[str, float, float]],
    rate_hz: float,
    nominal_hz: float,
) -> str:
    deviations = {
        one.pmu.casefold(): one.values[1:_ANGLE_FRAMES] * factor + (offset - nominal_hz)
        for one, (_, factor, offset) in zip(series, conversions, strict=True)
        if one.quantity == "f"
    }
    unstated = list(filter(_lacks_unit, series))
    turns = [
        (np.diff(one.values[:_ANGLE_FRAMES]), hertz / rate_hz)
        for one in unstated
        if (hertz := deviations.get(one.pmu.casefold())) is not None
    ]
    unit = infer_angle_unit([one.values[:_ANGLE_FRAMES] for one in unstated], turns)
    if unit is None:
        raise InputError(
            f"{unstated[0].place} could be in degrees or radians: "
            "end the names of the angle columns with [deg] or [rad], or state 'angles' in a "
            "channel map"
        )
    return unit
