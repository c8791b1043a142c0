"""A stability verdict after each fault in a stream."""

from typing import Any

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.stability.columns import buses_of
from phasorguard.stability.frames import LATEST_FRAME_S, LONGEST_FAULT_S
from phasorguard.stability.model import StabilityModel
from phasorguard.verdicts.assess import assess
from phasorguard.verdicts.fault_inputs import SETTLING_S, fault_onsets

_LEAD_S = 1.0


class FaultWatcher:
    def __init__(self, model: StabilityModel) -> None:
        self.model, self._buses, self._last_s = model, buses_of(model.columns), -np.inf
        self._recent: Recording | None = None

    def feed(self, piece: Recording) -> list[dict[str, Any]]:
        """Verdicts as soon as the frames that they need are in. Raises if the grid is another."""
        recent = Recording.joined([self._recent, piece]) if self._recent else piece
        now_s, due_s = recent.time_s[-1], LONGEST_FAULT_S + 3 * LATEST_FRAME_S
        self._recent = recent.since(now_s - due_s - _LEAD_S)
        onsets_s = fault_onsets(recent, self._buses)
        verdicts = []
        if any(onset_s > self._last_s + SETTLING_S for onset_s in onsets_s):
            for onset_s, row in zip(onsets_s, assess(recent, self.model).to_dicts(), strict=True):
                cleared = row["fault_clear_s"] is not None or now_s > onset_s + due_s
                if cleared and onset_s > max(self._last_s + SETTLING_S, recent.time_s[0] + 0.2):
                    self._last_s = onset_s
                    start_s, end_s = row.pop("fault_start_s"), row.pop("fault_clear_s")
                    verdicts.append(
                        {"start_s": start_s, "end_s": end_s, "start_utc": recent.timestamp(start_s)}
                        | row
                    )
        return verdicts
