"""The ways in which phases and sequences are spelled."""

import re

LINE_TO_LINE = "line to line"
POSITIVE, NEGATIVE, ZERO = "+", "-", "z"
PHASES = [("a", "b", "c"), ("r", "y", "b"), ("r", "s", "t"), ("l1", "l2", "l3")]
BETWEEN_PHASES = [
    ("ab", "bc", "ca"),
    ("ry", "yb", "br"),
    ("rs", "st", "tr"),
    ("l12", "l23", "l31"),
]
_SPELLINGS = dict.fromkeys(("p", "pos", "positive", "ps", "seq"), POSITIVE)
_SPELLINGS |= dict.fromkeys(("n", "neg", "negative", "neutral"), NEGATIVE) | {
    "zero": ZERO,
    "ln": "",
}


def phase_label(phase: str) -> tuple[str, str]:
    """A phase in one spelling, and a circuit's number: in VB2 the 2 tells phasors apart."""
    if not phase:
        return "", ""
    phase = re.sub(r"[\s_]|(?<=.)-", "", phase.lower())
    phase = re.sub(r"^([abcrsty]|l[123])[neg]$", r"\1", re.sub(r"^(l\d)l", r"\1", phase))
    number = ""
    if numbered := re.fullmatch(r"([abcpnz+-])(\d)", phase):
        phase, number = numbered[1], numbered[2].replace("1", "")
    return _SPELLINGS.get(phase, phase), number
