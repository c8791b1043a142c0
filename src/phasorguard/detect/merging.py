"""One event gives one finding, though several stages may see it.

Only physics merges findings, and one that passed a limit gives way only to another that did.
"""

from dataclasses import dataclass, replace

import numpy as np

from phasorguard.core.finding import Finding
from phasorguard.core.windows import KINDS, WINDOW_S
from phasorguard.detect.clock import Clock

_TOGETHER_S, _CAUSE_S = 3, 5
_WAIT_S, _SLOW_WAIT_S, _LONGEST_WAIT_S, _REMEMBERED_S = 25, 90, 240, 600
"""A finding waits for the other stages to report, and perhaps for the slowest oscillation."""
_SAME_MODE = 0.12
_SUDDEN = ("fault", "interruption", "line_open")
_AMPLITUDE_OF = {
    "dip_percent": "amplitude_voltage_percent",
    "rise_percent": "amplitude_voltage_percent",
    "deviation_mhz": "amplitude_mhz",
}


@dataclass(frozen=True, eq=False)
class Candidate:
    stage: str
    finding: Finding


class Merger:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.waiting: list[Candidate] = []
        self._released: list[Candidate] = []

    def release(
        self, closed: list[Candidate], running: list[Candidate], now_s: float, undecided_s: float
    ) -> list[Finding]:
        """The findings that no later one can absorb. `undecided_s` is when the oldest spectral
        line that may yet become an oscillation began."""
        self.waiting += closed
        others, findings = [*self.waiting, *running, *self._released], []
        ringdowns = [one.finding for one in others if one.finding.subtype == "ringdown"]
        due = [one for one in self.waiting if self._is_due(one.finding, now_s, undecided_s)]
        for one in sorted(due, key=lambda one: (one.finding.rank, one.finding.kind in KINDS)):
            self.waiting.remove(one)
            if any(other is not one and self._absorbs(other, one) for other in others):
                others.remove(one)
            else:
                self._released.append(one)
                findings.append(_with_ringdown(one.finding, ringdowns))
        oldest_s = now_s - _REMEMBERED_S * self.clock.second_s
        self._released = [one for one in self._released if one.finding.end_s > oldest_s]
        return findings

    def _is_due(self, finding: Finding, now_s: float, undecided_s: float) -> bool:
        waited = (now_s - finding.end_s) / self.clock.second_s
        sudden = finding.subtype in _SUDDEN or finding.kind == "oscillation"
        least = _WAIT_S if sudden else _SLOW_WAIT_S
        return waited >= (least if undecided_s > finding.end_s else _LONGEST_WAIT_S)

    def _absorbs(self, larger: Candidate, smaller: Candidate) -> bool:
        whole, part = larger.finding, smaller.finding
        slack_s = _TOGETHER_S * self.clock.second_s
        if whole.kind not in KINDS:
            return False
        if part.kind == "tampering":
            during = whole.start_s - 2 * WINDOW_S <= part.start_s <= whole.end_s + slack_s
            return during and part.end_s >= whole.start_s and _rules_out_tampering(whole)
        if part.kind == "other":
            return _overlap(whole, part, slack_s) and whole.label == part.label
        if part.past_limit > whole.past_limit or not _overlap(whole, part, 2 * slack_s):
            return False
        if part.subtype == "ringdown" and whole.subtype != "ringdown":
            return _rings_after(whole, part)
        if whole.kind == "oscillation":
            return (
                _is_companion(part, whole, self.clock)
                if part.kind == whole.kind
                else _is_swing_of(part, whole)
            )
        together = abs(whole.start_s - part.start_s) <= slack_s
        if part.kind == "frequency":
            # Machines near a fault or a separation swing for a while.
            jolts = whole.subtype in ("fault", "island", "interruption", "line_open") or (
                whole.kind == "voltage"
                and whole.subtype != "swing"
                and not part.past_limit
                and whole.confidence > part.confidence
            )
            return part.subtype == "swing" and jolts and whole.start_s <= part.start_s + slack_s
        if whole.kind == "frequency" and part.subtype == "swing":
            return together
        if smaller.stage == "voltage steps" and larger.stage != smaller.stage:
            if whole.kind == "frequency":
                return together and part.subtype != "fault" and part.confidence < 0.99
            return _overlap(whole, part, 1) and (together or part.subtype != "fault")
        stages = smaller.stage, larger.stage
        if stages == ("lasting voltage", "rapid voltage"):
            return together and _is_only_a_dip(part, whole)
        if stages == ("rapid voltage", "lasting voltage"):
            return not (together and _is_only_a_dip(whole, part)) and _is_part_of(
                part, whole, together
            )
        return False


def _overlap(one: Finding, other: Finding, slack_s: float) -> bool:
    return one.start_s - slack_s <= other.end_s and other.start_s - slack_s <= one.end_s


def _depth(finding: Finding) -> float:
    return finding.size.get("dip_percent", finding.size.get("rise_percent", 0.0))


def _is_only_a_dip(lasting: Finding, rapid: Finding) -> bool:
    """Whether a voltage excursion was over so soon that the rapid limit's finding covers it."""
    return lasting.severity != "critical" and _depth(rapid) >= 0.9 * _depth(lasting)


