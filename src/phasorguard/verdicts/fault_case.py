"""One fault of a recording, judged again at each look."""

from dataclasses import dataclass, replace

import numpy as np

from phasorguard.core.traces import median
from phasorguard.prepare.device_groups import device_numbers
from phasorguard.stability.assessment import (
    NOT_ENOUGH_DATA,
    REASONS,
    STABLE,
    STILL_SWINGING,
    UNCERTAIN,
    UNSTABLE,
    VERDICTS,
    Assessment,
)
from phasorguard.stability.clearing import (
    FIRST_LOOK_S,
    LEAD_S,
    LONGEST_FAULT_S,
    Timing,
    fault_timing,
    frames_in,
)
from phasorguard.stability.columns import buses_of
from phasorguard.stability.model import StabilityModel
from phasorguard.stability.recorded_inputs import recorded_inputs
from phasorguard.stability.swing import LOOKS_S, followed, swing_tokens, wrapped
from phasorguard.stability.swing_model import FEWEST_PMUS, SwingModel, sees_enough
from phasorguard.verdicts.phasor_frames import PhasorFrames
from phasorguard.verdicts.record import FaultVerdict

SLOWEST_HZ = 24
AT_REST_S = 0.5
"""Before a fault: the span that shows whether the grid was at rest, and how its angles drift."""
_MOST_SWING_DEG, _MOST_SWING_PU = 2.0, 0.02
_WARY_UNTIL_S = 1.0
"""After a fault on a swinging grid, or with its timing lost, "stable" waits for this look."""
_LONGEST_GAP_S, _MOST_LOST = 0.15, 0.3
_LONGEST_CHAIN_S = 20


@dataclass(frozen=True)
class Models:
    """A grid's own model speaks first. Where it is uncertain, `swing` goes on."""

    grid: StabilityModel | None
    swing: SwingModel | None
    strict: bool

    @property
    def first(self) -> StabilityModel | SwingModel:
        model = self.swing or self.grid
        assert model is not None
        return model


def _at_rest(frames: PhasorFrames, until: int) -> bool:
    """Whether nearly all PMUs stood still, leaving out a few that are bad."""
    rows = frames.rows(until - round(AT_REST_S * frames.rate_hz), until)
    magnitude, turns = frames.magnitude[rows], wrapped(np.diff(frames.angle_deg[rows], axis=0))
    if not len(turns):
        return len(magnitude) > 0
    moved = np.nancumsum(turns - median(turns)[:, None], axis=0)
    swings = np.ptp(moved, axis=0) > _MOST_SWING_DEG
    swings |= np.fmin.reduce(magnitude) < (1 - _MOST_SWING_PU) * np.fmax.reduce(magnitude)
    return bool(swings.sum() <= max(0.1 * len(swings), 1))


