"""A stream's stations as a recording's PMUs."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from phasorguard.core.recording import STATUS_ERROR_BITS
from phasorguard.io.c37118.configuration import Configuration, Station
from phasorguard.io.c37118.data import Data
from phasorguard.io.channel_map import ChannelMap
from phasorguard.io.names import from_phasor_name
from phasorguard.io.phase_labels import NEGATIVE, POSITIVE, ZERO
from phasorguard.io.series import Channel, Series
from phasorguard.io.wiring import Wiring, nominal_of

_STATED_UNIT = re.compile(r" \[(pu|MW|Mvar|-)\]$")
"""The protocol knows volts and amperes only, so `replay` puts any other unit in the name."""
_SEQUENCES = {"0": ZERO, "1": POSITIVE, "2": NEGATIVE}
_LEARNING_FRAMES = 30


def named_channels(configuration: Configuration) -> dict[str, list[tuple[str, Channel | None]]]:
    """For each field of `Data`, each channel's name, as STATION:CHANNEL, and its meaning."""
    fields: dict[str, list[tuple[str, Channel | None]]] = {
        name: [] for name in ("magnitude", "frequency_hz", "analog", "status")
    }
    seen: Counter[str] = Counter()
    for station in configuration.stations:
        pmu = station.name or f"PMU {station.id}"
        seen[pmu.casefold()] += 1
        pmu += f" #{seen[pmu.casefold()]}" * (seen[pmu.casefold()] > 1)
        for phasor, channel in zip(station.phasors, _phasors(station), strict=True):
            fields["magnitude"].append((f"{pmu}:{phasor.name}", replace(channel, pmu=pmu)))
        for analog in station.analogs:
            stated = _STATED_UNIT.search(analog.name)
            quantity = analog.name[: stated.start()].lower() if stated else ""
            power = Channel(pmu, quantity, stated[1]) if stated and quantity in ("p", "q") else None
            fields["analog"].append((f"{pmu}:{analog.name}", power))
        fields["frequency_hz"].append((f"{pmu}:FREQ", Channel(pmu, "f", "Hz")))
        fields["status"].append((f"{pmu}:STAT", Channel(pmu, "status")))
    return fields


def _phasors(station: Station) -> list[Channel]:
    """The magnitude of each, with what its name says of its phase and circuit."""
    channels, loose = [], []
    for one in station.phasors:
        stated, kind = _STATED_UNIT.search(one.name), "im" if one.is_current else "vm"
        name = one.name[: stated.start()] if stated else one.name
        named = from_phasor_name(name, kind)
        phase, circuit = named.phase, f"{named.pmu} {named.circuit}".strip()
        if one.component:
            # In CFG-3 the number of V2 with component A is its circuit's.
            number = phase.lstrip("abc") * (phase != one.component)
            circuit = f"{circuit} {number}".strip() if number.isdigit() else circuit
            phase = _SEQUENCES.get(one.component, one.component)
        unit = stated[1] if stated else "A" if one.is_current else "V"
        channels.append(Channel("", kind, unit, phase, circuit))
        loose.append(None if phase else re.fullmatch(r"(?i)[vui]([abc012])(.+)", name))
    # VALINE1 has a phase if VBLINE1 is beside it. VBUS1 has none.
    rests = Counter(
        (one.quantity, found[2]) for one, found in zip(channels, loose, strict=True) if found
    )
    for k, (channel, found) in enumerate(zip(channels, loose, strict=True)):
        if found and rests[channel.quantity, found[2]] > 1:
            channels[k] = replace(channel, phase=found[1].lower(), circuit=found[2].strip(" _"))
    return _numbered(channels)


def _numbered(channels: list[Channel]) -> list[Channel]:
    """Phasors that are only counted, or that share a name, may still prove to be three phases."""
    uses, numbered = Counter(channels), []
    for k, one in enumerate(channels):
        if uses[one] > 1 and not one.phase:
            one = replace(one, phase=f"#{k + 1}")
        elif not one.phase and (counted := re.fullmatch(r"(?i)(.*ph.*?)\W*(\d+)", one.circuit)):
            one = replace(one, phase=f"#{int(counted[2])}", circuit=counted[1])
        numbered.append(one)
    return numbered


