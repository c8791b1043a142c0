"""Puts understood columns together as a Recording."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import QUANTITIES, Recording, status_marks
from phasorguard.io.phases import positive_sequence
from phasorguard.io.series import Channels, Series
from phasorguard.io.units import in_known_unit, infer_angle_unit

NOMINAL_HZ = (50.0, 60.0)
_SAMPLE = 20_000
_UNNAMED = "PMU"


def assemble(channels: Channels, nominal_hz: float | None = None, angles: str = "") -> Recording:
    """`angles` is the unit of those that state none. Without it, that is worked out."""
    if nominal_hz not in (None, *NOMINAL_HZ):
        raise InputError(f"the nominal frequency is {nominal_hz}: give 50 or 60")
    source, times, rate_hz, series = (
        channels.source,
        channels.seconds,
        channels.rate_hz,
        channels.series,
    )
    nominal_hz = nominal_hz or _nominal_hz(series, rate_hz)
    series = [_in_hertz(one, nominal_hz) if one.quantity == "f" else one for one in series]
    unit = angles or angle_unit(channels, nominal_hz)
    series = positive_sequence(
        [in_known_unit(replace(one, unit=unit)) if _lacks_unit(one) else one for one in series]
    )
    pmus = _by_pmu(series)
    quantities = tuple(name for name in QUANTITIES if any(name in own for own in pmus.values()))
    if not {"vm", "va", "f"} & set(quantities):
        raise InputError(
            f"{source} has no voltage or frequency column, so it is not a PMU recording: "
            "name columns like 'Bus 7 voltage magnitude [kV]' or 'Bus 7 frequency'"
        )
    values = np.empty((len(quantities), len(pmus), len(times)))
    status = np.zeros(values.shape[1:], np.uint16)
    for k, own in enumerate(pmus.values()):
        for row, quantity in zip(values[:, k], quantities, strict=True):
            row[:] = own[quantity].values if quantity in own else np.nan
        if "status" in own:
            status[k] = np.nan_to_num(own["status"].values, posinf=0, neginf=0) % 2**16
    return Recording(
        time_s=np.rint((times - times[0]) * rate_hz) / rate_hz,
        pmus=tuple(pmus),
        quantities=quantities,
        values=values.T,
        rate_hz=rate_hz,
        nominal_hz=nominal_hz,
        units={
            (pmu, q): one.unit for pmu, own in pmus.items() for q, one in own.items() if one.unit
        },
        origin_s=float(times[0]),
        dated=channels.dated,
        source=source,
        columns=channels.columns,
        **status_marks(status.T),
    )


def _level(series: Series) -> float:
    """The usual value, leaving out dropouts; NaN if there is none."""
    values = series.values[:: max(len(series.values) // 1000, 1)]
    reported = values[np.isfinite(values) & (values != 0) & (np.abs(values) < 999)]
    if not reported.size:
        reported = values[np.isfinite(values) & (values != 0)]
    return float(np.median(reported)) if reported.size else np.nan


def _nominal_hz(series: list[Series], rate_hz: float) -> float:
    levels = [level for one in series if one.quantity == "f" and 45 < (level := _level(one)) < 65]
    if levels:
        return NOMINAL_HZ[bool(np.median(levels) > 55)]
    # Without a frequency channel only deviations matter, and reporting rates divide the nominal.
    return NOMINAL_HZ[rate_hz % 25 != 0]


def _in_hertz(series: Series, nominal_hz: float) -> Series:
    level, values = _level(series), series.values
    if series.unit == "pu":
        values = nominal_hz * (values if level > 0.5 else values + 1)
    elif series.unit and abs(level) < 2:
        values = values + nominal_hz
    elif abs(level - nominal_hz) > 5:
        raise InputError(
            f"{series.place} is near {level:.4g}, which is no frequency of a {nominal_hz:g} Hz "
            "grid; if it is a deviation or per unit, end its name with [Hz], [mHz] or [pu]"
        )
    return replace(series, unit="Hz", values=values)


def _lacks_unit(series: Series) -> bool:
    return series.quantity in ("va", "ia") and not series.unit


def angle_unit(channels: Channels, nominal_hz: float | None) -> str:
    """Of the angles that state none."""
    series, rate_hz = channels.series, channels.rate_hz
    if not (unstated := list(filter(_lacks_unit, series))):
        return ""
    nominal_hz = nominal_hz or _nominal_hz(series, rate_hz)
    frequency = {
        one.pmu.casefold(): _in_hertz(one, nominal_hz).values
        for one in series
        if one.quantity == "f"
    }
    turns = [
        (np.diff(one.values[:_SAMPLE]), (hertz[1:_SAMPLE] - nominal_hz) / rate_hz)
        for one in unstated
        if (hertz := frequency.get(one.pmu.casefold())) is not None
    ]
    unit = infer_angle_unit([one.values[:_SAMPLE] for one in unstated], turns)
    if unit is None:
        raise InputError(
            f"{unstated[0].place} could be in degrees or radians: "
            "end the names of the angle columns with [deg] or [rad], or state 'angles' in a "
            "channel map"
        )
    return unit


def _by_pmu(series: list[Series]) -> dict[str, dict[str, Series]]:
    """A name that repeats a quantity starts another PMU. A line without voltage takes its
    station's."""
    pmus: dict[str, dict[str, Series]] = defaultdict(dict)
    spelling: dict[str, str] = {}
    for one in series:
        name = base = spelling.setdefault(one.pmu.casefold(), one.pmu or _UNNAMED)
        copy = 1
        while one.quantity in pmus[name]:
            copy += 1
            name = f"{base} #{copy}"
        pmus[name][one.quantity] = one
    with_voltage = [name for name, own in pmus.items() if "vm" in own]
    with_status = [name for name, own in pmus.items() if "status" in own]
    for name, own in pmus.items():
        if "ia" in own and "vm" not in own:
            station = _station(name, with_voltage) or (
                with_voltage[0] if len(with_voltage) == 1 else name
            )
            own |= {part: pmus[station][part] for part in ("vm", "va") if part in pmus[station]}
        if "status" not in own and (device := _station(name, with_status)):
            own["status"] = pmus[device]["status"]
    return {name: own for name, own in pmus.items() if own.keys() - {"status"}}


def _station(pmu: str, stations: list[str]) -> str | None:
    """The longest name that this one continues, or else one that starts with the same bus
    number."""
    name = pmu.casefold()
    related = [
        station
        for station in stations
        if station == _UNNAMED
        or (name.startswith(station.casefold()) and not name[len(station) :][:1].isalnum())
    ]
    if not related and (bus := re.match(r"\d+", name)):
        related = [station for station in stations if re.match(rf"{bus[0]}(?!\d)", station)]
    return max(related, key=len, default=None)
