"""Decides which channels are phases, sequences or separate circuits, and checks that against
their numbers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from phasorguard.io.phase_labels import (
    BETWEEN_PHASES,
    LINE_TO_LINE,
    NEGATIVE,
    PHASES,
    POSITIVE,
    ZERO,
    phase_label,
)
from phasorguard.io.series import Series, keys_of

_TURN = np.exp(2j * np.pi / 3)
_FEWEST_FRAMES = 8
"""That must agree before the numbers are held against a name."""
_REMEDY = "say what each is in a channel map, which 'phasorguard info --draft-map' starts"


@dataclass(frozen=True)
class Tap:
    """One quantity of one circuit: a row of the channels, or of those worked out from them."""

    series: Series
    circuit: str
    row: int
    divisor: float = 1.0
    turn_deg: float = 0.0
    line_to_line: bool = False
    of_three: bool = False


class ThreePhases(NamedTuple):
    magnitudes: list[int]
    angles: list[int]
    rotation: int
    """1 if the second phase lags the first, and -1 if it leads."""
    row: int
    """Of the positive sequence's magnitude. Its angle is in the next."""


@dataclass
class _Phasor:
    """The rows of one label. Power, frequency and status have no angle."""

    magnitude: int | None = None
    angle: int | None = None

    @property
    def rows(self) -> list[int]:
        return [row for row in (self.magnitude, self.angle) if row is not None]


_Group = dict[str, _Phasor]


