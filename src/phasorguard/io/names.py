"""What a channel measures, from its name."""

import re
from dataclasses import replace
from unicodedata import normalize

from phasorguard.core.recording import QUANTITIES
from phasorguard.io.series import Channel
from phasorguard.io.units import quantities_in
from phasorguard.io.vendor_names import SEL_PHASOR, from_vendor_name

PARTS = {"magnitude": "m", "angle": "a", "real": "r", "imaginary": "i"}
"""What a name may say without saying whether of a voltage or a current, and the letter of each."""
OWN_NAME = re.compile(rf"(.*): ({'|'.join(QUANTITIES.values())}|status) \[([\w-]*)\]", re.DOTALL)
"""As `Recording.named_columns` writes them."""

_GAP = r"[\s_:.\-]*"
_OF_PHASES = (
    r"l[123][-_]?l[123]|l(?:12|23|31)|l[ln]|l[123](?:[-_]?[neg])?"
    r"|ab|bc|ca|ry|yb|br|[abc][ng]|[abc]\d?"
)
_OF_SEQUENCES = r"pos(?:itive)?|neg(?:ative)?|zero|seq|ps|[p+nz]\d?"
# R, S, T and Y make too many words, such as USA, to count inside one.
_PHASE = (
    rf"(?P<phase>{_OF_PHASES}|{_OF_SEQUENCES}|\d\d?(?!\d)"
    r"|(?:rs|st|tr|[rsty]n?)(?=[\s_:.\-]|mag|ang|$))"
)
_BARE_PHASE = rf"(?P<phase>{_OF_PHASES}|pos|neg|\+|\d\d?(?!\d)|(?:rs|st|tr|[rsty]n?)$)"
_VOLTAGE, _CURRENT = r"voltage|volts?|vol|v|u", r"current|curr?|i"
_MAGNITUDE = r"magnitude|magn|mag|amplitude|rms|phm|pm|m"
_ANGLE = rf"phase{_GAP}angle|angle|ang|phase|pha?|pa|a"
_REAL, _IMAGINARY = r"real|re", r"imag(?:inary)?|img|im"


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-zÀ-ž])(?:{pattern})(?![a-zÀ-ž])", re.IGNORECASE)


def _phasor(kind: str, part: str) -> re.Pattern[str]:
    return _word(rf"(?:{kind}){_GAP}(?:phasor{_GAP})?(?:{_PHASE}{_GAP})?(?:{part})")


def _micro(letter: str, part: str) -> re.Pattern[str]:
    """A micro-PMU calls its phases' voltages L1 to L3, and their currents C1 to C3."""
    return _word(rf"{letter}(?P<conductor>[123]){_GAP}(?:{part})")


