"""A recording's or a case's modes, through one result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from phasorguard.core.display import html_table
from phasorguard.core.errors import InputError
from phasorguard.core.explanation import Mode, as_json, rounded
from phasorguard.core.recording import Recording
from phasorguard.core.traces import mean
from phasorguard.explain.ambient_modes import SHORTEST_S, STEP_S, WINDOW_S, Ambient, ambient_modes
from phasorguard.explain.excerpt import Excerpt
from phasorguard.explain.forcing import origin_of
from phasorguard.explain.jumps import jump_times
from phasorguard.explain.mode_tracker import FIRST_ESTIMATE_S, block_frames
from phasorguard.explain.ringdown import BEFORE_S, LONGEST_S, ringdown_modes

if TYPE_CHECKING:
    from phasorguard.grid.case import Case

METHODS = ("ringdown", "ambient")
_SLOWEST_HZ, _BURST, _APART_S, _LONGEST_GAP_S, _MOST_RINGDOWNS = 2, 12, 4, 60, 200


@dataclass(frozen=True, repr=False)
class Modes(Sequence[Mode]):
    source: str
    modes: tuple[Mode, ...]
    """Of each ringdown in turn, and then of the latest ambient window."""
    track: tuple[Mode, ...] = ()
    """The ambient modes of every window, in order of time."""
    forced_hz: tuple[float, ...] = ()
    """Lines that something drives. They are no modes, and were taken out."""
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.modes)

    def __getitem__(self, index: Any) -> Any:
        return self.modes[index]

    @property
    def table(self) -> tuple[list[str], list[list[str]]]:
        headings = [">Hz", ">Damping %", ">Interval", "From", "Strongest at", "Against"]
        return headings, [
            [
                f"{one.frequency_hz:.3f}",
                f"{one.damping_percent:z.1f}",
                " to ".join(f"{end:z.1f}" for end in one.damping_interval_percent or ()),
                one.method
                + ("" if one.end_s is None else f", {one.start_s:.1f} to {one.end_s:.1f} s"),
                next((point.name for point in one.shape), ""),
                next((point.name for point in one.shape if abs(point.phase_deg) > 90), ""),
            ]
            for one in self
        ]

    def __repr__(self) -> str:
        lines = ["  ".join(filter(None, row)) for row in self.table[1]]
        return "\n  ".join([f"Modes of {self.source} (Hz, % damping)", *lines, *self.notes])

    def _repr_html_(self) -> str:
        headings, rows = self.table
        title = " ".join([f"Modes of {self.source}.", *self.notes])
        return html_table(title, [heading.lstrip(">") for heading in headings], rows)

    def to_dict(self) -> dict[str, Any]:
        track = [{**as_json(one), "shape": None} for one in self.track]
        return {
            "modes": [as_json(one) for one in self],
            "track": [{k: v for k, v in one.items() if v is not None} for one in track],
            "forced_hz": list(self.forced_hz),
            "notes": list(self.notes),
            "source": self.source,
        }


@np.errstate(invalid="ignore", divide="ignore")
def modes(source: "Recording | Case", method: str | None = None) -> Modes:
    """A case's eigenvalues, or the modes that a recording shows.

    `method` keeps to a recording's ringdowns, or takes all of it as ambient data.
    """
    if method not in (None, *METHODS):
        raise InputError(f"no method {method!r}: give {' or '.join(METHODS)}")
    if not isinstance(source, Recording):
        from phasorguard.explain.case_modes import case_modes

        return Modes(source.name, rounded(case_modes(source)))
    if source.rate_hz < _SLOWEST_HZ:
        raise InputError(
            f"{source.source} has {source.rate_hz:g} frames/s, and modes need {_SLOWEST_HZ} or more"
        )
    rung: list[Mode] = []
    windows, forced = [], []
    for data in _unbroken(source):
        onsets_s = [] if method == "ambient" else _onsets(data)
        for onset_s in onsets_s:
            around = data.between(onset_s - BEFORE_S, onset_s + 3 * LONGEST_S)
            found = ringdown_modes(around, onset_s)
            driven = [one for one in found if _is_driven(one, around, onset_s)]
            forced += [one.frequency_hz for one in driven]
            rung += [one for one in found if one not in driven]
        if method != "ringdown":
            windows += _ambient_windows(data, onsets_s)
    track = [one for window in windows for one in window.modes]
    latest = next((window.modes for window in reversed(windows) if window.modes), ())
    forced = sorted([*forced, *(hertz for window in windows for hertz in window.forced_hz)])
    lines = [hertz for k, hertz in enumerate(forced) if not k or hertz > 1.02 * forced[k - 1]]
    notes = [f"A forced line at {hertz:.3f} Hz was left out." for hertz in lines]
    notes += [
        f"The swing at {one.frequency_hz:.3f} Hz does not die away: it is an undamped mode, or a "
        "forced line that began with the switching."
        for one in rung
        if one.damping_percent < 0.5 and (one.share or 0) > 0.5
    ]
    if not (rung or latest):
        notes.append(
            "No mode stands out. That needs a ringdown, or minutes of ambient data: "
            f"{SHORTEST_S} s at the least, and {WINDOW_S // 60} minutes for a narrow interval."
        )
    return Modes(source.source, *rounded(((*rung, *latest), (*track,), (*lines,))), tuple(notes))


def _unbroken(recording: Recording) -> Iterator[Excerpt]:
    edges = np.flatnonzero(np.diff(recording.time_s) > _LONGEST_GAP_S) + 1
    for first, stop in zip([0, *edges], [*edges, len(recording.time_s)], strict=True):
        if stop - first > 10:
            yield Excerpt.of(recording.rows(slice(first, stop)))


def _onsets(data: Excerpt) -> list[float]:
    """Where the motion leaps far above that of the seconds before."""
    block = block_frames(data.rate_hz)
    each = max(round(data.rate_hz / block / 2), 1)
    motion = np.diff(data.swings(block)) ** 2
    count = motion.shape[-1] // each
    if count < 4:
        return []
    energy = np.nansum(motion, axis=1)[:, : count * each].reshape(3, count, each).mean(axis=-1)
    energy = np.nansum(energy / mean(energy)[:, None], axis=0)
    step_s, onsets_s = each * block / data.rate_hz, []
    # A record may begin in the middle of a ringdown.
    if np.median(energy[: count // 4 + 1][:8]) > _BURST * np.median(energy[count // 2 :][:80]):
        onsets_s.append(data.start_s)
    for k in np.flatnonzero(energy > 0.002 * energy.max()):
        before, at_s = energy[max(k - 12, 0) : max(k - 1, 1)], data.start_s + k * step_s
        fresh = not onsets_s or at_s > onsets_s[-1] + _APART_S
        # An ambient mode swells out of its own lulls, so the last minutes are compared too.
        leaps = k and fresh and energy[k] > _BURST * before.mean()
        if leaps and energy[k] > 2 * _BURST * np.median(energy[max(k - 240, 0) : k]):
            onsets_s.append(at_s)
    if not onsets_s and data.end_s - data.start_s < SHORTEST_S:
        onsets_s.append(data.start_s)
    return onsets_s[:_MOST_RINGDOWNS]


def _is_driven(mode: Mode, data: Excerpt, onset_s: float) -> bool:
    """An undamped swing that a switching began may be the grid's own. Any other is driven."""
    if abs(mode.damping_percent) > 1:
        return False
    kicked = jump_times(data.between(onset_s - 1, onset_s + 2))[0].size
    return not kicked and origin_of(data, mode.frequency_hz, onset_s, data.end_s) == "forced"


def _ambient_windows(data: Excerpt, onsets_s: list[float]) -> list[Ambient]:
    """Windows of up to ten minutes, a minute apart, between the disturbances."""
    block, found = block_frames(data.rate_hz), []
    rate_hz = data.rate_hz / block
    starts_s = [data.start_s, *(at + LONGEST_S + 10 for at in onsets_s)]
    for start_s, end_s in zip(starts_s, [*(at - 1 for at in onsets_s), data.end_s], strict=True):
        if end_s - start_s < SHORTEST_S:
            continue
        swings = data.between(start_s, end_s).swings(block)
        count, step = swings.shape[-1], round(STEP_S * rate_hz)
        for stop in reversed(
            range(count, min(round(FIRST_ESTIMATE_S * rate_hz), count) - 1, -step)
        ):
            first = max(stop - round(WINDOW_S * rate_hz), 0)
            found.append(
                ambient_modes(
                    data.pmus, swings[..., first:stop], rate_hz, start_s + first / rate_hz
                )
            )
    return found