def positive_sequence(magnitudes: np.ndarray, angles: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Of phases along axis 1, in degrees. `turns` is the rotation of each set."""
    operators = _TURN ** (turns[:, None, None] * np.arange(3)[:, None])
    return (magnitudes * np.exp(1j * np.radians(angles)) * operators).mean(axis=1)


@dataclass
class Reduction:
    """One voltage and one current for each circuit, from channels whose values are a sample in kV,
    A and degrees."""

    series: list[Series]
    taps: list[Tap] = field(default_factory=list)
    phase_sets: list[ThreePhases] = field(default_factory=list)
    sums: dict[int, list[int]] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    """Where names and numbers disagree. Those channels are left out."""

    def __post_init__(self) -> None:
        self.rows = len(self.series)
        self._rotation: dict[str, int] = {}
        self._digits: dict[str, str] = {}
        """By device: whether its voltages' numbers turned out to be phases or sequences."""
        self._name_phases_by_their_angles()
        groups = self._groups()
        for key in sorted(groups, key=lambda key: key[2] != "v"):
            self._reduce(key[0], key[2], groups[key])
        firsts = self._first_rows()
        self.taps.sort(key=lambda tap: firsts.get(tap.row, tap.row))

    def _first_rows(self) -> dict[int, int]:
        firsts = {row: rows[0] for row, rows in self.sums.items()}
        for one in self.phase_sets:
            firsts |= {one.row: one.magnitudes[0], one.row + 1: one.angles[0]}
        return firsts

    def _groups(self) -> dict[tuple[str, str, str, int], _Group]:
        groups: dict[tuple[str, str, str, int], _Group] = defaultdict(lambda: defaultdict(_Phasor))
        for row, (pmu, circuit, quantity, phase, copy) in enumerate(keys_of(self.series)):
            label, number = phase_label(phase)
            if number:
                one = self.series[row]
                self.series[row] = replace(one, circuit=f"{one.circuit} {number}".strip())
            kind = quantity[0] if quantity in ("vm", "va", "im", "ia") else quantity
            phasor = groups[pmu, f"{circuit} {number}", kind, copy][label]
            setattr(phasor, "angle" if quantity in ("va", "ia") else "magnitude", row)
        return groups

    def _name_phases_by_their_angles(self) -> None:
        """Names that differ only by A, B and C, or by 1, 2 and 3, are phases if they are a third
        of a turn apart. Without angles, L1, L2 and L3 are."""
        named: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row, one in enumerate(self.series):
            if not one.phase and (one.circuit or not one.streamed):
                key = (one.pmu, one.circuit) if one.circuit else ("", one.pmu)
                named[key][one.quantity].append(row)
        alike: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
        for device, name in named:
            for found in re.finditer(r"(?i)(?<!\d)\d(?!\d)|[abcrsty](?![a-z])", name):
                alike[device, name[: found.start()], name[found.end() :]][found[0].lower()] = name
        for (device, before, after), names in alike.items():
            letters = {label for label in names if label.isalpha()} or set(names)
            triple = next((t for t in (*PHASES[:3], "123") if letters == set(t)), None)
            if not triple:
                continue
            sets = [named[device, names[label]] for label in triple]
            conductors = triple == "123" and before.endswith("L")
            if not self._are_phases(sets, conductors):
                continue
            stem = re.sub(r"(?i)ph(ase)?[\s_]?$", "", before[:-1] if conductors else before)
            stem = f"{stem.rstrip(' _:.-')} {after.lstrip(' _:.-')}".strip()
            for phase, rows in zip("abc", sets, strict=True):
                for row in (row for own in rows.values() for row in own):
                    one = self.series[row]
                    pmu, circuit = (one.pmu, stem) if one.circuit else (stem, "")
                    self.series[row] = replace(one, pmu=pmu, circuit=circuit, phase=phase)

    def _are_phases(self, sets: list[dict[str, list[int]]], conductors: bool) -> bool:
        def rows(quantity: str) -> list[int | None]:
            return [own[quantity][0] if quantity in own else None for own in sets]

        frequencies = [self._values(row) for row in rows("f") if row is not None]
        for kind, tolerance_deg in (("v", 6), ("i", 15)):
            if None not in rows(f"{kind}a"):
                phasors = list(map(_Phasor, rows(f"{kind}m"), rows(f"{kind}a")))
                apart = frequencies[1:] and (np.abs(frequencies[0] - frequencies[1]) > 0).any()
                return bool(self._rotation_of(phasors, tolerance_deg)) and (conductors or not apart)
        return conductors and None not in rows("vm")

    def _values(self, row: int) -> np.ndarray:
        return self.series[row].values

    def _lags(self, phasors: Sequence[_Phasor]) -> np.ndarray:
        """Of the second phase behind the first and the third behind the second, as unit phasors,
        in the frames where all three are of one size."""
        angles = [self._values(one.angle) for one in phasors if one.angle is not None]
        if len(angles) < 3:
            return np.empty((2, 0), complex)
        lags = np.exp(-1j * np.radians(np.diff(angles, axis=0)))
        usable = np.isfinite(lags).all(axis=0)
        if sizes := [self._values(one.magnitude) for one in phasors if one.magnitude is not None]:
            usable &= np.min(sizes, axis=0) > 0.5 * np.max(sizes, axis=0)
        return lags[:, usable]

    def _rotation_of(self, phasors: Sequence[_Phasor], tolerance_deg: float) -> int:
        """1 or -1 if they are three phases, and otherwise 0. A fault may fill most of a record."""
        lags = self._lags(phasors)
        for rotation in (1, -1):
            near = (np.abs(np.angle(lags / _TURN**rotation, deg=True)) < tolerance_deg).all(axis=0)
            if near.any() and near.mean() > 0.2:
                return rotation
        return 0

    def _level(self, phasor: _Phasor) -> float:
        """The magnitude when energised, or NaN."""
        values = np.empty(0) if phasor.magnitude is None else self._values(phasor.magnitude)
        values = values[np.isfinite(values)]
        return float(np.quantile(values, 0.9)) if values.size else np.nan

    def _share(self, one: _Phasor, positive: _Phasor) -> np.ndarray:
        """One magnitude over the other, in the frames where the other is sound."""
        if one.magnitude is None or positive.magnitude is None:
            return np.empty(0)
        values, base = self._values(one.magnitude), self._values(positive.magnitude)
        sound = (base > 0.8 * self._level(positive)) & np.isfinite(values)
        return values[sound] / base[sound]

    def _is_negative_sequence(self, second: _Phasor, first: _Phasor, most: float) -> bool:
        """It is small. A bus at a lower voltage is too, but keeps a steady ratio to the first."""
        share = self._share(second, first)
        if not share.size or share.max() > max(0.6, 2 * most):
            return False
        low, middle, high = np.quantile(share, [0.2, 0.5, 0.8])
        return bool(low < most or (low < 0.3 and high - low > 0.1 * middle))

    def _doubt(self, phasors: Iterable[_Phasor], problem: str) -> None:
        series = [self.series[one.rows[0]] for one in phasors]
        others = " and ".join(repr(one.name) for one in series[1:])
        beside = f", with {others}," * bool(others)
        self.doubts.append(f"{series[0].place}{beside} {problem}: {_REMEDY}")

    def _reduce(self, device: str, kind: str, group: _Group) -> None:
        if kind in ("v", "i") and self._has_negative_magnitude(group):
            return
        if kind in ("f", "status"):
            self._take(group.get("") or next(iter(group.values())))
            return
        if list(group) == [""]:
            self._take(group[""])
            return
        if kind == "v" and group.keys() == {"12", "23", "31"}:
            group = {f"l{label}": one for label, one in group.items()}
        if kind == "v" and group.keys() >= set(PHASES[-1]):
            self._digits[device] = "phases"
        named = self._named_set(group)
        numbered = self._numbered_sets(device, kind, group)
        if self._are_sequences(device, kind, group, bool(named)):
            for digit, label in (("1", POSITIVE), ("2", NEGATIVE), ("0", ZERO)):
                if digit in group:
                    group[label] = group.pop(digit)
        elif numbered:
            group.pop("0", None)
        negative, _ = group.pop(NEGATIVE, None), group.pop(ZERO, None)
        if not named and len(numbered) == 1 and len(group.keys() - {"", POSITIVE}) == 0:
            named, numbered = (numbered[0][1], False), []
        self._take_main(device, kind, group, named, negative)
        for number, phasors in numbered:
            self._combine(device, kind, phasors, False, number)
        for label, one in group.items():
            alone = len(group) == 1 and not numbered and not re.fullmatch(r"\d\d|[02-9]", label)
            between = label == "ll" or any(label in triple for triple in BETWEEN_PHASES)
            if not (named and between):
                self._take(one, "" if alone else label.lstrip("#").upper(), label * between)

    def _take_main(
        self,
        device: str,
        kind: str,
        group: _Group,
        named: tuple[list[_Phasor], bool] | None,
        negative: _Phasor | None,
    ) -> None:
        """The positive sequence as given or, failing that, from three phases."""
        positive = group.pop(POSITIVE, None) or group.pop("", None)
        # A device whose phases are wired the other way round reports almost no positive sequence.
        if positive and named and kind in ("v", "i"):
            empty = not self._level(positive) > 0.1 * self._level(named[0][0])
            lacks_angle = positive.angle is None and named[0][0].angle is not None
            if lacks_angle or (empty and self._level(named[0][0]) > 0):
                positive = None
        if positive and negative and kind == "v" and self._is_large(negative, positive):
            self._doubt([negative, positive], "is too large to be a negative sequence")
        elif positive:
            self._take(positive)
        elif named:
            self._combine(device, kind, *named)

    def _is_large(self, negative: _Phasor, positive: _Phasor) -> bool:
        share = self._share(negative, positive)
        return share.size >= _FEWEST_FRAMES and share.min() > 0.6 and self._is_energised(negative)

    def _is_energised(self, phasor: _Phasor) -> bool:
        """A dead circuit still shows noise, or a voltage that its neighbours induce."""
        if phasor.magnitude is None:
            return True
        own, level = self.series[phasor.magnitude], self._level(phasor)
        others = [
            self._level(_Phasor(row))
            for row, one in enumerate(self.series)
            if (one.pmu, one.quantity, one.unit) == (own.pmu, "vm", own.unit)
        ]
        floor = {"kV": 0.03, "pu": 0.3}.get(own.unit, 0)
        steady = np.nanmedian(np.abs(np.diff(own.values))) < 0.02 * level
        return bool(steady and level > max(floor, 0.2 * np.nanmax(others)))

    def _has_negative_magnitude(self, group: _Group) -> bool:
        """A fixed value such as -9999 only marks a dropout."""
        for one in group.values():
            values = np.empty(0) if one.magnitude is None else self._values(one.magnitude)
            if (below := values[values < -0.05]).size > 0.25 * values.size and (
                np.unique(below).size > 2
            ):
                self._doubt([one], "is named as a magnitude, but is negative")
                return True
        return False

    def _named_set(self, group: _Group) -> tuple[list[_Phasor], bool] | None:
        """Takes three phases out of the group, and says whether they are from line to line."""
        for triple in (*PHASES, *BETWEEN_PHASES):
            if group.keys() >= set(triple):
                return [group.pop(label) for label in triple], triple in BETWEEN_PHASES
        return None

    def _numbered_sets(
        self, device: str, kind: str, group: _Group
    ) -> list[tuple[str, list[_Phasor]]]:
        """Takes out each three numbers in a row that prove to be phases, with the first's number.
        Currents and powers follow their voltages, as a light load need not be balanced."""
        sets = []
        for label in [label for label in group if label.lstrip("#").isdigit()]:
            mark, first = "#" * label.startswith("#"), int(label.lstrip("#"))
            triple = [f"{mark}{first + k}" for k in range(3)]
            if not group.keys() >= set(triple):
                continue
            follows = kind != "v" and label == "1" and "4" not in group
            three_phase = self._digits.get(device) == "phases"
            if (follows and three_phase) or self._rotation_of(
                [group[one] for one in triple], 15 if kind == "v" else 25
            ):
                sets.append((str(first), [group.pop(one) for one in triple]))
                if kind == "v":
                    self._digits[device] = "phases"
        return sets

    def _are_sequences(self, device: str, kind: str, group: _Group, beside_phases: bool) -> bool:
        digits = {label for label in group if label.isdigit()}
        if not digits or not digits <= {"0", "1", "2"} or kind not in ("v", "i"):
            return False
        if beside_phases or ("0" in digits and group.keys() & {"1", POSITIVE}):
            found = True
        elif digits == {"1", "2"}:
            likely = self._digits.get(device) == "sequences"
            found = self._is_negative_sequence(group["2"], group["1"], 0.3 if likely else 0.03)
            # An open line reads zero, and a negative sequence never quite does.
            found &= kind == "v" or likely or self._level(group["2"]) > 0
        else:
            found = False
        if found and kind == "v":
            self._digits[device] = "sequences"
        return found

    def _take(self, phasor: _Phasor, number: str = "", between: str = "") -> None:
        """`between` is the label of a voltage from line to line."""
        for row in phasor.rows:
            self._tap(row, row, number, bool(between), -30.0 * (between not in ("", "ll")))

    def _tap(self, first: int, row: int, number: str, between: bool, turn_deg: float) -> None:
        one = self.series[first]
        between = between or one.voltages == LINE_TO_LINE
        scaled = between and one.quantity == "vm" and one.unit != "pu"
        averaged = row in self.sums and one.quantity in ("vm", "im")
        self.taps.append(
            Tap(
                one,
                f"{one.circuit} {number}".strip(),
                row,
                np.sqrt(3) ** scaled * 3**averaged,
                turn_deg * (one.quantity == "va"),
                scaled,
                row != first,
            )
        )

    def _combine(
        self, device: str, kind: str, phasors: list[_Phasor], between: bool, number: str = ""
    ) -> None:
        magnitudes = [one.magnitude for one in phasors if one.magnitude is not None]
        angles = [one.angle for one in phasors if one.angle is not None]
        rotation = self._rotation_of(phasors, 30)
        if kind == "v" and not rotation:
            lags = self._lags(phasors)
            steady = lags.shape[1] >= _FEWEST_FRAMES and np.abs(lags.mean(axis=1)).min() > 0.95
            if steady and self._is_energised(phasors[0]):
                self._doubt(phasors, "is named as three phases, but they are not 120 degrees apart")
                return
        rotation = rotation or self._rotation.get(device, 1)
        self._rotation.setdefault(device, rotation)
        turn_deg = -30.0 * rotation * between
        if len(magnitudes) == len(angles) == 3:
            self.phase_sets.append(ThreePhases(magnitudes, angles, rotation, self.rows))
            self._tap(magnitudes[0], self.rows, number, between, 0)
            self._tap(angles[0], self.rows + 1, number, between, turn_deg)
            self.rows += 2
            return
        if len(magnitudes) == 3:
            self.sums[self.rows] = magnitudes
            self._tap(magnitudes[0], self.rows, number, between, 0)
            self.rows += 1
        elif magnitudes:
            self._tap(magnitudes[0], magnitudes[0], number, between, 0)
        if (first := phasors[0].angle) is not None:
            self._tap(first, first, number, between, turn_deg)
