"""A stream's stations as a recording's PMUs, which each have one voltage and one current."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from phasorguard.core.recording import QUANTITIES
from phasorguard.io.c37118.configuration import Configuration, Phasor, Station
from phasorguard.io.c37118.data import Data
from phasorguard.io.phases import sequence_component

_PHASE = re.compile(r"(?i)(?<![a-z])[vi][\s_]?([abcnpz+\-]|[0-2](?!\d))")
_POSITIVE, _UNUSED = set("1p+"), set("02nz-")
_STATED_UNIT = re.compile(r" \[(pu|MW|Mvar|-)\]$")
"""The protocol knows volts and amperes only, so `replay` puts any other unit in the name."""
_Group = tuple[str, list[int]]


def _groups(phasors: dict[int, Phasor]) -> list[_Group]:
    """What remains of each name, and the positive-sequence phasor or the three phases under it."""
    named: dict[str, dict[str, int]] = defaultdict(dict)
    for k, one in phasors.items():
        found = _PHASE.search(one.name)
        rest = _PHASE.sub("", one.name, 1) if found else one.name
        component = one.component or (found[1].lower() if found else "")
        named[one.name + str(k) if component in named[rest] else rest][component] = k
    groups = []
    for rest, parts in named.items():
        positive = [[parts[key]] for key in parts if key in _POSITIVE][:1]
        three = [[parts[key] for key in "abc"]] if parts.keys() >= set("abc") else []
        # I1 and I2 alone are two lines; beside phases or a zero sequence they are sequences.
        stated = three or "0" in parts or any(phasors[k].component for k in parts.values())
        single = [[k] for key, k in parts.items() if not (stated and key in _UNUSED)]
        groups += [(rest, own) for own in (stated and (positive or three)) or single]
    return groups


class Terminals:
    """Each current with its voltage is a PMU, and so is each voltage that no current takes."""

    def __init__(self, configuration: Configuration) -> None:
        self.pmus: list[str] = []
        self.units: dict[tuple[str, str], str] = {}
        self._all = [one for station in configuration.stations for one in station.phasors]
        self._three: list[list[int]] = []
        self._seen: Counter[str] = Counter()
        self._rows: list[tuple[int, ...]] = []
        phasor = analog = 0
        for number, station in enumerate(configuration.stations):
            self._add(number, station, phasor, analog)
            phasor, analog = phasor + len(station.phasors), analog + len(station.analogs)
        self._station, self._voltage, self._current, *self._powers = np.array(self._rows).T
        self.quantities = tuple(QUANTITIES)[: None if np.max(self._powers) >= 0 else 5]

    def _add(self, number: int, station: Station, first: int, first_analog: int) -> None:
        own = dict(enumerate(station.phasors, first))
        voltages, currents = (
            _groups({k: one for k, one in own.items() if one.is_current == wanted})
            for wanted in (False, True)
        )
        usual: list[int] = voltages[0][1] if voltages else []
        pairs = [(dict(voltages).get(rest, usual), current) for rest, current in currents]
        pairs += [(voltage, []) for _, voltage in voltages if voltage not in [v for v, _ in pairs]]
        powers = {
            one.name.split(" [")[0]: (k, one.name)
            for k, one in enumerate(station.analogs, first_analog)
        }
        for voltage, current in pairs or [([], [])]:
            name = station.name or f"PMU {station.id}"
            if pairs[1:]:
                name += f" {own[(current or voltage)[0]].name}"
            self._seen[name.casefold()] += 1
            if (copy := self._seen[name.casefold()]) > 1:
                name += f" #{copy}"
            self.pmus.append(name)
            labels = {
                "vm": voltage and own[voltage[0]].name,
                "im": current and own[current[0]].name,
            }
            places = [-1, -1]
            for k, quantity in enumerate("pq"):
                place, label = powers.get(quantity.upper(), (-1, ""))
                if _STATED_UNIT.search(label):
                    places[k], labels[quantity] = place, label
            for quantity, text in labels.items():
                stated = _STATED_UNIT.search(text or "")
                if (
                    text
                    and (unit := stated[1] if stated else {"vm": "kV", "im": "A"}[quantity]) != "-"
                ):
                    self.units[name, quantity] = unit
            self._rows.append((number, self._column(voltage), self._column(current), *places))

    def _column(self, phasors: list[int]) -> int:
        if len(phasors) < 3:
            return phasors[0] if phasors else -1
        if phasors not in self._three:
            self._three.append(phasors)
        return len(self._all) + self._three.index(phasors)

    def values(self, data: Data) -> tuple[np.ndarray, np.ndarray]:
        """(frames, PMUs, quantities), and the status words, (frames, PMUs)."""
        magnitudes, angles = [data.magnitude], [data.angle_deg]
        if self._three:
            with np.errstate(invalid="ignore"):
                phases = data.magnitude[:, self._three] * np.exp(
                    1j * np.radians(data.angle_deg[:, self._three])
                )
                forward, backward = (
                    sequence_component(np.moveaxis(phases, -1, 0), way) for way in (1, -1)
                )
            # Some utilities name their phases the other way round.
            positive = np.where(np.abs(backward) > np.abs(forward), backward, forward)
            magnitudes.append(np.abs(positive))
            angles.append(np.angle(positive, deg=True))
        blank = np.full((len(data.second), 1), np.nan)
        magnitude, angle, analog = (
            np.concatenate([*parts, blank], axis=1) for parts in (magnitudes, angles, [data.analog])
        )
        columns = [
            part[:, own] for own in (self._voltage, self._current) for part in (magnitude, angle)
        ]
        columns += [data.frequency_hz[:, self._station], *(analog[:, own] for own in self._powers)]
        columns[0] *= self._to_kilovolts
        values = np.stack([column.T for column in columns[: len(self.quantities)]]).T
        return values, data.status[:, self._station]

    @cached_property
    def _to_kilovolts(self) -> np.ndarray:
        return volts_per_unit(self.units, self.pmus) ** -1


def volts_per_unit(units: Mapping[tuple[str, str], str], pmus: Sequence[str]) -> np.ndarray:
    return np.array([1e3 if units.get((pmu, "vm")) == "kV" else 1.0 for pmu in pmus])
