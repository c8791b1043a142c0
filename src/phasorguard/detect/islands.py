"""The limit on a group of PMUs whose frequency parts from the rest."""

from dataclasses import dataclass, replace

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.traces import median
from phasorguard.detect.frequency_size import Excursion, frequency_onset, live_frequency
from phasorguard.detect.history import History
from phasorguard.detect.limits import TOLERANCE, Limits
from phasorguard.detect.witnesses import names_by_effect, witnesses

_REJOINED_S, _LOST_S = 10, 60
_TOGETHER = 0.3
"""PMUs within this share of the limit of each other turn as one."""


@dataclass(eq=False)
class _Island:
    excursion: Excursion
    apart: int
    """The last second in which it was apart."""
    seen: int


class IslandLimit:
    def __init__(self, history: History, limits: Limits) -> None:
        self.history, self._limit = history, TOLERANCE * limits.island_mhz / 1000
        self._hold = history.clock.seconds(limits.island_s, 2)
        self._apart_for = np.zeros(len(history.pmus), int)
        """Seconds, with the sign of the difference."""
        self._main_hz = history.nominal_hz
        self._islands: list[_Island] = []

    @property
    def open(self) -> list[Finding]:
        return [self._finding(one) for one in self._islands]

    def step(self) -> list[Finding]:
        history, seconds, closed = self.history, self.history.newest, []
        hertz = live_frequency(history, seconds.start, seconds.stop)
        hertz = np.where(history.usable[seconds.start : seconds.stop], hertz, np.nan)
        history.islanded.put(seconds.start, np.zeros(hertz.shape, bool))
        spread = np.fmax.reduce(hertz, axis=0) - np.fmin.reduce(hertz, axis=0)
        if self._islands or (spread >= self._limit).any():
            for k, second in enumerate(seconds):
                closed += self._judge(second, hertz[:, k].astype(float))
        else:
            self._apart_for[:] = 0
            self._main_hz = float(np.nan_to_num(np.fmax.reduce(hertz[:, -1]), nan=self._main_hz))
        return closed + self.open * history.last_step

    def _judge(self, second: int, hertz: np.ndarray) -> list[Finding]:
        history = self.history
        inside = np.zeros(len(hertz), bool)
        for one in self._islands:
            inside |= one.excursion.members
        if (rest := np.sort(hertz[np.isfinite(hertz) & ~inside])).size:
            # The rest is the larger part. Of two halves, it is the one that moved less.
            middle = rest[[(len(rest) - 1) // 2, len(rest) // 2]]
            self._main_hz = middle[np.abs(middle - self._main_hz).argmin()]
        offset = hertz - self._main_hz
        sign = np.where(self._is_apart(second, offset), np.sign(offset), 0).astype(int)
        held = np.where(sign * self._apart_for > 0, self._apart_for + sign, sign)
        self._apart_for = np.where(np.isnan(offset), self._apart_for, held)
        parted = (np.abs(self._apart_for) >= self._hold) & (sign != 0) & ~inside
        while parted.any():
            parted &= ~self._take(second, hertz, parted)
        closed = []
        for one in self._islands:
            members = one.excursion.members
            if np.isfinite(own := median(offset[members])) and rest.size:
                one.seen = second
                one.apart = second if abs(own) > _TOGETHER * self._limit else one.apart
            one.excursion.follow(second + 1)
            history.islanded[second : second + 1][members] = True
            waited_s = np.array([one.seen - one.apart, second - one.seen]) * history.clock.second_s
            closed += [one] * bool((waited_s >= [_REJOINED_S, _LOST_S]).any())
        self._islands = [one for one in self._islands if one not in closed]
        return [self._finding(one) for one in closed]

    def _is_apart(self, second: int, offset: np.ndarray) -> np.ndarray:
        """Far enough from the rest, with angles that turn to match where there are angles."""
        turning = self.history.angle_frequency[second : second + 1][:, 0]
        rest = np.nan_to_num(median(turning[np.abs(offset) < self._limit]), nan=self._main_hz)
        matches = ~(np.abs(turning - rest - offset) > np.abs(offset) / 2)
        rough = self.history.roughness[second : second + 1][:, 0]
        return (np.abs(offset) >= np.maximum(self._limit, 2 * rough)) & matches

    def _take(self, second: int, hertz: np.ndarray, parted: np.ndarray) -> np.ndarray:
        """Put the first of these PMUs, and those that turn with it, in an island."""
        history, own = self.history, hertz[parted.argmax()]
        reach = max(_TOGETHER * self._limit, abs(own - self._main_hz) / 2)
        group = parted & (np.abs(hertz - own) < reach)
        for one in self._islands:
            if abs(median(hertz[one.excursion.members]) - own) < reach:
                one.excursion.members |= group
                break
        else:
            sign = np.sign(own - self._main_hz)
            start = frequency_onset(history, second - self._hold + 2, sign, group, against=~group)
            excursion = Excursion(history, start, sign, group, island=True)
            one = _Island(excursion, second, second)
            self._islands.append(one)
            history.note_onset(excursion.start_s)
        members = one.excursion.members
        one.excursion.seen_by = witnesses(
            history, second * history.clock.second_s, 1.0 * members, members
        )
        history.islanded[one.excursion.onset : second][group] = True
        return group

    def _finding(self, one: _Island) -> Finding:
        history, excursion = self.history, one.excursion
        members = names_by_effect(history, excursion.members, excursion.members)
        return replace(
            excursion.finding(),
            end_s=min((one.apart + 1) * history.clock.second_s, history.end_s),
            subtype="island",
            severity="critical",
            past_limit=True,
            pmus=members,
            members=members,
        )
