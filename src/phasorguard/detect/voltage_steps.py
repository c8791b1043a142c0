"""Small dips and steps of voltage, which stand out from the same PMU's last minutes."""

from dataclasses import replace

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.traces import mean, median, peak
from phasorguard.core.windows import P, Q, V
from phasorguard.detect.confirmation import Judge
from phasorguard.detect.history import History
from phasorguard.detect.leaps import STEP_WINDOW_S, common_leap, step_sizes
from phasorguard.detect.voltage_size import VoltageChange
from phasorguard.detect.witnesses import devices_at
from phasorguard.prepare.voltage_changes import LASTING_FRAMES, moves_alike

AMBIENT_S, FEWEST_AMBIENT_S = 300, 1
_LAG_SECONDS, _MEASURED_S, _FEWEST_AFTER_S, _LEAP_S = 8, 2, 0.3, 0.3
_QUIETEST = 2e-5
_RINGING_S = 6
"""For this long after an event, a step must be sharper than its swings to count as another."""


class VoltageSteps:
    def __init__(self, history: History, judge: Judge) -> None:
        self.history, self.judge, self._done, self._next = history, judge, 0, FEWEST_AMBIENT_S
        self.open: list[Finding] = []

    def step(self) -> list[Finding]:
        history, found = self.history, []
        seconds = history.due(_LAG_SECONDS, self._done)
        self._done, first = seconds.stop, max(seconds.start - AMBIENT_S, 0)
        if not (seconds and history.clock.has_model):
            return []
        dead = history.dead[first - 1 : seconds.stop + 1]
        steps = history.voltage_step[first : seconds.stop]
        if dead.any():
            steps = np.where(dead[:, :-2] | dead[:, 1:-1] | dead[:, 2:], np.nan, steps)
        usual, now = median(steps)[:, None], steps[:, -len(seconds) :]
        if not seconds.start:
            # An event in the first seconds would be its own ambient.
            usual = np.fmin(usual, 2 * steps[:, :1])
        ratio = np.nan_to_num(now / np.maximum(usual, _QUIETEST))
        for k in np.flatnonzero(ratio.max(axis=0) >= self.judge.proposes("voltage")).tolist():
            if seconds[k] >= self._next:
                found += self._weigh(seconds[k], steps[:, : seconds[k] - first])
        return found

    def _weigh(self, second: int, earlier: np.ndarray) -> list[Finding]:
        """`earlier` has each PMU's largest step in every second of the ambient."""
        history, clock = self.history, self.history.clock
        if not (edge := self._edge(second, earlier)):
            return []
        onset, onset_s, sizes = edge
        found = VoltageChange.at(history, onset, onset + clock.frames(_MEASURED_S))
        first_second = np.s_[:, : clock.frames(1, LASTING_FRAMES)]
        with_glitches = peak(found.change[first_second]).max()
        found = replace(found, change=_without_glitches(found.change, devices_at(history, onset_s)))
        if not (peaks := peak(found.change[first_second])).max() > with_glitches / 3:
            return []
        statistics = _statistics(found, peaks, np.minimum(sizes, peaks), earlier) | {
            "shared_leap": common_leap(history, [V], onset_s, _LEAP_S),
            "leap_of_power": common_leap(history, [P, Q], onset_s, _LEAP_S),
        }
        if not (confidence := self.judge.confirm("voltage", history, statistics, onset_s, (3, 7))):
            return []
        # The change is that of its first moments, and not of the ambient swings that follow.
        near = np.abs(found.change) <= np.maximum(1.5 * peaks, 0.5 * peaks.max())[:, None]
        near |= peaks[:, None] > 10 * found.ambient[:, None]
        found = replace(found, change=np.where(near, found.change, np.nan))
        finding = found.finding(history, abrupt=True)
        history.note_onset(finding.start_s)
        self._next = max(self._next, int(finding.end_s / clock.second_s) + 1)
        return [replace(finding, confidence=confidence)]

    def _edge(self, second: int, earlier: np.ndarray) -> tuple[int, float, np.ndarray] | None:
        """The first changed frame, the time of the steepest, and each PMU's step there. None if
        the step belongs to an event that is already known."""
        history, clock = self.history, self.history.clock
        first, width = (second - 1) * clock.second, clock.frames(STEP_WINDOW_S)
        voltage = history.live(history.traces, first, first + 3 * clock.second)[:, V]
        sizes = np.nan_to_num(step_sizes(voltage, clock) / voltage)
        ratio = np.nan_to_num(sizes / np.maximum(median(earlier), _QUIETEST)[:, None]).max(axis=0)
        ratio[: clock.second] = ratio[2 * clock.second + 2 * width :] = 0
        # A dip's end is as sharp as its start, so the first strong edge counts.
        rising = int((ratio >= 0.6 * ratio.max()).argmax())
        edge = rising + int(ratio[rising : rising + width].argmax())
        edge_s, worst = (first + edge) / clock.rate_hz, sizes[:, edge].argmax()
        self._next = second + 1 + (edge >= 2 * clock.second - 2 * width)
        since_s = min((abs(edge_s - other) for other in history.onsets_s[-20:]), default=np.inf)
        ringing = since_s < _RINGING_S and sizes[worst, edge] < 3 * earlier[worst, -1]
        if not ratio.any() or since_s < 1 or ringing or history.end_s - edge_s < _FEWEST_AFTER_S:
            return None
        return first + edge - _shoulder(voltage[worst], edge, width), edge_s, sizes[:, edge]