class StreamChannels:
    """The channels of a configuration that are used, as a map corrects them."""

    def __init__(self, configuration: Configuration, stated: ChannelMap, source: str) -> None:
        self.series: list[Series] = []
        self.columns: list[tuple[str, Channel | None]] = []
        stations = configuration.stations
        counts = {"magnitude": [len(s.phasors) for s in stations]}
        counts["analog"] = [len(s.analogs) for s in stations]
        self._picks: dict[str, list[int]] = {}
        owners: list[int] = []
        for field, named in named_channels(configuration).items():
            names = {k: name for k, (name, _) in enumerate(named)}
            found = {k: channel for k, (_, channel) in enumerate(named) if channel}
            channels = stated.applied(source, names, found, in_table=False)
            self.columns += [(name, channels.get(k)) for k, name in names.items()]
            parts = {field: channels}
            if field == "magnitude":
                parts["angle_deg"] = {
                    k: replace(one, quantity=f"{one.quantity[0]}a", unit="deg")
                    for k, one in channels.items()
                    if one.quantity in ("vm", "im")
                }
            owner = np.repeat(np.arange(len(stations)), counts.get(field, 1))
            for part, own in parts.items():
                self._picks[part] = list(own)
                owners += owner[list(own)].tolist()
                self.series += [
                    Series(
                        **vars(one),
                        values=np.empty(0),
                        name=names[k],
                        place=f"{source}, channel {names[k]!r}",
                        streamed=True,
                    )
                    for k, one in own.items()
                ]
        # In the order of the stations, which is then that of the PMUs.
        self._order = np.argsort(owners, kind="stable")
        self.stations = np.array(owners, int)[self._order]
        self.series = [self.series[k] for k in self._order]
        self._indices = {part: np.array(own, int) for part, own in self._picks.items()}

    def rows(self, data: Data) -> np.ndarray:
        """(channels, frames)"""
        parts = [getattr(data, part).T[own] for part, own in self._indices.items()]
        return np.concatenate(parts, dtype=float)[self._order]

    def holding(self, rows: np.ndarray) -> list[Series]:
        return [one.holding(row) for one, row in zip(self.series, rows, strict=True)]


class Terminals:
    """A live stream's wiring. It follows the names at first, and is decided again from each
    station's first sound frame and from its first thirty."""

    def __init__(
        self, configuration: Configuration, stated: ChannelMap | None = None, source: str = "stream"
    ) -> None:
        self._configuration = configuration
        self.channels = StreamChannels(configuration, stated or ChannelMap(), source)
        series = self.channels.series
        quantities = np.array([one.quantity for one in series])
        # A station's frequency may stay at zero while its phasors report, so they learn apart.
        self._group = 2 * self.channels.stations + (quantities == "f")
        self._telling = np.isin(quantities, ("vm", "f"))
        self._seen = np.zeros(2 * len(configuration.stations), int)
        self._sample = np.full((len(series), _LEARNING_FRAMES), np.nan)
        self._learning = np.flatnonzero(self._telling)
        self._wiring: Wiring | None = None

    @property
    def wiring(self) -> Wiring:
        if self._wiring is None:
            series, rate_hz = self.channels.holding(self._sample), self._configuration.rate_hz
            stated_hz = self._configuration.stations[0].nominal_hz
            self._wiring = Wiring(series, rate_hz, nominal_of(series, rate_hz, stated_hz))
        return self._wiring

    @property
    def pmus(self) -> list[str]:
        return list(self.wiring.pmus)

    def values(self, data: Data) -> tuple[np.ndarray, np.ndarray]:
        """(frames, PMUs, quantities), and the status words as (frames, PMUs)."""
        rows = self.channels.rows(data)
        if self._learning.size:
            self._learn(rows, data.status)
        return self.wiring.values(rows)

    def _learn(self, rows: np.ndarray, status: np.ndarray) -> None:
        own = self._learning
        sound = (np.abs(rows[own]) > 0) & (
            status.T[self.channels.stations[own]] & STATUS_ERROR_BITS == 0
        )
        if not sound.any():
            return
        alive = np.zeros((len(self._seen), rows.shape[1]), bool)
        np.logical_or.at(alive, self._group[own], sound)
        slots = self._seen[:, None] + alive.cumsum(axis=1) - 1
        channel, frame = np.nonzero((alive & (slots < _LEARNING_FRAMES))[self._group])
        self._sample[channel, slots[self._group[channel], frame]] = rows[channel, frame]
        before, self._seen = self._seen, np.minimum(slots[:, -1] + 1, _LEARNING_FRAMES)
        if ((self._seen > before) & ((before == 0) | (self._seen == _LEARNING_FRAMES))).any():
            self._wiring = None
        self._learning = own[self._seen[self._group[own]] < _LEARNING_FRAMES]


def volts_per_unit(units: Mapping[tuple[str, str], str], pmus: Sequence[str]) -> np.ndarray:
    return np.array([1e3 if units.get((pmu, "vm")) == "kV" else 1.0 for pmu in pmus])