_UNUSED = _word(
    rf"df{_GAP}/?dt|(d|^d_|(?-i:d (?=F)))freq(uency)?|rocof|df"
    rf"|digitals?|analog|time{_GAP}code|apparent|sag|swell|3[vui]0(mag|ang)?"
    rf"|rate{_GAP}of{_GAP}change|power{_GAP}factor|rotor|(negative|zero|neg){_GAP}seq(uence)?"
    rf"|delta{_GAP}(f|freq(uency)?|[vpq]|angle)|freq(uency)?{_GAP}delta|thd|unbalance"
)
_NO_FREQUENCY = _word("speed|delta")
_PART_WORDS = [
    ("angle", _word(rf"(phase{_GAP})?(angle|ang)({_GAP}of)?|theta")),
    ("magnitude", _word(rf"(magnitude|mag)({_GAP}of)?")),
    ("real", _word(rf"real({_GAP}part)?")),
    ("imaginary", _word(rf"imag(inary)?({_GAP}part)?")),
]
_BY_LETTER = [
    (kind + part, _phasor(letters, f"{part}$"))
    for kind, letters in (("v", "v|u"), ("i", "i"))
    for part in "ri"
]
_SPELLED, _TERSE = re.compile("(?i)mag|ang|real"), ("vm", "va", "im", "ia")
# In order of trust: a lone letter counts only where nothing longer does.
_WORDS = [
    ("status", _word(rf"stat(us)?({_GAP}(word|flags?))?")),
    ("f", _word(rf"freq(uency|uenz)?({_GAP}deviation|{_GAP}pm)?|fq")),
    ("vr", _phasor(_VOLTAGE, _REAL)),
    ("vi", _phasor(_VOLTAGE, _IMAGINARY)),
    ("ir", _phasor(_CURRENT, _REAL)),
    ("ii", _phasor(_CURRENT, _IMAGINARY)),
    ("vm", _phasor(_VOLTAGE, _MAGNITUDE)),
    ("im", _phasor(rf"{_CURRENT}|c(?=mag)", _MAGNITUDE)),
    ("va", _phasor(_VOLTAGE, _ANGLE)),
    ("ia", _phasor(rf"{_CURRENT}|c(?=ang)", _ANGLE)),
    ("vm", _micro("l", _MAGNITUDE)),
    ("im", _micro("c", _MAGNITUDE)),
    ("va", _micro("l", _ANGLE)),
    ("ia", _micro("c", _ANGLE)),
    ("q", _word(rf"reactive{_GAP}power({_GAP}(?P<phase>[123abc]))?|(q[\s_]?)?mvar")),
    ("p", _word(rf"(active|real){_GAP}power({_GAP}(?P<phase>[123abc]))?|(p[\s_]?)?mw")),
    *_PART_WORDS,
    ("vm", _word(r"voltage|volts?")),
    ("im", _word(r"current")),
    *_BY_LETTER,
    ("f", _word(r"f")),
    ("p", _word(r"p")),
    ("q", _word(r"q")),
]
_BARE = [
    ("vm", _word(rf"[vu](?:[\s_]?{_BARE_PHASE})?")),
    ("im", _word(rf"i(?:[\s_]?{_BARE_PHASE})?")),
]
_POLAR = [one for one in _WORDS + _BARE if one not in _PART_WORDS[2:] + _BY_LETTER]
_PHASORS = [
    ("vm", _word(rf"(?:{_VOLTAGE})(?:[\s_]?{_PHASE})?")),
    ("im", _word(rf"(?:{_CURRENT})(?:[\s_]?{_PHASE})?")),
    ("vm", _word(r"l(?P<conductor>[123])")),
    ("im", _word(r"c(?P<conductor>[123])")),
]
_PHASE_IN_WORDS = _word(
    rf"ph(?:ase)?{_GAP}(?:(?P<letter>[abcrsty])|l?(?P<conductor>[123])(?!\d))"
    rf"|(?P<positive>pos(?:itive)?{_GAP}seq(?:uence)?)"
    rf"|(?P<line>line{_GAP}(?:to{_GAP})?line|phase{_GAP}(?:to{_GAP})?phase|l-l)"
)
# PSLF puts a channel's type, such as vbus, after the bus's voltage level.
_FILLER = _word(rf"(?<=\d )[afv]bu[sgl]|mag{_GAP}ang")
_PHASE_BEFORE_KIND = re.compile(r"(?i)(?<![a-z])phase[\0\s_]*(?=volt|curr)")
_NEGATIVE_SIGN = re.compile(r"(?i)(?<![a-z])([vui])-(?![a-z0-9])")
_UNIT_IN_BRACKETS = re.compile(r"\s*[\[(]([^\[\]()]*)[\])]\s*$")
_UNIT_SUFFIX = re.compile(
    r"(?:\sin)?[\s_](hz|mhz|kv|pu|p\.u\.|deg|degrees|rads?|radians|amps?|ka)$", re.IGNORECASE
)
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=[A-Z])")
_QUANTITY_OF = {words: quantity for quantity, words in QUANTITIES.items()} | {"status": "status"}


