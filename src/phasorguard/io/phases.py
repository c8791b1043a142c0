"""Reduces three-phase channels to positive sequence."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from phasorguard.io.series import Series

_TRIPLES = (("a", "b", "c"), ("an", "bn", "cn"), ("1", "2", "3"), ("l1", "l2", "l3"))
_POSITIVE = ("", "p", "+", "pos", "seq")
_OTHER_SEQUENCES = ("n", "-", "neg", "z", "zero")
_ANGLE_OF = {"vm": "va", "im": "ia"}
_TURN = np.exp(2j * np.pi / 3)


def sequence_component(phases: np.ndarray, rotation: int) -> np.ndarray:
    """Of complex phasors (3, ...): the positive sequence if `rotation` is 1, the negative if -1."""
    return (phases[0] + phases[1] * _TURN**rotation + phases[2] * _TURN**-rotation) / 3


def positive_sequence(series: list[Series]) -> list[Series]:
    """Angles are in degrees. Numbers that turn out not to be phases become part of the PMU's
    name."""
    groups: dict[str, dict[str, dict[str, Series]]] = defaultdict(lambda: defaultdict(dict))
    for one in series:
        # In VB2 the letter is the phase and the digit tells one phasor of a PMU from another.
        if numbered := re.fullmatch(r"([a-z+-])(\d)", one.phase.replace("l", "l ")):
            pmu = one.pmu if numbered[2] == "1" else f"{one.pmu} {numbered[2]}".strip()
            one = replace(one, pmu=pmu, phase=numbered[1])
        if one.phase and one.phase not in _POSITIVE:
            groups[one.pmu][one.quantity][one.phase] = one
    reduced = [
        replace(one, phase="")
        for one in series
        if one.phase.rstrip("1") in _POSITIVE and one.phase != "1"
    ]
    reduced += [
        replace(one, pmu=f"{one.pmu} {one.phase[1]}".strip(), phase="")
        for one in series
        if re.fullmatch(r"[p+][02-9]", one.phase)
    ]
    given = {(one.pmu, one.quantity) for one in reduced}
    for pmu, quantities in groups.items():
        reduced += [
            one
            for one in _reduce(quantities)
            if (one.pmu, one.quantity) not in given or one.pmu != pmu
        ]
    return reduced


def _reduce(quantities: dict[str, dict[str, Series]]) -> list[Series]:
    labels = {label for phases in quantities.values() for label in phases} - set(_OTHER_SEQUENCES)
    triple = next((triple for triple in _TRIPLES if labels >= set(triple)), None)
    rotation = _rotation(quantities, triple) if triple else 0
    if not triple or (triple[0] == "1" and not rotation):
        # One phase alone stands for its PMU, as does sequence 1 beside sequences 0 and 2.
        only = (
            "1" if labels == {"0", "1", "2"} else next(iter(labels)) if len(labels) == 1 else None
        )
        return [
            replace(one, pmu=one.pmu if only else f"{one.pmu} {label}".strip(), phase="")
            for phases in quantities.values()
            for label, one in phases.items()
            if label == only or (not only and label in labels)
        ]
    reduced = []
    for quantity, phases in quantities.items():
        if quantity in _ANGLE_OF.values() or not phases.keys() >= set(triple):
            continue
        first, parts = (
            replace(phases[triple[0]], phase=""),
            [phases[label].values for label in triple],
        )
        angles = quantities.get(_ANGLE_OF.get(quantity, ""), {})
        if rotation and angles.keys() >= set(triple):
            turns = np.exp(1j * np.radians([angles[label].values for label in triple]))
            phasor = sequence_component(turns * parts, rotation)
            angle = replace(angles[triple[0]], phase="", values=np.degrees(np.angle(phasor)))
            reduced += [replace(first, values=np.abs(phasor)), angle]
        else:
            reduced.append(
                replace(first, values=np.sum(parts, axis=0) / (3 if quantity in _ANGLE_OF else 1))
            )
    return reduced


def _rotation(quantities: dict[str, dict[str, Series]], triple: tuple[str, ...]) -> int:
    """1 if the second phase lags the first by a third of a turn, -1 if it leads, else 0."""
    angles = quantities.get("va") or quantities.get("ia") or {}
    if not angles.keys() >= set(triple):
        return 0
    lag = np.exp(1j * np.radians(angles[triple[0]].values - angles[triple[1]].values))
    usual = np.angle(np.nansum(lag), deg=True)
    return int(np.sign(usual)) if 90 < abs(usual) < 150 else 0
