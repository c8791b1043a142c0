"""What a report and the live page draw of prepared traces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.windows import F, P, V
from phasorguard.prepare.channels import power_unit
from phasorguard.prepare.clean import runs

MOST_LINES = 8
FREQUENCY = "Frequency (Hz)"
_DWARFED = 3
"""A swing this many times an oscillation's own belongs to another event."""


@dataclass(frozen=True, eq=False)
class Panel:
    label: str
    lines: np.ndarray
    """(names, points)."""
    band: np.ndarray | None = None
    """(2, points): the lowest and highest of all PMUs, where some have no line."""
    view: tuple[float, float] | None = None
    """The range to show first, where the whole would flatten what matters."""


@dataclass(frozen=True, eq=False)
class Chart:
    """Panels over one even time axis, each with a line for each name."""

    start_s: float
    step_s: float
    names: tuple[str, ...]
    panels: tuple[Panel, ...]
    is_thinned: bool = False
    levels: int = 400
    """A page rounds its values, but leaves each panel at least this many."""

    @property
    def points(self) -> int:
        return self.panels[0].lines.shape[1] if self.panels else 0

    @property
    def values(self) -> int:
        return sum(one.lines.size + 2 * self.points * (one.band is not None) for one in self.panels)

    @property
    def end_s(self) -> float:
        return self.start_s + self.points * self.step_s

    def thinned(self, points: int, lines: int = MOST_LINES) -> "Chart":
        """With at most this many of each. Every stretch keeps its extremes, so no dip is lost."""
        width = -(-2 * self.points // points) if self.points > points else 0
        panels = []
        for panel in self.panels:
            own, band = panel.lines[:lines].copy(), panel.band
            if band is None and len(panel.lines) > lines:
                band = _band(panel.lines)
            if width:
                own = _extremes(own, width)
                if band is not None:
                    low, high = _blocks(band, width)
                    band = np.stack([np.fmin.reduce(low, 1), np.fmax.reduce(high, 1)]).repeat(2, 1)
            panels.append(replace(panel, lines=own, band=band))
        step_s, thinned = self.step_s * (width / 2 or 1), self.is_thinned or bool(width)
        return Chart(self.start_s, step_s, self.names[:lines], tuple(panels), thinned)

    def brief(self) -> "Chart":
        """Of a few kilobytes, so that a report of a thousand findings can be mailed."""
        return replace(self.thinned(200, 3), levels=50)

    def fitted_to_oscillation(self, start_s: float, end_s: float, period_s: float) -> "Chart":
        """Each panel's view fits the longest part of an oscillation that no fault disturbs."""
        first, stop = (max(round((at - self.start_s) / self.step_s), 0) for at in (start_s, end_s))
        width = max(round(max(period_s, 1) / self.step_s), 2)
        panels = (
            replace(panel, view=_calm_range(panel.lines, slice(first, stop), width))
            for panel in self.panels
        )
        return replace(self, panels=tuple(panels))


@np.errstate(divide="ignore", invalid="ignore")
def chart_of(
    source: Recording,
    traces: np.ndarray,
    level: np.ndarray,
    start_s: float,
    step_s: float,
    leading: Sequence[str] = (),
) -> Chart:
    """`traces` is (PMUs, 4, frames), and changes are measured from `level`, (PMUs, 4).

    The PMUs in `leading` get the first lines, and those that move most get the others.
    """
    pmus, units = source.pmus, {power_unit(source, pmu) for pmu in source.pmus}
    unit = units.pop() if len(units) == 1 else ""
    level = level.astype(np.float32)
    base = np.where(level[:, V] > 0, level[:, V], np.nan)[:, None]
    changes = {
        "Voltage change (%)": traces[:, V] * (100 / base) - 100,
        FREQUENCY: traces[:, F],
        f"Power change ({unit or 'as recorded'})": traces[:, P] - level[:, P, None],
    }
    swings = {
        label: np.fmax.reduce(values, 1, initial=np.nan) - np.fmin.reduce(values, 1, initial=np.nan)
        for label, values in changes.items()
    }
    swings = {label: swing for label, swing in swings.items() if np.isfinite(swing).any()}
    movers = (np.argsort(-swing)[: np.isfinite(swing).sum()] for swing in swings.values())
    in_turn = sorted((k, row) for own in movers for k, row in enumerate(own[:MOST_LINES].tolist()))
    rows = [pmus.index(name) for name in leading if name in pmus] + [row for _, row in in_turn]
    rows = list(dict.fromkeys(rows))[:MOST_LINES]
    panels = tuple(
        Panel(label, changes[label][rows], _band(changes[label]) if len(pmus) > len(rows) else None)
        for label in swings
    )
    return Chart(start_s, step_s, tuple(pmus[row] for row in rows), panels)


def _band(values: np.ndarray) -> np.ndarray:
    return np.stack([np.fmin.reduce(values), np.fmax.reduce(values)])


def _blocks(values: np.ndarray, width: int) -> np.ndarray:
    """(rows, blocks, width), with NaN to fill the last block."""
    filling = np.full((len(values), -values.shape[1] % width), np.nan, values.dtype)
    return np.hstack([values, filling]).reshape(len(values), -1, width)


def _extremes(values: np.ndarray, width: int) -> np.ndarray:
    """The lowest and the highest of each block, in the order in which they came."""
    blocks = _blocks(values, width)
    known = np.isfinite(blocks)
    places = np.where(known, blocks, np.inf).argmin(2), np.where(known, blocks, -np.inf).argmax(2)
    return np.take_along_axis(blocks, np.sort(np.stack(places, 2)), 2).reshape(len(values), -1)


def _calm_range(lines: np.ndarray, own: slice, width: int) -> tuple[float, float] | None:
    if not np.isfinite(lines[:, own]).any():
        return None
    blocks = _blocks(lines[:, own], width)
    swing = np.fmax.reduce(np.fmax.reduce(blocks, 2) - np.fmin.reduce(blocks, 2))
    _, starts, stops = runs(swing[None] <= _DWARFED * np.nanmedian(swing))
    longest = (stops - starts).argmax()
    calm = blocks[:, starts[longest] : stops[longest]]
    low, high = float(np.nanmin(calm)), float(np.nanmax(calm))
    if high == low or np.nanmax(lines) - np.nanmin(lines) < _DWARFED * (high - low):
        return None
    return low - (high - low) / 4, high + (high - low) / 4
