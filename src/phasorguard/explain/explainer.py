"""Adds to a finding what its data, and what is known of the grid, can say about it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.explanation import rounded
from phasorguard.core.finding import Finding
from phasorguard.explain.amplitudes import line_pattern
from phasorguard.explain.energy_flow import comparable, energy_flows, energy_sources, line_flows
from phasorguard.explain.event_patterns import fault_pattern, loss_pattern
from phasorguard.explain.excerpt import Excerpt
from phasorguard.explain.forcing import FEWEST_CYCLES, origin_of, steadiest
from phasorguard.explain.frequency_response import (
    frequency_response,
    loss_from_inertia,
    loss_from_response,
)
from phasorguard.explain.jumps import is_switched, jump_times
from phasorguard.explain.ringdown import BEFORE_S, LONGEST_S, ringdown_modes

if TYPE_CHECKING:
    from phasorguard.explain.locator import Locator
    from phasorguard.grid.case import Case
    from phasorguard.simulate.small_signal import SmallSignal

_SLOWEST_HZ, _MEASURABLE_CYCLES = 2, 3
_LOSSES = ("generation_loss", "load_loss")
_NO_RINGING = ("drift", "interruption", "excursion", "island")
_FREQUENCY_SIZES = {"deviation_mhz", "before_hz", "extreme_hz", "extreme_s"}


@dataclass(frozen=True)
class GridFacts:
    """What the user knows of the grid. Each is optional."""

    case: "Case | None" = None
    inertia_mws: float | None = None
    response_mw_per_100_mhz: float | None = None

    def __post_init__(self) -> None:
        if not (self.inertia_mws is None or 0 < self.inertia_mws < np.inf):
            raise InputError("the inertia must be above 0: give the system's stored energy in MW s")
        response = self.response_mw_per_100_mhz
        if not (response is None or 0 < abs(response) < np.inf):
            raise InputError("the frequency response must be a number of MW for 0.1 Hz, not 0")
        # A case without a power flow is refused now, and not at the first event.
        _ = self.linearised

    @cached_property
    def linearised(self) -> "SmallSignal | None":
        if self.case is None:
            return None
        from phasorguard.simulate.small_signal import SmallSignal

        return SmallSignal(self.case)


@dataclass(frozen=True)
class Explanation:
    """The fields that a finding gains."""

    fields: dict[str, Any]
    notes: tuple[str, ...] = ()

    def added_to(self, finding: Finding) -> Finding:
        return replace(finding, **self.fields, notes=(*finding.notes, *self.notes))


class Explainer:
    def __init__(self, facts: GridFacts, pmus: tuple[str, ...]) -> None:
        self.facts, self.pmus = facts, pmus

    @cached_property
    def _locator(self) -> "Locator | None":
        if self.facts.linearised is None:
            return None
        from phasorguard.explain.locator import Locator

        return Locator(self.facts.linearised, self.pmus)

    @staticmethod
    def span_s(finding: Finding) -> tuple[float, float]:
        """The data that explaining it can use."""
        after_s = {"voltage": finding.start_s + LONGEST_S + 3, "oscillation": finding.end_s + 5}
        return finding.start_s - BEFORE_S, max(
            after_s.get(finding.kind, np.inf), after_s["voltage"]
        )

    @np.errstate(invalid="ignore", divide="ignore", over="ignore")
    def explain(self, finding: Finding, data: Excerpt) -> Explanation:
        fields: dict[str, Any] = {}
        problem, fast = None, data.rate_hz >= _SLOWEST_HZ
        if finding.kind != "oscillation" and data.start_s > finding.start_s + 1 / data.rate_hz:
            return Explanation(fields)
        if finding.kind == "frequency":
            problem = self._frequency(finding, data, fields)
        elif fast and finding.subtype == "fault" and (locator := self._locator):
            if pattern := fault_pattern(data, finding.start_s):
                fields["sources"], problem, _ = locator.fault(_before(data, finding), pattern)
        elif finding.kind == "oscillation" and finding.subtype != "ringdown":
            problem = self._oscillation(finding, data, fields)
        rings = finding.kind != "oscillation" or finding.subtype == "ringdown"
        if fast and rings and finding.subtype not in _NO_RINGING:
            # What does not die away is an oscillation, with a finding of its own.
            found = ringdown_modes(data, finding.start_s)
            fields["modes"] = tuple(one for one in found if one.damping_percent > 0.5)
        elif fields.get("subtype") == "natural":
            hertz, found = finding.size["frequency_hz"], ringdown_modes(data, finding.start_s)
            fields["modes"] = tuple(one for one in found if abs(one.frequency_hz / hertz - 1) < 0.1)
        fields = {name: rounded(value) for name, value in fields.items()}
        return Explanation(fields, (problem,) if problem else ())

    def _oscillation(self, finding: Finding, data: Excerpt, fields: dict[str, Any]) -> str | None:
        hertz, end_s = finding.size["frequency_hz"], min(finding.end_s, data.end_s)
        start_s = max(finding.start_s, data.start_s)
        # The first seconds hold the grid's own modes too, which the start has set ringing.
        steady = data.between(start_s + min(5, (end_s - start_s) / 6), end_s)
        if steady.frames < max(_MEASURABLE_CYCLES * data.rate_hz / hertz, 8):
            return None
        fields["subtype"] = origin_of(data, hertz, start_s, end_s)
        steady = steadiest(_unswitched(steady, hertz), hertz)
        pattern, problem = line_pattern(steady, hertz), None
        flows = comparable(line_flows(pattern), data.power_units)
        fields["energy_flows"] = energy_flows(data.pmus, flows)
        if self._locator:
            surely_forced = fields["subtype"] == "forced" and not is_switched(
                data, start_s - 3, start_s + 8
            )
            if not surely_forced and (problem := self._locator.undamped_mode(pattern.s)):
                fields["subtype"] = "natural"
            else:
                fields["sources"], problem, _ = self._locator.oscillation(steady, pattern)
        if not fields.get("sources"):
            fields["sources"] = energy_sources(steady, flows)
        if np.isnan(flows).all() and not fields["sources"]:
            return problem or "its source cannot be traced without currents or powers, and angles"
        return problem

    def _frequency(self, finding: Finding, data: Excerpt, fields: dict[str, Any]) -> str | None:
        if not all(np.isfinite(finding.size.get(name, np.nan)) for name in _FREQUENCY_SIZES):
            return None
        fields["response"] = response = frequency_response(data, finding)
        facts, problem = self.facts, None
        if finding.subtype not in _LOSSES or facts == GridFacts():
            return None
        times_s, sizes = jump_times(data.between(finding.start_s - 2, finding.start_s + 2))
        onset_s = float(times_s[sizes.argmax()]) if times_s.size else finding.start_s
        losses: dict[str, tuple[float, float] | None] = {}
        inertia_mws = facts.inertia_mws
        if locator := self._locator:
            grid = locator.grid
            inertia_mws = inertia_mws or grid.inertia_s.sum() * grid.case.base_mva
            if data.rate_hz >= _SLOWEST_HZ and (pattern := loss_pattern(data, onset_s)):
                fields["sources"], problem, losses["case"] = locator.loss(
                    _before(data, finding), pattern, finding.subtype == _LOSSES[0]
                )
        if facts.response_mw_per_100_mhz:
            losses["frequency response"] = loss_from_response(
                finding, facts.response_mw_per_100_mhz
            )
        # A case that does not fit says nothing of this grid's inertia.
        if inertia_mws and (facts.inertia_mws or not problem):
            losses["inertia"] = loss_from_inertia(data, onset_s, inertia_mws)
        for basis, loss in losses.items():
            if loss and loss[0] * finding.size["deviation_mhz"] < 0:
                fields["response"] = replace(
                    response,
                    power_lost_mw=loss[0],
                    power_lost_interval_mw=(loss[0] - loss[1], loss[0] + loss[1]),
                    power_basis=basis,
                )
                return problem
        return problem or "the data around the onset is too short or too slow to size the loss"


def _unswitched(data: Excerpt, hertz: float) -> Excerpt:
    """The longest stretch in which the network stays as it is, if that is long enough."""
    edges_s = np.array([data.start_s, *jump_times(data)[0], data.end_s])
    k = np.diff(edges_s).argmax()
    start_s, end_s = edges_s[k] + bool(k), edges_s[k + 1] - 0.1
    long_enough = end_s - start_s > max(FEWEST_CYCLES / hertz, (data.end_s - data.start_s) / 3)
    return data.between(start_s, end_s) if len(edges_s) > 2 and long_enough else data


def _before(data: Excerpt, finding: Finding) -> Excerpt:
    return data.between(finding.start_s - 3, finding.start_s - 0.08)
