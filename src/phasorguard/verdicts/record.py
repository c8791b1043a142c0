"""The verdict on one fault of a recording or a stream."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FaultVerdict:
    """Times are seconds on the recording's clock. A revision has the same `fault`."""

    fault: int
    """Counted from 1, in order of time."""
    fault_start_s: float | None
    """None for a loss of synchronism that no fault came before."""
    fault_clear_s: float | None = None
    p_stable: float | None = None
    verdict: str = "uncertain"
    reason: str | None = "not enough data"
    decided_s: float | None = None
    """The time of the last frame that this verdict needed."""
    slip_s: float | None = None
    """When the angles showed a pole slip."""
    model: str | None = None
    """None where the angles alone decided, or nothing could."""
    p_horizon_s: float | None = None
    horizon_s: float | None = None
    """How long the grid must hold: for `p_stable`, and for the verdict "stable"."""

    @property
    def summary(self) -> str:
        if self.slip_s is not None:
            return "unstable: the angles show a loss of synchronism"
        if self.reason:
            return f"{self.verdict}: {self.reason}"
        span = "for" if self.verdict == "stable" else "within"
        return f"{self.verdict} {span} {self.horizon_s:g} s"
