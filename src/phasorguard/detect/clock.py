"""How the detector divides time."""

from dataclasses import dataclass
from functools import cached_property

STEP_SECONDS = 10
"""The detector always advances by this many seconds, however its data arrives."""
SLOWEST_MODEL_HZ = 5
"""Slower data is judged by the limits alone."""


@dataclass(frozen=True)
class Clock:
    """A `second` is the whole number of frames nearest to one, or one frame of slower data."""

    rate_hz: float

    @cached_property
    def second(self) -> int:
        return max(round(self.rate_hz), 1)

    @cached_property
    def second_s(self) -> float:
        return self.second / self.rate_hz

    @cached_property
    def step(self) -> int:
        return STEP_SECONDS * self.second

    @cached_property
    def coarse(self) -> int:
        """The frames that are averaged into one sample for slow signals, about five a second."""
        return max(k for k in range(1, max(self.second // 4, 1) + 1) if self.second % k == 0)

    @cached_property
    def has_model(self) -> bool:
        return self.rate_hz >= SLOWEST_MODEL_HZ

    def frames(self, duration_s: float, least: int = 1) -> int:
        return max(round(duration_s * self.rate_hz), least)

    def seconds(self, duration_s: float, least: int = 1) -> int:
        return max(round(duration_s / self.second_s), least)
