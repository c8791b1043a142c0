"""The limit on voltage against its level of the last minutes: lasting changes and interruptions."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.traces import median, peak
from phasorguard.detect.change_point import onset_of
from phasorguard.detect.clock import STEP_SECONDS
from phasorguard.detect.history import History
from phasorguard.detect.limits import TOLERANCE, Limits
from phasorguard.detect.voltage_size import VoltageChange
from phasorguard.detect.witnesses import names_by_effect, witnesses
from phasorguard.prepare.voltage_changes import LASTING_FRAMES

LEVEL_S = 600
LONGEST_DROPOUT_S = 10
"""Exact zeros for less than this are missing data."""
CRITICAL_S = 5
DEAD_DEVICE = "the voltage reads exactly zero, so it may be a dead device"
_JOIN_LEAP_S, _JOIN_DRIFT_S, _GROWTH = 2, 10, 0.003
"""A PMU that passes the limit this soon after an excursion last grew belongs to it."""
_RELEASE = 0.8
_DEAD_NOISE, _DEAD_PU = 0.2, 0.05
"""A first voltage that jumps by this share in every frame, or is this low, is a dead bus's."""
NORMAL, BEYOND, DEAD = range(3)


@dataclass(eq=False)
class _Excursion:
    finding: Finding
    sign: float
    level: np.ndarray
    depth: np.ndarray
    """The furthest that each PMU has been from its level, as a share of it."""
    stage: np.ndarray
    """The worst state that each PMU has reached in it. Those that stayed NORMAL are no members."""
    passed: int
    grew: int
    last: int
    """The seconds in which it passed the limit, last grew, and was last beyond it."""
    grown: float = 0.0
    latest: np.ndarray | float = np.inf
    zeros: bool = False
    settled: float = np.nan