def _statistics(
    found: VoltageChange, peaks: np.ndarray, steps: np.ndarray, earlier: np.ndarray
) -> dict[str, float]:
    """How each PMU's peak and step compare with its ambient."""
    usual = np.maximum(median(earlier), _QUIETEST)
    largest = np.maximum(np.fmax.reduce(earlier, axis=1), _QUIETEST)
    worst, seen = peaks.argmax(), np.isfinite(usual) & (peaks > 0)
    leading = np.argsort(-np.nan_to_num(steps / usual))[: -(-seen.sum() // 4)]
    left = max(abs(np.nan_to_num(median(found.change[worst]))), peaks[worst] / 8)
    return {
        "size": 1000 * peaks[worst],
        "against_last_seconds": peaks[worst] / found.ambient[worst],
        "against_last_minutes": float(mean(steps[leading] / usual[leading])),
        "against_largest": float(mean(steps[leading] / largest[leading])),
        "widespread": float(median(peaks[seen] / found.ambient[seen])),
        "recovery": peaks[worst] / left,
    }


def _shoulder(voltage: np.ndarray, edge: int, width: int) -> int:
    """How many frames before the steepest place the change had begun."""
    moved = np.abs(voltage[edge - width : edge + width] - voltage[edge - width])
    return width - int((moved >= 0.3 * np.fmax.reduce(moved)).argmax())


def _without_glitches(change: np.ndarray, devices: np.ndarray) -> np.ndarray:
    """The witness rule, for small changes: what one device alone shows must last."""
    size, reach = np.nan_to_num(np.abs(change)), LASTING_FRAMES - 1
    if size.shape[1] <= reach:
        return change * np.nan
    holds = np.lib.stride_tricks.sliding_window_view(size, LASTING_FRAMES, axis=1).min(axis=2)
    holds = np.pad(holds, [(0, 0), (reach, reach)])
    held = np.max([holds[:, k : k + size.shape[1]] for k in range(LASTING_FRAMES)], axis=0)
    worst, frame = np.unravel_index(size.argmax(), size.shape)
    alike = moves_alike(change[:, max(frame - reach, 0) : frame + reach + 1], int(worst))
    others = size[alike & (devices != devices[worst])].max(axis=0, initial=0)
    # A filtered dip has shoulders, and a fault's neighbours feel a good part of it.
    allowed = np.maximum(4 * held, 8 * others)
    return np.where(size <= allowed, change, np.nan)