def _is_part_of(rapid: Finding, lasting: Finding, together: bool) -> bool:
    """Whether a rapid change of voltage is a lasting excursion's start, course or end."""
    if rapid.subtype == "fault" and rapid.end_s < lasting.start_s:
        return False
    if not (together or {*rapid.pmus} & {*lasting.members}):
        return False
    opposite = ("dip_percent" in rapid.size) != ("dip_percent" in lasting.size)
    if opposite and rapid.start_s > lasting.start_s and rapid.subtype != "fault":
        return True
    gradual = (
        rapid.subtype in ("drift", "swing") or rapid.subtype == lasting.subtype == "interruption"
    )
    return (together or gradual) and _depth(rapid) <= 1.1 * _depth(lasting)


def _rings_after(event: Finding, ringdown: Finding) -> bool:
    """Any event sets the grid ringing, as it begins and as it ends. A swing is no cause."""
    reach_s = _CAUSE_S + 2 / ringdown.size["frequency_hz"]
    apart_s = min(abs(ringdown.start_s - at) for at in (event.start_s, event.end_s))
    return event.subtype != "swing" and apart_s <= reach_s


def _is_swing_of(part: Finding, oscillation: Finding) -> bool:
    """Whether a change of voltage or frequency is no more than the oscillation does anyway."""
    edge_s = min(abs(part.start_s - at) for at in (oscillation.start_s, oscillation.end_s))
    inside = edge_s > _TOGETHER_S + 1 / oscillation.size["frequency_hz"]
    leaps = part.subtype in ("fault", "swell", "step") and part.past_limit and inside
    if leaps or part.subtype in ("interruption", "line_open"):
        return False
    if oscillation.subtype == "ringdown":
        return part.subtype == "swing"
    # From crest to trough, or against a PMU that swings the other way, is twice the amplitude.
    return any(
        abs(part.size[name]) <= 2.5 * oscillation.size.get(amplitude, 0)
        for name, amplitude in _AMPLITUDE_OF.items()
        if name in part.size
    )


def _share(part: Finding, whole: Finding) -> float:
    """The largest ratio of two oscillations' amplitudes, in the channels that show the second."""
    ratios = [
        part.size.get(name, np.nan) / value
        for name, value in whole.size.items()
        if name.startswith("amplitude") and value > 0
    ]
    return float(np.fmax.reduce([*ratios, 0]))


def _is_companion(part: Finding, whole: Finding, clock: Clock) -> bool:
    """Whether one line is a harmonic or a faint neighbour of another, or a weaker ringdown."""
    shared_s = min(whole.end_s, part.end_s) - max(whole.start_s, part.start_s)
    if shared_s < 0.5 * (part.end_s - part.start_s):
        return False
    share, back = _share(part, whole), _share(whole, part)
    if whole.subtype == "ringdown":
        return part.subtype == "ringdown" and (share <= back or whole.past_limit > part.past_limit)
    if share < 0.2 and not part.past_limit:
        return True
    own_hz, other_hz = part.size["frequency_hz"], whole.size["frequency_hz"]
    # A lightly damped mode wanders and beats, and is still one oscillation.
    if abs(own_hz / other_hz - 1) < _SAME_MODE and {*part.pmus[:2]} & {*whole.pmus[:2]}:
        return share <= back or whole.past_limit > part.past_limit
    if _is_harmonic(own_hz, other_hz, clock.rate_hz):
        return back >= 1 / 3 or whole.past_limit > part.past_limit
    # A faint fundamental gives way to the harmonic that resonates.
    faint = share < 1 / 3 or whole.past_limit > part.past_limit
    return faint and _is_harmonic(other_hz, own_hz, clock.rate_hz)


def _is_harmonic(hertz: float, fundamental_hz: float, rate_hz: float) -> bool:
    multiples = fundamental_hz * np.arange(2, 16)
    # Harmonics above half the frame rate fold back.
    folded = np.abs(multiples - rate_hz * np.rint(multiples / rate_hz))
    spare_hz = np.where(
        folded == multiples, np.minimum(0.015 * multiples, fundamental_hz / 10), 0.02
    )
    return bool((np.abs(folded - hertz) < spare_hz + 0.003).any())


def _rules_out_tampering(event: Finding) -> bool:
    """Physics explains what several devices show, and a fault or an outage wherever it is seen."""
    several = len(event.members or event.pmus) > 1
    return bool(event.corroborated or (event.past_limit and (several or event.kind == "voltage")))


def _with_ringdown(finding: Finding, ringdowns: list[Finding]) -> Finding:
    ringing = [one for one in ringdowns if _rings_after(finding, one)]
    if finding.kind not in ("voltage", "frequency") or not ringing:
        return finding
    largest = max(ringing, key=lambda one: one.size.get("amplitude_mhz", 0)).size
    size = {
        "ringdown_hz": largest["frequency_hz"],
        "ringdown_damping_percent": largest.get("decay_damping_percent", np.nan),
    }
    return replace(finding, size={**finding.size, **size})