class LastingVoltageLimit:
    """It also keeps each PMU's level, and marks dead buses, for the other stages."""

    def __init__(self, history: History, limits: Limits) -> None:
        self.history, clock, pmus = history, history.clock, len(history.pmus)
        self._limit = TOLERANCE * limits.voltage_level_percent / 100
        self._dead = limits.interruption_percent / 100
        self._hold = max(2, -(-LASTING_FRAMES // clock.second))
        self._levels: deque[np.ndarray] = deque(maxlen=clock.seconds(LEVEL_S / STEP_SECONDS))
        self._state, self._zeros = np.zeros((2, pmus), int)
        self._recent = np.zeros((self._hold, pmus), int)
        self._excursions: list[_Excursion] = []
        self._per_unit = np.array([history.units.get((k, "vm")) == "pu" for k in history.pmus])

    @property
    def open(self) -> list[Finding]:
        return [self._finding(one) for one in self._excursions]

    def step(self) -> list[Finding]:
        history, seconds, closed = self.history, self.history.newest, []
        voltage = history.second_voltage[seconds.start : seconds.stop]
        zeros = history.zero_frames[seconds.start : seconds.stop]
        unenergised = self._find_first_levels(voltage)
        ratio = voltage / history.level[:, None]
        dead = (ratio < self._dead) | (
            np.isnan(voltage) & (zeros > 0) & (history.level > 0)[:, None]
        )
        history.dead.put(seconds.start, dead | unenergised)
        ratio[unenergised] = np.nan
        calm = not (self._state.any() or zeros.any() or (np.abs(ratio - 1) >= self._limit).any())
        if calm:
            self._zeros[:] = self._recent[:] = 0
        else:
            for k, second in enumerate(seconds):
                closed += self._judge(second, ratio[:, k].astype(float), zeros[:, k].astype(int))
        self._levels.append(median(np.where(np.abs(ratio - 1) < self._limit, voltage, np.nan)))
        levels = np.array(self._levels)
        oldest = levels[np.isfinite(levels).argmax(axis=0), np.arange(len(voltage))]
        np.copyto(history.level, oldest, where=np.isfinite(oldest) & (self._state == NORMAL))
        if history.last_step:
            # A second's median lags behind a voltage that is still falling.
            now = median(history.voltage[history.end - 2 * LASTING_FRAMES + 1 : history.end])
            for one in self._excursions if history.clock.second > 2 * LASTING_FRAMES else ():
                inside = (self._state > NORMAL) & (self._state <= one.stage)
                one.latest = np.where(inside, one.sign * (now / one.level - 1), np.nan)
        return closed + self.open * history.last_step

    def _find_first_levels(self, voltage: np.ndarray) -> np.ndarray:
        """Give a level to each PMU that is first alive. Returns the seconds before that."""
        history, second = self.history, self.history.clock.second
        before = np.zeros(voltage.shape, bool)
        top = np.fmax.reduce(voltage, axis=1)
        # A level under a tenth of what follows was that of a dead bus.
        for pmu in np.flatnonzero(np.isfinite(top) & ~(history.level >= self._dead * top)).tolist():
            frames = history.voltage[history.newest.start * second : history.end][pmu]
            frames = np.pad(frames, (0, -len(frames) % second), constant_values=np.nan)
            noisy = median(np.abs(np.diff(frames.reshape(-1, second)))) > _DEAD_NOISE * voltage[pmu]
            least = max(_DEAD_PU * self._per_unit[pmu], self._dead * top[pmu])
            alive = ~noisy & (voltage[pmu] >= least)
            first = int(alive.argmax()) if alive.any() else len(alive)
            before[pmu, :first] = np.isfinite(voltage[pmu, :first])
            if alive.any():
                # A triggered record's event may fill most of its first second.
                start = frames[first * second :]
                start = start[start >= least][: max(second // 4, 2 * LASTING_FRAMES - 1)]
                history.level[pmu] = np.median(start)
                for earlier in self._levels:
                    earlier[pmu] = np.nan
        return before

    def _judge(self, second: int, ratio: np.ndarray, zeros: np.ndarray) -> list[Finding]:
        history, clock = self.history, self.history.clock
        self._zeros += zeros
        long_zeros = (zeros > 0) & (self._zeros >= clock.frames(LONGEST_DROPOUT_S, 2))
        long_zeros &= (history.level > 0) & (np.isnan(ratio) | (self._zeros > zeros))
        zero_frames = self._zeros.copy()
        self._zeros = np.where(
            np.isnan(ratio), self._zeros, np.where(self._zeros > zeros, 0, zeros)
        )
        ratio[long_zeros] = 0
        limit = self._limit * np.where(self._state, _RELEASE, 1)
        now = np.select([ratio < self._dead, np.abs(ratio - 1) >= limit], [DEAD, BEYOND], NORMAL)
        self._recent = np.vstack([self._recent[1:], np.where(np.isnan(ratio), self._state, now)])
        state = self._state.clip(self._recent.min(axis=0), self._recent.max(axis=0))
        state[long_zeros] = DEAD
        for sign in (-1, 1):
            worse = (state > self._state) & (sign * (ratio - 1) > 0)
            if worse.any():
                dropout = int(zero_frames[worse & long_zeros].max(initial=0))
                one = self._joined(second, sign, worse, dropout)
                one.stage[worse] = state[worse]
                one.zeros |= bool(dropout)
        self._state, closed = state, []
        for one in self._excursions:
            away = one.sign * (ratio * history.level / one.level - 1)
            inside = (one.stage > NORMAL) & (state > NORMAL)
            # What a PMU does on its way to a later excursion belongs to that one.
            away[~inside | (now > one.stage)] = np.nan
            if (inside & (now > NORMAL)).any():
                one.last = second
                one.settled = float(np.nan_to_num(one.sign * np.fmax.reduce(away), nan=one.settled))
            # A fault during the excursion spoils one second, and is a finding of its own.
            one.depth, one.latest = np.fmax(one.depth, np.minimum(away, one.latest)), away
            if one.depth.max() > one.grown + _GROWTH:
                one.grew, one.grown = second, one.depth.max()
            closed += [one] * (not inside.any())
        self._excursions = [one for one in self._excursions if one not in closed]
        return [self._finding(one) for one in closed]

    def _joined(self, second: int, sign: int, worse: np.ndarray, dropout: int) -> _Excursion:
        """The excursion that these PMUs now join, which may be a new one."""
        history, clock = self.history, self.history.clock
        passed = second - (-(-dropout // clock.second) if dropout else self._hold) + 1
        onset, abrupt = self._onset(passed, second, worse, bool(dropout))
        start_s = onset / clock.rate_hz
        # A leap belongs only to what is still growing, and a drift to what began with it.
        recent = clock.seconds(_JOIN_LEAP_S if abrupt else _JOIN_DRIFT_S)
        for one in (one for one in self._excursions if one.sign == sign):
            since_s = second * clock.second_s - one.finding.start_s
            if passed - one.grew <= recent or abs(start_s - one.finding.start_s) <= 0.2 * since_s:
                one.grew = second
                return one
        level, depth = history.level.copy(), 1.0 * worse * bool(dropout)
        if abrupt:
            found = VoltageChange.at(history, onset, (second + 1) * clock.second)
            level = np.where(np.isfinite(found.level) & (self._state == NORMAL), found.level, level)
            depth = np.fmax(depth, peak((sign * found.change).clip(0)))
        moved = sign * (history.second_voltage[second : second + 1][:, 0] / level - 1)
        depth = np.fmax(depth, moved * worse)
        seen_by = witnesses(history, start_s, depth, np.fmax(depth, moved) > self._limit / 5)
        subtype = "step" if abrupt else "drift"
        finding = Finding("voltage", start_s, start_s, subtype=subtype, past_limit=True, **seen_by)
        stage = np.zeros(len(level), int)
        self._excursions.append(
            _Excursion(finding, sign, level, depth, stage, passed, second, second)
        )
        history.note_onset(start_s)
        return self._excursions[-1]

    def _onset(self, passed: int, now: int, worse: np.ndarray, zeros: bool) -> tuple[int, bool]:
        """The first frame of an excursion, and whether it began with a leap."""
        history, second = self.history, self.history.clock.second
        first = max(passed - 2, 0) * second
        if zeros:
            seen = np.isfinite(history.voltage[first : (passed + 2) * second][worse.argmax()])
            return first + int(np.flatnonzero(seen).max(initial=-1)) + 1, True
        earliest = max(now - history.clock.seconds(LEVEL_S), 0)
        moved = history.second_voltage[earliest : now + 1] / history.level[:, None] - 1
        pmu = int(np.nan_to_num(np.abs(moved[:, -1]) * worse).argmax())
        frames = history.voltage[first : (now + 1) * second][pmu] / history.level[pmu] - 1
        frames = (frames - median(frames[: max(second // 2, 1)])) / moved[pmu, -1]
        lag = history.clock.frames(0.3)
        if (leaps := np.flatnonzero(frames[lag:] - frames[:-lag] > 0.4)).size:
            return first + onset_of(frames[: leaps[0] + lag + 1]), True
        return (earliest + onset_of(moved[pmu])) * second, False

    def _finding(self, one: _Excursion) -> Finding:
        clock, interrupted = self.history.clock, (one.stage == DEAD).any()
        members = names_by_effect(self.history, one.stage == one.stage.max(), one.depth)
        size = {
            "dip_percent" if one.sign < 0 else "rise_percent": 100
            * float(np.fmax(one.depth, one.latest).max())
        }
        lasting = (one.last + 1 - one.passed) * clock.second_s >= CRITICAL_S
        return replace(
            one.finding,
            end_s=min((one.last + 1) * clock.second_s, self.history.end_s),
            size=size | {"step_percent": 100 * one.settled},
            subtype="interruption" if interrupted else one.finding.subtype,
            severity="critical" if interrupted or lasting else "major",
            pmus=members if interrupted else members[:5],
            members=members,
            notes=(DEAD_DEVICE,) * one.zeros,
        )