class FaultCase:
    def __init__(
        self,
        number: int,
        onset: int,
        frames: PhasorFrames,
        earlier: "FaultCase | None",
        models: Models,
        buses: np.ndarray | None,
    ) -> None:
        """`earlier` is a fault within the horizon before it. `buses` come from `pmu_buses`."""
        self.onset, self.models, self.buses, self.rate_hz = onset, models, buses, frames.rate_hz
        self.before = max(onset - round(LEAD_S * self.rate_hz) - 1, frames.first)
        if earlier:
            self.before = min(max(self.before, earlier.last + 2), onset - 1)
        self.at_rest = self.before < onset and _at_rest(frames, self.before)
        self.origin: int = self.before
        """The undisturbed frame that the swing is measured from."""
        oldest = max(frames.first, onset - self._frames(_LONGEST_CHAIN_S))
        if earlier and not self.at_rest and earlier.origin >= oldest:
            self.origin = earlier.origin
        self.after_instability: bool = (
            earlier is not None
            and not self.at_rest
            and (earlier.after_instability or earlier.record.verdict == VERDICTS[UNSTABLE])
        )
        self.timing: Timing | None = None
        self.looks = list(LOOKS_S if models.swing else LOOKS_S[:1])
        self._doubted = self._uncleared = False
        model = models.first
        self.record: FaultVerdict = FaultVerdict(
            number,
            self._seconds(onset - 0.5),
            p_horizon_s=model.probability_horizon_s,
            horizon_s=model.horizon_s,
        )

    def _frames(self, seconds: float) -> int:
        return int(frames_in(seconds, self.rate_hz))

    def _seconds(self, frame: float) -> float:
        return round(float(frame) / self.rate_hz, 3)

    @property
    def last(self) -> int:
        """The last frame of the fault, or the latest that it may turn out to be."""
        return (
            int(self.timing.last[0]) if self.timing else self.onset + self._frames(LONGEST_FAULT_S)
        )

    def due(self, now: int) -> int | None:
        """The frame at which there is next something to do."""
        if not self.looks:
            return None
        return self.last + self._frames(self.looks[0]) if self.timing else now + 1

    def time(self, frames: PhasorFrames) -> None:
        """Look for the clearing, until it is found or the fault has lasted too long."""
        if self.timing or self._uncleared:
            return
        relative = self._measured(frames, self.before, frames.last)[0]
        if relative.shape[1] > 2:
            timing = fault_timing(relative, np.array([self.onset - self.before]), self.rate_hz)
            first, last = timing.first + self.before, timing.last + self.before
            if timing.cleared[0]:
                self.timing = timing._replace(first=first, last=last)
                start_s, clear_s = self._seconds(first[0] - 0.5), self._seconds(last[0] + 0.5)
                self.record = replace(self.record, fault_start_s=start_s, fault_clear_s=clear_s)
        if not self.timing and frames.last > self.last + self._frames(FIRST_LOOK_S):
            self._uncleared = True
            self.close(frames.last)

    def close(self, now: int) -> None:
        """Take no further look."""
        self.looks = []
        if self.record.decided_s is None:
            self.record = replace(self.record, decided_s=self._seconds(now))

    def slipped(self, frame: int) -> None:
        """The angles overrule every model."""
        record, slip_s = self.record, self._seconds(frame)
        if record.slip_s is not None:
            return
        if record.verdict != VERDICTS[UNSTABLE]:
            record = replace(record, verdict=VERDICTS[UNSTABLE], reason=None, model=None)
            soon = (frame - self.onset) / self.rate_hz <= (record.p_horizon_s or np.inf)
            record = replace(record, decided_s=slip_s, p_stable=0.0 if soon else None)
        self.record, self.looks = replace(record, slip_s=slip_s), []

    def judge(self, frames: PhasorFrames) -> None:
        """Take the looks that are due."""
        while self.timing and (now := self.due(frames.last)) is not None and now <= frames.last:
            look_s = self.looks.pop(0)
            if self.rate_hz < SLOWEST_HZ:
                self.close(now)
                return
            relative, angle = self._measured(frames, self.origin, now)
            first, last = self.timing.first - self.origin, self.timing.last - self.origin
            timing = self.timing._replace(first=first, last=last)
            if look_s == FIRST_LOOK_S and self.models.grid:
                self._revise(self.models.grid, self._by_grid(relative, angle, timing), now)
                if self.record.reason is None:
                    self.looks = []
                    return
            if self.models.swing:
                self._revise(
                    self.models.swing, self._by_swing(relative, angle, timing, look_s), now
                )

    def _measured(self, frames: PhasorFrames, first: int, last: int) -> tuple[np.ndarray, ...]:
        """(1, frames, PMUs): magnitudes as shares of the first frame's, and angles without their
        steady drift. A PMU that lacks the first frame takes its last one before."""
        rows = frames.rows(first - round(AT_REST_S * self.rate_hz), last)
        magnitude, angle = frames.magnitude[rows].copy(), frames.angle_deg[rows]
        start = first - frames.first - rows.start
        # A concentrator may fill a gap by repeating the last frame.
        repeated = (np.diff(magnitude, axis=0) == 0) & (np.diff(angle, axis=0) == 0)
        repeated[: self.onset - frames.first - rows.start] = False
        magnitude[1:][repeated] = np.nan
        # Off nominal frequency every angle turns steadily, which is no part of the fault.
        drift = np.nan_to_num(median(wrapped(np.diff(angle[: start + 1], axis=0)).ravel()))
        angle = np.where(
            np.isnan(magnitude), np.nan, angle - drift * np.arange(len(angle))[:, None]
        )
        for values in (magnitude, angle):
            latest = start - np.isfinite(values[start::-1]).argmax(axis=0)
            values[start] = values[latest, np.arange(values.shape[1])]
        return magnitude[None, start:] / magnitude[start], angle[None, start:]

    def _by_grid(self, relative: np.ndarray, angle: np.ndarray, timing: Timing) -> Assessment:
        model = self.models.grid
        assert model is not None and self.buses is not None
        if not self.at_rest:
            return _withheld(STILL_SWINGING)
        # Of several PMUs at a bus, the one that lost the fewest frames counts.
        pmus = np.argsort(np.isfinite(relative + angle).sum(axis=(0, 1)), kind="stable")
        pmus = pmus[self.buses[pmus] >= 0]
        by_bus = np.full((2, *relative.shape[:2], len(buses_of(model.columns))), np.nan)
        by_bus[..., self.buses[pmus]] = relative[..., pmus], angle[..., pmus]
        inputs = recorded_inputs(by_bus[0], by_bus[1], timing, self.rate_hz)
        return model.predict(inputs, self.models.strict)

    def _by_swing(
        self, relative: np.ndarray, angle: np.ndarray, timing: Timing, look_s: float
    ) -> Assessment:
        assert self.models.swing is not None
        present = np.isfinite(relative + angle)[0]
        since = present[timing.last[0] + 1 :]
        usable = present[0] & present[-1] & (since.mean(axis=0) >= 1 - _MOST_LOST)
        usable &= since[-self._frames(_LONGEST_GAP_S) - 1 :].mean(axis=0) > 0.5
        pmus = np.flatnonzero(usable)
        if len(pmus) >= FEWEST_PMUS:
            # The terminals of one device would crowd out the rest of the grid.
            devices = device_numbers((relative + 0.01 * angle)[0].T[pmus])
            pmus = pmus[np.unique(devices, return_index=True)[1]]
        # The PMU that dips most is the one nearest to the machines in danger.
        lowest = np.nan_to_num(relative[0, timing.first[0] : timing.last[0] + 1], nan=1).min(axis=0)
        relative, angle = relative[..., pmus], angle[..., pmus]
        if not sees_enough(relative, timing)[0]:
            return _withheld(NOT_ENOUGH_DATA)
        swing, now = followed(relative, angle, self.rate_hz), np.array([len(present) - 1])
        found = self.models.swing.predict(swing_tokens(swing, timing, now), self.models.strict)
        if found.verdict[0] != STABLE:
            return found
        early = look_s < _WARY_UNTIL_S
        if self.after_instability or (early and not self.at_rest):
            return _withheld(STILL_SWINGING, found.p_stable[0])
        if early and not (timing.exact[0] and lowest[pmus].min() <= lowest.min() + 0.1):
            return _withheld(NOT_ENOUGH_DATA)
        return found

    def _revise(self, model: StabilityModel | SwingModel, found: Assessment, now: int) -> None:
        """A verdict stands until a look gives the opposite one, or two in a row doubt "stable"."""
        record, p_stable = self.record, float(found.p_stable[0])
        verdict = VERDICTS[found.verdict[0]]
        if record.reason is None:
            doubted, self._doubted = self._doubted, p_stable < 0.5 or found.verdict[0] == UNSTABLE
            if record.verdict == VERDICTS[UNSTABLE] or not (doubted and self._doubted):
                return
        self.record = replace(
            record,
            p_stable=None if np.isnan(p_stable) else p_stable,
            verdict=verdict,
            reason=REASONS[found.reason[0]],
            decided_s=self._seconds(now),
            model=model.file.name,
            p_horizon_s=model.probability_horizon_s,
            horizon_s=model.horizon_s,
        )


def _withheld(reason: int, p_stable: float = np.nan) -> Assessment:
    return Assessment(np.array([p_stable]), np.array([UNCERTAIN]), np.array([reason]))
