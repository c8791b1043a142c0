"""Puts understood channels together as a Recording."""

from dataclasses import replace

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import NOT_USED, Recording, status_marks
from phasorguard.io.series import RECTANGULAR, Channels, Series, keys_of
from phasorguard.io.wiring import NOMINAL_HZ, Wiring, nominal_of


def wiring_of(channels: Channels, nominal_hz: float | None = None, angles: str = "") -> Wiring:
    """`angles` is the unit of those that state none. Without it, that is worked out."""
    if nominal_hz not in (None, *NOMINAL_HZ):
        raise InputError(f"the nominal frequency is {nominal_hz}: give 50 or 60")
    nominal_hz = nominal_hz or nominal_of(channels.series, channels.rate_hz, channels.nominal_hz)
    wiring = Wiring(_polar(channels.series), channels.rate_hz, nominal_hz, angles)
    if wiring.doubts:
        raise InputError(wiring.doubts[0])
    if not {"vm", "va", "f"} & set(wiring.quantities):
        raise InputError(
            f"{channels.source} has no voltage or frequency column, so it is not a PMU recording: "
            "name columns like 'Bus 7 voltage magnitude [kV]' or 'Bus 7 frequency'"
        )
    return wiring


def assemble(channels: Channels, wiring: Wiring | None = None) -> Recording:
    """`wiring` may come from other frames, and from more channels than these."""
    wiring, series = wiring or wiring_of(channels), _polar(channels.series)
    times, rate_hz = channels.seconds, channels.rate_hz
    own, blank = dict(zip(keys_of(series), series, strict=True)), np.full(len(times), np.nan)
    rows = [own.pop(key).values if key in own else blank for key in wiring.keys]
    for new in own.values():
        raise InputError(f"{channels.source} brings in {new.name!r} partway: analyse it apart")
    values, status = wiring.values(rows)
    return Recording(
        time_s=np.rint((times - times[0]) * rate_hz) / rate_hz,
        pmus=wiring.pmus,
        quantities=wiring.quantities,
        values=values,
        rate_hz=rate_hz,
        nominal_hz=wiring.nominal_hz,
        units=wiring.units,
        origin_s=float(times[0]),
        dated=channels.dated,
        source=channels.source,
        columns=tuple(
            (name, NOT_USED if name in wiring.unused else meaning)
            for name, meaning in channels.columns
        ),
        line_to_line=wiring.line_to_line,
        **status_marks(status),
    )


def _polar(series: list[Series]) -> list[Series]:
    """With a magnitude and an angle in the place of each real and imaginary part."""
    if not any(one.quantity in RECTANGULAR for one in series):
        return series
    keyed, polar = dict(zip(keys_of(series), series, strict=True)), []
    for (pmu, circuit, quantity, phase, copy), one in keyed.items():
        if quantity not in RECTANGULAR:
            polar.append(one)
            continue
        real, imaginary, *given = (
            keyed.get((pmu, circuit, quantity[0] + part, phase, copy)) for part in "rima"
        )
        if all(given):
            continue
        if not (real and imaginary and real.unit == imaginary.unit):
            raise InputError(
                f"{one.place} is one part of a phasor: give its real and imaginary parts in one "
                "unit, or say what it is in a channel map"
            )
        if given[one is imaginary]:
            continue
        phasor = real.values + 1j * imaginary.values
        values, unit = (np.abs(phasor), one.unit) if one is real else (np.angle(phasor), "rad")
        polar.append(replace(one, quantity=RECTANGULAR[quantity], unit=unit, values=values))
    return polar
