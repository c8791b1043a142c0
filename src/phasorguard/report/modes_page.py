"""What the page of a grid's modes holds."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from phasorguard.core.explanation import Mode, as_json
from phasorguard.detect.panels import MOST_LINES
from phasorguard.explain.find_modes import Modes

_MOST_SHAPES, _SAME_MODE = 8, 0.1
"""Estimates whose frequencies differ by less than this share are drawn as one mode."""


def modes_json(modes: Modes) -> dict[str, Any]:
    timed = [*modes.track, *(one for one in modes if one.method == "ringdown")]
    tracks = _tracks(timed) if len({one.end_s for one in timed}) > 1 else []
    least_damped = sorted(modes, key=lambda one: one.damping_percent)[:_MOST_SHAPES]
    return {
        "shapes": [as_json(one) for one in least_damped],
        "tracks": {
            f"{median(one.frequency_hz for one in track):.3f} Hz": [
                as_json(replace(one, shape=())) for one in track
            ]
            for track in tracks
        },
    }


def _tracks(estimates: Sequence[Mode]) -> list[list[Mode]]:
    """The estimates of each mode in order of time, starting with the mode that has most."""
    tracks: list[list[Mode]] = []

    def distance(mode: Mode, track: list[Mode]) -> float:
        return abs(mode.frequency_hz / median(one.frequency_hz for one in track[-9:]) - 1)

    for mode in sorted(estimates, key=lambda one: one.end_s or 0):
        nearest = min(tracks, key=lambda track: distance(mode, track), default=None)
        if nearest and distance(mode, nearest) < _SAME_MODE:
            nearest.append(mode)
        else:
            tracks.append([mode])
    return sorted(tracks, key=len, reverse=True)[:MOST_LINES]