def from_name(name: str, unit: str = "", bare: bool = False, polar: bool = False) -> Channel | None:
    """The quantity may also be a key of PARTS. With `bare`, VA is phase A and not an angle. With
    `polar`, a word such as Real that stands apart is only part of the PMU's name."""
    if own := OWN_NAME.fullmatch(name):
        return Channel(re.sub(r"^'(?=[=+\-@])", "", own[1]), _QUANTITY_OF[own[2]], own[3])
    name = re.sub(r"^\[\d+\]\s*", "", normalize("NFKC", name))
    if stated := _UNIT_IN_BRACKETS.search(name) or _UNIT_SUFFIX.search(name):
        name, unit = name[: stated.start()], stated[1].strip()
    if vendor := from_vendor_name(name):
        return replace(vendor, unit=unit) if vendor.quantity else None
    name, phase = _without_phase_words(name)
    if _UNUSED.search(words := name.replace("\0", " ")):
        return None
    fitting = quantities_in(unit)
    found = _first(_BARE if bare else _POLAR if polar else _WORDS + _BARE, name, fitting)
    if (
        found
        and not (bare or polar)
        and len(_SPELLED.findall(found.pmu)) == len(_SPELLED.findall(words)) > 0
    ):
        # In VA_BUS1_Mag, VA is the phasor's name.
        found = (found.quantity in _TERSE and _first(_PART_WORDS, name, fitting)) or found
    if found and found.quantity in ("va", "ia") and fitting & {"vm", "im"}:
        # VA in kV is phase A's voltage.
        plain = _first(_BARE, name, fitting)
        found = plain if plain and plain.phase and plain.quantity in fitting else found
    if found:
        return replace(found, unit=unit, phase=found.phase or phase)
    if "va" in fitting and (word := _word("phase").search(words)):
        return Channel(_tidied(_cut(name, word)), "angle", unit, phase)
    if len(fitting) == 1 and not (bare or _NO_FREQUENCY.search(words)):
        return Channel(_tidied(name), next(iter(fitting)), unit, phase)
    return None


def from_phasor_name(name: str, kind: str = "") -> Channel:
    """For a name that says neither magnitude nor angle, such as "VA LINE 1". The quantity is "vm",
    "im" or empty, and `pmu` is what remains of the name. `kind` is the quantity, if known."""
    name = normalize("NFKC", name)
    if (sel := SEL_PHASOR.search(name)) and (vendor := from_vendor_name(name[: sel.end("pm")])):
        return replace(vendor, pmu=_tidied(f"{vendor.pmu} {name[sel.end() :]}"))
    name, phase = _without_phase_words(name)
    if other := re.search(r"(?i)(neg(?:ative)?|zero)[\0\s_:.\-]*seq(uence)?", name):
        name, phase = _cut(name, other), other[1].lower()
    patterns = [one for one in _PHASORS if kind in ("", one[0])]
    found = _first(patterns, name, set()) or Channel(_tidied(name), kind)
    return replace(found, phase=found.phase or phase)


def _without_phase_words(name: str) -> tuple[str, str]:
    """The name with a null between the words of camel case, and the phase that it spells out."""
    name = _CAMEL.sub("\0", _NEGATIVE_SIGN.sub(r"\1neg", name))
    phase = ""
    if found := _PHASE_IN_WORDS.search(name.replace("\0", " ")):
        name = _cut(name, found)
        phase = "+" if found["positive"] else "ll" if found["line"] else _phase_of(found)
    name = _PHASE_BEFORE_KIND.sub("", name)
    if found := _FILLER.search(name.replace("\0", " ")):
        name = _cut(name, found)
    return name, phase


def _first(
    patterns: list[tuple[str, re.Pattern[str]]], name: str, fitting: set[str]
) -> Channel | None:
    """By the first pattern that fits, at its longest match and otherwise its last."""
    words = name.replace("\0", " ")
    for quantity, pattern in patterns:
        if not pattern.search(words):
            continue
        # L1 in amperes is a line's current.
        if "conductor" in pattern.groupindex and fitting and quantity not in fitting:
            continue
        match = max(reversed(list(pattern.finditer(words))), key=lambda one: len(one[0]))
        return Channel(_tidied(_cut(name, match)), quantity, phase=_phase_of(match))
    return None


def _phase_of(match: re.Match[str]) -> str:
    groups = match.groupdict()
    if groups.get("conductor"):
        return f"l{groups['conductor']}"
    return (groups.get("phase") or groups.get("letter") or "").lower()


def _cut(name: str, match: re.Match[str]) -> str:
    return f"{name[: match.start()]}\0{name[match.end() :]}"


def _tidied(name: str) -> str:
    name = name.replace("\0", "").replace("()", "")
    return re.sub(r"([\s_:.\-])[\s_:.\-]+", r"\1", name).strip(" _:.-")
