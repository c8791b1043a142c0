"""What a column measures, from its name and the header rows under it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from unicodedata import normalize

from phasorguard.core.recording import QUANTITIES
from phasorguard.io.units import quantities_in

_TYPES = {name: name for name in ("f", "vm", "va", "im", "ia", "p", "q", "status")}
_TYPES |= {"vpm": "vm", "vpa": "va", "ipm": "im", "ipa": "ia", "s": "status", "stat": "status"}
_GAP = r"[\s_:.\-]*"
_PHASE = (
    r"(?:phase" + _GAP + r")?(?P<phase>[abc]\d?|[abc]n|[0-3]|[p+n\-z]\d?|l[123]|pos|neg|zero|seq)"
)
_MAGNITUDE, _ANGLE = (
    r"magnitude|magn|mag|amplitude|rms|pm|m",
    r"phase" + _GAP + r"angle|angle|ang|phase|pha?|pa|a",
)
_VOLTAGE, _CURRENT = r"voltage|volts?|vol|v|u|l(?=[123])", r"current|curr?|i|c(?=[123]|mag|ang)"


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])", re.IGNORECASE)


def _phasor(kind: str, part: str) -> str:
    return rf"(?:{kind}){_GAP}(?:phasor{_GAP})?(?:{_PHASE}{_GAP})?(?:{part})"


_UNUSED = _word(
    rf"df{_GAP}/?dt|d{_GAP}freq(uency)?|rocof|df|digitals?|analog|time{_GAP}code|apparent|sag|swell"
    rf"|rate{_GAP}of{_GAP}change|power{_GAP}factor|rotor|delta|speed|(negative|zero){_GAP}seq(uence)?"
)
# In order of trust: a lone letter counts only where nothing longer does.
_WORDS = [
    ("status", _word(rf"stat(us)?({_GAP}(word|flags?))?")),
    ("vm", _word(_phasor(_VOLTAGE, _MAGNITUDE))),
    ("im", _word(_phasor(_CURRENT, _MAGNITUDE))),
    ("va", _word(_phasor(_VOLTAGE, _ANGLE))),
    ("ia", _word(_phasor(_CURRENT, _ANGLE))),
    ("f", _word(rf"freq(uency|uenz)?({_GAP}deviation)?|fq")),
    ("q", _word(rf"reactive{_GAP}power({_GAP}(?P<phase>[123abc]))?|mvar")),
    ("p", _word(rf"(active|real){_GAP}power({_GAP}(?P<phase>[123abc]))?|mw")),
    ("angle", _word(rf"(phase{_GAP})?(angle|ang)|theta")),
    ("magnitude", _word(r"magnitude|mag")),
    ("vm", _word(r"voltage|volts?")),
    ("im", _word(r"current")),
    ("f", _word(r"f")),
    ("p", _word(r"p")),
    ("q", _word(r"q")),
    ("vm", _word(r"v")),
    ("im", _word(r"i")),
]
_UNIT_IN_BRACKETS = re.compile(r"\s*[\[(]([^\[\]()]*)[\])]\s*$")
_UNIT_SUFFIX = re.compile(r"[\s_](hz|mhz|kv|pu|deg|degrees|rad|radians|amps?|ka)$", re.IGNORECASE)
OWN_NAME = re.compile(rf"(.*): ({'|'.join(QUANTITIES.values())}|status) \[([\w-]*)\]", re.DOTALL)
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")


@dataclass(frozen=True)
class Channel:
    """`quantity` is a key of QUANTITIES, or "status"."""

    pmu: str
    quantity: str
    unit: str = ""
    phase: str = ""


def channels_of(header: list[list[str]], columns: list[int]) -> dict[int, Channel]:
    """The columns that are understood."""
    names, below = header[0], header[1:]

    def row_of(accepts: Callable[[str], object]) -> list[str] | None:
        fitting = (
            row for row in below if 2 * sum(bool(accepts(row[k])) for k in columns) > len(columns)
        )
        return next(fitting, None)

    types = row_of(lambda cell: cell.lower() in _TYPES)
    below = [row for row in below if row is not types]
    units = (
        below[0]
        if types and len(below) > 1
        else row_of(lambda cell: quantities_in(cell.strip("[]()")))
    )
    descriptions = next((row for row in below if row is not units), None)
    channels = {}
    for k in columns:
        unit = units[k].strip("[]()") if units else ""
        if types:
            quantity = _TYPES.get(types[k].lower())
            typed = from_name(names[k])
            pmu = typed.pmu if typed and typed.quantity == quantity else names[k]
            channel = Channel(pmu, quantity, unit) if quantity else None
        else:
            channel = from_name(names[k], unit)
            if descriptions and (not channel or re.match(r"\[\d+\]", names[k])):
                channel = from_name(descriptions[k], unit) or channel
        if channel:
            channels[k] = channel
    return _with_phasors_paired(channels)


def from_name(name: str, unit: str = "") -> Channel | None:
    name = re.sub(r"^\[\d+\]\s*", "", normalize("NFKC", name))
    if stated := _UNIT_IN_BRACKETS.search(name) or _UNIT_SUFFIX.search(name):
        name, unit = name[: stated.start()], stated[1].strip()
    name = _CAMEL.sub("\0", name)
    words = name.replace("\0", " ")
    if _UNUSED.search(words):
        return None
    for quantity, pattern in _WORDS:
        if found := list(pattern.finditer(words)):
            match = found[-1]
            rest = (name[: match.start()] + name[match.end() :]).replace("\0", "")
            rest = re.sub(r"(?i)positive[\s_-]*seq(uence)?", "", rest)
            pmu = re.sub(r"([\s_:.\-])[\s_:.\-]+", r"\1", rest).strip(" _:.-")
            return Channel(pmu, quantity, unit, (match.groupdict().get("phase") or "").lower())
    implied = quantities_in(unit)
    return Channel(words, next(iter(implied)), unit) if len(implied) == 1 else None


def _with_phasors_paired(channels: dict[int, Channel]) -> dict[int, Channel]:
    """Settle columns that say only "magnitude" or "angle", by their unit or their partner."""
    settled = dict(channels)
    for k, channel in channels.items():
        if channel.quantity == "magnitude":
            fitting = quantities_in(channel.unit) & {"vm", "im"}
            named = from_name(channel.pmu)
            if len(fitting) != 1 and named and named.quantity in ("vm", "im"):
                fitting = {named.quantity}
            if len(fitting) == 1:
                settled[k] = replace(channel, quantity=fitting.pop())
    magnitudes: dict[str, set[str]] = {}
    for channel in settled.values():
        if channel.quantity in ("vm", "im", "magnitude"):
            magnitudes.setdefault(channel.pmu.casefold(), set()).add(channel.quantity)
    for k, channel in channels.items():
        partners = magnitudes.get(channel.pmu.casefold(), {"vm"})
        if channel.quantity == "angle" and "magnitude" not in partners:
            settled[k] = replace(channel, quantity="va" if "vm" in partners else "ia")
    return settled
