"""Stability verdicts on the faults of a recording or a stream, which is fed in pieces."""

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.recording import Recording
from phasorguard.learn.model_file import open_model_file
from phasorguard.models import AnyStabilityModel, load_stability_model
from phasorguard.stability.calibration import HORIZON_S
from phasorguard.stability.clearing import LEAST_DIP
from phasorguard.stability.columns import buses_of
from phasorguard.stability.fit_check import LEAST_PRESENT
from phasorguard.stability.model import StabilityModel
from phasorguard.stability.swing_model import SwingModel
from phasorguard.verdicts.fault_case import AT_REST_S, FaultCase, Models
from phasorguard.verdicts.onsets import next_onset
from phasorguard.verdicts.phasor_frames import PhasorFrames
from phasorguard.verdicts.pmu_buses import check_known, pmu_buses
from phasorguard.verdicts.pole_slips import SlipWatch
from phasorguard.verdicts.record import FaultVerdict

_QUIET_SCAN_S, _BUSY_SCAN_S = 1.0, 0.1
"""The time between searches of the recent frames, without a dip and during one."""
_KEPT_S = 2.5
_LONGEST_GAP_S = 10
"""After a longer one, the frames before it say nothing about those that follow."""


class FaultWatcher:
    """The verdicts do not depend on how the frames are cut into pieces.

    `model` is a shipped name, a file or a loaded model. With None, `ieee39` speaks first where the
    PMUs' names and voltages fit that grid, and `any-grid` does the rest.
    """

    def __init__(
        self, model: AnyStabilityModel | PathLike | None = None, strict: bool = False
    ) -> None:
        chosen = load_stability_model("any-grid" if model is None else model)
        if isinstance(chosen, StabilityModel) and chosen.in_tables.all():
            raise InputError(
                f"{chosen.file.name} was trained on a table and assesses only tables: for "
                "recordings, use any-grid, or train with 'phasorguard train stability --case CASE'"
            )
        grid, swing = (None, chosen) if isinstance(chosen, SwingModel) else (chosen, None)
        self._models, self._may_be_ieee39 = Models(grid, swing, strict), model is None
        self._buses: np.ndarray | None = None
        self._pieces: list[Recording] = []
        self._floor: np.ndarray | None = None
        """A voltage under this may be a fault's. None until the first piece."""
        self._due = self._newest = self._slip = -(2**62)
        self._count = 0
        self._fault: FaultCase | None = None
        self._told: FaultVerdict | None = None

    def feed(self, piece: Recording) -> list[FaultVerdict]:
        """Verdicts that are new or revised. Pieces share one layout and clock, and come in order.

        Raises InputError on the first piece if the recording cannot be assessed at all.
        """
        if self._floor is None:
            self._start(piece)
        frame = np.rint(piece.time_s * self._rate_hz).astype(np.int64)
        news: list[FaultVerdict] = []
        done = 0
        while done < len(frame):
            if frame[done] - self._newest > _LONGEST_GAP_S * self._rate_hz:
                news += self.finish()
                self._restart(frame[done], len(piece.pmus))
            stop = max(int(np.searchsorted(frame, self._due, "right")), done + 1)
            magnitude = piece["vm"][done:stop]
            if (low := magnitude < self._floor).any() and (low := low & (magnitude > 0)).any():
                dip = done + int(low.any(axis=1).argmax())
                self._due = min(self._due, int(frame[dip]) + self._frames(_BUSY_SCAN_S / 2))
                stop = max(int(np.searchsorted(frame, self._due, "right")), dip + 1)
            self._pieces.append(
                piece if stop - done == len(frame) else piece.rows(slice(done, stop))
            )
            done, self._newest = stop, int(frame[stop - 1])
            if self._newest >= self._due:
                news += self._scan()
        return news

    def finish(self) -> list[FaultVerdict]:
        """What the last frames show, and the row of a fault that they leave open."""
        news = self._scan() if self._pieces else []
        if self._fault:
            self._fault.close(self._newest)
            news += self._news(always=True)
        self._pieces, self._fault = [], None
        return news

    def _frames(self, seconds: float) -> int:
        return max(round(seconds * self._rate_hz), 1)

    def _start(self, piece: Recording) -> None:
        if not {"vm", "va"} <= set(piece.quantities):
            raise InputError(f"{piece.source}: assessment needs voltage magnitudes and angles")
        grid = self._models.grid
        if grid:
            check_known(piece, grid)
            self._buses = pmu_buses(piece, grid)
        elif self._may_be_ieee39:
            grid = StabilityModel(open_model_file("ieee39"))
            self._buses = pmu_buses(piece, grid)
            if len(set(self._buses.tolist()) - {-1}) >= LEAST_PRESENT * len(buses_of(grid.columns)):
                self._models = Models(grid, self._models.swing, self._models.strict)
        self._rate_hz = piece.rate_hz

    def _restart(self, frame: int, pmus: int) -> None:
        self._slips, self._floor = SlipWatch(pmus), np.zeros(pmus)
        self._due = int(frame) + self._frames(_BUSY_SCAN_S)

    def _scan(self) -> list[FaultVerdict]:
        recent = Recording.joined(self._pieces)
        frames, news = PhasorFrames.of(recent), []
        now, horizon = frames.last, self._frames(HORIZON_S)
        if self._fault and now > max(self._fault.last, self._slip) + horizon:
            self._fault.close(now)
            news += self._news(always=True)
            self._fault = None
        slip = self._slips.advance(frames)
        while True:
            if fault := self._fault:
                fault.time(frames)
            recent_slip = self._slip if now - self._slip <= horizon else None
            onset = next_onset(frames, fault.last if fault else None, recent_slip)
            if onset is None or (slip is not None and slip < onset):
                break
            if fault:
                fault.close(onset)
                news += self._news(always=True)
            self._count += 1
            self._fault = FaultCase(self._count, onset, frames, fault, self._models, self._buses)
        if self._fault:
            self._fault.judge(frames)
        if slip is not None:
            news += self._slipped(slip)
        self._plan(recent, frames)
        return news + self._news()

    def _slipped(self, frame: int) -> list[FaultVerdict]:
        goes_on, self._slip = frame - self._slip <= self._frames(HORIZON_S), frame
        if self._fault:
            self._fault.slipped(frame)
        if self._fault or goes_on:
            return []
        self._count += 1
        slip_s, model = round(frame / self._rate_hz, 3), self._models.first
        horizons_s = model.probability_horizon_s, model.horizon_s
        return [
            FaultVerdict(
                self._count, None, None, 0.0, "unstable", None, slip_s, slip_s, None, *horizons_s
            )
        ]

    def _plan(self, recent: Recording, frames: PhasorFrames) -> None:
        """Set when to search again, and drop the frames that nothing needs any more."""
        now, fault = frames.last, self._fault
        magnitude = frames.magnitude[frames.rows(now - self._frames(1), now)]
        self._floor = (1 - 0.75 * LEAST_DIP) * np.fmax.reduce(magnitude)
        busy = (magnitude[-self._frames(_BUSY_SCAN_S) :] < self._floor).any()
        self._due = now + self._frames(_BUSY_SCAN_S if busy else _QUIET_SCAN_S)
        if busy:
            self._floor = np.zeros_like(self._floor)
        oldest = now - self._frames(_KEPT_S)
        if fault:
            self._due = min(self._due, fault.due(now) or self._due)
            if fault.record.slip_s is None:
                oldest = min(oldest, fault.origin - self._frames(AT_REST_S))
        self._pieces = [recent.since(oldest / self._rate_hz)]

    def _news(self, always: bool = False) -> list[FaultVerdict]:
        """The open fault's record, if it has been judged and says something new."""
        if not self._fault or (record := self._fault.record).decided_s is None:
            return []
        told = self._told
        said = told and (told.fault, told.verdict, told.reason, told.slip_s)
        if record == told or (
            not always and said == (record.fault, record.verdict, record.reason, record.slip_s)
        ):
            return []
        self._told = record
        return [record]
